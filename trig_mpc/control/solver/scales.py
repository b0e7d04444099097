"""The sizes that make the solver's tolerances, damping and prices free of units."""

import numpy as np

from ..._arrays import Array
from .kkt import Derivatives

# Proximal terms, relative to the units. They make dependent limits and flat directions solvable,
# and vanish as the iteration converges. Their product keeps every pivot above rounding.
PRIMAL_DAMPING, DUAL_DAMPING = 1e-7, 1e-6


class Scales:
    """Measured at one point, and good for the steps that follow.

    Attributes:
        unit: (n + m,) the given range of each variable, then how far that moves each row.
        cost: Roughly how much the cost changes when a variable that matters moves by its unit.
        highest_cost: The most that it changes for any.
        damping: (n + m,) to add to the diagonal of the Newton system.
        weights: (n + m,) what turns a Newton step into an error relative to the units.
    """

    def __init__(
        self, derivatives: Derivatives, y: Array, p: Array, given: Array, earlier: "Scales | None"
    ) -> None:
        self.given, n = given, derivatives.n
        variables, jacobian = given[:n], derivatives.jacobian
        moves = derivatives.at(y, p)[1][jacobian] * variables[derivatives.column[jacobian]]
        rows = np.sqrt(np.bincount(derivatives.row[jacobian] - n, moves * moves, derivatives.m))
        # A row whose slope passes through zero keeps its former size.
        former = np.ones(len(rows)) if earlier is None else earlier.unit[n:]
        rows = np.where((rows > 0) & (rows < np.inf), np.clip(former / 2, rows, 30 * rows), former)
        self.unit: Array = np.concatenate([variables, rows])

        slope, curvature = derivatives.steepness(y, p)
        costs = (curvature * variables + slope) * variables
        costs = np.where(np.isfinite(costs), costs, 0.0)
        # A heavy terminal weight or slack penalty says nothing about the rest of the cost.
        usual = np.sort(costs[derivatives.physical & (costs > 0)])
        self.cost = float(usual[int(0.85 * len(usual))]) if len(usual) else 1.0
        self.highest_cost = max(self.cost, float(costs.max()))
        dual = DUAL_DAMPING * rows * rows / self.cost
        self.damping = np.concatenate([PRIMAL_DAMPING * self.cost / variables**2, -dual])
        self.weights = np.concatenate([1 / variables, dual / rows])
