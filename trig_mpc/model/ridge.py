"""`TrigRidge`: the model that users call."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from . import storage
from .adaptive import AdaptiveLearner
from .basis import TrigBasis
from .calibrated import Calibrated
from .export import Export
from .gamma import GammaRule
from .l2_bound import l2_error_bound
from .layout import Layout, batches
from .learner import Learner
from .plain import PlainLearner
from .queries import Queries
from .radius import TubeSpec
from .settings import Settings

if TYPE_CHECKING:
    import casadi

# `update` takes up to this many rows one by one, and more at once.
_FEW_ROWS = 256
_DEFAULT_TUBE = Calibrated()


class TrigRidge(Queries):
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
        likely: (d,) or (m, d) True for the inputs that each output probably depends on. A model
            that tunes itself then needs fewer samples. The others can still earn their place.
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
        likely: Any = None,
    ) -> None:
        self._settings = Settings.checked(
            domain, basis, n_features, n_outputs, gamma, tube, forgetting, window, likely
        )
        self._learner = None
        m = self._settings.n_outputs
        self._layout = Layout(self._settings.n_inputs, m, m in (None, 1))
        self._count, self._exported = 0, False
        self._outcome = None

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
        fixed = self._layout if self._exported else self._settings
        layout = Layout(fixed.n_inputs, fixed.n_outputs)
        if fixed.n_inputs:  # A domain, a basis or an export goes by the columns' first order.
            layout = replace(layout, x_names=self._layout.x_names)
        if self._exported or self._settings.n_outputs:
            layout = replace(layout, y_names=self._layout.y_names)
        for batch in batches(chunks, layout, progress):
            X, Y, layout = batch
            learner = learner or self._start(X[0], Y[0])
            with one_thread:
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
        if learner is not None and (target := self._layout.quick_target(y)) is not None:
            row = x[0] if type(x) is np.ndarray and x.ndim == 2 and len(x) == 1 else x
            if seen := self._single(row, learner.estimator.basis):
                self._outcome = learner.update(seen[2], target, seen[3])
                self._count += 1
                return self
        X, Y, layout = self._layout.samples(x, y, "x", first=learner is None)
        if not len(X):
            return self
        learner = learner or self._start(X[0], Y[0])
        if len(X) > _FEW_ROWS:
            with one_thread:
                learner.extend(X, Y)
            self._outcome = None
        else:
            for row, target in zip(X, Y.tolist(), strict=True):
                self._outcome = learner.update(row, target, learner.estimator.basis.at(row))
        self._learner, self._layout, self._count = learner, layout, self._count + len(X)
        return self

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
        with one_thread:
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

        return prediction_function(self._export(final=True))

    def radius_to_casadi(self) -> "casadi.Function":
        """A function r(x, parameters) with r(x, model.radius_parameters) = radius(x)."""
        from ..symbolic import radius_function

        self._require_tube()
        return radius_function(self._export(final=True))

    @property
    def parameters(self) -> Array:
        """All that `to_casadi()`'s function needs, as one vector whose length never changes."""
        return self._export().parameters(self.estimator)

    @property
    def radius_parameters(self) -> Array:
        """All that `radius_to_casadi()`'s function needs, about mE²/2 numbers."""
        self._require_tube()
        return self._export().radius_parameters(self.estimator, self.tube_state)

    def __getstate__(self) -> dict[str, Any]:
        return {name[1:]: value for name, value in vars(self).items() if name != "_seen"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copy owns its memory: updates write in place, and Dask may hand over read-only arrays.
        vars(self).update({f"_{name}": value for name, value in copy.deepcopy(state).items()})

    def _start(self, x: Array, y: Array) -> Learner:
        self._settings.check_shape(len(x), len(y))
        if self._settings.basis is None:
            return AdaptiveLearner.start(self._settings, x, y)
        return PlainLearner.start(self._settings, len(y))

    def _export(self, final: bool = False) -> Export:
        if self.n_inputs is None:
            raise ValueError(
                "this model has no data, so its number of inputs is unknown; "
                "build it with domain=[(low, high), ...] or basis=..., and n_outputs if several"
            )
        d, m = self.n_inputs, self.n_outputs or 1
        if final:  # The function must not go stale, so not even `fit` may change the shapes now.
            self._layout, self._exported = replace(self._layout, n_outputs=m), True
        return Export(self._settings.basis, d, m, self._settings.n_frequencies(d, m))
