"""Bounds that use the design G = ΦᵀΦ/N that was drawn, and are far tighter for it.

They assume what Theorem 1 does (i.i.d. uniform inputs, noise of mean zero and finite variance)
and an orthonormal basis with ‖φ(x)‖² = E. Each holds with probability 1 − δ at one N, chosen
beforehand. All but `fixed_gamma_sample_error` rest on the same event, and hold for all γ at once:
γ may come from the data, and their minimum costs nothing. Below, M = G + γS⁻¹.
"""

import math

import numpy as np

from .._arrays import Array
from ._checks import as_gram, as_spectrum, non_negative, positive, probability, shaped
from .paper import approximation_error


def correlation_radius(
    *, n_features: int, n_samples: float, noise: float, tail: float, delta: float
) -> float:
    """ε ≥ ‖Φᵀ(y − Φa)‖/N, with probability 1 − δ, by Markov's inequality on its square."""
    positive(n_features=n_features, n_samples=n_samples)
    non_negative(noise=noise, tail=tail)
    probability(delta)
    return math.hypot(noise, tail) * math.sqrt(n_features / (n_samples * delta))


def _regularised_inverse(gamma: float, gram: Array, spectrum: Array) -> Array:
    """M⁻¹. Inverting M with a unit diagonal keeps a spectrum of many decades accurate."""
    positive(gamma=gamma)
    matrix = as_gram(gram, len(spectrum)) + np.diag(gamma / spectrum)
    scale = np.outer(matrix.diagonal() ** -0.5, matrix.diagonal() ** -0.5)
    eigenvalues, vectors = np.linalg.eigh(matrix * scale)
    return scale * (vectors / np.maximum(eigenvalues, np.finfo(float).eps) @ vectors.T)


def _norm(matrix: Array) -> float:
    """The spectral norm, in a third of an SVD's time."""
    scale = np.abs(matrix).max() or 1.0
    unit = matrix / scale
    return float(scale * np.sqrt(np.linalg.eigvalsh(unit.T @ unit)[-1]))


def fixed_gamma_sample_error(
    gamma: float,
    *,
    gram: Array,
    spectrum: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
) -> float:
    """‖f_z − f_H‖ ≤ √(E(B_σ² + D²)/(Nδ)) / λ_min(M), for a γ fixed beforehand.

    D bounds the approximation error ‖f_H − f‖. `gram` is G, of shape (E, E).
    """
    spectrum = as_spectrum(spectrum)
    non_negative(tail=tail)
    shrunk = approximation_error(gamma, spectrum=spectrum, signal=signal, tail=0.0)
    misfit = min(signal, math.hypot(tail, shrunk))
    radius = correlation_radius(
        n_features=len(spectrum), n_samples=n_samples, noise=noise, tail=misfit, delta=delta
    )
    return radius * _norm(_regularised_inverse(gamma, gram, spectrum))


def any_gamma_sample_error(
    gamma: float,
    *,
    gram: Array,
    spectrum: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
) -> float:
    """‖f_z − f_H‖ ≤ (ε + ‖G − I‖·B_f·γ/(λ̌ + γ)) / λ_min(M), for all γ at once."""
    spectrum = as_spectrum(spectrum)
    inverse = _regularised_inverse(gamma, gram, spectrum)
    radius = correlation_radius(
        n_features=len(spectrum), n_samples=n_samples, noise=noise, tail=tail, delta=delta
    )
    shrunk = approximation_error(gamma, spectrum=spectrum, signal=signal, tail=0.0)
    return (radius + _norm(gram - np.eye(len(spectrum))) * shrunk) * _norm(inverse)


def any_gamma_overall_error(
    gamma: float,
    *,
    gram: Array,
    spectrum: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
) -> float:
    """‖f_z − f‖² ≤ C² + (ε/λ_min(M) + ‖γM⁻¹S⁻¹‖·B_f)², for all γ at once. Returns the root."""
    spectrum = as_spectrum(spectrum)
    non_negative(signal=signal)
    inverse = _regularised_inverse(gamma, gram, spectrum)
    radius = correlation_radius(
        n_features=len(spectrum), n_samples=n_samples, noise=noise, tail=tail, delta=delta
    )
    return math.hypot(tail, radius * _norm(inverse) + _norm(inverse * (gamma / spectrum)) * signal)


def any_weights_overall_error(
    weights: Array,
    *,
    gram: Array,
    correlation: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
) -> float:
    """‖φᵀw − f‖ at most, for all weights w at once, however they were found.

    The true coefficients lie within ε/λ_min(G) of the least-squares weights G⁻¹b, and within B_f
    of zero. This measures the bias where `any_gamma_overall_error` takes its worst case, so it
    wins when the spectrum decays or `signal` is loose.

    Args:
        weights: (E,) the estimate w.
        gram: (E, E) G = ΦᵀΦ/N.
        correlation: (E,) b = Φᵀy/N.
        n_samples: N.
        signal: B_f.
        noise: B_σ.
        tail: C.
        delta: Probability that the bound fails.
    """
    weights = shaped(weights, "weights", None)
    size = len(weights)
    non_negative(signal=signal)
    radius = correlation_radius(
        n_features=size, n_samples=n_samples, noise=noise, tail=tail, delta=delta
    )
    eigenvalues, vectors = np.linalg.eigh(as_gram(gram, size))
    projections = shaped(correlation, "correlation", size) @ vectors
    distance = float(np.linalg.norm(weights)) + signal
    if eigenvalues[0] > 1e-8 * eigenvalues[-1]:  # Else rounding would decide the result.
        to_least_squares = np.linalg.norm(weights @ vectors - projections / eigenvalues)
        distance = min(distance, to_least_squares + radius / eigenvalues[0])
    return math.hypot(tail, distance)


def tightest_overall_error(
    gamma: float,
    *,
    gram: Array,
    correlation: Array,
    spectrum: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
) -> float:
    """‖f_z − f‖ at most, for all γ at once: the least of the bounds that share one event.

    `gram` is G, of shape (E, E), and `correlation` is Φᵀy/N, of shape (E,).
    """
    spectrum = as_spectrum(spectrum)
    correlation = shaped(correlation, "correlation", len(spectrum))
    known = {"n_samples": n_samples, "signal": signal, "noise": noise, "tail": tail, "delta": delta}
    weights = _regularised_inverse(gamma, gram, spectrum) @ correlation
    sample = any_gamma_sample_error(gamma, gram=gram, spectrum=spectrum, **known)
    shrunk = approximation_error(gamma, spectrum=spectrum, signal=signal, tail=0.0)
    return min(
        math.hypot(tail, sample + shrunk),
        any_gamma_overall_error(gamma, gram=gram, spectrum=spectrum, **known),
        any_weights_overall_error(weights, gram=gram, correlation=correlation, **known),
    )
