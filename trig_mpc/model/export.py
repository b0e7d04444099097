"""How a model's learned state is laid out in the flat vectors of its exported functions."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .basis import TrigBasis
from .estimator import Estimator
from .radius import TubeState


@dataclass(frozen=True)
class Export:
    """The fixed shape of an exported model.

    A given basis is built into the function. A tuned one is passed in the first entries of the
    vector: center (d,), quarter periods (d,), and the lattice (F, d) padded with zeros.

    Attributes:
        basis: The user's basis, or None.
        budget: The model's `n_features`.
    """

    basis: TrigBasis | None
    n_inputs: int
    n_outputs: int
    budget: int

    @property
    def n_frequencies(self) -> int:
        return len(self.basis.lattice) if self.basis else (self.budget - 1 - self.n_inputs) // 2

    @property
    def n_features(self) -> int:
        return self.basis.n_features if self.basis else 2 * self.n_frequencies + 1 + self.n_inputs

    @property
    def n_layout(self) -> int:
        """The number of entries that describe the basis."""
        return 0 if self.basis else (2 + self.n_frequencies) * self.n_inputs

    def parameters(self, estimator: Estimator | None) -> Array:
        """The basis, then each output's weights (E,)."""
        weights = np.zeros((self.n_outputs, self.n_features))
        if estimator is not None:
            weights[:, self._slots(estimator.basis)] = estimator.weights
        return np.concatenate([self._layout(estimator), weights.ravel()])

    def radius_parameters(self, estimator: Estimator | None, tube: TubeState | None) -> Array:
        """The basis, then for each output its four radius terms and a triangular root of V⁻¹."""
        size = self.n_features
        terms, roots = np.zeros((self.n_outputs, 4)), np.zeros((self.n_outputs, size, size))
        terms[:, 3] = np.inf
        if estimator is not None and tube is not None:
            terms, slots = tube.terms(estimator), self._slots(estimator.basis)
            for output, root in enumerate(roots):
                columns, triangle = estimator.triangular_root(output)
                root[np.ix_(slots[columns], slots[columns])] = triangle
        rows, columns = np.tril_indices(size)
        return np.concatenate(
            [self._layout(estimator), *np.hstack([terms, roots[:, columns, rows]])]
        )

    def _layout(self, estimator: Estimator | None) -> Array:
        if self.basis is not None:
            return np.zeros(0)
        table = np.zeros((2 + self.n_frequencies, self.n_inputs))
        table[1] = 1.0
        if estimator is not None:
            basis = estimator.basis
            table[: 2 + len(basis.lattice)] = np.vstack(
                [basis.center, basis.period / 4, basis.lattice]
            )
        return table.ravel()

    def _slots(self, basis: TrigBasis) -> np.ndarray:
        """Where each feature in use sits among the padded ones."""
        used, room = len(basis.lattice), self.n_frequencies
        return np.r_[:used, room : room + used, 2 * room : self.n_features]
