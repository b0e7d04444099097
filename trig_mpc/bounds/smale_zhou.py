"""Smale and Zhou's sample-error bound (2007, Theorem 5), as the paper's Appendix E states it.

It needs bounded targets, |y| ≤ M. `c_k` is C_K, from `kernel_bound`.
"""

import math

from .._arrays import Array
from ._checks import as_spectrum, non_negative, positive, probability


def smale_zhou_gamma(*, c_k: float, n_samples: float, delta: float) -> float:
    """The least γ for which the bound holds (30)."""
    positive(c_k=c_k, n_samples=n_samples)
    probability(delta)
    return 8 * c_k**2 * math.log(4 / delta) / math.sqrt(n_samples)


def smale_zhou_error(
    gamma: float, *, c_k: float, n_samples: float, max_target: float, delta: float
) -> float:
    """‖f_z − f_H‖ at most, with probability 1 − δ, where |y| ≤ `max_target` (29).

    Raises:
        ValueError: If γ is below `smale_zhou_gamma`.
    """
    positive(gamma=gamma)
    non_negative(max_target=max_target)
    least = smale_zhou_gamma(c_k=c_k, n_samples=n_samples, delta=delta)
    if gamma < least:
        raise ValueError(f"gamma must be at least {least} for this bound to hold, got {gamma}")
    return 12 * c_k * max_target * math.log(4 / delta) / math.sqrt(n_samples * gamma)


def smale_zhou_threshold(
    gamma: float, *, c_k: float, spectrum: Array, signal: float, noise: float, delta: float
) -> float:
    """The M below which this bound is tighter than Theorem 1 (21)."""
    positive(gamma=gamma, c_k=c_k)
    non_negative(signal=signal, noise=noise)
    probability(delta)
    spread = (signal**2 + noise**2) / (as_spectrum(spectrum).min() * gamma * delta)
    return c_k**2 / 12 * math.sqrt(spread) / math.log(4 / delta)
