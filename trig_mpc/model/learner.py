"""What every model does with a sample, whoever chose its basis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array
from .estimator import Assessment, Estimator
from .radius import TubeState
from .settings import Settings
from .store import Store

# The fields of `Update`, as they are cheapest to make.
Outcome = tuple[list[float], bool, bool, bool, bool]

_CALIBRATION_ROWS = 2000
# Batches longer than this are summed through their moments, where that is accurate enough.
_LONG_BATCH = 20_000


@dataclass
class Learner(ABC):
    """The learned state of a model. All arrays that reach it are already checked."""

    settings: Settings
    estimator: Estimator
    store: Store
    tube: TubeState | None

    @abstractmethod
    def update(self, x: Array, y: Array, features: Array) -> Outcome:
        """Learn one sample, (d,) and (m,), whose features (E,) are given."""

    @abstractmethod
    def extend(self, X: Array, Y: Array) -> None:
        """Learn a batch, (n, d) and (n, m), at once."""

    def current(self) -> Estimator:
        """The estimator, with a factor that holds no sample from outside the window."""
        if not self._has_slid:
            return self.estimator
        estimator = replace(self.estimator)
        estimator.refactor(self.store.samples())
        return estimator

    @property
    def _has_slid(self) -> bool:
        return self.store.window is not None and self.store.count > self.store.window

    def _learn(self, x: Array, y: Array, features: Array, assessment: Assessment) -> None:
        estimator = self.estimator
        due = estimator.add(features, y, assessment)
        left = self.store.append(x.tolist(), y.tolist())
        if left is not None:
            if estimator.remove(left):
                estimator.refactor(self.store.samples())
                estimator.solve_all()
        elif due:
            estimator.renew()

    def _add_batch(self, estimator: Estimator, X: Array, Y: Array) -> None:
        """Put a batch, which the store already has, into the estimator's factor."""
        if self.store.window is not None:
            estimator.refactor(self.store.samples())
            return
        factor, weights = estimator.factor, self.settings.ages(len(X))
        factor.decay(len(X))
        if weights is not None:
            kept = weights > 1e-100
            factor.extend(estimator.basis, X[kept], Y[kept], weights[kept])
        elif len(X) > _LONG_BATCH and (pilot := self._pilot(estimator, X, Y)) is not None:
            factor.extend_by_moments(estimator.basis, X, Y, pilot)
        else:
            factor.extend(estimator.basis, X, Y)

    def _pilot(self, estimator: Estimator, X: Array, Y: Array) -> Array | None:
        """Rough weights (m, E) from a sample of a batch, or None if moments would lose digits."""
        pilot = replace(estimator, posteriors=[])
        pilot.refactor(self.store.samples())
        pilot.solve_all(self._alphas(pilot))
        gammas = pilot.alphas / (len(X) if pilot.gamma is None else pilot.n_samples)
        sizes = (pilot.factor.matrix()[:, : pilot.basis.n_features] ** 2).sum(axis=0)
        strengths = pilot.spectrum @ sizes / pilot.n_samples / gammas
        return pilot.weights if self._moments_suffice(strengths.max()) else None

    @abstractmethod
    def _moments_suffice(self, condition: float) -> bool:
        """Whether normal equations with this condition number are accurate enough."""

    @abstractmethod
    def _alphas(self, estimator: Estimator) -> Array:
        """(m,) α for this estimator's factor."""

    def _calibrate(self, X: Array, Y: Array) -> None:
        """Show the tube the leave-one-out errors of a batch that was just learned."""
        if self.tube is None:
            return
        forgetting, estimator = self.settings.forgetting, self.estimator
        memory = min(self.settings.window or np.inf, 2 / (1 - forgetting + 1e-300))
        span = int(min(len(X), memory))
        ages = np.unique(np.linspace(0, span - 1, min(span, _CALIBRATION_ROWS)).astype(np.intp))
        rows = len(X) - 1 - ages
        features = estimator.basis.evaluate(X[rows])
        leverage = estimator.leverage(features)
        spare = np.maximum(1 - leverage * forgetting ** ages[:, None], 1e-12)
        errors = (Y[rows] - features @ estimator.weights.T) / spare
        self.tube.calibrate(errors, leverage / spare)
