"""The order in which the solvers are tried."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..._arrays import Array
from .elastic import Elastic
from .kkt import Derivatives, Ldl
from .newton import COARSEST, Newton
from .scales import Scales
from .staircase import Pattern, Staircase
from .stock import StockSolver
from .types import Iterate, Limits, Nlp, Solution

# How often the scales are measured anew, and a solution is checked to be a minimum.
_CALLS_PER_CHECK = 8
# The cautions that Newton's method tries in turn, and how often it goes back to a lower one.
_CAUTIONS, _CALLS_PER_EASING = (0.0, 1e-3, 1e-2, 1e-1), 16


class Solver:
    """Newton's method from a warm start, and do-mpc's own solver where that doesn't serve.

    Args:
        nlp: The problem.
        limits: Limits of the pattern to expect. A later change of which sides are finite rebuilds
            the solvers once.
        options: The user's `nlpsol` options.
        time_budget: Seconds per step, or None.
    """

    def __init__(
        self, nlp: Nlp, limits: Limits, options: dict[str, Any], time_budget: float | None = None
    ) -> None:
        self._nlp, self._options, self._time_budget = nlp, dict(options), time_budget
        self.timed_out = False
        self._continuous = not nlp.integer.any()
        self._derivatives = derivatives = Derivatives(nlp)
        self._ldl = Ldl(derivatives.row, derivatives.column)
        self._build(limits)

    def _build(self, limits: Limits) -> None:
        self._pattern = Pattern(self._nlp, limits)
        self._stairs: Staircase | None = None
        self._calls = self._level = 0
        elastic = Elastic(self._pattern)
        self._newton = Newton(self._derivatives, self._ldl, elastic)
        parts = self._nlp, self._derivatives, elastic, self._options
        self._stock = self._timed = StockSolver(*parts, None)
        if self._time_budget is not None:
            self._timed = StockSolver(*parts, self._time_budget / 2)

    @property
    def unfinished(self) -> Iterate | None:
        """Where the last solve stood if it ran out of time: a warm start, never a plan."""
        return self._newton.unfinished

    @property
    def cost_scale(self) -> float:
        """Roughly how much the cost changes when a variable moves by its range; 0 if unknown."""
        return self._stairs.scales.cost if self._stairs else 0.0

    def solve(
        self,
        start: Iterate,
        p: Array,
        limits: Limits,
        *,
        cold: bool = False,
        optional: bool = False,
        precision: float = 0.0,
        deadline: float = np.inf,
    ) -> Solution | None:
        """A local minimum, or None if no solver finds one in time.

        Args:
            start: The initial guess.
            p: The parameters.
            limits: The limits and their margins.
            cold: `start` is no earlier solution. do-mpc's solver then goes first, so that both
                controllers settle in the same local minimum.
            optional: The caller has a plan already, so the slow solver isn't worth its time.
            precision: A relative error that doesn't matter to the caller.
            deadline: When to give up, on the clock of `time.perf_counter`.
        """
        if Pattern.key_of(limits) != self._pattern.key:
            self._build(limits)
        self._newton.unfinished = None
        if cold:
            # An episode's inputs don't depend on what the solver measured in the last one.
            self._stairs, self._newton.first_step = None, (1.0, np.inf)
            self._calls = self._level = 0
        with np.errstate(all="ignore"):
            stairs, due = self._stairs, self._calls % _CALLS_PER_CHECK == 0
            if stairs is None or due or stairs.scales.given is not limits.unit:
                scales = Scales(
                    self._derivatives, start.y, p, limits.unit, stairs.scales if stairs else None
                )
                stairs = Staircase(self._pattern, scales)
            stairs.use(limits)
            self._stairs, self._calls = stairs, self._calls + 1
            if cold and (found := self._stock.solve(start, p, stairs, passing=False)):
                return found
            if self._continuous:
                newton = partial(self._newton.solve, start, p, stairs, precision, deadline, due)
                found = self._cautiously(newton, exact=precision <= COARSEST / 100)
                if found or optional:
                    return found
            self._calls = self._calls if self.unfinished else 0
            stock = self._stock if deadline == np.inf else self._timed
            for passing in (True,) if cold else (False, True):
                if not self._late(deadline) and (
                    found := stock.solve(start, p, stairs, passing=passing)
                ):
                    return found
        self.timed_out = self._late(deadline)
        return None

    def _cautiously(
        self, newton: Callable[[float], Solution | None], *, exact: bool
    ) -> Solution | None:
        """Try `newton` with more and more caution, unless the minimum must be `exact`.

        Along a flat valley that bends, the exact minimum is far, costly, and no better. Such a
        valley lasts, so the caution that served is kept for a while.
        """
        cautions = _CAUTIONS[:1] if exact else _CAUTIONS
        eased = self._level - (self._calls % _CALLS_PER_EASING == 1)
        for level in range(min(max(eased, 0), len(cautions) - 1), len(cautions)):
            found = newton(cautions[level])
            if found or self.unfinished:
                self._level = level
                return found
        self._level = 0
        return None

    def _late(self, deadline: float) -> bool:
        """Whether less than the slow solver's half of the budget is left."""
        return perf_counter() + (self._time_budget or 0.0) / 2 > deadline
