"""The staircase written with slack variables, for solvers that know only hard limits."""

import numpy as np

from ..._arrays import Array, Indices
from .staircase import Pattern, Staircase


class Elastic:
    """Variables [w; slacks] and rows [g; some of w] + slacks.

    Each side of a limit has one slack for its margin and one for passing the limit.

    Attributes:
        copied: The variables whose limits become rows.
        entry: Per row, the entry of c that it holds.
        slack_row, slack_sign: Per slack, its row and its coefficient there.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.pattern, n, size = pattern, pattern.n, len(pattern.equality)
        soft = pattern.passable | pattern.tightened
        self.copied = pattern.index[soft & ~pattern.is_row]
        self.entry = np.append(np.arange(n, size), self.copied)
        row_of = np.zeros(size, dtype=np.intp)
        row_of[self.entry] = np.arange(len(self.entry))
        groups = [
            np.flatnonzero(side & kind)
            for kind in (pattern.tightened, pattern.passable)
            for side in (pattern.has_lower, pattern.has_upper)
        ]
        self._limit = np.concatenate(groups)
        self.slack_sign = np.repeat([1.0, -1.0, 1.0, -1.0], [len(group) for group in groups])
        self.passes = np.arange(len(self._limit)) >= len(groups[0]) + len(groups[1])
        self.slack_row = row_of[pattern.index[self._limit]]

    def bounds(self, stairs: Staircase) -> tuple[Array, Array, Array, Array]:
        """Lower and upper bounds of the variables, then of the rows."""
        limits, n = stairs.limits, self.pattern.n
        lower, upper = limits.lower + limits.margin, limits.upper - limits.margin
        row_lower, row_upper = lower[self.entry], upper[self.entry]
        lower[self.copied], upper[self.copied] = -np.inf, np.inf
        room = np.where(self.passes, np.inf, stairs.margin[self._limit])
        lower = np.append(lower[:n], np.zeros(len(room)))
        return lower, np.append(upper[:n], room), row_lower, row_upper

    def prices(self, stairs: Staircase) -> Array:
        """The cost of each slack."""
        of_margin, of_limit = stairs.prices
        return np.where(self.passes, of_limit[self._limit], of_margin[self._limit])

    def steps(
        self, stairs: Staircase, values: Array, of_variables: Array, of_rows: Array
    ) -> Indices:
        """The steps on the staircase, from the values of c and this form's multipliers."""
        index, multipliers = self.pattern.index, np.zeros(len(values))
        multipliers[: self.pattern.n] = of_variables[: self.pattern.n]
        multipliers[self.entry] += of_rows
        return stairs.classify(values[index], multipliers[index])
