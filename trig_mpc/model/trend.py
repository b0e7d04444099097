"""A linear fit so close that tuning must look at what it leaves, not at the target.

A finely sampled signal is a linear function of its own lags to five or six digits. The evidence
is taken from kernel matrices, which can't resolve so small a remainder beside the whole.
"""

import math

import numpy as np

from .._arrays import Array

# The remainder, as a share of the target's spread. Below the range it is only rounding.
_CLOSE = 1e-10, 2e-2
_SAMPLES_PER_INPUT = 20


def close_trend(Z: Array, y: Array, weights: Array) -> tuple[Array, Array, float] | None:
    """Slopes (d,), what they leave (n,) and its size, or None if they leave more than a trace.

    `Z` (n, d) and `y` (n,) are scaled to about one.
    """
    n, d = Z.shape
    if n < _SAMPLES_PER_INPUT * (d + 1):
        return None
    shares = weights / weights.sum()
    Z, y, root = Z - shares @ Z, y - shares @ y, np.sqrt(shares)
    slopes = np.linalg.lstsq(Z * root[:, None], y * root, rcond=1e-10)[0]
    rest = y - Z @ slopes
    size = math.sqrt(shares @ rest**2)
    return (slopes, rest, size) if _CLOSE[0] < size < _CLOSE[1] else None
