"""The Newton system of a problem, and its sparse factorisation."""

import casadi as ca
import numpy as np

from ..._arrays import Array, Indices
from ..._compiled import Compiled
from .types import Nlp


class Derivatives:
    """The residual [∇L; g] at y = [w; λ], and its Jacobian K = [H Jᵀ; J 0].

    Attributes:
        row, column: Where K's nonzeros lie, column by column. The whole diagonal is among them.
        jacobian: Which of them are J's.
        physical: (n,) the variables that are no slacks of the user's.
        inputs: The variables that are inputs.
        input_diagonal: Their diagonal entries among K's nonzeros.
    """

    def __init__(self, nlp: Nlp) -> None:
        self.n, self.m = n, m = nlp.w.numel(), nlp.rows.numel()
        self.physical = (nlp.passable | nlp.tightened)[:n]
        multipliers = type(nlp.w).sym("multipliers", m)
        arguments = [ca.vertcat(nlp.w, multipliers), nlp.p]
        gradient = ca.gradient(nlp.cost + nlp.stiffness + ca.dot(multipliers, nlp.rows), nlp.w)
        hessian = ca.triu(ca.jacobian(gradient, nlp.w, {"symmetric": True}))
        jacobian = ca.jacobian(nlp.rows, nlp.w)
        curvature, slope = ca.hessian(nlp.cost, nlp.w)

        def compiled(*results: object) -> Compiled:
            column = ca.densify(ca.vertcat(*results))
            return Compiled(ca.Function("kkt", arguments, [column], {"cse": True}))

        triangle = ca.vec(hessian.nz[:]), ca.vec(jacobian.nz[:])
        self._system = compiled(gradient, nlp.rows, 0, *triangle)
        self._steepness = compiled(ca.fabs(slope), ca.fabs(ca.diag(curvature)))

        h_row, h_column = (np.array(i, dtype=np.intp) for i in hessian.sparsity().get_triplet())
        j_row, j_column = (np.array(i, dtype=np.intp) for i in jacobian.sparsity().get_triplet())
        row, column = np.append(h_row, n + j_row), np.append(h_column, j_column)
        size, diagonal, source = n + m, np.arange(n + m), n + m + 1 + np.arange(len(row))
        places = np.concatenate([column * size + row, row * size + column, diagonal * (size + 1)])
        places, first = np.unique(places, return_index=True)
        self.column, self.row = np.divmod(places, size)
        self.jacobian = np.flatnonzero((self.row >= n) & (self.column < n))
        self.inputs = np.flatnonzero((nlp.tightened & ~nlp.passable)[:n])
        self.input_diagonal = np.flatnonzero(self.row == self.column)[self.inputs]
        self._source = np.concatenate([source, source, np.full(size, size)])[first]

    def at(self, y: Array, p: Array) -> tuple[Array, Array]:
        """The residual and K's nonzeros."""
        (system,) = self._system(y, p)
        return system[: len(y)].copy(), system[self._source]

    def steepness(self, y: Array, p: Array) -> Array:
        """(2, n) the magnitudes of the cost's gradient and of its Hessian's diagonal."""
        return self._steepness(y, p)[0].reshape(2, -1)


class Ldl:
    """Solves (K + diag(d)) x = b by CasADi's sparse LDLᵀ.

    It doesn't pivot, so `d` must keep the pivots from zero: positive on H, negative below it. In
    return it is five to ten times faster than LAPACK's banded LU on these matrices.
    """

    def __init__(self, row: Indices, column: Indices) -> None:
        size, self._pattern = int(row.max()) + 1, (row, column)
        sparsity = ca.Sparsity.triplet(size, size, row.tolist(), column.tolist())
        matrix = ca.MX.sym("matrix", sparsity)
        diagonal, right = ca.MX.sym("diagonal", size), ca.MX.sym("right", size)
        self._sparsity, self._solver = sparsity, ca.Linsol("kkt", "ldl", sparsity)
        self._diagonal = np.flatnonzero(row == column)
        x = self._solver.solve(matrix + ca.diag(diagonal), right)
        self._solve = Compiled(ca.Function("ldl", [matrix, diagonal, right], [x, matrix @ x]))

    def solve(self, nonzeros: Array, diagonal: Array, right: Array) -> list[Array]:
        """x and Kx, until the next call."""
        return self._solve(nonzeros, diagonal, right)

    def negative_eigenvalues(self, nonzeros: Array, diagonal: Array) -> int:
        """Of K + diag(d). This costs about four solves, nearly all of it in copying."""
        values = nonzeros.copy()
        values[self._diagonal] += diagonal
        matrix = ca.DM(self._sparsity, values.tolist())
        self._solver.nfact(matrix)
        return self._solver.neig(matrix)

    def __reduce__(self) -> tuple[type, tuple[Indices, Indices]]:
        return Ldl, self._pattern
