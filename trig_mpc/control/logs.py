"""Samples for the learner from logged runs."""

from typing import Any

import casadi as ca
import numpy as np
from do_mpc.data import Data

from .._arrays import Array, Indices, as_floats, require_finite
from .dynamics import Dynamics
from .problem import Problem
from .transitions import without_rounding


def samples(
    problem: Problem, dynamics: Dynamics, inputs: Indices, z: Array, **log: Any
) -> tuple[Array, Array, Array]:
    """Points (T, n_point), the last one's inner unknowns, and targets x⁺ − F (T, n_x) of the
    runs in `x`, `u`, `tvp` and `p`."""
    parts = [_run(problem, dynamics, inputs, *run) for run in _runs(**log)]
    points, following = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not len(points):
        raise ValueError("x holds no step; a log needs at least two successive states")
    targets = np.empty_like(following)
    inner = dynamics.guess(points[0, : problem.layout.n_x], z)
    for row, point in enumerate(points):
        # Algebraic states carry over from the last row, to stay on the same branch.
        z = inner[len(inner) - len(z) :] * problem.z_scale
        nominal, inner = dynamics.step(point, dynamics.guess(point[: problem.layout.n_x], z))
        if not np.isfinite(nominal).all():
            raise ValueError(
                f"the controller's model has no finite next state at step {row} of the log; "
                "check that x and u have the model's order and units"
            )
        targets[row] = following[row] - nominal
    return points, inner, without_rounding(targets, np.abs(following).max(axis=0))


def _runs(x: Any, u: Any, tvp: Any, p: Any) -> list[tuple[Any, ...]]:
    if isinstance(x, list | tuple) and x:
        if u is None and all(isinstance(run, Data | tuple) for run in x):
            return [
                (run, None, tvp, p) if isinstance(run, Data) else _pair(run, tvp, p) for run in x
            ]
        if np.ndim(x[0]) == 2 and np.shape(x[0])[1] and _is_list_of_runs(x, u):
            each = [
                given if isinstance(given, list) and len(given) == len(x) else [given] * len(x)
                for given in (u, tvp, p)
            ]
            return list(zip(x, *each, strict=True))
    return [(x, u, tvp, p)]


def _is_list_of_runs(x: Any, u: Any) -> bool:
    """A list of do-mpc's column vectors is one run: it has one more state than inputs."""
    return isinstance(u, list | tuple) and len(u) == len(x) and len(x[0]) == len(u[0]) + 1


def _pair(run: tuple[Any, ...], tvp: Any, p: Any) -> tuple[Any, ...]:
    if len(run) != 2:
        raise ValueError("x is a list of runs, so each must be a do-mpc Data or a pair (x, u)")
    return *run, tvp, p


def _run(
    problem: Problem, dynamics: Dynamics, inputs: Indices, x: Any, u: Any, tvp: Any, p: Any
) -> tuple[Array, Array]:
    model, layout = problem.model, problem.layout
    keep, times = slice(None), np.zeros(1)
    if isinstance(x, Data):
        data, times = x, x["_time"].ravel()[:-1]
        x, u = _table(data["_x"], "x", model.n_x), _table(data["_u"][: len(times)], "u", model.n_u)
        gaps = ~np.isfinite(x).all(axis=1)
        keep = _successive(data["_time"].ravel(), problem.t_step) & ~gaps[:-1] & ~gaps[1:]
        if tvp is None and data.dtype == "MPC" and data["_tvp"].shape[1] == model.n_tvp:
            tvp = data["_tvp"][:-1]
        elif tvp is None:
            tvp = _asked(problem, times, layout.tvp[0])
    else:
        if u is None:
            raise TypeError("u is missing; pass the inputs (T, n_u), or a do-mpc Data as x")
        x, u = _table(x, "x", model.n_x), _table(u, "u", model.n_u)
        if len(x) != len(u) + 1:
            raise ValueError(
                f"x has {len(x)} rows and u has {len(u)}; x needs one more: the state after the "
                "last input"
            )
        require_finite(x, "x")
    require_finite(u, "u")
    if tvp is None and _uses_tvp(problem, dynamics, inputs):
        raise ValueError("tvp is missing, and the model's step depends on it; pass (T, n_tvp)")
    tvp = np.zeros(model.n_tvp) if tvp is None else tvp
    p = _asked(problem, times, layout.p[0]) if p is None else p
    given = [_per_step(tvp, "tvp", len(u), model.n_tvp), _per_step(p, "p", len(u), model.n_p)]
    return np.hstack([x[:-1], u, *given])[keep], x[1:][keep]


def _successive(times: Array, t_step: float) -> Any:
    """Which rows are followed by the next step, and not by a new episode."""
    successive = np.isclose(np.diff(times), t_step, rtol=1e-3, atol=0)
    if len(successive) and not successive.any():
        raise ValueError(
            f"x was logged every {np.median(np.diff(times)):g}, but the controller's t_step is "
            f"{t_step:g}; log at the controller's rate"
        )
    return successive


def _asked(problem: Problem, times: Array, places: Indices) -> Array:
    """What the controller's own `tvp_fun` or `p_fun` says at these times."""
    x, u = np.zeros(problem.layout.n_x), np.zeros(problem.layout.n_u)
    rows = [problem.parameters(t, x, u)[places] for t in times[:, None]] if len(places) else []
    return np.reshape(rows, (len(times), len(places)))


def _uses_tvp(problem: Problem, dynamics: Dynamics, inputs: Indices) -> bool:
    start = problem.layout.n_x + problem.layout.n_u
    depends = ca.vertcat(*(dynamics.equations.jac_sparsity(i, 1) for i in (0, 1))).get_col()
    return any(start <= i < start + problem.model.n_tvp for i in [*depends, *inputs])


def _table(value: Any, name: str, width: int) -> Array:
    array = as_floats(value, name)
    if array.shape[1:] == (width, 1) or (array.ndim == 1 and width == 1):
        array = array.reshape(len(array), width)
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(f"{name} has shape {array.shape}; give one row of {width} for each step")
    return array


def _per_step(value: Any, name: str, steps: int, width: int) -> Array:
    array = as_floats(value, name)
    if array.size == width:
        array = np.broadcast_to(array.ravel(), (steps, width))
    array = _table(array, name, width)
    if len(array) not in (steps, steps + 1):
        raise ValueError(f"{name} has {len(array)} rows; give one for each of the {steps} steps")
    require_finite(array, name)
    return array[:steps]
