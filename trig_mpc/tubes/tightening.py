"""Tightened limits for people who keep their own controller."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices, as_floats, require_finite
from ..model.certified import Certified
from ..model.queries import Linearization
from ..model.ridge import TrigRidge
from .enclosure import STRAY_SAMPLE, Encloser
from .margins import Margins
from .system import System, system_of
from .tube import Sources, Tube

# The inputs' LQR weights, relative to the states', that are tried until a tube exists.
_INPUT_PRICES = (0.1, 2.0, 40.0, 800.0)

# Half-widths (N + 1, Q), where they come from, and what bars a certificate.
_Widths = tuple[Array, Sources | None, str]


class _Plan(NamedTuple):
    """The quantities [x; u; constraints] (N + 1, Q), and the whole model to first order there."""

    values: Array
    slopes: Array
    limited: Array
    local: Linearization
    inputs: Indices
    outputs: Indices


@dataclass(frozen=True)
class Tightened:
    """Limits for the plan itself, such that its tube keeps the original ones.

    Attributes:
        x_lower: (N + 1, n_x), like `x_upper`.
        u_lower: (N, n_u), like `u_upper`.
        constraint_upper: (N, n_c) what `constraints` must stay below, in place of zero.
        certified: Whether the model is `Certified` and this plan is within these limits.
        reason: Why not. Where no finite tube exists, the limits are infinitely tight.
    """

    x_lower: Array
    x_upper: Array
    u_lower: Array
    u_upper: Array
    constraint_upper: Array
    tube: Tube
    margins: Margins
    certified: bool
    reason: str


def tighten(
    model: TrigRidge,
    x: Any,
    u: Any,
    *,
    dynamics: Callable[[Any, Any], Any],
    x_lower: Any = -np.inf,
    x_upper: Any = np.inf,
    u_lower: Any = -np.inf,
    u_upper: Any = np.inf,
    constraints: Callable[[Any, Any], Any] | None = None,
    inputs: Any = None,
    outputs: Any = None,
    gains: Any = None,
) -> Tightened:
    """Tighten limits by the tube around a plan for x⁺ = dynamics(x, u) + model([x; u]).

    The tube is for the feedback u + gains @ (state − x) from the state x[0]. It belongs to this
    plan: after solving within the tightened limits, call again on the new plan to check it.

    Args:
        model: What has been learned of x⁺ − dynamics(x, u). Its tube says which kind this is.
        x: (N + 1, n_x) planned states.
        u: (N, n_u) planned inputs.
        dynamics: The known step, as a function of two CasADi columns. A `casadi.Function` is
            prepared only once, which makes later calls fast.
        x_lower: Like the other limits: a number, one for each entry, or a row for each stage.
        constraints: Further limits, as such a function whose entries must not exceed zero.
        inputs: Positions in [x; u] of the model's inputs. By default all.
        outputs: The states that the model corrects. By default all; the others count as exact.
        gains: (n_u, n_x) or (N, n_u, n_x) your feedback; 0 for none. By default LQR gains.
    """
    x, u = _checked(model, x, u)
    (horizon, n_u), n_x = u.shape, x.shape[1]
    inputs = _positions(inputs, "inputs", n_x + n_u, model.n_inputs)
    outputs = _positions(outputs, "outputs", n_x, model.n_outputs)
    system, points = system_of(dynamics, constraints, n_x, n_u, horizon), np.hstack([x[:-1], u])
    rows, local = system.rows(points), model.linearize(points[:, inputs])
    values = np.hstack([points, rows[:, n_x:, -1]])[[*range(horizon), -1]]
    values[-1, :n_x] = x[-1]
    slopes = rows[:, :, :-1]
    slopes[:, outputs[:, None], inputs] += local.jacobian
    plan = _Plan(values, slopes[:, :n_x], slopes[:, n_x:], local, inputs, outputs)

    lower, upper = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
    states, moves, others = np.s_[:, :n_x], np.s_[:-1, n_x : n_x + n_u], np.s_[:-1, n_x + n_u :]
    lower[states] = _fit(x_lower, "x_lower", x.shape)
    upper[states] = _fit(x_upper, "x_upper", x.shape)
    lower[moves] = _fit(u_lower, "u_lower", u.shape)
    upper[moves] = _fit(u_upper, "u_upper", u.shape)
    upper[others] = 0.0
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError(
            "a lower limit lies above its upper limit, or one is infinite with the wrong sign; "
            "swap or correct them"
        )
    if gains is not None:
        gains = _fit(gains, "gains", (horizon, n_u, n_x))
        require_finite(gains, "gains")

    weights = 1 / _sizes(values, lower, upper)[: n_x + n_u] ** 2
    lqr = partial(system.propagator.gains, plan.slopes, weights[:n_x])
    choices = (lqr(price * weights[n_x:]) for price in _INPUT_PRICES)
    around = _certified if isinstance(model.tube, Certified) else _calibrated
    for feedback in choices if gains is None else [gains]:
        widths, sources, reason = around(model, system, plan, feedback)
        if sources is not None:
            break

    tube = Tube(widths[states], widths[moves], feedback, sources)
    margins = Margins.of(system.names, values, widths, lower, upper, tube)
    if not reason and (margins.slack < 0).any():
        stage, limit = np.argwhere(margins.slack < 0)[0]
        reason = f"the tube crosses {margins.names[limit]} at stage {stage}"
    lower += np.where(lower > -np.inf, widths, 0)
    upper -= np.where(upper < np.inf, widths, 0)
    limits = lower[states], upper[states], lower[moves], upper[moves], upper[others]
    return Tightened(*limits, tube, margins, not reason, reason)


def _sizes(values: Array, lower: Array, upper: Array) -> Array:
    """(Q,) each quantity's range between its limits, or else its largest value or limit."""
    width = (upper - lower).min(axis=0)
    largest = np.abs(np.nan_to_num([values, lower, upper], posinf=0, neginf=0)).max(axis=(0, 1))
    size = np.where(np.isfinite(width), width, largest)
    return np.where(size > 0, size, 1.0)


def _calibrated(model: TrigRidge, system: System, plan: _Plan, gains: Array) -> _Widths:
    radius, persistence = np.zeros((2, *plan.slopes.shape[:2]))
    assert plan.local.leverage is not None
    radius[:, plan.outputs] = plan.local.radius
    persistence[:, plan.outputs] = 1 - 1 / (1 + plan.local.leverage)
    parts = plan.slopes, gains, plan.limited, radius, persistence
    sources = Sources(partial(system.propagator.what_if, *parts), plan.inputs)
    reason = "a certificate needs a model with tube=Certified(...)"
    return system.propagator.widths(*parts), sources, reason


def _certified(model: TrigRidge, system: System, plan: _Plan, gains: Array) -> _Widths:
    (_, n_x, n_moved), values = plan.slopes.shape, plan.values
    encloser = Encloser(system.known(), model, plan.inputs, plan.outputs, np.zeros(n_x))
    if reason := model.tube_state.contradiction:
        return np.full(values.shape, np.inf), None, reason
    expansion = encloser.expand(values[:-1, :0], values[:-1, :n_moved])
    tube = encloser.enclose(expansion, gains, values[0, :n_x])
    if tube.failure:
        return np.full(values.shape, np.inf), None, tube.failure
    sources = Sources(partial(encloser.what_if, expansion, gains, values), plan.inputs)
    reason = "" if encloser.covers_stored() else STRAY_SAMPLE
    return np.abs(tube.centre - values) + tube.spread, sources, reason


def _checked(model: TrigRidge, x: Any, u: Any) -> tuple[Array, Array]:
    if not isinstance(model, TrigRidge):
        raise TypeError(f"model must be a TrigRidge, not {type(model).__name__}")
    if model.tube is None or not model.n_samples:
        raise ValueError("model has no radius to tighten by; give it a tube, and fit it first")
    x, u = _rows(as_floats(x, "x")), _rows(as_floats(u, "u"))
    if x.ndim != 2 or u.ndim != 2 or not u.size or len(x) != len(u) + 1:
        raise ValueError(f"x must be (N + 1, n_x) and u (N, n_u); got {x.shape} and {u.shape}")
    require_finite(x, "x")
    require_finite(u, "u")
    return x, u


def _rows(array: Array) -> Array:
    """One row per stage, also from numbers or from do-mpc's column vectors."""
    listed = array.ndim == 1 or array.shape[2:] == (1,)
    return array.reshape(len(array), -1) if listed and array.size else array


def _positions(chosen: Any, name: str, count: int, expected: int | None) -> Indices:
    positions = np.arange(count) if chosen is None else np.atleast_1d(chosen)
    distinct = {*positions.tolist()} & {*range(count)} if positions.ndim == 1 else set()
    if positions.dtype.kind not in "iu" or not len(distinct) == len(positions) == expected:
        raise ValueError(
            f"the model has {expected} {name}, so {name} must list as many different positions "
            f"from 0 to {count - 1}; got {chosen!r}"
        )
    return positions


def _fit(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = as_floats(value, name)
    if len(shape) == 2 and array.shape == (shape[1], 1):
        array = array.ravel()
    elif (*array.shape, 1) == shape:
        array = array[..., None]
    if array.shape not in (shape, shape[1:], (), (shape[-1],)) or np.isnan(array).any():
        raise ValueError(
            f"{name} must be a number, or have shape {shape[1:]} or {shape}, without NaN; "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(array, shape).copy()
