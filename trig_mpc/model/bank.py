"""The estimators of a tuned model, one for each output, seen as one on the union of their bases."""

from dataclasses import dataclass, fields
from functools import cached_property
from operator import sub

import numpy as np

from .._arrays import Array, Indices
from .basis import Spans, TrigBasis
from .estimator import Assessment, Estimator

# The waves level off this share of the data's range beyond the data.
_MARGIN = 0.1
_NO_ROOT = np.zeros(0)


@dataclass
class Bank:
    """Offers what `Estimator` does for reading, with one pass over the features for all outputs.

    Every sample that is learned lies within `limits`, where the union's features equal those of
    the parts. So the limits can widen at any time without changing the fit.

    Attributes:
        parts: Each output's estimator.
        idle: Whether each output has been constant, so that its part needs no updates.
        limits: (2, d) the box outside which the waves level off.
        n_samples: N, the sum of the samples' weights.
    """

    parts: list[Estimator]
    idle: list[bool]
    limits: Array
    forgetting: float
    n_samples: float = 0.0

    @cached_property
    def basis(self) -> TrigBasis:
        """All the parts' sines, all their cosines, the constant and every linear term."""
        bases = [part.basis for part in self.parts]
        frequencies = np.vstack([basis.frequencies[: len(basis.lattice)] for basis in bases])
        spectrum = np.maximum(self.spectrum.max(axis=0), np.finfo(float).tiny)
        inputs = np.arange(self.limits.shape[1])
        return TrigBasis.tuned(frequencies, bases[0].center, spectrum, inputs, self.limits.copy())

    @cached_property
    def columns(self) -> list[Indices]:
        """Where each part's features are in the union."""
        ends = np.cumsum([len(part.basis.lattice) for part in self.parts]).tolist()
        columns = []
        for part, end in zip(self.parts, ends, strict=True):
            sines, constant = np.arange(end - len(part.basis.lattice), end), 2 * ends[-1]
            rest = [constant], constant + 1 + part.basis.linear
            columns.append(np.concatenate([sines, ends[-1] + sines, *rest]))
        return columns

    @cached_property
    def spans(self) -> Spans:
        """Each output that has waves, with its frequencies."""
        counts = [len(part.basis.lattice) for part in self.parts]
        starts = [int(columns[0]) for columns in self.columns]
        return [(i, slice(starts[i], starts[i] + count)) for i, count in enumerate(counts) if count]

    @cached_property
    def spectrum(self) -> Array:
        """(m, E) each output's λ, which is zero for the features of the others."""
        return self._spread([part.basis.spectrum for part in self.parts])

    @cached_property
    def weights(self) -> Array:
        """(m, E) weights. Don't write to them."""
        return self._spread([part.weights_of(0) for part in self.parts])

    @property
    def gammas(self) -> Array:
        """(m,) the γ in force."""
        return np.concatenate([part.gammas for part in self.parts])

    @property
    def offsets(self) -> Array:
        """(m,) each output's prior mean."""
        return np.concatenate([part.offsets for part in self.parts])

    @cached_property
    def live(self) -> list[tuple[int, Estimator, Indices]]:
        """The number, part and columns of each output that is not idle."""
        every = enumerate(zip(self.parts, self.columns, strict=True))
        return [(i, part, columns) for i, (part, columns) in every if not self.idle[i]]

    def leverage(self, features: Array) -> Array:
        """(n, m) φᵀV⁻¹φ, for any rows φ (n, E)."""
        leverage, rows = np.zeros((len(self.parts), len(features))), features.T
        for output, part, columns in self.live:
            leverage[output] = part.leverage_of(0, rows.take(columns, axis=0).T)
        return leverage.T

    def value(self, features: Array) -> np.float64:
        """The first output's prediction for features (E,), without gathering `weights`."""
        return self.parts[0].value(features[self.columns[0]])

    def assess(self, features: Array, y: list[float]) -> Assessment:
        """How the model fares on a sample that it has not learned."""
        roots, leverages = [_NO_ROOT] * len(y), [0.0] * len(y)
        errors = list(map(sub, y, self._offsets))
        for output, part, columns in self.live:
            roots[output], prediction, leverages[output] = part.posteriors[0].project(
                features[columns]
            )
            errors[output] = y[output] - prediction
        return roots, errors, leverages

    def add(self, features: Array, y: list[float], assessment: Assessment) -> list[Estimator]:
        """Learn a sample just assessed. Returns the parts that must be renewed."""
        roots, errors, leverages = assessment
        self.touch()
        self.n_samples = self.n_samples * self.forgetting + 1
        return [
            part
            for i, part, columns in self.live
            if part.add(features[columns], [y[i]], [roots[i]], [errors[i]], [leverages[i]])
        ]

    def touch(self) -> None:
        """Note that a part's weights have changed."""
        self.__dict__.pop("weights", None)

    def widen(self, low: Array, high: Array) -> None:
        """Move the limits out, so that they hold this box too."""
        least, most = self.limits
        margin = _MARGIN * (np.maximum(high, most) - np.minimum(low, least))
        ends = (
            np.where(low < least, low - margin, least),
            np.where(high > most, high + margin, most),
        )
        self.limits = np.array(ends)
        vars(self)["basis"] = self.basis.within(self.limits)

    def adopt(self, part: Estimator, idle: bool) -> None:
        """Replace the estimator of the output that `part` serves."""
        self.parts[part.first], self.idle[part.first] = part, idle
        for name in vars(self).keys() - {field.name for field in fields(self)}:
            del vars(self)[name]

    @cached_property
    def _offsets(self) -> list[float]:
        return self.offsets.tolist()

    def _spread(self, values: list[Array]) -> Array:
        table = np.zeros((len(values), self._size))
        table.put(self._places, np.concatenate(values))
        return table

    @cached_property
    def _size(self) -> int:
        return sum(part.basis.n_waves for part in self.parts) + 1 + self.limits.shape[1]

    @cached_property
    def _places(self) -> Indices:
        return np.concatenate([i * self._size + places for i, places in enumerate(self.columns)])
