"""The features: sines and cosines on a frequency lattice, a constant and linear terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array, Indices, as_floats, require_finite
from .inputs import MAX_FEATURES, MAX_INPUTS, as_count, as_domain, as_rows, check_room
from .lattice import best_frequencies, write_harmonics

AMPLITUDE = math.sqrt(2.0)
# How many half-widths past its box a saturating basis lets the waves run before they level off.
OVERRUN = 0.7
# From this many rows on, products of waves are faster than a sine for each feature.
_BULK_ROWS = 160


@dataclass(frozen=True, eq=False, repr=False)
class TrigBasis:
    """E features of d inputs, and the prior variance of each one's weight.

    Build one with `for_domain` or `periodic`. The features come in this order: √2·sin(ω·(x − c))
    for each frequency ω, then the cosines, then the constant 1, then the linear terms.

    Attributes:
        lattice: (F, d) integers k. The angular frequencies are 2πk / period.
        period: (d,) period of each input.
        center: (d,) the point c.
        spectrum: (E,) the paper's λ.
        constant: Whether there is a constant feature.
        linear: The inputs that have a linear term, which is ±1 a quarter period from the center.
        saturate: Whether the waves level off beyond a quarter period from the center instead of
            repeating. Only the bases that a model builds for itself do.
    """

    lattice: Indices
    period: Array
    center: Array
    spectrum: Array
    constant: bool
    linear: Indices
    saturate: bool = False

    def __post_init__(self) -> None:
        for array in (self.lattice, self.period, self.center, self.spectrum, self.linear):
            array.setflags(write=False)

    @classmethod
    def for_domain(
        cls,
        domain: Any,
        n_features: int = 128,
        lengthscale: Any = None,
        periodic: Sequence[int] = (),
    ) -> "TrigBasis":
        """A basis for smooth functions on a box, with a Matérn-5/2 spectrum.

        Each input's period is twice its range, so that the two ends don't wrap together. The λ
        of the waves add up to 1, and the constant and each linear term have λ = 1.

        Args:
            domain: One (low, high) for each input.
            n_features: The most features to use. The frequencies of largest density are kept.
            lengthscale: Distance over which the function changes, in the inputs' units: one
                number, or one for each input. Left out, it is a third of each range.
            periodic: Indices of the inputs, such as angles, whose range is one period.
        """
        low, high = as_domain(domain, open_ends=False).T
        wraps = _as_mask(periodic, len(low))
        linear = np.flatnonzero(~wraps)
        check_room(as_count(n_features, "n_features", MAX_FEATURES), len(linear))
        period = np.where(wraps, 1, 2) * (high - low)
        lengths = (high - low) / 3 if lengthscale is None else lengthscale
        steps = 2 * np.pi * _positive(lengths, "lengthscale", len(low), "input") / period
        count = (n_features - 1 - len(linear)) // 2
        lattice = best_frequencies(-(np.outer(steps, np.arange(count + 1)) ** 2), count)
        density = -(2.5 + len(low) / 2) * np.log(5 + ((lattice * steps) ** 2).sum(axis=1))
        waves = np.tile(np.exp(np.maximum(density - density[:1], -200)), 2)
        spectrum = np.concatenate([waves / waves.sum(), np.ones(1 + len(linear))])
        return cls(lattice, period, (low + high) / 2, spectrum, True, linear)

    @classmethod
    def periodic(cls, period: Any, harmonics: Any, spectrum: Any) -> "TrigBasis":
        """The paper's orthonormal basis (4): √2·sin(2πqx / period) for each q, then the cosines.

        Args:
            period: The period: a number, or (d,) for several inputs.
            harmonics: The whole numbers q: (F,), or (F, d) for several inputs. Harmonic 0 adds
                the constant 1, as the last feature.
            spectrum: The λ of each feature, or one number for all.
        """
        lattice = _as_lattice(harmonics)
        period = _positive(period, "period", lattice.shape[1], "input")
        waves = lattice[lattice.any(axis=1)]
        constant = len(waves) < len(lattice)
        size = as_count(2 * len(waves) + constant, "the number of features", MAX_FEATURES)
        spectrum = _positive(spectrum, "spectrum", size, "feature")
        return cls(waves, period, np.zeros(len(period)), spectrum, constant, np.zeros(0, np.intp))

    @property
    def n_inputs(self) -> int:
        """d."""
        return len(self.period)

    @property
    def n_features(self) -> int:
        """E."""
        return len(self.spectrum)

    @cached_property
    def n_waves(self) -> int:
        """The number of sines and cosines, 2F. They are the first features."""
        return 2 * len(self.lattice)

    @cached_property
    def frequencies(self) -> Array:
        """(E, d) angular frequency of each feature; zero for the constant and linear terms."""
        waves = np.tile(2 * np.pi * self.lattice / self.period, (2, 1))
        return np.vstack([waves, np.zeros((self.n_features - len(waves), self.n_inputs))])

    @cached_property
    def slopes(self) -> Array:
        """(E, d) gradient of each linear term; zero for the other features."""
        slopes = np.zeros((self.n_features, self.n_inputs))
        slopes[self.n_features - len(self.linear) :] = np.diag(4 / self.period)[self.linear]
        return slopes

    @cached_property
    def orthonormal(self) -> bool:
        """Whether the features are orthonormal for inputs that are uniform over one period."""
        distinct = len(np.unique(np.vstack([self.lattice, -self.lattice]), axis=0))
        return distinct == self.n_waves and not len(self.linear) and not self.saturate

    def __call__(self, X: Any) -> Array:
        """The features (n, E) of inputs X (n, d). One x (d,) gives (E,)."""
        rows, single = as_rows(X, self.n_inputs)
        return self.at(rows[0]) if single else self.evaluate(rows)

    def derivatives(self, X: Any) -> Array:
        """The features' derivatives (n, d, E) at inputs X (n, d). One x (d,) gives (d, E)."""
        rows, single = as_rows(X, self.n_inputs)
        identity = np.eye(self.n_features)
        result = self.jacobian(rows, self.evaluate(rows), identity).transpose(0, 2, 1)
        return result[0] if single else result

    def at(self, x: Array) -> Array:
        """The features (E,) of one checked input (d,)."""
        offset = x - self.center
        if self.saturate and max(map(abs, (offset / self._reach).tolist())) > 1:
            return self.evaluate(x[None])[0]
        features = self._gains.dot(offset)
        features += self._phases
        waves = features[: self.n_waves]
        np.sin(waves, waves)
        waves *= AMPLITUDE
        return features

    def evaluate(self, X: Array, out: Array | None = None) -> Array:
        """The features (n, E) of checked inputs (n, d), in Fortran order or written to `out`."""
        columns = np.empty((self.n_features, len(X))) if out is None else out.T
        offsets = X - self.center
        held = self._held(offsets)[0].T
        waves, rest = columns[: self.n_waves], columns[self.n_waves :]
        if len(X) >= _BULK_ROWS:
            write_harmonics(held * (2 * np.pi / self.period)[:, None], self.lattice, waves)
        else:
            angles = self.frequencies[: len(self.lattice)].dot(held)
            np.sin(angles, waves[: len(angles)])
            np.cos(angles, waves[len(angles) :])
            waves *= AMPLITUDE
        rest[:] = self.slopes[self.n_waves :].dot(offsets.T)
        rest[: int(self.constant)] = 1.0
        return columns.T

    def jacobian(self, X: Array, features: Array, weights: Array) -> Array:
        """(n, m, d) derivatives of `features` (n, E) @ `weights`.T, for weights (m, E)."""
        half, end = len(self.lattice), self.n_waves
        turned = np.concatenate([-weights[:, half:end], weights[:, :half]], axis=1)
        frequencies, shape = self.frequencies[:end], (len(X), len(weights), self.n_inputs)
        if len(X) < self.n_inputs or len(weights) > end:
            waves = (features[:, None, :end] * turned) @ frequencies
        else:
            gradients = turned[:, None, :] * frequencies.T
            waves = features[:, :end].dot(gradients.reshape(shape[1] * shape[2], end).T)
        waves = waves.reshape(shape)
        if self.saturate and (rate := self._held(X - self.center)[1]) is not None:
            waves *= rate[:, None, :]
        waves += weights.dot(self.slopes)
        return waves

    def _held(self, offsets: Array) -> tuple[Array, Array | None]:
        """The offsets that the waves see, and their rates of change where any is not 1."""
        if not self.saturate or not (np.abs(offsets) > self._reach).any():
            return offsets, None
        inside = np.minimum(np.maximum(offsets, -self._reach), self._reach)
        overrun = OVERRUN * self._reach
        beyond = np.tanh((offsets - inside) / overrun)
        return inside + overrun * beyond, 1 - beyond * beyond

    @cached_property
    def _reach(self) -> Array:
        return self.period / 4

    @cached_property
    def _gains(self) -> Array:
        return np.asfortranarray(self.frequencies + self.slopes)

    @cached_property
    def _phases(self) -> Array:
        counts = [len(self.lattice), len(self.lattice), int(self.constant), len(self.linear)]
        return np.repeat([0.0, np.pi / 2, 1.0, 0.0], counts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrigBasis) and all(
            np.array_equal(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)
        )

    def __hash__(self) -> int:
        return hash(self.lattice.shape)

    def __repr__(self) -> str:
        return (
            f"TrigBasis(n_inputs={self.n_inputs}, n_features={self.n_features}, "
            f"frequencies={len(self.lattice)}, constant={self.constant}, linear={len(self.linear)})"
        )


def _positive(value: Any, name: str, size: int, each: str) -> Array:
    values = as_floats(value, name)
    if values.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"{name} must be one number, or one for each {each} ({size}); got shape {values.shape}"
        )
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must be positive and finite, got {values}")
    return np.broadcast_to(values, size).copy()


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
