"""A certified model near a plan: its linearisation, and bounds on the true function's distance."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..model.ridge import TrigRidge

# With more inputs than this, second derivatives are too many to bound from the data.
_MOST_CURVED_INPUTS = 6


class LearnedExpansion(NamedTuple):
    """The learned term at K points, for m outputs and the d inputs that a tube can move.

    Attributes:
        value: (K, m)
        slope: (K, m, d)
        curvature: (K, m, c) the size of the second-order Taylor coefficients.
        gram: (sets, m, K, K) β²·φᵀV⁻¹φ' in each confidence set. One function errs at all the
            points, so a sum of its errors with weights c is at most √(cᵀ·gram·c) + |cᵀ·shift|.
        shift: (sets, m, K) each set's centre, less `value`.
        taylor_gram: (K, m, d + c, d + c) the first set's gram, in absolute values, for the errors
            in the first- and second-order Taylor coefficients at one point.
    """

    value: Array
    slope: Array
    curvature: Array
    gram: Array
    shift: Array
    taylor_gram: Array

    def take(self, rows: Indices) -> "LearnedExpansion":
        local = self.value[rows], self.slope[rows], self.curvature[rows]
        among = self.gram.take(rows, axis=2).take(rows, axis=3), self.shift[..., rows]
        return LearnedExpansion(*local, *among, self.taylor_gram[rows])


class LearnedPart:
    """Bounds that hold for every function in a certified model's confidence set.

    Args:
        model: A model with a `Certified` tube.
        moving: Which of its inputs are states or control inputs.
        norm: (m,) each output's stated norm.
    """

    def __init__(self, model: TrigRidge, moving: Indices, norm: Array) -> None:
        assert model.basis is not None
        self._model, self.basis, self._norm = model, model.basis, norm
        basis, half = model.basis, model.basis.n_waves // 2
        frequencies = basis.frequencies[:, moving].T
        self._speeds = np.abs(frequencies[:, :half])
        self._power = 2 * basis.spectrum[: 2 * half].reshape(2, half).max(axis=0)
        # A sine's derivative is its cosine times ω, and a cosine's is its sine times −ω.
        self._partner = np.arange(basis.n_features)
        self._partner[: 2 * half] = np.roll(self._partner[: 2 * half], half)
        self._turn = frequencies * np.where(self._partner < half, -1, 1)
        self._slopes = basis.slopes[:, moving].T
        self._pairs = i, j = np.triu_indices(len(moving) * (len(moving) <= _MOST_CURVED_INPUTS))
        self._bend = -frequencies[i] * frequencies[j] / (1 + (i == j))[:, None]

    def expand(self, X: Array) -> LearnedExpansion:
        """The expansion at inputs X (K, n_inputs). The model must have data."""
        features = self.basis.evaluate(X)[:, None]
        first = features[:, :, self._partner] * self._turn + self._slopes
        rows = np.concatenate([features, first, features * self._bend], axis=1)
        certificate, d = self._model.tube_state, len(self._turn)
        centre, white = _projected(rows, *certificate.ellipsoids(self._model.estimator))
        sets = [_projected(features, *recent) for recent in certificate.recent_ellipsoids()]
        centres = np.array([values[:, :, 0] for values, _ in [(centre, white), *sets]])
        whites = np.array([vectors[:, :, 0] for _, vectors in [(centre, white), *sets]])
        among = whites @ whites.mT, centres - centres[0]
        centre, taylor = centre.swapaxes(0, 1), white[:, :, 1:].swapaxes(0, 1)
        local = centre[..., 0], centre[..., 1 : 1 + d], np.abs(centre[..., 1 + d :])
        return LearnedExpansion(*local, *among, np.abs(taylor @ taylor.mT))

    def remainders(self, at: LearnedExpansion, box: Array) -> Array:
        """(K, m) how far the true function, less its error at the centre, can be from the model's
        tangent within boxes (K, d).

        The data bound the Taylor terms up to the first or the second order, whichever gives less,
        and the norm bounds the rest.
        """
        d, phase = box.shape[1], np.square(box @ self._speeds)
        slope = np.sqrt(np.einsum("kmij,ki,kj->km", at.taylor_gram[:, :, :d, :d], box, box))
        first = slope + np.sqrt(phase**2 @ self._power)[:, None] * (self._norm / 2)
        if not len(self._bend):
            return first
        squares = box[:, self._pairs[0]] * box[:, self._pairs[1]]
        powers = np.concatenate([box, squares], axis=1)[:, None]
        second = np.sqrt(np.vecdot((at.taylor_gram @ powers[..., None])[..., 0], powers))
        second += np.vecdot(at.curvature, squares[:, None])
        second += np.sqrt(phase**2 * phase @ self._power)[:, None] * (self._norm / 6)
        return np.minimum(first, second)


def _projected(rows: Array, tables: list[Array], roots: Array) -> tuple[Array, Array]:
    """For functionals (K, r, E): their values at the centre (m, K, r), and vectors (m, K, r, E)
    whose norms bound their errors."""
    products = np.array([rows.reshape(-1, rows.shape[2]) @ table for table in tables])
    products = products.reshape(len(tables), *rows.shape[:2], -1)
    return products[..., -1].copy(), products[..., :-1] * roots[:, None, None, None]
