"""The Newton system of a problem, factored as a band matrix."""

import casadi as ca
import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._arrays import Array, Indices
from ..._compiled import Compiled
from .types import Nlp


class Derivatives:
    """The residual [∇L; g] at y = [w; λ], and the nonzeros of its Jacobian K = [H Jᵀ; J 0].

    K's entry (`row[i]`, `column[i]`) is `nonzeros(y, p)[source[i]]`.
    """

    def __init__(self, nlp: Nlp) -> None:
        self.n, self.m = n, m = nlp.w.numel(), nlp.rows.numel()
        multipliers = type(nlp.w).sym("multipliers", m)
        arguments = [ca.vertcat(nlp.w, multipliers), nlp.p]
        gradient = ca.gradient(nlp.cost + ca.dot(multipliers, nlp.rows), nlp.w)
        hessian = ca.triu(ca.jacobian(gradient, nlp.w, {"symmetric": True}))
        jacobian = ca.jacobian(nlp.rows, nlp.w)
        curvature, slope = ca.hessian(nlp.cost, nlp.w)

        def compiled(*results: object) -> Compiled:
            column = ca.densify(ca.vertcat(*results))
            return Compiled(ca.Function("kkt", arguments, [column], {"cse": True}))

        self._residual = compiled(gradient, nlp.rows)
        self._nonzeros = compiled(ca.vec(hessian.nz[:]), ca.vec(jacobian.nz[:]))
        self._steepness = compiled(ca.fabs(slope), ca.fabs(ca.diag(curvature)))

        h_row, h_column = (np.array(i, dtype=np.intp) for i in hessian.sparsity().get_triplet())
        j_row, j_column = (np.array(i, dtype=np.intp) for i in jacobian.sparsity().get_triplet())
        row, column = np.append(h_row, n + j_row), np.append(h_column, j_column)
        mirrored = np.flatnonzero(row != column)
        self.row, self.column = np.append(row, column[mirrored]), np.append(column, row[mirrored])
        self.source = np.append(np.arange(len(row)), mirrored)

    def residual(self, y: Array, p: Array) -> Array:
        return self._residual(y, p)[0]

    def nonzeros(self, y: Array, p: Array) -> Array:
        """K's entries, in the order of `row` and `column`."""
        return self._nonzeros(y, p)[0][self.source]

    def cost_scale(self, y: Array, p: Array, unit: Array) -> float:
        """Roughly the most that the cost changes when one variable moves by its unit."""
        n, (steepness,) = self.n, self._steepness(y, p)
        scale = float(((steepness[n:] * unit[:n] + steepness[:n]) * unit[:n]).max())
        return scale if 0 < scale < np.inf else 1.0


class Band:
    """LU factors of K plus a diagonal, with some rows replaced by those of the identity.

    Stages couple only to their neighbours, so a reordering makes K a band whose width doesn't
    depend on the horizon. Pivoting keeps the factors accurate though K is indefinite.
    """

    def __init__(self, size: int, row: Indices, column: Indices) -> None:
        graph = coo_array((np.ones(len(row)), (row, column)), shape=(size, size)).tocsr()
        self._order = reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.intp)
        self._rank = rank = np.argsort(self._order)
        self.width = width = int(np.abs(rank[row] - rank[column]).max())
        self._row, self._shape = row, (size, 3 * width + 1)
        self._entries = rank[column] * (3 * width + 1) + 2 * width + rank[row] - rank[column]
        self._diagonal = rank * (3 * width + 1) + 2 * width
        self._unmoved = np.arange(size)
        self._lu, self._pivots = np.zeros((0, 0)), self._unmoved

    def factor(self, nonzeros: Array, diagonal: Array, pinned: Indices) -> bool:
        """Factor the matrix whose rows `pinned` are the identity's. False if it is singular."""
        if self._lu.size == 0:
            self._lu = np.empty(self._shape).T
        band = self._lu.T.reshape(-1)
        band.fill(0.0)
        kept = np.ones(len(diagonal))
        kept[pinned] = 0.0
        band[self._entries] = nonzeros * kept[self._row]
        band[self._diagonal] += diagonal
        band[self._diagonal[pinned]] = 1.0
        self._lu, self._pivots, info = dgbtrf(self._lu, self.width, self.width, overwrite_ab=True)
        return info == 0

    def solve(self, right: Array) -> Array:
        width = self.width
        solved, _ = dgbtrs(self._lu, width, width, right[self._order], self._pivots, overwrite_b=1)
        return solved[self._rank]

    def negative_eigenvalues_parity(self) -> int:
        """0 or 1, from the sign of the determinant."""
        swaps = np.count_nonzero(self._pivots != self._unmoved)
        return int(swaps + np.count_nonzero(self._lu[2 * self.width] < 0)) % 2
