"""The features: sines and cosines on a frequency lattice, a constant and linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import le
from typing import Any

import numpy as np
from scipy.linalg.blas import dgemv, dscal

from .._arrays import Array, Indices
from . import recipes
from .inputs import as_rows
from .waves import AMPLITUDE, write_harmonics, write_waves

Spans = list[tuple[int, slice]]

# As a share of the width of a basis's limits.
OVERRUN = 0.3
# From this many rows on, products of waves are faster than a sine for each feature.
_BULK_ROWS = 160


@dataclass(frozen=True, eq=False, repr=False)
class TrigBasis:
    """E features of d inputs, and the prior variance of each one's weight.

    Build one with `for_domain` or `periodic`. The features come in this order: √2·sin(ω·(x − c))
    for each frequency ω, then the cosines, then the constant 1, then the linear terms.

    Attributes:
        lattice: (F, d) the k in the angular frequencies 2πk / period; whole unless tuned.
        period: (d,) period of each input.
        center: (d,) the point c.
        spectrum: (E,) the paper's λ.
        constant: Whether there is a constant feature.
        linear: The inputs that have a linear term, which is ±1 a quarter period from the center.
        limits: (2, d) a box outside which the waves level off instead of running on, or None.
            Only the bases that a model tunes for itself have one.
    """

    lattice: np.ndarray
    period: Array
    center: Array
    spectrum: Array
    constant: bool
    linear: Indices
    limits: Array | None = None

    def __post_init__(self) -> None:
        for array in (self.lattice, self.period, self.center, self.spectrum, self.linear):
            _frozen(array)

    @classmethod
    def tuned(
        cls,
        frequencies: Array,
        center: Array,
        spectrum: Array,
        linear: Indices,
        limits: Array | None = None,
    ) -> "TrigBasis":
        """A basis on any angular frequencies (F, d), whose linear terms are x − center."""
        period = np.full(len(center), 4.0)
        return cls(frequencies * (2 / np.pi), period, center, spectrum, True, linear, limits)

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
        return cls(*recipes.matern(domain, n_features, lengthscale, periodic))

    @classmethod
    def periodic(cls, period: Any, harmonics: Any, spectrum: Any) -> "TrigBasis":
        """The paper's orthonormal basis (4): √2·sin(2πqx / period) for each q, then the cosines.

        Args:
            period: The period: a number, or (d,) for several inputs.
            harmonics: The whole numbers q: (F,), or (F, d) for several inputs. Harmonic 0 adds
                the constant 1, as the last feature.
            spectrum: The λ of each feature, or one number for all.
        """
        return cls(*recipes.fourier(period, harmonics, spectrum))

    @property
    def n_inputs(self) -> int:
        """d."""
        return len(self.period)

    @property
    def n_features(self) -> int:
        """E."""
        return len(self.spectrum)

    @property
    def saturate(self) -> bool:
        """Whether the waves level off outside `limits`."""
        return self.limits is not None

    @cached_property
    def n_waves(self) -> int:
        """The number of sines and cosines, 2F. They are the first features."""
        return 2 * len(self.lattice)

    @cached_property
    def frequencies(self) -> Array:
        """(E, d) angular frequency of each feature; zero for the constant and linear terms."""
        waves = np.tile(2 * np.pi * self.lattice / self.period, (2, 1))
        return _frozen(np.vstack([waves, np.zeros((self.n_features - len(waves), self.n_inputs))]))

    @cached_property
    def slopes(self) -> Array:
        """(E, d) gradient of each linear term; zero for the other features."""
        slopes = np.zeros((self.n_features, self.n_inputs))
        slopes[self.n_features - len(self.linear) :] = np.diag(4 / self.period)[self.linear]
        return _frozen(slopes)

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
        (held, rates), half = self._held(rows), len(self.lattice)
        features = self._features(rows, held, None, False)
        turned = np.hstack(
            [features[:, half : 2 * half], -features[:, :half], features[:, 2 * half :]]
        )
        result = turned[:, None, :] * self.frequencies.T
        result = (result if rates is None else result * rates[:, :, None]) + self.slopes.T
        return result[0] if single else result

    def within(self, limits: Array) -> "TrigBasis":
        """The same basis with other limits."""
        basis = replace(self, limits=limits)
        kept = ("frequencies", "slopes", "_gains", "_phases")
        vars(basis).update({name: getattr(self, name) for name in kept})
        return basis

    def holds(self, x: list[float]) -> bool:
        """Whether one input lies where no wave levels off."""
        low, high = self._limit_lists
        return all(map(le, low, x)) and all(map(le, x, high))

    def at(self, x: Array) -> Array:
        """The features (E,) of one checked input (d,)."""
        if self.limits is not None and not self.holds(x.tolist()):
            return self.evaluate(x[None])[0]
        features = dgemv(1.0, self._gains, x - self.center, 1.0, self._phases)
        if waves := self.n_waves:
            angles = features[:waves]
            dscal(AMPLITUDE, np.sin(angles, angles))
        return features

    def evaluate(self, X: Array, out: Array | None = None, rough: bool = False) -> Array:
        """The features (n, E) of checked inputs (n, d), in Fortran order or written to `out`.

        With `rough`, the waves of a tuned basis may be off by 10⁻⁵.
        """
        return self._features(X, self._held(X)[0], out, rough)

    def expand(self, X: Array, weights: Array, spans: Spans) -> tuple[Array, Array]:
        """The features (n, E), and the derivatives (n, m, d) of features @ weights (m, E)ᵀ.

        `spans` lists each output that has waves, with the frequencies that it uses.
        """
        (held, rates), half = self._held(X), len(self.lattice)
        features = self._features(X, held, None, False)
        columns, frequencies = features.T, self.frequencies[:half]
        jacobian = np.zeros((len(X), len(weights), self.n_inputs))
        for output, own in spans:
            turned = columns[half:][own] * weights[output, own, None]
            turned -= columns[own] * weights[output, half:][own, None]
            jacobian[:, output] = turned.T.dot(frequencies[own])
        if rates is not None:
            jacobian *= rates[:, None, :]
        jacobian += weights[:, self.n_waves :].dot(self.slopes[self.n_waves :])
        return features, jacobian

    def _features(self, X: Array, held: Array, out: Array | None, rough: bool) -> Array:
        columns = np.empty((self.n_features, len(X))) if out is None else out.T
        offsets, waves, rest = (X - self.center).T, columns[: self.n_waves], columns[self.n_waves :]
        seen = offsets if held is X else (held - self.center).T
        whole = self.lattice.dtype.kind == "i"
        if whole and len(X) >= _BULK_ROWS:
            write_harmonics(seen * (2 * np.pi / self.period)[:, None], self.lattice, waves)
        else:
            write_waves(self.frequencies[: len(self.lattice)].dot(seen), waves, rough and not whole)
        rest[:] = self.slopes[self.n_waves :].dot(offsets)
        rest[: int(self.constant)] = 1.0
        return columns.T

    def _held(self, X: Array) -> tuple[Array, Array | None]:
        """The inputs that the waves see, and their rates of change where any is not 1."""
        if self.limits is None:
            return X, None
        inside = np.minimum(np.maximum(X, self.limits[0]), self.limits[1])
        excess = X - inside
        if not np.count_nonzero(excess):
            return X, None
        beyond = np.tanh(excess / self.overrun)
        return inside + self.overrun * beyond, 1 - beyond * beyond

    @cached_property
    def overrun(self) -> Array:
        """(d,) how far past `limits` the waves run before they have levelled off."""
        assert self.limits is not None
        return OVERRUN * (self.limits[1] - self.limits[0]) + 1e-100

    @cached_property
    def _limit_lists(self) -> list[list[float]]:
        return [[], []] if self.limits is None else self.limits.tolist()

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


def _frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
