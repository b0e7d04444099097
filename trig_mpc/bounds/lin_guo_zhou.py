"""Lin, Guo and Zhou's sample-error bound (2017, Proposition 20), from the paper's Appendix E."""

import math

from .._arrays import Array
from ._checks import non_negative, positive, probability
from .kernel import effective_dimension


def lin_guo_zhou_error(
    gamma: float,
    *,
    c_k: float,
    spectrum: Array,
    n_samples: float,
    noise: float,
    approximation: float,
    delta: float,
    p: float = 2.0,
) -> float:
    """‖f_z − f_H‖ at most, with probability 1 − δ: their bound on its mean, over δ (Markov).

    Args:
        gamma: γ, fixed beforehand.
        c_k: C_K, from `kernel_bound`.
        spectrum: (E,) the λ of each feature.
        n_samples: N.
        noise: Root of the Lᵖ norm of the noise variance: σ, if that is the same at every input.
        approximation: The approximation error ‖f_H − f‖, or a bound on it.
        delta: Probability that the bound fails.
        p: From 1 to infinity.
    """
    positive(c_k=c_k, n_samples=n_samples)
    non_negative(noise=noise, approximation=approximation)
    probability(delta)
    if not p >= 1:
        raise ValueError(f"p must be at least 1, got {p}")
    dimension, alpha = effective_dimension(gamma, spectrum=spectrum), n_samples * gamma
    constant = (2 + 56 * c_k**4 + 57 * c_k**2) * (1 + 1 / alpha**2 + dimension / alpha)
    from_noise = noise * (c_k**2 / alpha) ** (0.5 / p) * (dimension / n_samples) ** (0.5 - 0.5 / p)
    return constant * (from_noise + c_k * approximation / math.sqrt(alpha)) / delta
