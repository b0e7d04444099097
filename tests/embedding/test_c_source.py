import shutil
import subprocess

import casadi as ca
import numpy as np
import pytest

import trig_mpc as tm


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_code_compiled_before_any_data_follows_the_model(tmp_path):
    model = tm.TrigRidge([(-1, 1), (0, 50)], n_features=24, n_outputs=2)
    predict, radius = model.to_casadi(), model.radius_to_casadi()
    source = ca.CodeGenerator("learned.c")
    source.add(predict)
    source.add(radius)
    source.generate(f"{tmp_path}/")
    command = ["cc", "-shared", "-fPIC", "learned.c", "-o", "learned.so", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    predict, radius = (
        ca.external(f.name(), str(tmp_path / "learned.so")) for f in (predict, radius)
    )

    rng = np.random.default_rng(0)
    for _ in range(2):
        X = rng.uniform([-1, 0], [1, 50], (100, 2))
        model.update(X, np.sin(X * [3, 0.1]) + 0.01 * rng.normal(size=X.shape))
        points = 1.3 * X[:10]
        np.testing.assert_allclose(predict(points.T, model.parameters).T, model.predict(points))
        radii = radius(points.T, model.radius_parameters).T
        np.testing.assert_allclose(radii, model.radius(points), rtol=1e-6)
