"""The certified tube: bounds on the true trajectory under u = ū + K(x − x̄).

The deviation from the plan is a known linear response to four things: the plan's own defects,
the noise, the model's error at the plan, and all that grows with the tube's width. The last makes
the widths a fixed point, which is first searched for and then checked. See docs/guarantees.md.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..bounds.confidence import deviations
from ..model.certified import domain_reach
from ..model.ridge import TrigRidge
from .known_part import KnownExpansion, KnownPart
from .learned_part import LearnedExpansion, LearnedPart

_MAX_ITERATIONS = 25
# Each trial box overshoots the nonlinear part of the last bound by this share.
_OVERSHOOT = 0.15

NO_RETURN = "the feedback doesn't bring the tube back into a terminal set"
OUTSIDE = "the tube leaves the basis's domain, outside which norm and misfit aren't known to hold"
DIVERGES = "the model is too uncertain or too curved along the plan for a tube of finite width"


class Expansion(NamedTuple):
    """The whole model at a plan's N stages. The Q quantities are [x; u; limited].

    Attributes:
        values: (N, Q)
        following: (N, n_x) the predicted next states.
        slopes: (N, n_x, n_x + n_u) their derivatives.
    """

    known: KnownExpansion
    learned: LearnedExpansion
    values: Array
    following: Array
    slopes: Array


class Enclosure(NamedTuple):
    """Each quantity stays within `spread` of `centre`, unless there is a `failure`.

    Rows 0 to N are the plan's. With a terminal set, M + 1 rows follow: they start from anywhere in
    that set, a box of half-widths `spread[N + 1]`, and end inside it.

    Attributes:
        centre: (rows, Q)
        spread: (rows, Q)
        gains: (rows, n_u, n_x)
        severity: How far a failure is from being cured, for searches; zero without one.
    """

    centre: Array
    spread: Array
    gains: Array
    failure: str = ""
    severity: float = 0.0


class Encloser:
    """Tubes for x⁺ = F + g + w, where a certified model has learned g.

    Args:
        known: F, and the limited quantities.
        model: The learned term.
        inputs: Positions of its inputs in a point [x; u; given].
        outputs: The states that it adds to.
        unlearned: (n_x,) the largest one-step error of each other state; zero at `outputs`.
    """

    def __init__(
        self,
        known: KnownPart,
        model: TrigRidge,
        inputs: Indices,
        outputs: Indices,
        unlearned: Array,
    ) -> None:
        self.known, self.inputs, self.outputs = known, inputs, outputs
        self.moving = inputs[inputs < known.n_moved]
        self.learned = LearnedPart(model, np.flatnonzero(inputs < known.n_moved))
        self.risk: float = model.tube.risk or model.tube.delta
        assumed = model.tube.start(len(outputs))
        self._noise, self._norm, self._bias = assumed.noise, assumed.norm, unlearned.copy()
        self._bias[outputs] = assumed.misfit
        self._reach = domain_reach(model.basis) * (1 + 1e-6) if model.tube.local else None

    def expand(self, inner: Array, points: Array) -> Expansion:
        """The model at `points` (N, n_point), with the known part's `inner` (N, n_inner)."""
        n_x, n_moved = self.known.n_x, self.known.n_moved
        known, learned = (
            self.known.expand(inner, points),
            self.learned.expand(points[:, self.inputs]),
        )
        following, slopes = known.value[:, :n_x].copy(), known.slope[:, :n_x].copy()
        following[:, self.outputs] += learned.value
        slopes[:, self.outputs[:, None], self.moving] += learned.slope
        values = np.concatenate([points[:, :n_moved], known.value[:, n_x:]], axis=1)
        return Expansion(known, learned, values, following, slopes)

    @np.errstate(all="ignore")
    def enclose(
        self,
        plan: Expansion,
        gains: Array,
        x: Array,
        n_return: int = 0,
        noise: Array | None = None,
        error: Array | None = None,
    ) -> Enclosure:
        """The tube from the measured state `x`, under `gains` (N, n_u, n_x).

        Args:
            n_return: M, the steps in which the tube must return into the terminal set, which lies
                around the last stage. With 0 there is no such set.
            noise: (N, n_x) factors on each stage's noise, to ask what if.
            error: (N, n_x) the same for the model's error.
        """
        horizon, n_x, outputs = len(gains), self.known.n_x, self.outputs
        stage = np.minimum(np.arange(horizon + 1 + (n_return and n_return + 1)), horizon - 1)
        known, gains, values = plan.known.take(stage), gains[stage], plan.values[stage]
        if not n_return:
            values[-1, :n_x] = plan.following[-1]
        response = _response(plan.slopes[stage], known.slope[:, n_x:], gains, horizon)
        home = response[:, :, min(horizon + 1, len(stage) - 1)].copy()
        response[:, :, horizon + 1 : horizon + 2] = 0.0

        offset = np.tensordot(
            response, np.vstack([x, plan.following[stage[:-1]]]) - values[:, :n_x]
        )
        # From here on, column k is the response to an error in the step from row k.
        response, source = response[:, :, 1:], stage[:-1]
        size = np.abs(response)
        noise = np.ones((horizon, n_x)) if noise is None else noise
        error = np.ones((horizon, n_x)) if error is None else error
        proxies = np.einsum(
            "rqkj,kj->rqk", size[..., outputs], noise[source][:, outputs] * self._noise
        )
        spread = np.sqrt(np.vecdot(proxies, proxies))
        spread[: horizon + 1] *= deviations(self.risk, horizon * spread.shape[1])
        spread[horizon + 1 :] *= deviations(self.risk, max(n_return, 1) * spread.shape[1])
        for state, gram in zip(outputs, plan.learned.gram, strict=True):
            weights = response[..., state].reshape(-1, len(source))
            weights = weights @ (np.eye(horizon) * error[:, state])[source]
            spread += np.sqrt(np.abs(np.vecdot(weights @ gram, weights))).reshape(spread.shape)

        slope_error = plan.learned.slope_error[stage]
        search = _Search(self, known, slope_error, error[stage], size, np.abs(offset), spread)
        if n_return and not search.aim_home(np.abs(home), horizon):
            return Enclosure(values + offset, spread, gains, NO_RETURN, 100 + search.severity)
        if (closed := search.run()) is None:
            return Enclosure(values + offset, spread, gains, DIVERGES, search.severity)
        centre = values + offset
        inputs = np.concatenate([centre[:, : self.known.n_moved], known.parameters], axis=1)
        widths = np.zeros(inputs.shape)
        widths[:, self.moving] = closed[:, self.moving]
        return Enclosure(centre, closed, gains, "" if self.covers(inputs, widths) else OUTSIDE)

    def covers(self, points: Array, widths: Array | float = 0.0) -> bool:
        """Whether the model's assumptions hold within `widths` of these points (n, n_point)."""
        if self._reach is None:
            return True
        far = np.abs(points[:, self.inputs] - self.learned.basis.center)
        return bool(
            (far + np.broadcast_to(widths, points.shape)[:, self.inputs] <= self._reach).all()
        )

    def what_if(self, plan: Expansion, gains: Array, x: Array, noise: Array, error: Array) -> Array:
        """(N + 1, Q) the plan's spread under these factors; infinite where there is no tube."""
        tube = self.enclose(plan, gains, x, 0, noise, error)
        return np.full(tube.spread.shape, np.inf) if tube.failure else tube.spread

    def model_errors(self, slope_error: Array, box: Array) -> Array:
        """(K, n_x) what the model's error adds anywhere in boxes (K, n_x + n_u) to that at their
        centres, where its slope is wrong by at most `slope_error` (K, m, d)."""
        box = box[:, self.moving]
        errors = np.tile(self._bias, (len(box), 1))
        growth = (slope_error @ box[:, :, None])[:, :, 0]
        errors[:, self.outputs] += growth + self._norm * self.learned.bend(box)
        return errors


class _Search:
    """Looks for boxes that contain the bound that follows from assuming them."""

    def __init__(
        self,
        encloser: Encloser,
        known: KnownExpansion,
        slope_error: Array,
        factor: Array,
        size: Array,
        offset: Array,
        linear: Array,
    ) -> None:
        self._encloser, self._known, self._slope_error = encloser, known, slope_error
        self._factor, self._offset, self._linear = factor, offset, linear
        self._size = size.reshape(linear.size, -1)
        self._home: Array | None = None
        self.severity = 1.0

    def aim_home(self, home: Array, horizon: int) -> bool:
        """Add a terminal box, given the size (rows, Q, n_x) of the response to a start in it."""
        n_x = home.shape[2]
        self._home, self._horizon, self._shrink = home, horizon, home[-1, :n_x]
        self.severity = float(np.log1p(np.nan_to_num(self._shrink.trace(), nan=1e30, posinf=1e30)))
        try:
            self._growth = np.linalg.inv(np.eye(n_x) - self._shrink)
        except np.linalg.LinAlgError:
            return False
        # A non-negative matrix contracts exactly when this inverse has no negative entry.
        return bool((self._growth >= -1e-12).all() and (self._growth.diagonal() > 0.5).all())

    def run(self) -> Array | None:
        """The tube's spread (rows, Q), or None if no box holds its own bound."""
        part = self._encloser.known
        n_inner, n_x = part.n_inner, part.n_x
        linear = box = self._box(self._with_home(self._linear), 0.0)
        for iteration in range(_MAX_ITERATIONS):
            trial = box + _OVERSHOOT * (box - linear) + (0.01 if iteration else 0.1) * linear
            rest = part.remainders(self._known, trial)
            errors = self._factor * self._encloser.model_errors(
                self._slope_error, trial[:, n_inner:]
            )
            errors += rest[:, n_inner : n_inner + n_x]
            spread = self._linear + (self._size @ errors[:-1].ravel()).reshape(self._linear.shape)
            spread[:, part.n_moved :] += rest[:, n_inner + n_x :]
            spread = self._with_home(spread)
            box = self._box(spread, rest[:, :n_inner])
            if not np.isfinite(spread).all():
                return None
            if (box <= trial).all():
                return spread
            growth = (box.max(axis=0) / (linear.max(axis=0) + 1e-300))[
                n_inner + self._encloser.outputs
            ].max()
            if not iteration:
                self.severity = float(np.log1p(growth))
            if growth > 1e3:
                return None
            box = np.maximum(box, linear)
        return None

    def _box(self, spread: Array, inner_rest: Array | float) -> Array:
        reach = (self._offset + spread)[:, : self._encloser.known.n_moved]
        if not self._encloser.known.n_inner:
            return reach
        return np.concatenate([self._known.inner_reach(reach) + inner_rest, reach], axis=1)

    def _with_home(self, spread: Array) -> Array:
        """Add the response to a box b that holds the plan's end and its own return, c + shrink·b."""
        if self._home is None:
            return spread
        needed, returned = (self._offset + spread)[[self._horizon, -1], : len(self._shrink)]
        excess = np.maximum(returned + self._shrink @ needed - needed, 0.0)
        return spread + self._home @ (needed + self._growth @ excess)


def _response(slopes: Array, limited: Array, gains: Array, horizon: int) -> Array:
    """(rows, Q, rows, n_x) each row's quantities by a deviation of the state in each row."""
    rows, _, n_x = gains.shape
    feedback = np.concatenate([np.broadcast_to(np.eye(n_x), (rows, n_x, n_x)), gains], axis=1)
    closed = slopes @ feedback
    closed[horizon] = 0.0  # The terminal rows start afresh.
    states = np.eye(rows * n_x).reshape(rows, n_x, -1)
    for k in range(rows - 1):
        end = (k + 1) * n_x
        np.matmul(closed[k], states[k, :, :end], out=states[k + 1, :, :end])
    directions = np.concatenate([feedback, limited @ feedback], axis=1)
    return (directions @ states).reshape(rows, -1, rows, n_x)
