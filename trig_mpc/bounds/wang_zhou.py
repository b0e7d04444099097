"""Wang and Zhou's bound for unbounded noise (2011), with the constants of the paper's Appendix F.

It assumes Gaussian or bounded noise and a function inside the span of the basis, so that the moment
hypothesis (31) holds with C = 4, and (32) with β = 1. The ε here is that of Theorem 3, in (0, 1).
Theorem 4, which gives the constants, then runs at ε/2 and s = ε/(2 − ε).
"""

import math
from typing import NamedTuple

from .._arrays import Array
from ._checks import as_spectrum, positive, probability

_MOMENT = 4.0


class WangZhouConstants(NamedTuple):
    """C₀ of (34), C₁ to C₅ of (36), and the logarithm of C̃_ε, which itself overflows."""

    c0: float
    c1: float
    c2: float
    c3: float
    c4: float
    c5: float
    log_c_epsilon: float


def _check_fraction(**values: float) -> None:
    positive(**values)
    for name, value in values.items():
        if value >= 1:
            raise ValueError(f"{name} must lie in (0, 1), got {value}")


def log_growth_constant(s: float) -> float:
    """A G with log(1 + x) ≤ G·xˢ for all x ≥ 0 (Lemma 2). It is sufficient, not the least."""
    _check_fraction(s=s)
    return ((1 - s) / s) ** (1 - s)


def wang_zhou_gamma(epsilon: float, *, n_samples: float) -> float:
    """The one γ that the bound is about, N^(ε − 1)."""
    _check_fraction(epsilon=epsilon)
    positive(n_samples=n_samples)
    return n_samples ** (epsilon - 1)


def wang_zhou_constants(
    epsilon: float, *, c_k: float, spectrum: Array, signal: float, moment_scale: float
) -> WangZhouConstants:
    """All constants of the bound.

    Args:
        epsilon: ε in (0, 1).
        c_k: C_K, from `kernel_bound`.
        spectrum: (E,) the λ of each feature.
        signal: B_f.
        moment_scale: M̃. For Gaussian noise, the larger of its standard deviation and sup |f|. For
            bounded noise, sup |y|.
    """
    _check_fraction(epsilon=epsilon)
    positive(c_k=c_k, signal=signal, moment_scale=moment_scale)
    spectrum = as_spectrum(spectrum)
    half, s, c = epsilon / 2, epsilon / (2 - epsilon), _MOMENT
    c_beta = signal**2 / float(spectrum.min())
    c0 = 2 * len(spectrum) * log_growth_constant(s)
    c1 = 6 * c_k + 6 * c + 8 * (1 + math.sqrt(2 * c)) / moment_scale
    c1 += 520 * (c_k + c + 2 * (c + 1)) ** 2 * (c0 + 1)
    c2 = math.sqrt(2 * (c1 + 32**2 * (c + 1) ** 2))
    c3 = math.sqrt(38 * c_beta) + (c_k + 1) * math.sqrt(480 * c_beta) + moment_scale
    c4 = 2 * moment_scale * c_k * (c + 2 + 2 * math.sqrt(2 * c)) + c3
    c5 = 38 * c_beta + (c2 * c4 * 2 / (s + 1)) ** 2 + 480 * (c_k + 1) ** 2 * c_beta
    power = 2 / (half * (s + 1))
    log_c_epsilon = (
        math.log(c5 / half**2)
        + 2 * power * math.log(c2)
        + (power + 2) * math.log1p(math.log1p(power))
    )
    return WangZhouConstants(c0, c1, c2, c3, c4, c5, log_c_epsilon)


def wang_zhou_log_error(
    epsilon: float,
    *,
    c_k: float,
    spectrum: Array,
    n_samples: float,
    signal: float,
    moment_scale: float,
    delta: float,
) -> float:
    """The logarithm of the L² error at most, with probability 1 − δ, at `wang_zhou_gamma` (33).

    The arguments are those of `wang_zhou_constants`.
    """
    probability(delta)
    constants = wang_zhou_constants(
        epsilon, c_k=c_k, spectrum=spectrum, signal=signal, moment_scale=moment_scale
    )
    rate = math.log(wang_zhou_gamma(epsilon, n_samples=n_samples))
    return (constants.log_c_epsilon + rate + (4 / epsilon + 2) * math.log(math.log(4 / delta))) / 2
