"""Sequential quadratic programming from a warm start."""

from time import perf_counter

import numpy as np

from ..._arrays import Array, Indices
from .active_set import ActiveSetStep
from .elastic import Elastic
from .interior import InteriorStep
from .kkt import Derivatives, Ldl
from .staircase import Staircase
from .types import Iterate, Solution

MAX_ITERATIONS = 20
MAX_INTERIOR_STEPS = 5
# Of the error that is left, relative to each variable's unit.
FINEST, COARSEST = 1e-7, 1e-4


class Newton:
    """Full Newton steps with the exact Hessian. It is fast near a solution, and gives up if not.

    Attributes:
        unfinished: Where the iteration stood when it last ran out of time.
        first_step: The size of an earlier solve's first step, and the rate that followed it.
    """

    def __init__(self, derivatives: Derivatives, ldl: Ldl, elastic: Elastic) -> None:
        self._derivatives = derivatives
        self._active_set = ActiveSetStep(ldl, elastic.pattern)
        self._interior = InteriorStep(derivatives, elastic)
        self.first_step = 1.0, np.inf
        self.unfinished: Iterate | None = None

    def solve(
        self,
        start: Iterate,
        p: Array,
        stairs: Staircase,
        precision: float,
        deadline: float,
        check: bool,
        caution: float = 0.0,
    ) -> Solution | None:
        """A local minimum near `start`, or None.

        Newton's method is drawn to saddles too. Ruling that out costs as much as the solve, so it
        is done after a long way or a step of negative curvature, and where `check` is set.

        `caution` adds a cost, relative to the scales, on how far the inputs move from `start`.
        """
        active_set, n, pattern = self._active_set, self._derivatives.n, stairs.pattern
        y, steps = start.y, stairs.admissible(start.steps[pattern.index])
        active_set.use(stairs)
        tolerance = min(max(precision, FINEST), COARSEST)
        previous, interior_steps, stalled = np.inf, 0, False
        for count in range(MAX_ITERATIONS):
            residual, nonzeros = self._derivatives.at(y, p)
            if caution:
                inputs, scales = self._derivatives.inputs, stairs.scales
                weight = caution * scales.cost / scales.unit[inputs] ** 2
                residual[inputs] += weight * (y - start.y)[inputs]
                nonzeros[self._derivatives.input_diagonal] += weight
            exact = found = None if stalled else active_set(y, residual, nonzeros, steps)
            if found is None and not caution and interior_steps < MAX_INTERIOR_STEPS:
                interior_steps += 1
                found = self._interior_step(y, p, residual, nonzeros, stairs)
            if found is None:
                return None
            move, change, steps = found
            # The curvature along the step is moveᵀ H move.
            check = check or count >= 3 or move[:n].dot(change[:n]) < move[n:].dot(change[n:])
            errors = np.abs(move * stairs.scales.weights)
            largest = errors.argmax()
            y, size = y + move, errors[largest]
            if not size < np.inf:
                return None
            rate = size / previous if count else self._first_rate(size, check)
            if count == 1:
                self.first_step = previous, rate
            # While the error shrinks by `rate` per iteration, what is left is below size · rate.
            # The damping leaves the rows unmet by their entries of `errors`, whatever the rate.
            near = exact and rate < 0.1 and size * rate <= tolerance
            if size <= FINEST or (near and errors[n:].max() <= tolerance):
                if exact and check and not active_set.is_minimum(nonzeros):
                    return None
                values = np.concatenate([y[:n], residual[n:] + change[n:]])
                method = "piqp" if interior_steps else "proximal" if caution else "active-set"
                return Solution(Iterate(y, pattern.spread(steps)), values, method)
            if perf_counter() > deadline:
                self.unfinished = Iterate(y, pattern.spread(steps))
                return None
            # Limits that barely conflict only make their multipliers creep.
            creeping = 0.5 < rate < 1.01 and (largest >= n or (count >= 3 and size < 1e-2))
            stalled, previous = bool(exact) and count > 0 and creeping, size
        return None

    def _first_rate(self, size: float, check: bool) -> float:
        """A cautious guess at the rate after a first step, from the last solve that measured it."""
        known_size, known_rate = self.first_step
        return np.inf if check else 3 * known_rate * max(1.0, size / known_size)

    def _interior_step(
        self, y: Array, p: Array, residual: Array, nonzeros: Array, stairs: Staircase
    ) -> tuple[Array, Array, Indices] | None:
        if not np.isfinite(residual.sum() + nonzeros.sum()):
            return None
        found = self._interior(y, residual, nonzeros, stairs)
        if found is None:
            # The constraints' curvature may have made the model non-convex: leave it out.
            primal = np.append(y[: self._derivatives.n], np.zeros(self._derivatives.m))
            found = self._interior(y, residual, self._derivatives.at(primal, p)[1], stairs)
        return found
