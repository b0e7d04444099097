"""Limits with margins, as an exact penalty."""

import numpy as np

from ..._arrays import Array, Indices
from .scales import Scales
from .types import Limits, Mask, Nlp

# Prices of giving way, per unit, in multiples of the cost of moving one unit.
MARGIN_PRICE = 3e2
INPUT_MARGIN_PRICE = 1.0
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
        # Passing a limit now is certain, and passing it later only a forecast. A far margin is the
        # least sure of all, and isn't worth a violent move now.
        urgency = 1 / np.clip(nlp.stage[index], 1, 10)
        self.margin_price = np.where(self.passable, MARGIN_PRICE * urgency**2, INPUT_MARGIN_PRICE)
        self.limit_price = np.where(self.passable, LIMIT_PRICE * urgency, np.inf)
        self.centre = np.arange(len(index)) + FREE * len(index)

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
    price (4). Negative steps mirror that. A column of `table` has multipliers and values in turn:

        -inf, -limit price, lower, -margin price, lower + margin, 0, upper - margin, ..., inf

    On step s, entry `FREE + s` is what is fixed, and its neighbours bound what is not.
    """

    def __init__(self, pattern: Pattern, scales: Scales) -> None:
        self.pattern, self.scales = pattern, scales
        self.unit = scales.unit[pattern.index]
        self.price = price = scales.cost / self.unit
        # A limit must also outbid the heaviest weight in the user's cost.
        heaviest = max(1.0, 1e2 * scales.highest_cost / (LIMIT_PRICE / 10 * scales.cost))
        self.prices = pattern.margin_price * price, heaviest * pattern.limit_price * price
        self.table = table = np.zeros((11, len(price)))
        table[0], table[1], table[9], table[10] = -np.inf, -self.prices[1], self.prices[1], np.inf

    def use(self, limits: Limits) -> None:
        """Fill in this step's limits."""
        index, table, self.limits = self.pattern.index, self.table, limits
        lower, upper, self.margin = limits.lower[index], limits.upper[index], limits.margin[index]
        table[4], table[6] = lower + self.margin, upper - self.margin
        # Without a margin there is one step less.
        has_margin = self.margin > 0
        table[2], table[8] = (
            np.where(has_margin, lower, -np.inf),
            np.where(has_margin, upper, np.inf),
        )
        table[7] = np.where(has_margin, *self.prices)
        table[3] = -table[7]

    def at(self, steps: Indices) -> Indices:
        """Where each limit's fixed entry is in the flattened table."""
        return self.pattern.centre + len(steps) * steps

    def admissible(self, steps: Indices) -> Indices:
        """`steps`, with those that these limits lack moved toward free."""
        while (missing := np.isinf(self.table.take(self.at(steps)))).any():
            steps = steps - np.sign(steps) * missing
        return steps

    def classify(self, values: Array, multipliers: Array) -> Indices:
        """The steps of an approximate solution, such as an interior-point method's."""
        scaled = self.table[1:-1].copy()
        scaled[0::2] /= self.price
        scaled[1::2] /= self.unit
        position = values / self.unit + multipliers / self.price
        return self.admissible((scaled[:-1] + scaled[1:] < position).sum(axis=0) - 4)
