"""Bounds from before any data are drawn, and their inverse: how many samples an error needs.

The assumptions are those of `any_gamma_overall_error`. In place of the design that will be drawn
stands the matrix Chernoff inequality, P(λ_min(G) ≤ g) ≤ E·exp(−(1 − g + g·log g)·N/E).
"""

import math
from bisect import bisect_left

import numpy as np

from .._arrays import Array
from ._checks import as_spectrum, non_negative, positive
from .sharp import correlation_radius
from .tradeoff import expected_error_gamma, inside_norm

# Candidates for g. The best one doesn't depend on the data, so choosing it costs no confidence.
_FLOORS = 1 / (1 + np.geomspace(1e-6, 1e3, 1000))
_MOST_SAMPLES = 2**60


def planned_error(
    n_samples: float,
    *,
    spectrum: Array,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
    gamma: float | None = None,
) -> float:
    """‖f_z − f‖ at most, with probability 1 − δ, after N samples that are yet to be drawn.

    It never grows with N, and is infinite while the design may well be singular.

    Args:
        n_samples: N.
        spectrum: (E,) the λ of each feature.
        signal: B_f.
        noise: B_σ.
        tail: C.
        delta: Probability that the bound fails.
        gamma: The largest γ that the fit may use. By default, the γ of
            `BoundGamma(signal=signal, noise=noise, tail=tail)` at this N.
    """
    spectrum = as_spectrum(spectrum)
    size = len(spectrum)
    radius = correlation_radius(
        n_features=size, n_samples=n_samples, noise=noise, tail=tail, delta=delta
    )
    if gamma is None:
        inside = inside_norm(signal=signal, tail=tail)
        gamma = expected_error_gamma(
            spectrum=spectrum, n_samples=n_samples, inside=inside, noise=noise, tail=tail
        )
    non_negative(gamma=gamma, signal=signal)

    spent = size * np.exp(-(1 - _FLOORS + _FLOORS * np.log(_FLOORS)) * n_samples / size)
    floor, left = _FLOORS[spent < delta], delta - spent[spent < delta]
    penalty = gamma / spectrum.min()
    # Two bounds on ‖γM⁻¹S⁻¹‖. The first is exact for a flat spectrum, the second suits a steep one.
    bias = np.minimum(penalty / (floor + gamma / spectrum.max()), np.sqrt(penalty / (4 * floor)))
    distance = radius * np.sqrt(delta / left) / floor + bias * signal
    return math.hypot(tail, distance.min(initial=math.inf))


def samples_needed(
    error: float,
    *,
    spectrum: Array,
    signal: float,
    noise: float,
    tail: float,
    delta: float,
    gamma: float | None = None,
) -> int:
    """The least N whose `planned_error`, with these arguments, is at most `error`.

    Raises:
        ValueError: If no N is enough, because of the tail or the bias of a fixed γ.
    """
    positive(error=error)

    def error_after(n_samples: int) -> float:
        return planned_error(
            n_samples,
            spectrum=spectrum,
            signal=signal,
            noise=noise,
            tail=tail,
            delta=delta,
            gamma=gamma,
        )

    limit = error_after(_MOST_SAMPLES)
    if limit > error:
        raise ValueError(
            f"error={error} is out of reach: however many samples there are, the bound stays at "
            f"{limit:.6g}. Add features to shrink the tail, or use a smaller gamma"
        )
    return 1 + bisect_left(range(1, _MOST_SAMPLES), True, key=lambda n: error_after(n) <= error)
