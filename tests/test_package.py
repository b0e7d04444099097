"""Imports follow the layers, load only what is used, and print nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import trig_mpc as tm

PACKAGE = Path(tm.__file__).parent
LAYERS = ["_arrays", "bounds", "model", "_compiled", "symbolic", "tubes", "control", "plotting"]
FIRST_USED_IN = {"casadi": "_compiled", "do_mpc": "control", "matplotlib": "plotting"}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported(path):
    """The layer or outside package of each import, wherever in the file it stands."""
    package = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            yield (*above, *(node.module or node.names[0].name).split("."))[0]


def test_each_layer_imports_only_from_those_before_it():
    upward = {
        (path.relative_to(PACKAGE).as_posix(), name)
        for path in MODULES
        for name in imported(path)
        if (layer := FIRST_USED_IN.get(name, name)) in LAYERS
        and LAYERS.index(layer) > LAYERS.index(Path(path.relative_to(PACKAGE).parts[0]).stem)
    }
    # `TrigRidge.to_casadi` defers to the layer after its own.
    assert upward == {("model/ridge.py", "symbolic"), ("model/ridge.py", "casadi")}


def python(code):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=PACKAGE.parent)
    return done.stdout + done.stderr


def test_the_learner_and_the_bounds_load_no_heavy_package_and_print_nothing():
    code = """
import sys
import trig_mpc as tm
model = tm.TrigRidge().fit([[i / 9] for i in range(30)], [i % 3 for i in range(30)])
model.update([0.5], 1.0)
model.radius([0.1]), tm.bounds.kernel_bound
print(*{"casadi", "do_mpc", "matplotlib", "pandas", "scipy.stats"} & set(sys.modules), end="")
"""
    assert python(code) == ""


def test_a_controller_prints_nothing():
    code = """
import warnings
import trig_mpc as tm
tm.LearningMPC, tm.LearnedTerm, tm.validate
from tests.control.rigs import cart, run
with warnings.catch_warnings(action="ignore"):  # do-mpc's own setup() warns
    mpc = cart("continuous", limit="soft")
run(tm.LearningMPC(mpc), 40, x=(0.0, 2.0))
"""
    assert python(code) == ""


def test_public_names():
    assert all(getattr(tm, name) for name in dir(tm))
    with pytest.raises(AttributeError, match="no attribute 'Ridge'"):
        _ = tm.Ridge
