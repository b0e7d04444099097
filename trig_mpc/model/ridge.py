"""`TrigRidge`: the model that users call."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays import Array
from . import inputs, storage
from .adaptive import AdaptiveLearner
from .basis import TrigBasis
from .calibrated import Calibrated
from .estimator import Estimator
from .export import Export
from .gamma import GammaRule
from .l2_bound import l2_error_bound
from .layout import Layout, batches
from .learner import Learner, Outcome
from .plain import PlainLearner
from .radius import TubeSpec
from .settings import Settings, Update

if TYPE_CHECKING:
    import casadi

_CHUNK = 2048
# `update` takes up to this many rows one by one, and more at once.
_FEW_ROWS = 256
_FLOAT = np.dtype(float)
_DEFAULT_TUBE = Calibrated()


class Linearization(NamedTuple):
    """A model's local behaviour at n inputs.

    Attributes:
        value: (n, m) predictions.
        jacobian: (n, m, d) their derivatives in the inputs.
        leverage: (n, m) φᵀV⁻¹φ, the variance of the prediction over that of the noise.
        radius: (n, m) half-widths; zero for a model with no tube.
    """

    value: Array
    jacobian: Array
    leverage: Array | None
    radius: Array | None


class TrigRidge:
    """Online ridge regression on trigonometric features, with a radius around each prediction.

    With no `basis` the model tunes its own to the data, holds back sensor glitches and recovers
    from sudden changes. With a `basis` it is exactly the paper's estimator (9). One update costs
    O(mE²) for m outputs and E features, however many samples came before.

    Args:
        domain: One (low, high) for each input: the region in which the model will be used. A
            pair or an end may be None or infinite. Inputs outside it are fine.
        basis: Features to use as they are, instead of `domain`.
        n_features: The most features that the model may choose for itself, over all outputs.
            Left out, each output may have 128.
        n_outputs: m. Needed only to use or export a model with several outputs before any data.
        gamma: The regularisation γ: a number, a rule's name ("bound", "gcv", "paper-a",
            "paper-b"), or a rule such as `BoundGamma(noise=0.1)`.
        tube: `Calibrated(...)`, `Certified(...)`, or None for no radius.
        forgetting: Each sample's weight is multiplied by this whenever a new one arrives.
        window: Use only this many of the latest samples.
    """

    def __init__(
        self,
        domain: Any = None,
        *,
        basis: TrigBasis | None = None,
        n_features: int | None = None,
        n_outputs: int | None = None,
        gamma: float | str | GammaRule = "bound",
        tube: TubeSpec | None = _DEFAULT_TUBE,
        forgetting: float = 1.0,
        window: int | None = None,
    ) -> None:
        self._settings = Settings.checked(
            domain, basis, n_features, n_outputs, gamma, tube, forgetting, window
        )
        self._learner: Learner | None = None
        self._layout = Layout(
            self._settings.n_inputs, self._settings.n_outputs, n_outputs in (None, 1)
        )
        self._count = 0
        self._outcome: Outcome | None = None
        self._seen: tuple[bytes, TrigBasis | None, Array] = (b"", None, np.zeros(0))

    def fit(self, X: Any, y: Any) -> "TrigRidge":
        """Start afresh from a batch: X (n, d), and y (n,) or (n, m). Returns the model."""
        return self.fit_chunks([(X, y)], progress=False)

    def fit_chunks(
        self, chunks: Iterable[tuple[Any, Any]], *, progress: bool = True
    ) -> "TrigRidge":
        """Start afresh from pairs (X, y), which need not fit in memory together.

        A bad chunk leaves the model as it was. With `progress`, a fit that takes more than two
        seconds shows a bar on standard error. Returns the model.
        """
        learner, count = None, 0
        layout = Layout(self._settings.n_inputs, self._settings.n_outputs)
        for batch in batches(chunks, layout, progress):
            X, Y, layout = batch
            learner = learner or self._start(X[0], Y[0])
            learner.extend(X, Y)
            count += len(X)
        if learner is None:
            raise ValueError("X and y hold no samples; fit needs at least one")
        self._learner, self._layout, self._count, self._outcome = learner, layout, count, None
        return self

    def update(self, x: Any, y: Any) -> "TrigRidge":
        """Learn one sample, x (d,) with y a number or (m,), or several, (n, d). Returns the model.

        Up to 256 rows are learned one by one. More are learned at once, as `fit` does.
        """
        learner = self._learner
        if learner is not None and type(x) is np.ndarray:
            row, target = x[0] if x.shape[:-1] == (1,) else x, self._layout.quick_target(y)
            features = self._features(row, learner.estimator)
            if features is not None and target is not None:
                self._outcome = learner.update(row, target, features)
                self._count += 1
                return self
        X, Y, layout = self._layout.samples(x, y, "x", first=learner is None)
        if not len(X):
            return self
        learner = learner or self._start(X[0], Y[0])
        if len(X) > _FEW_ROWS:
            learner.extend(X, Y)
            self._outcome = None
        else:
            for row, target in zip(X, Y, strict=True):
                self._outcome = learner.update(row, target, learner.estimator.basis.at(row))
        self._learner, self._layout, self._count = learner, layout, self._count + len(X)
        return self

    def predict(self, X: Any) -> Any:
        """Predictions at X (n, d): (n,) where y was (n,), else (n, m). One x drops axis 0."""
        if self._learner is not None:
            estimator = self._learner.estimator
            if (features := self._features(X, estimator)) is not None:
                value = estimator.weights.dot(features)
                return value[0] if self._layout.flat else value
        rows, single = self._layout.rows(X)
        values = np.zeros((len(rows), self._layout.n_outputs or 1))
        for part, features, estimator in self._chunks(rows):
            values[part] = features @ estimator.weights.T
        return self._layout.shaped(values, single)

    def radius(self, X: Any, noise: bool = True) -> Any:
        """Half-widths around `predict(X)` for the next measurement, in the same shape.

        With `noise=False`, which needs a `Certified` tube, they hold the function itself.
        """
        if self.tube is None:
            raise ValueError("this model has tube=None; build it with tube=Calibrated() for radii")
        rows, single = self._layout.rows(X)
        if self._learner is None:
            return self._layout.shaped(self._blank(rows, noise).radius, single)
        radii = np.empty((len(rows), self._layout.n_outputs or 1))
        for part, features, estimator in self._chunks(rows):
            radii[part] = self._radius(self._learner, estimator.leverage(features), noise)
        return self._layout.shaped(radii, single)

    def jacobian(self, X: Any) -> Array:
        """Derivatives of `predict(X)` in the inputs: its shape, with a last axis of length d."""
        rows, single = self._layout.rows(X)
        slopes = np.zeros((len(rows), self._layout.n_outputs or 1, rows.shape[1]))
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            slopes[part] = self.linearize(rows[part], spread=False).jacobian
        return self._layout.shaped(slopes, single)

    def linearize(self, X: Any, spread: bool = True) -> Linearization:
        """Value, Jacobian and, with `spread`, leverage and radius at X (n, d), in one pass.

        No axis is ever dropped. This is the call for a plan of up to some thousand rows.
        """
        rows, _ = self._layout.rows(X)
        if self._learner is None:
            blank = self._blank(rows, True)
            return blank if spread else blank._replace(leverage=None, radius=None)
        estimator = self._learner.estimator
        features, jacobian = estimator.basis.expand(rows, estimator.weights, estimator.spans)
        value = features.dot(estimator.weights.T)
        if not spread:
            return Linearization(value, jacobian, None, None)
        leverage = estimator.leverage(features)
        return Linearization(value, jacobian, leverage, self._radius(self._learner, leverage, True))

    def l2_error_bound(self, *, signal: Any, noise: Any, tail: Any, delta: float = 0.05) -> Any:
        """A bound on the L² distance from the true function, with probability 1 − `delta`.

        It needs an orthonormal `basis`, no forgetting, and inputs that are i.i.d. and uniform
        over the period, which closed-loop data are not. It holds however γ was chosen, and for
        all outputs together.

        Args:
            signal: B_f, at least the function's L² norm. A number, or one for each output.
            noise: B_σ, at least the noise's standard deviation.
            tail: C, at least the L² norm of the part of the function outside the basis.
            delta: The probability that the bound fails.
        """
        basis, learner = self._settings.basis, self._learner
        estimator = learner.current() if isinstance(learner, PlainLearner) else None
        bounds = l2_error_bound(
            estimator.factors() if estimator else [],
            estimator.alphas if estimator else [],
            n_samples=self.n_effective,
            spectrum=basis.spectrum if basis is not None and basis.orthonormal else None,
            forgetting=self.forgetting,
            signal=signal,
            noise=noise,
            tail=tail,
            delta=delta,
        )
        return self._layout.shaped(bounds[None], True)

    def merge(self, other: "TrigRidge") -> "TrigRidge":
        """A new model equal to one fitted on this model's samples, then those of `other`.

        Both need the same `basis`, `forgetting` and `window`. γ and the tube follow this model.
        """
        if not isinstance(other, TrigRidge):
            raise TypeError(f"other must be a TrigRidge, got {type(other).__name__}")
        self._settings.check_merge(other._settings)
        merged = TrigRidge.__new__(TrigRidge)
        merged.__dict__.update(self.__dict__, _count=self._count + other._count, _outcome=None)
        if other._learner is None:
            merged._learner = copy.deepcopy(self._learner)
            return merged
        merged._layout = self._layout.joined(other._layout, self._learner is None)
        mine = self._learner or PlainLearner.start(self._settings, other.n_outputs or 1)
        assert isinstance(mine, PlainLearner) and isinstance(other._learner, PlainLearner)
        merged._learner = mine.merged(other._learner)
        return merged

    def save(self, path: storage.FilePath, *, extras: dict[str, Any] | None = None) -> None:
        """Write the model to `path` atomically, with no pickle inside.

        Args:
            path: The file, by convention `.npz`. No suffix is added.
            extras: Named numbers, text, arrays or lists of them to keep in the same file.
        """
        storage.write(path, {"model": self.__getstate__(), "extras": extras or {}})

    @classmethod
    def load(cls, path: storage.FilePath) -> "TrigRidge":
        """The model that `save` wrote. It continues exactly as the original would."""
        return cls.load_with_extras(path)[0]

    @classmethod
    def load_with_extras(cls, path: storage.FilePath) -> tuple["TrigRidge", dict[str, Any]]:
        """The model and the `extras` that `save` wrote."""
        contents, model = storage.read(path), cls()
        model.__setstate__(contents["model"])
        return model, contents["extras"]

    def to_casadi(self) -> "casadi.Function":
        """A function f(x, parameters) with f(x, model.parameters) = predict(x), as a column.

        It takes SX, MX and numbers, and never goes stale: learning changes only `parameters`.
        """
        from ..symbolic import prediction_function

        return prediction_function(self._export())

    def radius_to_casadi(self) -> "casadi.Function":
        """A function r(x, parameters) with r(x, model.radius_parameters) = radius(x)."""
        from ..symbolic import radius_function

        return radius_function(self._export())

    @property
    def parameters(self) -> Array:
        """All that `to_casadi()`'s function needs, as one vector whose length never changes."""
        return self._export().parameters(self.estimator)

    @property
    def radius_parameters(self) -> Array:
        """All that `radius_to_casadi()`'s function needs, about mE²/2 numbers."""
        if self.tube is None:
            raise ValueError("this model has tube=None; build it with tube=Calibrated() for radii")
        return self._export().radius_parameters(self.estimator, self.tube_state)

    @property
    def weights(self) -> Array:
        """(E,) or (E, m), so that `basis(X) @ weights` is `predict(X)`."""
        if self._learner is None:
            size = self.basis.n_features if self.basis else 0
            return self._layout.shaped(np.zeros((size, self.n_outputs or 1)), False)
        return self._layout.shaped(self._learner.estimator.weights.T.copy(), False)

    @property
    def spectrum(self) -> Array | None:
        """(E,) or (E, m) each output's λ. A tuned model gives zero to features it doesn't use."""
        estimator = self.estimator
        return estimator and self._layout.shaped(estimator.spectrum.T.copy(), False)

    @property
    def gamma(self) -> Any:
        """The γ in force: a number, or (m,). Before any data, NaN unless it is fixed."""
        gammas = np.full(self.n_outputs or 1, self._settings.fixed_gamma or math.nan)
        if self._learner is not None and not self._settings.fixed_gamma:
            gammas = self._learner.estimator.gammas
        return self._layout.shaped(gammas[None], True)

    @property
    def basis(self) -> TrigBasis | None:
        """The features in use; None while a model that chooses its own has no data."""
        return self._settings.basis if self._learner is None else self._learner.estimator.basis

    @property
    def estimator(self) -> Estimator | None:
        """The running ridge solution, for code that builds on the model. Only read from it."""
        return self._learner and self._learner.estimator

    @property
    def tube(self) -> TubeSpec | None:
        """The tube's settings."""
        return self._settings.tube

    @property
    def tube_state(self) -> Any:
        """The tube's running state, or None before any data. Only read from it."""
        return self._learner and self._learner.tube

    @property
    def forgetting(self) -> float:
        """The forgetting factor."""
        return self._settings.forgetting

    @property
    def window(self) -> int | None:
        """The length of the window, if any."""
        return self._settings.window

    @property
    def n_inputs(self) -> int | None:
        """d, once it is known."""
        return self._layout.n_inputs

    @property
    def n_outputs(self) -> int | None:
        """m, once it is known."""
        return self._layout.n_outputs

    @property
    def input_names(self) -> list[str] | None:
        """The inputs' column labels, if the model has seen any."""
        return self._layout.x_names and list(self._layout.x_names)

    @property
    def output_names(self) -> list[str] | None:
        """The targets' column labels, if the model has seen any."""
        return self._layout.y_names and list(self._layout.y_names)

    @property
    def n_samples(self) -> int:
        """The number of samples received."""
        return self._count

    @property
    def n_effective(self) -> float:
        """N, the sum of the weights of the samples in use."""
        return 0.0 if self._learner is None else self._learner.estimator.n_samples

    @property
    def n_changes(self) -> int:
        """The number of sudden changes noticed."""
        return getattr(self._learner, "changes", 0)

    @property
    def last_update(self) -> Update | None:
        """What the model made of the latest sample that it learned singly."""
        if self._outcome is None:
            return None
        errors, leverages, *flags = self._outcome
        return Update(np.array(errors), np.array(leverages), *flags)

    @property
    def samples(self) -> tuple[Array, Array]:
        """The stored X (n, d) and y (n, m): the window, or up to 2,048 that cover the data."""
        if self._learner is None:
            return np.zeros((0, self.n_inputs or 0)), np.zeros((0, self.n_outputs or 1))
        samples = self._learner.store.samples()
        return samples.X, samples.Y

    @property
    def domain(self) -> Array | None:
        """(d, 2) the stated domain, whose open ends are the stored samples' extremes, if any."""
        stated, X = self._settings.stated_domain(), self.samples[0]
        if not len(X):
            return stated
        seen = np.column_stack([X.min(axis=0), X.max(axis=0)])
        return seen if stated is None else np.where(np.isfinite(stated), stated, seen)

    def __repr__(self) -> str:
        shown = {
            "n_inputs": self.n_inputs,
            "n_outputs": self.n_outputs,
            "n_features": self.basis and self.basis.n_features,
            "n_samples": self.n_samples,
            "gamma": self._learner and np.array2string(np.asarray(self.gamma), precision=3),
            "tube": self.tube,
            "forgetting": self.forgetting if self.forgetting < 1 else None,
            "window": self.window,
            "n_changes": self.n_changes or None,
        }
        return f"TrigRidge({', '.join(f'{k}={v}' for k, v in shown.items() if v is not None)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name[1:]: value for name, value in vars(self).items() if name != "_seen"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({f"_{name}": value for name, value in state.items()})
        self._seen = (b"", None, np.zeros(0))

    def _start(self, x: Array, y: Array) -> Learner:
        self._settings.check_shape(len(x), len(y))
        if self._settings.basis is None:
            return AdaptiveLearner.start(self._settings, x, y)
        return PlainLearner.start(self._settings, len(y))

    def _features(self, x: Any, estimator: Estimator) -> Array | None:
        """The features of one valid float64 sample, remembered for the `update` after a `predict`.

        Anything else gives None, and takes the slower route that converts and checks it.
        """
        basis = estimator.basis
        if type(x) is not np.ndarray or x.shape != basis.center.shape or x.dtype is not _FLOAT:
            return None
        key, seen = x.tobytes(), self._seen
        if key != seen[0] or basis is not seen[1]:
            if not math.hypot(*x.tolist()) < inputs.MAX_MAGNITUDE:
                return None
            self._seen = seen = (key, basis, basis.at(x))
        return seen[2]

    def _chunks(self, rows: Array) -> Iterator[tuple[slice, Array, Estimator]]:
        if (estimator := self.estimator) is not None:
            for start in range(0, len(rows), _CHUNK):
                part = slice(start, start + _CHUNK)
                yield part, estimator.basis.evaluate(rows[part]), estimator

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

    def _export(self) -> Export:
        if self.n_inputs is None:
            raise ValueError(
                "this model has no data, so its number of inputs is unknown; "
                "build it with domain=[(low, high), ...] or basis=..., and n_outputs if several"
            )
        d, m = self.n_inputs, self.n_outputs or 1
        return Export(self._settings.basis, d, m, self._settings.n_frequencies(d, m))
