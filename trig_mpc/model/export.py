"""How a model's learned state is laid out in the flat vectors of its exported functions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Indices
from .bank import Bank
from .basis import TrigBasis
from .estimator import Estimator
from .radius import TubeState
from .waves import AMPLITUDE


@dataclass(frozen=True)
class Export:
    """The fixed shape of an exported model.

    A given basis is built into the function. A tuned model's vectors start with its center, its
    limits and its overrun, each (d,), and then each output's frequencies (F, d), padded with zeros.

    Attributes:
        basis: The user's basis, or None.
        n_frequencies: F, the most that tuning gives to one output.
    """

    basis: TrigBasis | None
    n_inputs: int
    n_outputs: int
    n_frequencies: int

    @property
    def n_features(self) -> int:
        """The number of each output's features, padding included."""
        return self.basis.n_features if self.basis else 2 * self.n_frequencies + 1 + self.n_inputs

    @property
    def n_layout(self) -> int:
        """The number of entries that describe the basis."""
        return 0 if self.basis else (4 + self.n_outputs * self.n_frequencies) * self.n_inputs

    @property
    def phased(self) -> bool:
        """Whether a frequency's two weights become an amplitude and a phase, to save a cosine.

        Several outputs on a given basis do better to share their sines and cosines.
        """
        return self.basis is None or self.n_outputs == 1

    def parameters(self, fit: Estimator | Bank | None) -> Array:
        """The basis, then each output's weights: if `phased`, amplitudes, phases and the rest."""
        weights = np.zeros((self.n_outputs, self.n_features))
        for output, (estimator, index, slots) in enumerate(self._outputs(fit)):
            weights[output, slots] = estimator.weights_of(index)
        if self.phased:
            count = len(self.basis.lattice) if self.basis else self.n_frequencies
            sines, cosines = weights[:, :count], weights[:, count : 2 * count]
            sines[:], cosines[:] = AMPLITUDE * np.hypot(sines, cosines), np.arctan2(cosines, sines)
        return np.concatenate([self._layout(fit), weights.ravel()])

    def radius_parameters(self, fit: Estimator | Bank | None, tube: TubeState | None) -> Array:
        """The basis, then for each output its five radius terms and a triangular root of V⁻¹."""
        size = self.n_features
        terms, roots = np.zeros((self.n_outputs, 5)), np.zeros((self.n_outputs, size, size))
        terms[:, 3:] = np.inf
        if fit is not None and tube is not None:
            given = tube.terms(fit)
            terms[:, : given.shape[1]] = given
        for output, (estimator, index, slots) in enumerate(self._outputs(fit)):
            if not (isinstance(fit, Bank) and fit.idle[output]):
                roots[output][np.ix_(slots, slots)] = estimator.triangular_root(index)
        terms[:, 4] = np.minimum(terms[:, 4], 1e150)  # Infinity would make derivatives NaN.
        columns, rows = np.tril_indices(size)
        return np.concatenate([self._layout(fit), *np.hstack([terms, roots[:, rows, columns]])])

    def _layout(self, fit: Estimator | Bank | None) -> Array:
        if self.basis is not None:
            return np.zeros(0)
        table = np.zeros((4 + self.n_outputs * self.n_frequencies, self.n_inputs))
        table[3] = 1.0
        if isinstance(fit, Bank):
            table[0], table[1:3], table[3] = fit.basis.center, fit.limits, fit.basis.overrun
            for output, own in fit.spans:
                start = 4 + output * self.n_frequencies
                table[start : start + own.stop - own.start] = fit.basis.frequencies[own]
        return table.ravel()

    def _outputs(self, fit: Estimator | Bank | None) -> Iterator[tuple[Estimator, int, Indices]]:
        """Each output's estimator, its index there, and its features' places among the padded."""
        if isinstance(fit, Estimator):
            yield from ((fit, i, np.arange(self.n_features)) for i in range(self.n_outputs))
        for part in fit.parts if isinstance(fit, Bank) else ():
            sines, room = np.arange(len(part.basis.lattice)), self.n_frequencies
            rest = [2 * room], 2 * room + 1 + part.basis.linear
            yield part, 0, np.concatenate([sines, room + sines, *rest])
