"""The evidence (42), from the data's triangular factor, at a cost independent of N.

The model is y = Φw + e, with e ~ N(0, σ²I) and w ~ N(0, σ²S/α), where α = Nγ. Then

    −2 log p(y) = N log(2πσ²) + log det(I + ΦSΦᵀ/α) + J(α)/σ²,

where J(α) = min_w ‖y − Φw‖² + α·wᵀS⁻¹w. A `factor` is the upper triangular R, of shape
(E + 1, E + 1), with RᵀR = [Φ y]ᵀ[Φ y]. It may be singular.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._arrays import Array
from ._checks import as_spectrum, positive, shaped

# The search range of α, relative to the largest eigenvalue of ΦSΦᵀ. Below it the eigenvalues
# are rounding error, and above it the weights are as good as zero.
_ALPHA_RANGE = (1e-13, 1e3)
_TINY = float(np.finfo(float).tiny)


def triangle(rows: Array) -> Array:
    """An upper triangular R with RᵀR = rowsᵀrows."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def data_factor(features: Array, y: Array) -> Array:
    """The (E + 1, E + 1) factor of `features` (N, E) and targets `y` (N,), for any N."""
    features = shaped(features, "features", None, None)
    rows = triangle(np.column_stack([features, shaped(y, "y", len(features))]))
    return np.pad(rows, ((0, rows.shape[1] - len(rows)), (0, 0)))


def posterior_factor(factor: Array, prior: Array) -> Array:
    """The factor of the ridge problem in the weights w/√prior, whose penalty is the identity."""
    size = len(factor)
    penalty = np.eye(size, order="F")
    penalty[-1, -1] = 0.0
    scaled = np.multiply(factor, np.append(np.sqrt(prior), 1.0), order="F")
    block = min(size, 8 if size < 256 else 16)
    return lapack.dtpqrt(size, block, penalty, scaled, overwrite_a=1, overwrite_b=1)[0]


def ridge_weights(factor: Array, alpha: float, spectrum: Array) -> Array:
    """The estimator (9), (ΦᵀΦ + αS⁻¹)⁻¹Φᵀy, of shape (E,). Costs O(E³)."""
    positive(alpha=alpha)
    prior = as_spectrum(spectrum) / alpha
    root = posterior_factor(shaped(factor, "factor", len(prior) + 1, len(prior) + 1), prior)
    return np.sqrt(prior) * lapack.dtrtrs(root[:-1, :-1], root[:-1, -1])[0]


class Evidence(NamedTuple):
    """The evidence at one prior.

    Attributes:
        loss: −log p(y).
        gradient: (E,) derivative of `loss` in the logarithm of each prior variance.
        variance: The noise variance σ² that was used.
    """

    loss: float
    gradient: Array
    variance: float


def evidence(
    factor: Array, n_samples: float, prior: Array, *, noise: float | None = None
) -> Evidence:
    """The negative log evidence (42) and its gradient. Costs O(E³).

    Args:
        factor: (E + 1, E + 1) factor of [Φ y].
        n_samples: N, or the sum of the samples' weights.
        prior: (E,) prior variance of each weight over the noise variance: spectrum / α.
        noise: σ. Left out, it takes its most likely value, √(J/N).
    """
    positive(n_samples=n_samples, noise=1.0 if noise is None else noise)
    prior = as_spectrum(prior)
    root = posterior_factor(shaped(factor, "factor", len(prior) + 1, len(prior) + 1), prior)
    inverse = lapack.dtrtri(root[:-1, :-1])[0]
    weights, cost = inverse @ root[:-1, -1], root[-1, -1] ** 2
    variance = max(cost / n_samples, _TINY) if noise is None else noise**2
    log_det = 2 * np.log(np.abs(root.diagonal()[:-1])).sum()
    loss = (n_samples * np.log(2 * np.pi * variance) + log_det + cost / variance) / 2
    gradient = (1 - np.einsum("ij,ij->i", inverse, inverse) - weights**2 / variance) / 2
    return Evidence(float(loss), gradient, float(variance))


class Scoring(NamedTuple):
    """The evidence at one prior, with what a Newton step in the log prior variances needs.

    Attributes:
        loss: −log p(y) at the most likely noise variance, up to a constant.
        gradient: (E,) its derivative in the logarithm of each prior variance.
        information: (E, E) the Fisher information of those logarithms.
    """

    loss: float
    gradient: Array
    information: Array


def scoring(moments: Array, n_samples: float, prior: Array) -> Scoring | None:
    """`evidence` and its curvature, from `moments` = [Φ y]ᵀ[Φ y].

    It is accurate while N·prior stays below about 10¹³, and gives None where rounding defeats it.
    """
    scale = np.append(np.sqrt(prior), 1.0)
    matrix = np.multiply(moments, scale * scale[:, None], order="F")
    inner = np.arange(len(prior))
    matrix[inner, inner] += 1.0
    root, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1)
    if failed:
        return None
    variance = root[-1, -1] ** 2 / n_samples
    loss = n_samples * np.log(variance) / 2 + np.log(root.diagonal()[:-1]).sum()
    inverse = lapack.dtrtri(root[:-1, :-1], lower=1)[0]
    weights, explained = root[-1, :-1] @ inverse, np.eye(len(prior)) - inverse.T @ inverse
    freedom = explained.diagonal()
    shared = np.outer(freedom, freedom / max(n_samples, freedom.sum()))
    return Scoring(float(loss), (freedom - weights**2 / variance) / 2, (explained**2 - shared) / 2)


class RidgePath:
    """The ridge fit as a function of α: O(E³) once, then O(E) for each α.

    Every method takes one α or an array of them, and returns that shape.

    Args:
        factor: (E + 1, E + 1) factor of [Φ y].
        n_samples: N, or the sum of the samples' weights.
        spectrum: (E,) the λ of each feature.
    """

    def __init__(self, factor: Array, n_samples: float, spectrum: Array) -> None:
        positive(n_samples=n_samples)
        spectrum = as_spectrum(spectrum)
        factor = shaped(factor, "factor", len(spectrum) + 1, len(spectrum) + 1)
        scaled = factor[:-1, :-1] * np.sqrt(spectrum)
        # With fewer samples than features most rows are empty, and leaving them out saves time.
        sizes = np.vecdot(scaled, scaled)
        used = sizes >= 1e-24 * sizes.max()
        eigenvalues, vectors = np.linalg.eigh((scaled := scaled[used]) @ scaled.T)
        self.n_samples = n_samples
        self._eigenvalues = np.maximum(eigenvalues, 0.0)
        self._energies = (factor[:-1, -1][used] @ vectors) ** 2
        self._unexplained = factor[-1, -1] ** 2 + (factor[:-1, -1][~used] ** 2).sum()
        self._scale = self._eigenvalues[-1] or spectrum.sum()
        # The α at which the prior expects as much signal as noise in a sample.
        self._neutral = self._eigenvalues.sum() / n_samples or self._scale

    def _shrinkage(self, alpha: Array | float) -> Array:
        column = np.asarray(alpha)[..., None]
        return column / (self._eigenvalues + column)

    def cost(self, alpha: Array | float) -> Array:
        """J(α) = min_w ‖y − Φw‖² + α·wᵀS⁻¹w."""
        return self._unexplained + self._shrinkage(alpha) @ self._energies

    def residual(self, alpha: Array | float) -> Array:
        """‖y − Φw‖² at the ridge weights."""
        return self._unexplained + self._shrinkage(alpha) ** 2 @ self._energies

    def degrees_of_freedom(self, alpha: Array | float) -> Array:
        """The trace of the matrix that maps y to the fitted values."""
        return (1 - self._shrinkage(alpha)).sum(axis=-1)

    def deviance(self, alpha: Array | float, variance: Array | float) -> Array:
        """−2 log p(y), for noise of this variance."""
        variance = np.maximum(variance, _TINY)
        log_det = -np.log(self._shrinkage(alpha)).sum(axis=-1)
        return self.n_samples * np.log(2 * np.pi * variance) + log_det + self.cost(alpha) / variance

    def minimise(self, deviance: Callable[[Array], Array]) -> float:
        """The α that minimises a score on the scale of a deviance, which may have several dips.

        Where the score is flat (one sample, or zero targets), signal and noise count the same.
        """
        if not self.cost(self._scale) > 0:
            return float(self._neutral)
        low, high = np.log(self._scale) + np.log(_ALPHA_RANGE)
        for points in (75, 33, 33):
            grid = np.linspace(low, high, points)
            tie_break = 1e-5 * (grid - np.log(self._neutral)) ** 2
            best = int(np.argmin(deviance(np.exp(grid)) + tie_break))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
        return float(np.exp(grid[best]))
