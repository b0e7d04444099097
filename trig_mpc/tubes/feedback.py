"""The certified tube's feedback: LQR gains, with weights searched for a narrow terminal tube."""

import numpy as np

from .._arrays import Array
from .enclosure import Encloser, Expansion
from .propagation import Regulator

# The numbers of steps in which the tube may return into the terminal set.
_RETURNS = (16, 32, 64, 128)
# A return that shrinks the box this much costs little room.
_CONTRACTION = 0.15
# The search multiplies one weight at a time by these factors, coarse to fine.
_STRIDES = (30.0, 5.0, 2.0)
_MAX_TRIALS = 150
_FAILED = 1e6


class Feedback:
    """Gains along a plan whose last stage is a steady state, held for ever.

    No guarantee rests on how they are chosen: the tube is computed for the gains as they are.

    Attributes:
        weights: (n_x + n_u,) the LQR weights of the states and inputs.
        n_return: The steps in which the tube returns into the terminal set.
        free: (n_u,) the inputs that the feedback may move.
    """

    def __init__(self, encloser: Encloser, weights: Array) -> None:
        self._encloser, self.weights, self.n_return = encloser, weights, _RETURNS[0]
        self.free = np.ones(len(weights) - encloser.known.n_x, dtype=bool)
        self._regulators: dict[int, Regulator] = {}

    def gains(self, slopes: Array) -> Array:
        """(N, n_u, n_x) for slopes (N, n_x, n_x + n_u). The last is the terminal gain."""
        horizon, n_x, n_moved = slopes.shape
        length = horizon + 2 * self.n_return
        if length not in self._regulators:
            self._regulators[length] = Regulator(n_x, n_moved - n_x, length)
        held = slopes[np.minimum(np.arange(length), horizon - 1)]
        held[:, :, n_x:] *= self.free
        return self._regulators[length].gains(held, self.weights[:n_x], self.weights[n_x:])[
            :horizon
        ]

    def tune(self, plan: Expansion, wanted: Array, room: Array, *, insist: bool) -> None:
        """Search for weights under which the plan's steady state has a narrow terminal tube.

        Args:
            plan: Only its last stage counts.
            wanted: (Q,) how much it matters that each quantity's margin is small.
            room: (Q,) the margin at which each would have no room left.
            insist: Keep the best weights even if they give no terminal set.
        """
        resting, before = _at_rest(plan), (self.weights, self.n_return)
        best, weights, trials = self._score(resting, self.weights, wanted, room), self.weights, 0
        for stride in _STRIDES:
            improved = True
            while improved and trials < _MAX_TRIALS:
                improved = False
                for factor in stride ** np.eye(len(weights)):
                    for trial in (weights * factor, weights / factor):
                        score, trials = self._score(resting, trial, wanted, room), trials + 1
                        if score < best - 2e-3:
                            best, weights, improved = score, trial, True
                            break
        self._score(resting, weights, wanted, room)
        if best >= _FAILED and not insist:
            self.weights, self.n_return = before

    @np.errstate(all="ignore")
    def _score(self, resting: Expansion, weights: Array, wanted: Array, room: Array) -> float:
        """Take these weights, and rate them: small margins where wanted, and room to spare."""
        self.weights, n_x = weights, resting.following.shape[1]
        for self.n_return in _RETURNS:
            gains = self.gains(resting.slopes)
            closed = resting.slopes[-1, :, :n_x] + resting.slopes[-1, :, n_x:] @ gains[-1]
            shrink = np.abs(np.linalg.matrix_power(closed, self.n_return))
            if (
                np.isfinite(shrink).all()
                and np.abs(np.linalg.eigvals(shrink)).max() <= _CONTRACTION
            ):
                break
        tube = self._encloser.enclose(resting, gains, resting.values[0, :n_x], self.n_return)
        if tube.failure:
            return _FAILED + tube.severity
        # The last row is as wide as a long plan's tube gets; the widest must fit the limits.
        narrowness = wanted @ np.log(tube.spread[-1] + 1e-300)
        crowding = 2 * np.sum((tube.spread.max(axis=0) / room) ** 2)
        return float(np.fmin(narrowness + crowding, _FAILED / 2))


def _at_rest(plan: Expansion) -> Expansion:
    """The plan of one stage that stays exactly at the last stage of `plan`."""
    last = np.array([-1])
    known, learned, values = plan.known.take(last), plan.learned.take(last), plan.values[last]
    return Expansion(known, learned, values, values[:, : plan.following.shape[1]], plan.slopes[-1:])
