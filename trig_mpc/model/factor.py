"""The triangular factor of the data [Φ Y], which is all that a ridge fit needs of them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from .._arrays import Array
from .._threads import one_thread
from .basis import TrigBasis

_BLOCK = 96
_CHUNK = 1536


@dataclass
class Factor:
    """An upper triangular R with RᵀR = [Φ Y]ᵀW[Φ Y], where W holds the samples' weights.

    The prior is no part of it, so γ and the spectrum can change with no pass over the data, and
    forgetting never erodes them. Single rows wait in a block, since LAPACK folds many rows in far
    faster than one at a time.

    Attributes:
        folded: (E + m, E + m) factor of the rows that no longer wait.
        block: Its first `waiting` rows are not in `folded` yet.
        total: N, the sum of the weights.
    """

    folded: Array
    block: Array
    n_features: int
    forgetting: float
    waiting: int = 0
    total: float = 0.0

    @classmethod
    def empty(cls, n_features: int, n_outputs: int, forgetting: float) -> "Factor":
        size = n_features + n_outputs
        folded = np.zeros((size, size), order="F")
        return cls(folded, np.zeros((_BLOCK, size)), n_features, forgetting)

    def append(self, features: Array, y: list[float]) -> None:
        """Add one sample, (E,) and (m,), with weight 1."""
        row, size = self.block[self.waiting], self.n_features
        row[:size] = features
        for column, target in enumerate(y, size):
            row[column] = target
        self.waiting += 1
        self.total = self.total * self.forgetting + 1
        if self.waiting == _BLOCK:
            self.flush()

    def flush(self) -> None:
        """Fold the waiting rows in."""
        self.folded, self.waiting = self._with_waiting(self.folded), 0

    def matrix(self) -> Array:
        """R, of shape (E + m, E + m). Reading it changes nothing."""
        return self._with_waiting(self.folded.copy(order="F")) if self.waiting else self.folded

    def of_output(self, output: int) -> Array:
        """The (E + 1, E + 1) factor of [Φ y] for one output."""
        size, matrix = self.n_features, self.matrix()
        factor = matrix[: size + 1, : size + 1].copy(order="F")
        factor[:size, size] = matrix[:size, size + output]
        factor[size, size] = blas.dnrm2(matrix[size:, size + output])
        return factor

    def restricted(self, kept: np.ndarray) -> "Factor":
        """The factor of the columns that the mask `kept` (E + m,) marks, all outputs among them."""
        if kept.all():
            return self
        size, outputs = int(kept[: self.n_features].sum()), len(kept) - self.n_features
        factor = Factor.empty(size, outputs, self.forgetting)
        factor.folded = _fold(factor.folded, np.asfortranarray(self.matrix()[:, kept]))
        factor.total = self.total
        return factor

    def decay(self, steps: float) -> None:
        """Age the data by this many samples."""
        self.flush()
        if self.forgetting < 1:
            self.folded *= self.forgetting ** (steps / 2)
            self.total *= self.forgetting**steps

    def extend(self, basis: TrigBasis, X: Array, Y: Array, weights: Array | None = None) -> None:
        """Add samples (n, d) and (n, m) with the given weights (n,), and age nothing."""
        self.flush()
        for start in range(0, len(X), _CHUNK):
            rows = _rows(basis, X, Y, weights, slice(start, start + _CHUNK))
            self.folded = _fold(self.folded, rows)
        self.total += len(X) if weights is None else float(weights.sum())

    def extend_by_moments(self, basis: TrigBasis, X: Array, Y: Array, pilot: Array) -> None:
        """As `extend`, several times faster, but rounding acts like a change of γ/λ by 10⁻¹⁵.

        Args:
            basis: The features.
            X: (n, d) inputs.
            Y: (n, m) targets.
            pilot: (m, E) rough weights. Summing their residuals, not Y, keeps the noise's digits.
        """
        self.flush()
        size = self.n_features
        gram = np.zeros_like(self.folded)
        for start in range(0, len(X), _CHUNK):
            rows = _rows(basis, X, Y, None, slice(start, start + _CHUNK), rough=True)
            rows[:, size:] -= rows[:, :size].dot(pilot.T)
            gram = blas.dsyrk(1.0, rows, beta=1.0, c=gram, trans=1, overwrite_c=1)
        scale = np.sqrt(gram.diagonal()) + np.finfo(float).tiny ** 0.25
        upper, pivots, rank, _ = lapack.dpstrf(gram / scale / scale[:, None], tol=1e-15)
        rows = np.asfortranarray(np.triu(upper)[:rank, np.argsort(pivots)] * scale)
        rows[:, size:] += rows[:, :size] @ pilot.T
        self.folded = _fold(self.folded, rows) if rank else self.folded
        self.total += len(X)

    def absorb(self, other: "Factor") -> None:
        """Add the data of another factor over the same features, and age nothing."""
        self.flush()
        self.folded = _fold(self.folded, other.matrix().copy(order="F"))
        self.total += other.total

    def _with_waiting(self, folded: Array) -> Array:
        if not self.waiting:
            return folded
        rows = np.array(self.block[: self.waiting], order="F")
        if self.forgetting < 1:
            root = math.sqrt(self.forgetting)
            rows *= root ** np.arange(self.waiting - 1, -1, -1)[:, None]
            folded *= root**self.waiting
            folded[np.abs(folded) < 1e-140] = 0.0  # Subnormal products would be 100 times slower.
        return _fold(folded, rows)


def _rows(
    basis: TrigBasis, X: Array, Y: Array, weights: Array | None, part: slice, rough: bool = False
) -> Array:
    rows = np.empty((len(X[part]), basis.n_features + Y.shape[1]), order="F")
    basis.evaluate(X[part], rows[:, : basis.n_features], rough)
    rows[:, basis.n_features :] = Y[part]
    if weights is not None:
        rows *= np.sqrt(weights[part])[:, None]
    return rows


def _fold(triangle: Array, rows: Array) -> Array:
    """The factor of both stacked. It overwrites both."""
    with one_thread:
        block = min(len(triangle), 16)
        return lapack.dtpqrt(0, block, triangle, rows, overwrite_a=1, overwrite_b=1)[0]
