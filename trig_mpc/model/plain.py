"""Learning on a basis that the user gave: the paper's estimator, and nothing else."""

import copy
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from .estimator import Estimator
from .factor import Factor
from .learner import Learner, Outcome
from .settings import Settings
from .store import Store


@dataclass
class PlainLearner(Learner[Estimator]):
    """Exact ridge regression, with α chosen anew as the data grow.

    Attributes:
        next_choice: The sample count by which the γ rule runs again.
        next_check: The sample count at which to see whether it should run sooner.
        noise: (m,) J(α)/N when it last ran.
    """

    next_choice: float = 0.0
    next_check: float = 0.0
    noise: Array | None = None

    @classmethod
    def start(cls, settings: Settings, n_outputs: int) -> "PlainLearner":
        basis = settings.basis
        assert basis is not None
        factor = Factor.empty(basis.n_features, n_outputs, settings.forgetting)
        estimator = Estimator(basis, factor, np.zeros(n_outputs), settings.fixed_gamma)
        estimator.solve_all(np.full(n_outputs, settings.fixed_gamma or basis.spectrum.sum()))
        store = Store.empty(basis.n_inputs, n_outputs, settings.forgetting, settings.window)
        return cls(settings, estimator, store, settings.start_tube(n_outputs))

    def update(self, x: Array, y: list[float], features: Array) -> Outcome:
        tube, estimator, store = self.tube, self.estimator, self.store
        roots, errors, leverages = estimator.assess(features, y)
        missed = tube is not None and tube.observe(errors, leverages)
        due = estimator.add(features, y, roots, errors, leverages)
        if (left := store.append(x.tolist(), y)) is not None:
            estimator.slide(left, store)
        elif due:
            estimator.renew()
        if tube is not None:
            tube.learned(features, y, estimator)
        if store.count >= self.next_check and self._is_choice_due():
            self.estimator = self.current()
            with one_thread:
                self._choose()
        return errors, leverages, missed, False, False, False

    def extend(self, X: Array, Y: Array) -> None:
        self.store.extend(X, Y)
        self._add_batch(self.estimator, X, Y, self._alphas)
        self._choose()
        self._calibrate(X, Y)

    def current(self) -> Estimator:
        """The estimator, with a factor that holds no sample from outside the window."""
        if not self.store.slid:
            return self.estimator
        estimator = copy.copy(self.estimator)
        estimator.refactor(self.store.samples())
        return estimator

    def merged(self, later: "PlainLearner") -> "PlainLearner":
        """A new learner that has seen this one's samples, then those of `later`."""
        merged, samples = copy.deepcopy(self), later.store.samples()
        merged.store.join(later.store)
        if self.settings.window is None:
            merged.estimator.factor.decay(later.store.count)
            merged.estimator.factor.absorb(later.estimator.factor)
        else:
            merged.estimator.refactor(merged.store.samples())
        if merged.tube is not None:
            merged.tube.joined(later.tube)
        merged._choose()
        if self.settings.forgetting == 1:
            samples = merged.store.samples()
        merged._calibrate(samples.X, samples.Y)
        return merged

    def _choose(self) -> None:
        estimator = self.estimator
        estimator.factor.flush()
        chosen = None
        if self.tube is not None and self.settings.default_rule:
            chosen = self.tube.choose_alphas(estimator)
        estimator.solve_all(self._alphas(estimator) if chosen is None else chosen)
        if self.tube is not None:
            self.tube.solved(estimator)
        # A choice costs O(E³), so larger bases make fewer, once the first samples are in.
        n, size = estimator.n_samples, estimator.basis.n_features
        growth = min(max((size / 64) ** 2, 0.1), 1.0 if 4 < n < 100 else 3.0)
        self.next_choice, self.next_check = (
            self.store.count + growth * n,
            self.store.count + 0.1 * n,
        )
        self.noise = estimator.costs / n

    def _is_choice_due(self) -> bool:
        """Whether the data have grown enough, or err far more than the last choice expected."""
        count, n = self.store.count, self.estimator.n_samples
        self.next_check = min(count + 0.1 * n, self.next_choice)
        if count >= self.next_choice or self.noise is None:
            return True
        return self.estimator.gamma is None and bool(
            (self.estimator.costs / n > 2 * self.noise).any()
        )

    def _alphas(self, estimator: Estimator) -> Array:
        rule, spectrum = self.settings.rule, estimator.basis.spectrum
        return np.array([rule.alpha(f, estimator.n_samples, spectrum) for f in estimator.factors()])
