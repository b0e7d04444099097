"""Tightened limits for people who keep their own controller."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array, Indices, as_floats, require_finite
from .._compiled import Compiled, expanded
from ..model.certified import Certified
from ..model.ridge import TrigRidge
from .enclosure import Encloser
from .known_part import KnownPart
from .margins import Margins
from .propagation import Propagator
from .tube import Sources, Tube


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
    x, u = _plan(model, x, u)
    (horizon, n_u), n_x = u.shape, x.shape[1]
    inputs = _positions(inputs, "inputs", n_x + n_u, model.n_inputs)
    outputs = _positions(outputs, "outputs", n_x, model.n_outputs)
    fixed = all(f is None or isinstance(f, ca.Function) for f in (dynamics, constraints))
    system = (_remembered if fixed else _System)(dynamics, constraints, n_x, n_u, horizon)
    points = np.hstack([x[:-1], u])
    rows = system.rows(points)
    values = np.hstack([points, rows[:, n_x:, -1]])[[*range(horizon), -1]]
    values[-1, :n_x] = x[-1]

    lower, upper = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
    states, moves, others = np.s_[:, :n_x], np.s_[:-1, n_x : n_x + n_u], np.s_[:-1, n_x + n_u :]
    lower[states], upper[states] = (
        _fit(x_lower, "x_lower", x.shape),
        _fit(x_upper, "x_upper", x.shape),
    )
    lower[moves], upper[moves] = (
        _fit(u_lower, "u_lower", u.shape),
        _fit(u_upper, "u_upper", u.shape),
    )
    upper[others] = 0.0
    if not (lower <= upper).all():
        raise ValueError("a lower limit lies above its upper limit; swap or correct them")

    local, slopes = model.linearize(points[:, inputs]), rows[:, :n_x, :-1].copy()
    slopes[:, outputs[:, None], inputs] += local.jacobian
    if gains is None:
        weights = 1 / _sizes(values, lower, upper)[: n_x + n_u] ** 2
        gains = system.propagator.gains(slopes, weights[:n_x], 0.1 * weights[n_x:])
    gains = _fit(gains, "gains", (horizon, n_u, n_x))

    if isinstance(model.tube, Certified):
        widths, what_if, reason = _certified(model, system, points, values, gains, inputs, outputs)
    else:
        radius, persistence = np.zeros((2, horizon, n_x))
        assert local.leverage is not None
        radius[:, outputs], persistence[:, outputs] = local.radius, 1 - 1 / (1 + local.leverage)
        parts = slopes, gains, rows[:, n_x:, :-1], radius, persistence
        widths, what_if = (
            system.propagator.widths(*parts),
            partial(system.propagator.what_if, *parts),
        )
        reason = "a certificate needs a model with tube=Certified(...)"

    sources = Sources(what_if, inputs) if np.isfinite(widths).all() else None
    tube = Tube(widths[states], widths[moves], gains, sources)
    with np.errstate(invalid="ignore"):
        margins = Margins.of(system.names, values, widths, lower, upper, tube)
    if not reason and not (margins.slack >= 0).all():
        stage, limit = np.argwhere(~(margins.slack >= 0))[0]
        reason = f"the tube crosses {margins.names[limit]} at stage {stage}"
    lower, upper = (
        lower + np.where(lower > -np.inf, widths, 0),
        upper - np.where(upper < np.inf, widths, 0),
    )
    limits = lower[states], upper[states], lower[moves], upper[moves], upper[others]
    return Tightened(*limits, tube, margins, not reason, reason)


def _sizes(values: Array, lower: Array, upper: Array) -> Array:
    """(Q,) each quantity's range between its limits, or else its largest value or limit."""
    width = (upper - lower).min(axis=0)
    largest = np.abs(np.nan_to_num([values, lower, upper], posinf=0, neginf=0)).max(axis=(0, 1))
    size = np.where(np.isfinite(width), width, largest)
    return np.where(size > 0, size, 1.0)


def _certified(
    model: TrigRidge,
    system: "_System",
    points: Array,
    values: Array,
    gains: Array,
    inputs: Indices,
    outputs: Indices,
) -> tuple[Array, Any, str]:
    """Half-widths around `values`, their what-if function, and what bars a certificate."""
    n_x = gains.shape[2]
    encloser = Encloser(system.known(), model, inputs, outputs, np.zeros(n_x))
    if reason := model.tube_state.contradiction:
        return np.full(values.shape, np.inf), None, reason
    plan = encloser.expand(points[:, :0], points)
    tube = encloser.enclose(plan, gains, values[0, :n_x])
    widths = np.abs(tube.centre - values) + (np.inf if tube.failure else tube.spread)
    return widths, partial(encloser.what_if, plan, gains, values), tube.failure


class _System:
    """The user's functions, compiled for one size of plan."""

    def __init__(self, dynamics: Any, constraints: Any, n_x: int, n_u: int, horizon: int) -> None:
        point, self._n_moved = ca.MX.sym("point", n_x + n_u), n_x + n_u
        following = _column(dynamics, "dynamics", point, n_x)
        limited = (
            ca.MX(0, 1) if constraints is None else _column(constraints, "constraints", point, n_x)
        )
        if following.numel() != n_x:
            raise ValueError(
                f"dynamics returns {following.numel()} values, but x has {n_x} columns"
            )
        arguments = [ca.MX.sym("inner", 0), point]
        self._equations = expanded(
            ca.Function("step", arguments, [ca.MX(0, 1), following, limited])
        )
        both = ca.vertcat(following, limited)
        rows = ca.densify(ca.horzcat(ca.jacobian(both, point), both).T)
        self._rows = Compiled(expanded(ca.Function("rows", [point], [rows])).map(horizon))
        self._known: KnownPart | None = None
        self.propagator = Propagator(n_x, n_u, limited.numel(), horizon)
        sizes = {"x": n_x, "u": n_u, "constraints": limited.numel()}
        self.names = [f"{name}[{i}]" for name, size in sizes.items() for i in range(size)]

    def rows(self, points: Array) -> Array:
        """(N, n_x + n_c, n_x + n_u + 1) the slopes of both functions, then their values."""
        rows = self._rows(points.ravel())[0].reshape(len(points), -1, self._n_moved + 1).copy()
        require_finite(rows.reshape(len(points), -1), "dynamics or constraints, along the plan,")
        return rows

    def known(self) -> KnownPart:
        self._known = self._known or KnownPart(self._equations, self._n_moved)
        return self._known


_remembered = lru_cache(maxsize=8)(_System)


def _column(function: Any, name: str, point: ca.MX, n_x: int) -> ca.MX:
    if not callable(function):
        raise TypeError(f"{name} must be a function of x and u, such as lambda x, u: A @ x + B @ u")
    result = function(point[:n_x], point[n_x:])
    return ca.vec(ca.MX(ca.vertcat(*result) if isinstance(result, list | tuple) else result))


def _plan(model: TrigRidge, x: Any, u: Any) -> tuple[Array, Array]:
    if not isinstance(model, TrigRidge):
        raise TypeError(f"model must be a TrigRidge, not {type(model).__name__}")
    if model.tube is None or not model.n_samples:
        raise ValueError("model has no radius to tighten by; give it a tube, and fit it first")
    x, u = (
        part[:, None] if part.ndim == 1 else part for part in (as_floats(x, "x"), as_floats(u, "u"))
    )
    if x.ndim != 2 or u.ndim != 2 or not u.size or len(x) != len(u) + 1:
        raise ValueError(f"x must be (N + 1, n_x) and u (N, n_u); got {x.shape} and {u.shape}")
    require_finite(x, "x")
    require_finite(u, "u")
    return x, u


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
    if array.shape not in (shape, shape[1:], (), (shape[-1],)) or np.isnan(array).any():
        raise ValueError(
            f"{name} must be a number, or have shape {shape[1:]} or {shape}, without NaN; "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(array, shape).copy()
