"""From a user's description of a basis to its frequencies and spectrum."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, Indices, as_floats, require_finite
from .inputs import MAX_FEATURES, MAX_INPUTS, as_count, as_domain, check_room, one_or_each
from .lattice import lowest_frequencies

# A basis's lattice, period, center, spectrum, constant and linear.
Fields = tuple[Indices, Array, Array, Array, bool, Indices]


def matern(domain: Any, n_features: int, lengthscale: Any, periodic: Sequence[int]) -> Fields:
    """The fields of `TrigBasis.for_domain`."""
    low, high = as_domain(domain, open_ends=False).T
    wraps = _as_mask(periodic, len(low))
    linear = np.flatnonzero(~wraps)
    check_room(as_count(n_features, "n_features", MAX_FEATURES), len(linear))
    period = np.where(wraps, 1, 2) * (high - low)
    lengths = (high - low) / 3 if lengthscale is None else lengthscale
    lengths = _positive(lengths, "lengthscale", len(low), "input")
    steps = 2 * np.pi * np.minimum(lengths, 1e100 * period) / period  # Squares must not overflow.
    count = (n_features - 1 - len(linear)) // 2
    lattice = lowest_frequencies(steps, count)
    density = -(2.5 + len(low) / 2) * np.log(5 + ((lattice * steps) ** 2).sum(axis=1))
    waves = np.tile(np.exp(np.maximum(density - density[:1], -200)), 2)
    spectrum = np.concatenate([waves / waves.sum(), np.ones(1 + len(linear))])
    return lattice, period, (low + high) / 2, spectrum, True, linear


def fourier(period: Any, harmonics: Any, spectrum: Any) -> Fields:
    """The fields of `TrigBasis.periodic`."""
    lattice = _as_lattice(harmonics)
    period = _positive(period, "period", lattice.shape[1], "input")
    waves = lattice[lattice.any(axis=1)]
    constant = len(waves) < len(lattice)
    size = as_count(2 * len(waves) + constant, "the number of features", MAX_FEATURES)
    spectrum = _positive(spectrum, "spectrum", size, "feature")
    return waves, period, np.zeros(len(period)), spectrum, constant, np.zeros(0, np.intp)


def _positive(value: Any, name: str, size: int, each: str) -> Array:
    values = one_or_each(value, name, size, each)
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must be positive and finite, got {value}")
    return values


def _as_lattice(harmonics: Any) -> Indices:
    if hasattr(harmonics, "__len__"):
        as_count(len(harmonics), "the number of harmonics", MAX_FEATURES // 2)
    values = as_floats(harmonics, "harmonics")
    if values.ndim not in (1, 2):
        raise ValueError(
            f"harmonics must be a list such as [1, 2, 3], or (F, d) for d inputs; got {harmonics!r}"
        )
    require_finite(values, "harmonics")
    if (values != np.round(values)).any() or (np.abs(values) > 2**31).any():
        raise ValueError("harmonics must be whole numbers below 2³¹; change period to suit them")
    lattice = values.reshape(len(values), -1).astype(np.intp)
    as_count(lattice.shape[1], "the number of inputs (columns of harmonics)", MAX_INPUTS)
    return lattice


def _as_mask(periodic: Sequence[int], n_inputs: int) -> np.ndarray:
    indices = np.atleast_1d(periodic)
    if indices.size and (indices.dtype.kind not in "iu" or not set(indices) <= {*range(n_inputs)}):
        raise ValueError(
            f"periodic must list indices of inputs, from 0 to {n_inputs - 1}; got {periodic!r}"
        )
    return np.isin(np.arange(n_inputs), indices)
