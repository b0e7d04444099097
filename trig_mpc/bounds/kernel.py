"""The kernel of a trigonometric basis, and the numbers that describe it."""

import numpy as np

from .._arrays import Array
from ._checks import as_spectrum, positive, shaped


def kernel_matrix(features_a: Array, features_b: Array, *, spectrum: Array) -> Array:
    """The kernel (5), φ(a)ᵀSφ(b), between two sets of points with any number of inputs.

    Args:
        features_a: (n, E) features of the first points, `basis(A)`.
        features_b: (k, E) features of the second points.
        spectrum: (E,) the λ of each feature.

    Returns:
        (n, k) kernel matrix.
    """
    spectrum = as_spectrum(spectrum)
    features_a = shaped(features_a, "features_a", None, len(spectrum))
    return features_a * spectrum @ shaped(features_b, "features_b", None, len(spectrum)).T


def kernel_bound(spectrum: Array) -> float:
    """C_K ≥ sup √K(a, b): (6), with the factor √2 of the basis that the printed form drops.

    `spectrum` (E,) lists the √2 sines, then the √2 cosines in the same order, and last, if E is
    odd, the constant function.
    """
    spectrum = as_spectrum(spectrum)
    pairs = len(spectrum) // 2
    sines, cosines, constant = np.split(spectrum, [pairs, 2 * pairs])
    return float(np.sqrt(2 * np.maximum(sines, cosines).sum() + constant.sum()))


def effective_dimension(gamma: float, *, spectrum: Array) -> float:
    """Σ λ/(λ + γ): how many features the regularisation leaves in play."""
    positive(gamma=gamma)
    spectrum = as_spectrum(spectrum)
    return float((spectrum / (spectrum + gamma)).sum())
