"""A certified model near a plan: its linearisation, and bounds on the true function's distance."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..model.certified import Certificate
from ..model.ridge import TrigRidge


class LearnedExpansion(NamedTuple):
    """The learned term at K points, for m outputs and the d inputs that a tube can move.

    Attributes:
        value: (K, m)
        slope: (K, m, d)
        gram: (m, K, K) β²·φᵀV⁻¹φ'. One function errs at all the points, so a sum of its errors
            with weights c is at most √(cᵀ·gram·c).
        slope_gram: (K, m, d, d) |β²·∂φᵀV⁻¹∂φ|. Within half-widths h, the slope's error adds at
            most √(hᵀ·slope_gram·h).
    """

    value: Array
    slope: Array
    gram: Array
    slope_gram: Array


class LearnedPart:
    """Bounds that hold for every function in a certified model's confidence set.

    Args:
        model: A model with a `Certified` tube.
        moving: Which of its inputs are states or control inputs.
    """

    def __init__(self, model: TrigRidge, moving: Indices) -> None:
        self.model, self.basis = model, model.basis
        basis, half = model.basis, model.basis.n_waves // 2
        self._frequencies = np.abs(basis.frequencies[:half, moving]).T
        self._power = 2 * basis.spectrum[: 2 * half].reshape(2, half).max(axis=0)
        # A sine's derivative is its cosine times ω, and a cosine's is its sine times −ω.
        self._partner = np.arange(basis.n_features)
        self._partner[: 2 * half] = np.roll(self._partner[: 2 * half], half)
        self._turn = basis.frequencies[:, moving].T * np.where(self._partner < half, -1, 1)
        self._slopes = basis.slopes[:, moving].T

    @property
    def certificate(self) -> Certificate:
        """The model's running state."""
        return self.model.tube_state

    def expand(self, X: Array) -> LearnedExpansion:
        """The expansion at inputs X (K, n_inputs). The model must have data."""
        features = self.basis.evaluate(X)
        rows = np.empty((len(X), 1 + len(self._turn), features.shape[1]))
        rows[:, 0] = features
        rows[:, 1:] = features[:, None, self._partner] * self._turn + self._slopes
        tables, roots = self.certificate.ellipsoids(self.model.estimator)
        flat = rows.reshape(-1, features.shape[1])
        products = np.array([flat @ table for table in tables])
        products = products.reshape(len(tables), *rows.shape[:2], -1).swapaxes(0, 1)
        centre, white = products[..., -1], products[..., :-1] * roots[:, None, None]
        values, slopes = white[:, :, 0].swapaxes(0, 1), white[:, :, 1:]
        grams = values @ values.mT, np.abs(slopes @ slopes.mT)
        return LearnedExpansion(centre[..., 0], centre[..., 1:], *grams)

    def bend(self, box: Array) -> Array:
        """(K, 1) how far a function of norm 1 can be from its tangent within boxes (K, d)."""
        phase = np.square(box @ self._frequencies)
        return 0.5 * np.sqrt(phase * phase @ self._power)[:, None]
