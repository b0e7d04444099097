"""Asking a `TrigRidge` for predictions, radii and derivatives."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from .basis import TrigBasis
from .calibrated import Calibrated
from .description import Description
from .inputs import MAX_MAGNITUDE
from .learner import Learner
from .plain import PlainLearner

# Features are made for this many entries at a time, which stay in the processor's cache.
_ENTRIES = 2**16
_FLOAT = np.dtype(float)


class Linearization(NamedTuple):
    """A model's local behaviour at n inputs.

    Attributes:
        value: (n, m) predictions.
        jacobian: (n, m, d) their derivatives in the inputs.
        leverage: (n, m) φᵀV⁻¹φ, the variance of the prediction over that of the noise.
        radius: (n, m) half-widths; zero for a model with no tube.
        bends: (n, d) the waves' second derivatives along each input, summed over the outputs with
            the factors that were given.
    """

    value: Array
    jacobian: Array
    leverage: Array | None
    radius: Array | None
    bends: Array | None = None


class Queries(Description):
    """The calls that change nothing."""

    # The last single input, the basis then, and its features: an update often follows a predict.
    _seen: tuple[bytes, TrigBasis | None, Array, Array] = (b"", None, np.zeros(0), np.zeros(0))

    def predict(self, X: Any) -> Any:
        """Predictions at X (n, d): (n,) where y was (n,), else (n, m). One x drops axis 0."""
        learner = self._learner
        if learner is not None and (seen := self._single(X, learner.estimator.basis)):
            if self._layout.flat:
                return learner.estimator.value(seen[3])
            return learner.estimator.weights.dot(seen[3])
        return self._over_rows(X, self._values)

    def radius(self, X: Any, noise: bool = True) -> Any:
        """Half-widths around `predict(X)` for the next measurement, in the same shape.

        With `noise=False`, which needs a `Certified` tube, they hold the function itself.
        """
        self._require_tube()
        learner = self._learner
        if learner is not None and (seen := self._single(X, learner.estimator.basis)):
            leverage = learner.estimator.leverage(seen[3][None])
            return self._layout.shaped(self._radius(learner, leverage, noise), True)
        return self._over_rows(X, lambda rows: self._radii(rows, noise))

    def jacobian(self, X: Any) -> Array:
        """Derivatives of `predict(X)` in the inputs: its shape, with a last axis of length d."""
        return self._over_rows(X, lambda rows: self._linearize(rows, False).jacobian)

    def linearize(self, X: Any, spread: bool = True, factors: Array | None = None) -> Linearization:
        """Value, Jacobian and, with `spread`, leverage and radius at X (n, d), in one pass.

        No axis is ever dropped. This is the call for a plan of up to some thousand rows. With
        `factors` (n, m), such as an optimiser's multipliers, it gives `bends` too.
        """
        rows, _ = self._layout.rows(X)
        with one_thread:
            return self._linearize(rows, spread, factors)

    def _linearize(self, rows: Array, spread: bool, factors: Array | None = None) -> Linearization:
        if self._learner is None:
            blank = self._blank(rows, True)
            return blank if spread else blank._replace(leverage=None, radius=None)
        estimator = self._learner.estimator
        features, jacobian = estimator.basis.expand(rows, estimator.weights, estimator.spans)
        value, leverage, radius, bends = features.dot(estimator.weights.T), None, None, None
        if spread:
            leverage = estimator.leverage(features)
            radius = self._radius(self._learner, leverage, True)
        if factors is not None:
            terms = estimator.weights.T.dot(factors.T) * features.T
            bends = -terms.T.dot(estimator.basis.frequencies**2)
        return Linearization(value, jacobian, leverage, radius, bends)

    def _values(self, rows: Array) -> Array:
        if (estimator := self.estimator) is None:
            return np.zeros((len(rows), self.n_outputs or 1))
        return estimator.basis.evaluate(rows).dot(estimator.weights.T)

    def _radii(self, rows: Array, noise: bool) -> Any:
        if self._learner is None:
            return self._blank(rows, noise).radius
        estimator = self._learner.estimator
        return self._radius(
            self._learner, estimator.leverage(estimator.basis.evaluate(rows)), noise
        )

    def _over_rows(self, X: Any, query: Callable[[Array], Array]) -> Any:
        """Answer a query a chunk of rows at a time, in the shape that the user's data had."""
        rows, single = self._layout.rows(X)
        size = max(_ENTRIES // (self.basis.n_features if self.basis else 1), 1024)
        with one_thread:
            parts = [query(rows[start : start + size]) for start in range(0, len(rows) or 1, size)]
        return self._layout.shaped(parts[0] if len(parts) == 1 else np.concatenate(parts), single)

    def _single(self, x: Any, basis: TrigBasis) -> tuple[bytes, Any, Array, Array] | None:
        """`_seen` for one valid sample of floats. Anything else takes the route that checks it."""
        if type(x) is not np.ndarray:
            if isinstance(x, float):
                x = [x]
            if type(x) not in (list, tuple) or not all(isinstance(entry, float) for entry in x):
                return None
            x = np.array(x)
        if x.shape != basis.center.shape or x.dtype is not _FLOAT:
            return None
        key, seen = x.tobytes(), self._seen
        if key != seen[0] or basis is not seen[1]:
            if not math.hypot(*x.tolist()) < MAX_MAGNITUDE:
                return None
            self._seen = seen = (key, basis, x.copy(), basis.at(x))
        return seen

    def _require_tube(self) -> None:
        if self._settings.tube is None:
            raise ValueError("this model has tube=None; build it with tube=Calibrated() for radii")

    @staticmethod
    def _radius(learner: Learner, leverage: Array, noise: bool) -> Array:
        if learner.tube is None:
            return np.zeros_like(leverage)
        return learner.tube.radius(leverage, learner.estimator, noise)

    def _blank(self, rows: Array, noise: bool) -> Linearization:
        """What a model with no data says: zero, with the radius of its prior if it has one."""
        shape = (len(rows), self.n_outputs or 1)
        leverage, radius = np.full(shape, np.inf), np.full(shape, np.inf if self.tube else 0.0)
        if self.basis is not None and self.tube is not None:
            learner = PlainLearner.start(self._settings, shape[1])
            leverage = learner.estimator.leverage(self.basis.evaluate(rows))
            radius = self._radius(learner, leverage, noise)
        elif self.tube is not None and not noise:
            Calibrated().start(1).radius(noise=False)
        return Linearization(np.zeros(shape), np.zeros((*shape, rows.shape[1])), leverage, radius)
