"""Moving a default model onto newly tuned priors, a slice at a time."""

import copy
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array, Indices
from .estimator import Estimator
from .factor import Factor
from .settings import Settings
from .store import Store
from .tuning import Tuning, mean_and_spread, shared_lattice

_ROWS = 256


@dataclass
class Rebuild:
    """Chooses the frequencies, sums the store on them, and solves each output.

    Attributes:
        wishes: The ranked frequencies of each output so far.
        successor: The estimator being built.
        alphas: (m,) the tuned α.
        cursor: The number of the first sample that the successor lacks.
        reuse: Whether the factor in use may be kept, if its basis still serves.
    """

    tuning: Tuning
    reuse: bool
    wishes: list[Indices] = field(default_factory=list)
    successor: Estimator | None = None
    alphas: Array | None = None
    cursor: float = 0.0

    @property
    def done(self) -> bool:
        return self.successor is not None and len(self.successor.posteriors) == len(self.wishes)

    def advance(self, settings: Settings, current: Estimator, store: Store) -> float:
        """Do the next piece of work. Returns its rough cost in microseconds."""
        if len(self.wishes) < len(self.tuning.priors):
            self.wishes.append(self.tuning.wishes(len(self.wishes)))
            return 20.0 + 200 * bool(len(self.wishes[-1]))
        if self.successor is None:
            self.plan(settings, current, store)
            return 150.0 + 80 * len(self.wishes)
        successor = self.successor
        size = successor.basis.n_features
        if not successor.posteriors and self.cursor < store.count:
            return self._sum(successor, store) * size * (0.01 + size / 7e3) + 150
        output = len(successor.posteriors)
        successor.solve(output, self.alpha(settings, successor, output))
        return 80 + size * np.count_nonzero(successor.spectrum[output]) ** 2 / 6e3

    def plan(self, settings: Settings, current: Estimator, store: Store) -> Estimator:
        """Lay out the successor, with an empty factor or a copy of the current one."""
        tuning = self.tuning
        lattice = shared_lattice(self.wishes, tuning.n_frequencies)
        # A thinned store knows less than the factor, so a basis that still serves is kept.
        keep = self.reuse and len(store) < store.count and self._serves(current, lattice)
        lattice = current.basis.lattice if keep else lattice
        variances = np.array([tuning.variances(i, lattice) for i in range(len(self.wishes))])
        self.alphas = 1 / variances.sum(axis=1)
        spectrum = variances * self.alphas[:, None]
        basis = tuning.box.basis(lattice, np.maximum(spectrum.max(axis=0), 1e-30))
        factor = Factor.empty(basis.n_features, len(spectrum), settings.forgetting)
        if keep:
            factor, self.cursor = copy.deepcopy(current.factor), store.count
        offsets = mean_and_spread(tuning.samples)[0]
        self.successor = Estimator(basis, factor, spectrum, offsets, settings.fixed_gamma)
        return self.successor

    def alpha(self, settings: Settings, estimator: Estimator, output: int) -> float:
        """The tuned α, which maximises the evidence, or that of the user's rule."""
        assert self.alphas is not None
        if settings.default_rule or settings.fixed_gamma:
            return float(self.alphas[output])
        used = np.flatnonzero(estimator.spectrum[output])
        factor = estimator.factor.of_output(output, used)
        constant = np.searchsorted(used, estimator.basis.n_waves)
        factor[:, -1] -= estimator.offsets[output] * factor[:, constant]
        triangle = np.linalg.qr(factor, mode="r")
        return settings.rule.alpha(triangle, estimator.n_samples, estimator.spectrum[output, used])

    def _serves(self, current: Estimator, lattice: Indices) -> bool:
        basis, box = current.basis, self.tuning.box
        if (basis.center != box.center).any() or (basis.period != 4 * box.half).any():
            return False
        present = set(map(tuple, basis.lattice.tolist()))
        missing = [rank for rank, k in enumerate(lattice.tolist()) if tuple(k) not in present]
        return not missing or missing[0] > 0.6 * len(lattice)

    def _sum(self, successor: Estimator, store: Store) -> int:
        """Add the next stored rows to the factor, whose weights are as of the last row added."""
        rows = store.samples(self.cursor, _ROWS)
        end = rows.times[-1] + 1
        successor.factor.decay(end - self.cursor)
        successor.factor.extend(successor.basis, rows.X, rows.Y, rows.weights)
        self.cursor = float(end)
        return len(rows)
