"""One Newton step by PIQP, for when the active set is hard to guess."""

import casadi as ca
import numpy as np

from ..._arrays import Array, Indices
from ..._compiled import Compiled
from .elastic import Elastic
from .kkt import Derivatives
from .staircase import Staircase

_OPTIONS = {"eps_duality_gap_abs": 1e-9, "max_iter": 80, "preconditioner_scale_cost": True}
_LEAST_ROOM = 1e-6
# Much higher prices, relative to the cost's scale, often keep PIQP from converging.
_MILD_PRICE = 1e3


class InteriorStep:
    """Solves the quadratic model at y, with variables and cost divided by their units."""

    def __init__(self, derivatives: Derivatives, elastic: Elastic) -> None:
        self._derivatives, self._elastic = derivatives, elastic
        n, m, row, column = derivatives.n, derivatives.m, derivatives.row, derivatives.column
        n_copied, n_slacks = len(elastic.copied), len(elastic.slack_row)
        self._h = np.flatnonzero((row < n) & (column < n))
        self._j = derivatives.jacobian
        a_row = np.concatenate([row[self._j] - n, m + np.arange(n_copied), elastic.slack_row])
        a_column = np.concatenate([column[self._j], elastic.copied, n + np.arange(n_slacks)])
        self._a_order = np.lexsort((a_row, a_column))
        self._copies = np.ones(n_copied)
        size = n + n_slacks
        shapes = {
            "h": ca.Sparsity.triplet(size, size, row[self._h].tolist(), column[self._h].tolist()),
            "a": ca.Sparsity.triplet(m + n_copied, size, a_row.tolist(), a_column.tolist()),
        }
        options = {"piqp": _OPTIONS, "error_on_fail": False}
        self._qp = Compiled(ca.conic("step", "piqp", shapes, options))

    def __call__(
        self, y: Array, residual: Array, nonzeros: Array, stairs: Staircase
    ) -> tuple[Array, Array, Indices] | None:
        """The change of y, of c, and the steps on the staircase; None if PIQP finds no solution."""
        elastic, n = self._elastic, self._derivatives.n
        row, column = self._derivatives.row, self._derivatives.column
        unit, cost_scale = stairs.scales.unit, stairs.scales.cost
        row_unit = unit[elastic.entry]
        x_unit = np.append(unit[:n], row_unit[elastic.slack_row])
        j_row, j_column, jacobian = row[self._j], column[self._j], nonzeros[self._j]
        values = np.append(y[:n], residual[n:])
        gradient = residual[:n] - np.bincount(j_column, jacobian * y[j_row], n)

        lower, upper, row_lower, row_upper = elastic.bounds(stairs)
        lower[:n] -= y[:n]
        upper[:n] -= y[:n]
        row_lower = (row_lower - values[elastic.entry]) / row_unit
        row_upper = (row_upper - values[elastic.entry]) / row_unit
        # PIQP prints a warning for a row with no finite side.
        row_upper[np.isinf(row_lower) & np.isinf(row_upper)] = 1e4
        # PIQP stalls on a box with no interior, so a slack without room is taken off its row.
        roomy = upper[n:] > _LEAST_ROOM * x_unit[n:]
        upper[n:] = np.where(roomy, upper[n:], x_unit[n:])
        slopes = jacobian * unit[j_column] / unit[j_row]
        found = self._solve(
            nonzeros[self._h] * unit[row[self._h]] * unit[column[self._h]] / cost_scale,
            np.append(gradient, elastic.prices(stairs) * roomy) * x_unit / cost_scale,
            np.concatenate([slopes, self._copies, elastic.slack_sign * roomy])[self._a_order],
            row_lower,
            row_upper,
            lower / x_unit,
            upper / x_unit,
        )
        if found is None:
            return None
        x, _, of_rows, of_variables = found
        move, of_rows = x[:n] * unit[:n], of_rows * cost_scale / row_unit
        change: Array = np.append(
            move, np.bincount(j_row - n, jacobian * move[j_column], len(y) - n)
        )
        values += change
        steps = elastic.steps(stairs, values, of_variables * cost_scale / x_unit, of_rows)
        return np.append(move, of_rows[: len(y) - n] - y[n:]), change, steps

    def _solve(self, hessian: Array, linear: Array, *rest: Array) -> list[Array] | None:
        """A solution that buys nothing at a lowered price is one at the full price too."""
        lowered = linear > _MILD_PRICE
        lowered[: self._derivatives.n] = False
        found = self._qp(hessian, np.where(lowered, _MILD_PRICE, linear), *rest)
        if self._qp.stats()["success"] and (found[0][lowered] > 1e-9).any():
            found = self._qp(hessian, linear, *rest)
        return found if self._qp.stats()["success"] else None
