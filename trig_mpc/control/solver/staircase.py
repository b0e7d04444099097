"""Limits with margins, as an exact penalty."""

import numpy as np

from ..._arrays import Array, Indices
from .types import Limits, Mask, Nlp

# Prices of giving way, per unit, in multiples of the cost of moving one unit.
MARGIN_PRICE = 1e2
INPUT_MARGIN_PRICE = 1e0
LIMIT_PRICE = 1e5

FREE = 5


class Pattern:
    """Which entries of c are equality rows, and which have a limit on either side."""

    def __init__(self, nlp: Nlp, limits: Limits) -> None:
        self.n = n = len(nlp.integer)
        self.key = self.key_of(limits)
        has_lower, has_upper = np.isfinite(limits.lower), np.isfinite(limits.upper)
        self.equality: Mask = limits.lower == limits.upper
        self.equality[:n] = False
        limited = (has_lower | has_upper) & ~self.equality
        limited[n:] = ~self.equality[n:]
        self.index = index = np.flatnonzero(limited)
        self.has_lower, self.has_upper = has_lower[index], has_upper[index]
        self.passable, self.tightened = nlp.passable[index], nlp.tightened[index]
        self.is_row = index >= n
        self.margin_price = np.where(self.passable, MARGIN_PRICE, INPUT_MARGIN_PRICE)
        self.limit_price = np.where(self.passable, LIMIT_PRICE, np.inf)
        self.centre = 11 * np.arange(len(index)) + FREE

    def spread(self, steps: Indices) -> Indices:
        """The steps of all entries of c, from those of the limited ones."""
        everywhere = np.zeros(len(self.equality), dtype=np.intp)
        everywhere[self.index] = steps
        return everywhere

    @staticmethod
    def key_of(limits: Limits) -> bytes:
        """Equal for limits of the same pattern."""
        marks = np.isfinite(limits.lower), np.isfinite(limits.upper), limits.lower == limits.upper
        return b"".join(mark.tobytes() for mark in marks)


class Staircase:
    """How each limit's multiplier depends on its value.

    Going up from free (step 0, multiplier 0), the value is held at the tightened limit (1), uses
    up its margin at a fixed price (2), is held at the limit (3), and passes it at a far higher
    price (4). Negative steps mirror that. One row of `table` lists multipliers and values in turn:

        -inf, -limit price, lower, -margin price, lower + margin, 0, upper - margin, ..., inf

    On step s, entry `FREE + s` is what is fixed, and its neighbours bound what is not.
    """

    def __init__(self, pattern: Pattern, limits: Limits, cost_scale: float) -> None:
        self.pattern, self.limits, self.cost_scale = pattern, limits, cost_scale
        index = pattern.index
        lower, upper, self.margin = limits.lower[index], limits.upper[index], limits.margin[index]
        self.unit = limits.unit[index]
        self.price = price = cost_scale / self.unit
        self.table = table = np.empty((len(index), 11))
        table[:, 4], table[:, 5], table[:, 6] = lower + self.margin, 0.0, upper - self.margin
        table[:, 2], table[:, 8], table[:, 10] = lower, upper, np.inf
        table[:, 7], table[:, 9] = pattern.margin_price * price, pattern.limit_price * price
        # Without a margin there is one step less.
        bare = np.flatnonzero(self.margin == 0)
        table[bare, 7], table[bare, 8], table[bare, 2] = table[bare, 9], np.inf, -np.inf
        table[:, 0], table[:, 1], table[:, 3] = -np.inf, -table[:, 9], -table[:, 7]
        self.flat = table.ravel()

    def admissible(self, steps: Indices) -> Indices:
        """`steps`, with those that these limits lack moved toward free."""
        while (missing := np.isinf(self.flat[self.pattern.centre + steps])).any():
            steps = steps - np.sign(steps) * missing
        return steps

    def classify(self, values: Array, multipliers: Array) -> Indices:
        """The steps of an approximate solution, such as an interior-point method's."""
        scaled = self.table[:, 1:-1].copy()
        scaled[:, 0::2] /= self.price[:, None]
        scaled[:, 1::2] /= self.unit[:, None]
        corners = scaled[:, :-1] + scaled[:, 1:]
        position = values / self.unit + multipliers / self.price
        return self.admissible((corners < position[:, None]).sum(axis=1) - 4)
