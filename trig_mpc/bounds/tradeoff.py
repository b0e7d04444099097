"""The γ that balances sample error against approximation error."""

import math

from .._arrays import Array
from ._checks import as_spectrum, non_negative, positive
from .paper import sample_error


def inside_norm(*, signal: float, tail: float) -> float:
    """‖a‖ = √(B_f² − C²), the norm of the function's part inside the basis, by Parseval."""
    non_negative(signal=signal, tail=tail)
    if signal <= tail:
        raise ValueError(
            f"tail={tail} leaves nothing of signal={signal} to learn; signal is the L² norm of "
            "the whole function, tail included, so it must be the larger"
        )
    return math.sqrt(signal**2 - tail**2)


def expected_error_gamma(
    *, spectrum: Array, n_samples: float, inside: float, noise: float, tail: float = 0.0
) -> float:
    """γ = (C² + B_σ²)·tr S / (N‖a‖²), which minimises the expected squared L² error.

    That is exact for a flat spectrum and G = I, and true on average for a ~ N(0, cS).
    """
    positive(n_samples=n_samples, inside=inside)
    non_negative(noise=noise, tail=tail)
    return float((tail**2 + noise**2) * as_spectrum(spectrum).sum() / (n_samples * inside**2))


def gamma_a_samples(
    *, spectrum: Array, signal: float, noise: float, inside: float, delta: float
) -> int:
    """The least N that meets condition (20), so that γ_a exists."""
    positive(inside=inside)
    at_one_sample = sample_error(
        1.0, spectrum=spectrum, n_samples=1, signal=signal, noise=noise, delta=delta
    )
    return math.floor((at_one_sample / (inside * as_spectrum(spectrum).min())) ** 2) + 1


def gamma_a(
    *, spectrum: Array, n_samples: float, signal: float, noise: float, inside: float, delta: float
) -> float:
    """The γ that minimises Theorem 1 plus Proposition 1(a) (Proposition 2a).

    Raises:
        ValueError: If condition (20) fails. The message gives the N at which it would hold.
    """
    positive(inside=inside, signal=signal)
    least = as_spectrum(spectrum).min()
    scale = sample_error(
        1.0, spectrum=spectrum, n_samples=n_samples, signal=signal, noise=noise, delta=delta
    )
    if inside * least <= scale:
        needed = gamma_a_samples(
            spectrum=spectrum, signal=signal, noise=noise, inside=inside, delta=delta
        )
        raise ValueError(
            f"gamma_a does not exist for n_samples={n_samples:g}: the bound falls for ever as "
            f"gamma grows. Condition (20) needs at least {needed} samples; gamma_b always exists"
        )
    return float(least * (scale + math.sqrt(scale * inside * least)) / (inside * least - scale))


def gamma_b(
    *, spectrum: Array, n_samples: float, signal: float, noise: float, peak: float, delta: float
) -> float:
    """The γ that minimises Theorem 1 plus Proposition 1(b) (Proposition 2b). It always exists."""
    positive(peak=peak, signal=signal)
    scale = sample_error(
        1.0, spectrum=spectrum, n_samples=n_samples, signal=signal, noise=noise, delta=delta
    )
    return math.sqrt(scale / (peak * (1 / as_spectrum(spectrum)).sum()))
