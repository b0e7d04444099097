"""The widths of a tube whose errors grow with those widths: searched for, then checked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .known_part import KnownExpansion, KnownPart
from .responses import PlanResponse, SteadyResponse

_MAX_ITERATIONS = 25
# Each trial box overshoots the nonlinear part of the last bound by this share.
_OVERSHOOT = 0.15
# A tube this many times wider than its linear part is taken to diverge.
_HOPELESS = 1e3

NO_RETURN = "the feedback doesn't bring the tube back into a terminal set"
DIVERGES = "the model is too uncertain or too curved along the plan for a tube of finite width"


class LinearTube(NamedTuple):
    """The part of a tube that doesn't depend on its width.

    Attributes:
        offset: (rows, Q) the known deviation from the points of expansion.
        spread: (rows, Q) what noise, and the model's error at those points, add to that.
        along: The responses in the plan's rows.
        steady: Those in the terminal rows, if there are any.
        handover: The plan's last row, which must lie in the terminal box.
    """

    offset: Array
    spread: Array
    along: PlanResponse
    steady: SteadyResponse | None
    handover: int

    def widened(self, errors: Array) -> Array:
        """The spread with further errors within (rows, n_x) in the step from each row."""
        added = self.along.worst(errors[: self.handover])
        if self.steady:
            added = np.concatenate([added, self.steady.worst(errors[self.handover + 1 : -1])])
        return self.spread + added


class Closure(NamedTuple):
    """A spread (rows, Q) that is a true bound, unless there is a `failure`."""

    spread: Array
    failure: str = ""
    severity: float = 0.0


def close(
    linear: LinearTube, part: KnownPart, known: KnownExpansion, errors: Callable[[Array], Array]
) -> Closure:
    """Find boxes that contain the bound which follows from assuming them.

    Args:
        linear: The tube without its remainders.
        part: The known model.
        known: Its expansion at each row.
        errors: The learned term's remainders (rows, n_x) in boxes (rows, n_x + n_u).
    """
    n_inner, n_x, n_moved = part.n_inner, part.n_x, part.n_moved
    offset = np.abs(linear.offset)
    home = _Home(linear, offset)
    if not home.contracts:
        return Closure(linear.spread, NO_RETURN, 100 + np.log1p(home.trace))

    def boxes(spread: Array, inner_rest: Array | float) -> Array:
        reach = (offset + spread)[:, :n_moved]
        return np.hstack([known.inner_reach(reach) + inner_rest, reach]) if n_inner else reach

    least = box = boxes(home.added(linear.spread), 0.0)
    widest, growths = least.max(axis=0)[n_inner:] + 1e-300, []
    for iteration in range(_MAX_ITERATIONS):
        trial = box + _OVERSHOOT * (box - least) + (0.01 if iteration else 0.1) * least
        rest = part.remainders(known, trial)
        spread = linear.widened(errors(trial[:, n_inner:]) + rest[:, n_inner : n_inner + n_x])
        spread[:, n_moved:] += rest[:, n_inner + n_x :]
        spread = home.added(spread)
        box = boxes(spread, rest[:, :n_inner])
        if (box <= trial).all() and np.isfinite(spread).all():
            return Closure(spread, "" if home.holds(spread) else NO_RETURN)
        growths.append((box.max(axis=0)[n_inner:] / widest).max())
        if not growths[-1] < _HOPELESS:
            break
    return Closure(linear.spread, DIVERGES, np.log(np.fmin(growths[0], 1e30)))


class _Home:
    """The terminal box b: it holds the plan's end, and its own return c + shrink·b."""

    def __init__(self, linear: LinearTube, offset: Array) -> None:
        self._steady, self._handover, self._offset = linear.steady, linear.handover, offset
        self.contracts = True
        if linear.steady is None:
            return
        self._n_x = n_x = linear.steady.size.shape[2]
        self._shrink = linear.steady.size[-1, :n_x]
        self.trace = np.fmin(self._shrink.trace(), 1e30)
        try:
            self._growth = np.linalg.inv(np.eye(n_x) - self._shrink)
        except np.linalg.LinAlgError:
            self._growth = np.full((n_x, n_x), np.nan)
        # A non-negative matrix contracts exactly when this inverse has no negative entry.
        self.contracts = bool((self._growth >= np.eye(n_x) / 2 - 1e-9).all())

    def added(self, spread: Array) -> Array:
        """`spread`, with the response to a box that is large enough for it."""
        if self._steady is None:
            return spread
        needed, returned = self._ends(spread)
        excess = np.maximum(returned + self._shrink @ needed - needed, 0.0)
        box, spread = (1 + 1e-6) * (needed + self._growth @ excess), spread.copy()
        spread[self._handover + 1 :] += self._steady.size @ box
        return spread

    def holds(self, spread: Array) -> bool:
        """Whether the plan's end and the return do lie in the box."""
        if self._steady is None:
            return True
        return bool((self._ends(spread) <= spread[self._handover + 1, : self._n_x]).all())

    def _ends(self, spread: Array) -> Array:
        return (self._offset + spread)[[self._handover, -1], : self._n_x]
