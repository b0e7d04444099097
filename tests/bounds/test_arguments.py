"""Every formula refuses each bad argument by name."""

import inspect

import numpy as np
import pytest

from trig_mpc import bounds

GOOD = {
    **dict.fromkeys(["signal", "inside", "peak", "c_k", "max_target", "moment_scale"], 2.0),
    **dict.fromkeys(["noise", "tail", "delta", "approximation", "epsilon", "s"], 0.1),
    **dict.fromkeys(["spectrum", "coefficients", "weights", "correlation"], (1.0, 2.0)),
    **dict.fromkeys(["gram", "features", "features_a", "features_b"], np.eye(2)),
    **dict.fromkeys(["alpha", "norm", "misfit", "cost", "energy", "log_det", "rate"], 1.0),
    **dict.fromkeys(["quantile", "scale", "leverage", "missed", "mean", "count", "trials"], 1),
    "gamma": 0.5,
    "error": 5.0,
    "n_samples": 10**6,
    "n_features": 2,
    "factor": np.eye(3),
}
BAD = {
    "delta": [0, 1, -0.1, np.nan, "0.1"],
    "spectrum": [[1.0, 0.0], [1.0, -1.0], [1.0, np.inf], [], 1.0],
    "gram": [np.eye(3), np.full((2, 2), np.nan), -np.eye(2), [[1, 0.5], [0, 1]]],
    "n_samples": [0, np.inf],
    **{name: [-1.0, np.nan] for name in ["alpha", "norm", "misfit", "quantile", "mean"]},
    "gamma": [-1.0, np.nan],
    **{name: [-1.0, np.nan] for name in ["signal", "noise", "tail", "inside", "peak", "c_k"]},
}
FORMULAS = [
    function
    for name, function in inspect.getmembers(bounds, inspect.isfunction)
    if function.__module__.split(".")[-1] not in ("evidence", "_checks") and name != "project"
]
ALLOW_ZERO_GAMMA = {
    bounds.approximation_error,
    bounds.approximation_error_b,
    bounds.data_free_limit,
    bounds.estimator_matrix,
    bounds.exact_errors,
    bounds.mean_squared_error,
    bounds.planned_error,
    bounds.samples_needed,
}


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.__name__)
def test_a_bad_argument_is_named(formula):
    arguments = {name: GOOD[name] for name in inspect.signature(formula).parameters if name in GOOD}
    if formula is bounds.overall_error:
        del arguments["peak"]
    assert np.isfinite(formula(**arguments)).all()
    for name in arguments.keys() & BAD.keys():
        zero = [0.0] if name == "gamma" and formula not in ALLOW_ZERO_GAMMA else []
        for value in BAD[name] + zero:
            with pytest.raises((ValueError, TypeError), match=name):
                formula(**arguments | {name: value})
