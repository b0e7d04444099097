"""Sequential quadratic programming from a warm start."""

from time import perf_counter

import numpy as np

from ..._arrays import Array
from .active_set import ActiveSetStep
from .elastic import Elastic
from .interior import InteriorStep
from .kkt import Band, Derivatives
from .staircase import Staircase
from .types import Iterate, Solution

MAX_ITERATIONS = 20
MAX_INTERIOR_STEPS = 6
# Of the last correction, relative to each variable's unit.
TOLERANCE = 1e-7


class Newton:
    """Full Newton steps with the exact Hessian. It is fast near a solution, and gives up if not.

    Attributes:
        unfinished: Where the iteration stood when it last ran out of time.
    """

    def __init__(self, derivatives: Derivatives, band: Band, elastic: Elastic) -> None:
        self._derivatives = derivatives
        self._active_set = ActiveSetStep(derivatives, band, elastic.pattern)
        self._interior = InteriorStep(derivatives, elastic)
        self.unfinished: Iterate | None = None

    def solve(
        self, start: Iterate, p: Array, stairs: Staircase, deadline: float, same_matrix: bool
    ) -> Solution | None:
        """A local minimum near `start`, or None. `same_matrix` starts from the last factors."""
        derivatives, active_set, n = self._derivatives, self._active_set, self._derivatives.n
        index, per_unit = stairs.pattern.index, 1 / stairs.limits.unit[:n]
        y, steps = start.y, stairs.admissible(start.steps[index])
        active_set.use_limits(stairs)
        stale, previous, interior_steps = not same_matrix, np.inf, 0
        for _ in range(MAX_ITERATIONS):
            residual = derivatives.residual(y, p)
            if not np.isfinite(residual).all():
                return None
            if stale:
                active_set.use_matrix(derivatives.nonzeros(y, p))
            found = exact = active_set(y, residual, steps)
            if found is None and interior_steps < MAX_INTERIOR_STEPS:
                interior_steps += 1
                found = self._interior_step(y, p, residual, stairs)
            if found is None:
                return None
            move, steps = found
            y = y + move
            size = np.abs(move[:n] * per_unit).max()
            rate = size / previous
            # While the error shrinks by `rate` per iteration, what is left is about size · rate.
            if size <= TOLERANCE or (exact and 0 < rate < 0.1 and size * rate <= 0.3 * TOLERANCE):
                if exact and not active_set.is_minimum():
                    return None
                values = np.append(y[:n], derivatives.residual(y, p)[n:])
                if not np.isfinite(values).all():
                    return None
                method = "piqp" if interior_steps else "active-set"
                return Solution(Iterate(y, stairs.pattern.spread(steps)), values, method)
            if perf_counter() > deadline:
                self.unfinished = Iterate(y, stairs.pattern.spread(steps))
                return None
            stale, previous = not exact or size > 0.2 or rate > 0.05, size
        return None

    def _interior_step(
        self, y: Array, p: Array, residual: Array, stairs: Staircase
    ) -> tuple | None:
        found = self._interior(y, residual, self._active_set.nonzeros, stairs)
        if found is None:
            # The constraints' curvature may have made the model non-convex: leave it out.
            primal = np.append(y[: self._derivatives.n], np.zeros(self._derivatives.m))
            found = self._interior(y, residual, self._derivatives.nonzeros(primal, p), stairs)
        return found
