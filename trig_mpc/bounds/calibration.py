"""The formulas of the calibrated radius, which tracks a quantile of the errors online."""

import math

import numpy as np

from .._arrays import Array


def calibrated_radius(
    quantile: float, scale: Array, leverage: Array, reach: Array | float = np.inf
) -> Array:
    """The half-width q·√(scale·(1 + v)), where `scale` is a mean of error²/(1 + v).

    The leverage v adds at most `reach`² to its square.
    """
    square = quantile * quantile * scale
    return np.sqrt(square + np.minimum(square * leverage, reach * reach))


def next_quantile(quantile: float, missed: float, delta: float, rate: float) -> float:
    """One step of log q += rate·(miss − δ).

    Summed over T steps, the share of misses is δ + log(q_T / q_0) / (rate·T), whatever the data.
    Raising q at any point, as a lower limit does, only makes that share smaller.
    """
    return quantile * math.exp(rate * (missed - delta))


def gaussian_quantile(delta: float, n_outputs: int = 1) -> float:
    """The q within which independent standard normal errors all lie with probability 1 − δ."""
    from statistics import NormalDist  # Importing it takes longer than the rest of the learner.

    return -NormalDist().inv_cdf(-math.expm1(math.log1p(-delta) / n_outputs) / 2)
