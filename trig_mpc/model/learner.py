"""What every model does with a sample, whoever chose its basis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from .._arrays import Array
from .bank import Bank
from .estimator import Estimator
from .radius import TubeState
from .settings import Settings
from .store import Store

# The fields of `Update`, as they are cheapest to make.
Outcome = tuple[list[float], list[float], bool, bool, bool, bool]
AlphaChoice = Callable[[Estimator], Array]
Fit = TypeVar("Fit", Estimator, Bank)

_CALIBRATION_ROWS = 2000
# Batches longer than this are summed through their moments, where that is accurate enough.
_LONG_BATCH, _MOST_CONDITION = 20_000, 1e13


@dataclass
class Learner(ABC, Generic[Fit]):
    """The learned state of a model. All arrays that reach it are already checked."""

    settings: Settings
    estimator: Fit
    store: Store
    tube: TubeState | None

    @abstractmethod
    def update(self, x: Array, y: list[float], features: Array) -> Outcome:
        """Learn one sample, (d,) and (m,), whose features (E,) are given."""

    @abstractmethod
    def extend(self, X: Array, Y: Array) -> None:
        """Learn a batch, (n, d) and (n, m), at once."""

    def _add_batch(self, estimator: Estimator, X: Array, Y: Array, alphas: AlphaChoice) -> None:
        """Put a batch, which the store already has, into an estimator's factor."""
        if self.store.window is not None:
            estimator.refactor(self.store.samples())
            return
        factor, weights, Y = estimator.factor, self.settings.ages(len(X)), estimator.targets(Y)
        factor.decay(len(X))
        if weights is not None:
            kept = weights > 1e-100
            factor.extend(estimator.basis, X[kept], Y[kept], weights[kept])
        elif len(X) > _LONG_BATCH and (pilot := self._pilot(estimator, len(X), alphas)) is not None:
            factor.extend_by_moments(estimator.basis, X, Y, pilot)
        else:
            factor.extend(estimator.basis, X, Y)

    def _pilot(self, estimator: Estimator, count: int, alphas: AlphaChoice) -> Array | None:
        """Rough weights (m, E) from the store, or None if a batch's moments would lose digits."""
        pilot = replace(estimator, posteriors=[])
        pilot.refactor(self.store.samples())
        pilot.solve_all(alphas(pilot))
        gamma = pilot.gamma or pilot.alphas.min() / count
        # Rounding matters only in what the features vary by, which leaves the constant out.
        columns = pilot.factor.matrix()[:, : pilot.basis.n_features]
        strengths = np.vecdot(columns.T, columns.T) * pilot.basis.spectrum / pilot.n_samples
        strengths[pilot.basis.n_waves : pilot.basis.n_waves + pilot.basis.constant] = 0.0
        return pilot.weights if strengths.sum() / gamma < _MOST_CONDITION else None

    def _calibrate(self, X: Array, Y: Array) -> None:
        """Show the tube the leave-one-out errors of a batch that was just learned."""
        if self.tube is None:
            return
        if self.store.count == 1:  # No other sample predicts it, so its error is its target.
            self.tube.observe(Y[0].tolist(), [0.0] * Y.shape[1])
            return
        memory = min(self.settings.window or np.inf, 2 / (1 - self.settings.forgetting + 1e-300))
        span = int(min(len(X), memory))
        ages = np.unique(np.linspace(0, span - 1, min(span, _CALIBRATION_ROWS)).astype(np.intp))
        self.tube.calibrate(*self._left_out(X[-1 - ages], Y[-1 - ages], ages))

    def _left_out(self, X: Array, Y: Array, ages: np.ndarray) -> tuple[Array, Array]:
        """(n, m) the errors and leverages of learned samples, had each been left out."""
        errors, leverage, estimator = np.empty(Y.shape), np.empty(Y.shape), self.estimator
        for start in range(0, len(X), _CALIBRATION_ROWS):
            part = slice(start, start + _CALIBRATION_ROWS)
            features = estimator.basis.evaluate(X[part])
            errors[part] = Y[part] - features @ estimator.weights.T
            leverage[part] = estimator.leverage(features)
        spare = np.maximum(1 - leverage * self.settings.forgetting ** ages[:, None], 1e-12)
        return errors / spare, leverage / spare
