"""Headers that the example for measured logs must read."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "measured_log.py"


@pytest.mark.parametrize(
    ("names", "comments"), [(["level"], ""), (["tank level"], ""), (["pump", "level"], "# ")]
)
def test_one_column_and_a_commented_header_are_read(names, comments, tmp_path):
    table, path = np.random.default_rng(0).random((30, len(names))), tmp_path / "log.csv"
    np.savetxt(path, table, delimiter=",", header=", ".join(names), comments=comments)
    np.testing.assert_allclose(runpy.run_path(str(EXAMPLE))["read"](path, names), table)
