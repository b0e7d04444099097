"""What a `TrigRidge` tells about itself."""

import math
from typing import Any

import numpy as np

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .estimator import Estimator
from .layout import Layout
from .learner import Learner, Outcome
from .radius import TubeSpec
from .settings import Settings, Update


class Description:
    """The state of a model, and the attributes that users read from it."""

    _settings: Settings
    _layout: Layout
    _learner: Learner | None
    _count: int
    _outcome: Outcome | None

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
        return (
            None if estimator is None else self._layout.shaped(estimator.spectrum.T.copy(), False)
        )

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
    def estimator(self) -> Estimator | Bank | None:
        """The running ridge solution, for code that builds on the model. Only read from it."""
        return None if self._learner is None else self._learner.estimator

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
            "n_features": self.basis.n_features if self.basis else None,
            "n_samples": self.n_samples,
            "gamma": self._learner and np.array2string(np.asarray(self.gamma), precision=3),
            "tube": self.tube,
            "forgetting": self.forgetting if self.forgetting < 1 else None,
            "window": self.window,
            "n_changes": self.n_changes or None,
        }
        return f"TrigRidge({', '.join(f'{k}={v}' for k, v in shown.items() if v is not None)})"
