"""Samples for the learner from logged runs."""

from typing import Any

import casadi as ca
import numpy as np
from do_mpc.data import Data

from .._arrays import Array, Indices, as_floats, require_finite
from .dynamics import Dynamics
from .problem import Problem
from .transitions import without_rounding
from .variables import labels

_NO_INPUTS = (
    "u is missing; pass the inputs (T, n_u), or as x a do-mpc Data such as controller.data, or a "
    "list of those or of pairs (x, u)"
)


def samples(
    problem: Problem, dynamics: Dynamics, inputs: Indices, z: Array, **log: Any
) -> tuple[Array, Array, Array]:
    """Points (T, n_point), the last one's inner unknowns, and targets x⁺ − F (T, n_x) of the
    runs in `x`, `u`, `tvp` and `p`."""
    parts = [_run(problem, dynamics, inputs, *run) for run in _runs(problem.layout.n_x, **log)]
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
                + (", and set controller.z0 near the algebraic states" if len(z) else "")
            )
        targets[row] = following[row] - nominal
    return points, inner, without_rounding(targets, np.abs(following).max(axis=0))


def _runs(n_x: int, x: Any, u: Any, tvp: Any, p: Any) -> list[tuple[Any, ...]]:
    """Each run's x, u, tvp and p."""
    if u is None and isinstance(x, list | tuple) and x:
        runs = [x] if isinstance(x, tuple) and _is_pair(x, n_x) else x
        if not all(isinstance(run, Data) or _is_pair(run, n_x) for run in runs):
            raise TypeError(_NO_INPUTS)
        x, u = zip(*((run, None) if isinstance(run, Data) else run for run in runs), strict=True)
    elif not (isinstance(x, list | tuple) and x and _is_run(x[0], n_x)):
        return [(x, u, tvp, p)]
    if not isinstance(u, list | tuple) or len(u) != len(x):
        raise ValueError(f"x is a list of {len(x)} runs, so u must be a list of as many")
    return list(zip(x, u, _for_each(tvp, len(x)), _for_each(p, len(x)), strict=True))


def _is_run(value: Any, n_x: int) -> bool:
    """Whether `value` holds several states, and isn't one entry of a list of states."""
    try:
        return isinstance(value, Data) or np.prod(np.shape(value)) > n_x
    except ValueError:
        return False


def _is_pair(run: Any, n_x: int) -> bool:
    two = isinstance(run, list | tuple) and len(run) == 2
    return two and not isinstance(run[0], Data) and _is_run(run[0], n_x)


def _for_each(given: Any, count: int) -> Any:
    """A list of arrays has one for each run. A list of numbers is one vector for all of them."""
    listed = isinstance(given, list | tuple) and len(given) == count
    return given if listed and not all(map(np.isscalar, given)) else [given] * count


def _run(
    problem: Problem, dynamics: Dynamics, inputs: Indices, x: Any, u: Any, tvp: Any, p: Any
) -> tuple[Array, Array]:
    model, layout = problem.model, problem.layout
    keep, times = slice(None), np.zeros(1)
    if isinstance(x, Data):
        if u is not None:
            raise ValueError("x is a do-mpc Data, which has its own inputs; leave u out")
        data, times = x, x["_time"].ravel()[:-1]
        x, u = _table(data["_x"], "x", model.n_x), _table(data["_u"][: len(times)], "u", model.n_u)
        gaps = ~np.isfinite(x).all(axis=1)
        keep = _successive(data["_time"].ravel(), problem.t_step) & ~gaps[:-1] & ~gaps[1:]
        if tvp is None and data.dtype == "MPC" and data["_tvp"].shape[1] == model.n_tvp:
            tvp = data["_tvp"][:-1]
        elif tvp is None:
            tvp = _measured(problem, inputs, data, "tvp", _asked(problem, times, layout.tvp[0]))
        if p is None:
            p = _measured(problem, inputs, data, "p", _asked(problem, times, layout.p[0]))
    else:
        if u is None:
            raise TypeError(_NO_INPUTS)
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


def _measured(problem: Problem, inputs: Indices, data: Data, kind: str, asked: Array) -> Array:
    """`asked`, with the log's values of the learner's inputs: those are measurements, which the
    controller's functions needn't repeat."""
    learned_from = {problem.variables.labels[i] for i in inputs}
    names, logged = labels(problem.model[kind]), data[f"_{kind}"][:-1]
    for column, name in enumerate(labels(data.model[f"_{kind}"])):
        if name in learned_from and name in names and len(logged) == len(asked):
            asked[:, names.index(name)] = logged[:, column]
    return asked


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
    if array.size and not width:
        raise ValueError(f"{name} is given, but the model has no _{name}; leave it out")
    if array.size == width:
        array = np.broadcast_to(array.ravel(), (steps, width))
    array = _table(array, name, width)
    if len(array) not in (steps, steps + 1):
        raise ValueError(f"{name} has {len(array)} rows; give one for each of the {steps} steps")
    require_finite(array, name)
    return array[:steps]
