"""The paper's error bounds: Theorem 1 and Proposition 1.

They assume an orthonormal basis, i.i.d. uniform inputs, noise of mean zero and finite variance,
and a γ that was fixed before the data were seen.
"""

import math

from .._arrays import Array
from ._checks import as_spectrum, non_negative, positive, probability
from .kernel import kernel_bound


def sample_error(
    gamma: float, *, spectrum: Array, n_samples: float, signal: float, noise: float, delta: float
) -> float:
    """‖f_z − f_H‖ at most, with probability 1 − δ (Theorem 1, with the corrected C_K)."""
    positive(gamma=gamma, n_samples=n_samples)
    non_negative(signal=signal, noise=noise)
    probability(delta)
    spread = (signal**2 + noise**2) / (as_spectrum(spectrum).min() * n_samples * delta)
    return kernel_bound(spectrum) ** 3 / gamma * math.sqrt(spread)


def approximation_error(gamma: float, *, spectrum: Array, signal: float, tail: float) -> float:
    """‖f_H − f‖ at most (Proposition 1a). Any bound on ‖a‖ serves as `signal`."""
    non_negative(gamma=gamma, signal=signal, tail=tail)
    return float(gamma / (as_spectrum(spectrum).min() + gamma) * signal + tail)


def approximation_error_b(gamma: float, *, spectrum: Array, peak: float, tail: float) -> float:
    """‖f_H − f‖ at most, where no coefficient exceeds `peak` in size (Proposition 1b)."""
    non_negative(gamma=gamma, peak=peak, tail=tail)
    return float(peak * gamma * (1 / as_spectrum(spectrum)).sum() + tail)


def overall_error(
    gamma: float,
    *,
    spectrum: Array,
    n_samples: float,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
    inside: float | None = None,
    peak: float | None = None,
) -> float:
    """‖f_z − f‖ at most, with probability 1 − δ: Theorem 1 plus Proposition 1.

    It takes part (a), which gives (26), with `inside` for ‖a‖ or else `signal`. Given `peak`, it
    takes part (b) instead.
    """
    sample = sample_error(
        gamma, spectrum=spectrum, n_samples=n_samples, signal=signal, noise=noise, delta=delta
    )
    if peak is not None:
        if inside is not None:
            raise ValueError("inside selects Proposition 1(a) and peak 1(b); give only one")
        return sample + approximation_error_b(gamma, spectrum=spectrum, peak=peak, tail=tail)
    inside = signal if inside is None else inside
    non_negative(inside=inside)
    return sample + approximation_error(gamma, spectrum=spectrum, signal=inside, tail=tail)
