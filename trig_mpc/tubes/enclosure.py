"""The certified tube: bounds on the true trajectory under u = ū + K(x − x̄).

The deviation from the plan is a known linear response to four things: the plan's own defects,
the noise, the model's error at the plan, and all that grows with the tube's width. The proof is in
docs/guarantees.md.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..model.certified import Certified, domain_reach
from ..model.ridge import TrigRidge
from .fixed_point import LinearTube, close
from .known_part import KnownExpansion, KnownPart
from .learned_part import LearnedExpansion, LearnedPart
from .responses import PlanResponse, SteadyResponse, closed_loop

OUTSIDE = "the tube leaves the basis's domain, outside which norm and misfit aren't known to hold"
STRAY_SAMPLE = (
    "a sample lies outside the basis's domain, where norm and misfit aren't known to hold; widen "
    "the domain, or fit on samples inside it"
)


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
        tolerance: (n_x,) what counts as exact in each other state.

    Attributes:
        unlearned: (n_x,) the largest one-step error of each other state; zero at `outputs`.
    """

    def __init__(
        self,
        known: KnownPart,
        model: TrigRidge,
        inputs: Indices,
        outputs: Indices,
        tolerance: Array,
    ) -> None:
        spec = model.tube
        assert isinstance(spec, Certified) and model.basis is not None
        self.known, self.inputs, self.outputs = known, inputs, outputs
        self._model, self.moving = model, inputs[inputs < known.n_moved]
        self.risk: float = spec.risk or spec.delta
        others, stated = np.setdiff1d(np.arange(known.n_x), outputs), spec.unlearned
        if np.size(stated) not in (1, len(others)):
            raise ValueError(
                f"unlearned has {np.size(stated)} entries, but {len(others)} states aren't in "
                "outputs; give one number, or one for each of them"
            )
        self.unlearned = np.zeros(known.n_x)
        self.unlearned[others] = stated + tolerance[others]
        assumed = spec.start(len(outputs))
        self.learned = LearnedPart(model, np.flatnonzero(inputs < known.n_moved), assumed.norm)
        self._noise, self._bias = assumed.noise, self.unlearned.copy()
        self._bias[outputs] = assumed.misfit
        self._reach = domain_reach(model.basis) * (1 + 1e-6) if spec.local else None

    def expand(self, inner: Array, points: Array) -> Expansion:
        """The model at `points` (N, n_point), with the known part's `inner` (N, n_inner)."""
        n_x, n_moved = self.known.n_x, self.known.n_moved
        known = self.known.expand(inner, points)
        learned = self.learned.expand(points[:, self.inputs])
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
            noise: (N, n_x) factors on each stage's noise, to ask what if. Not for a terminal set.
            error: (N, n_x) the same for the model's error.
        """
        horizon, n_x, outputs = len(gains), self.known.n_x, self.outputs
        noise, error = (np.ones((horizon, n_x)) if f is None else f for f in (noise, error))
        stage = np.minimum(np.arange(horizon + 1 + (n_return and n_return + 1)), horizon - 1)
        known, values = plan.known.take(stage), plan.values[stage]
        if not n_return:
            values[-1, :n_x] = plan.following[-1]
        closed, directions = closed_loop(plan.slopes, plan.known.slope[:, n_x:], gains)
        defects = plan.following - values[1 : horizon + 1, :n_x]

        along, steady = PlanResponse(closed, directions), None
        gram, shift = plan.learned.gram, plan.learned.shift
        offset = along.offset(x - values[0, :n_x], defects)
        spread = along.noise(noise[:, outputs] * self._noise, outputs, self.risk)
        spread += along.model_error(gram, shift, outputs, error[:, outputs])
        if n_return:
            steady = SteadyResponse(closed[-1], directions[-1], n_return)
            radii = (np.sqrt(gram[..., -1, -1]) + np.abs(shift[..., -1])).min(axis=0)
            resting = steady.noise(self._noise, outputs, self.risk)
            resting += steady.model_error(radii, outputs)
            offset = np.concatenate([offset, steady.offset(defects[-1])])
            spread = np.concatenate([spread, resting])

        errors = partial(self._model_errors, plan.learned.take(stage), error[stage])
        closure = close(
            LinearTube(offset, spread, along, steady, horizon), self.known, known, errors
        )
        tube = Enclosure(values + offset, closure.spread, gains[stage], *closure[1:])
        if self._reach is not None and not tube.failure:
            moved = np.s_[:, : self.known.n_moved]
            ends = (tube.centre + sign * tube.spread for sign in (-1, 1))
            if not all(self.covers(np.hstack([end[moved], known.parameters])) for end in ends):
                return tube._replace(failure=OUTSIDE)
        return tube

    def covers(self, points: Array) -> bool:
        """Whether the model's assumptions hold at these points (n, n_point)."""
        return self._reach is None or self._in_domain(points[:, self.inputs])

    def covers_stored(self) -> bool:
        """Whether they hold at the samples that the model has stored."""
        return self._reach is None or self._in_domain(self._model.samples[0])

    def _in_domain(self, X: Array) -> bool:
        return bool((np.abs(X - self.learned.basis.center) <= self._reach).all())

    def what_if(
        self, plan: Expansion, gains: Array, around: Array, noise: Array, error: Array
    ) -> Array:
        """Half-widths about `around` (N + 1, Q), whose first row holds the measured state, under
        these factors; infinite where there is no tube."""
        tube = self.enclose(plan, gains, around[0, : self.known.n_x], 0, noise, error)
        return np.abs(tube.centre - around) + (np.inf if tube.failure else tube.spread)

    def _model_errors(self, learned: LearnedExpansion, factor: Array, box: Array) -> Array:
        """(rows, n_x) what the model's error in the boxes adds to that at their centres."""
        errors = np.tile(self._bias, (len(box), 1))
        errors[:, self.outputs] += self.learned.remainders(learned, box[:, self.moving])
        return factor * errors
