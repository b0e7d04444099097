"""The ridge estimator (9) on one basis, for several outputs, exact after every sample."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from ..bounds.evidence import triangle
from .basis import Spans, TrigBasis
from .factor import Factor
from .posterior import Posterior
from .store import Samples, Store

# For each output: Lᵀφ, the prediction's error and the leverage.
Assessment = tuple[list[Array], list[float], list[float]]

# A fixed γ is followed by a series while α is this near the solved one, relatively.
_MAX_DRIFT = 0.1
# Under forgetting, a rule's α fades with the data until it has fallen by this factor.
_MAX_FADE = 1.5


@dataclass
class Estimator:
    """The data's factor, and each output's solution.

    Attributes:
        basis: The features.
        factor: The factor of [Φ Y]. After `slide` it is out of date until `refactor`.
        offsets: (m,) each output's prior mean, carried by the constant feature.
        gamma: A γ to follow exactly as N changes, or None to hold α between solves.
        first: The column of the model's targets that is this estimator's first output.
    """

    basis: TrigBasis
    factor: Factor
    offsets: Array
    gamma: float | None
    first: int = 0
    posteriors: list[Posterior] = field(default_factory=list)

    @classmethod
    def constant(cls, value: float, center: Array, first: int) -> "Estimator":
        """An estimator of one output that has always had this value."""
        basis = TrigBasis.tuned(
            np.zeros((0, len(center))), center, np.ones(1), np.zeros(0, np.intp)
        )
        estimator = cls(basis, Factor.empty(1, 1, 1.0), np.array([value]), None, first)
        estimator.factor.append(np.ones(1), [value])
        estimator.solve(0, 1.0)
        return estimator

    @property
    def n_samples(self) -> float:
        """N, the sum of the samples' weights."""
        return self.factor.total

    @property
    def spectrum(self) -> Array:
        """(m, E) each output's λ."""
        return np.tile(self.basis.spectrum, (len(self.offsets), 1))

    @property
    def alphas(self) -> Array:
        """(m,) the α = Nγ in force."""
        return np.array([self._target or p.alpha / p.boost for p in self.posteriors])

    @property
    def gammas(self) -> Array:
        """(m,) the γ in force."""
        return self.alphas / self.n_samples

    @property
    def costs(self) -> Array:
        """(m,) J(α) = min_w ‖y − Φw‖² + α·wᵀS⁻¹w."""
        return np.array([p.least_cost(self._target) for p in self.posteriors])

    @cached_property
    def weights(self) -> Array:
        """(m, E) weights. Don't write to them."""
        return np.array([p.weights(self._target) for p in self.posteriors])

    @property
    def spans(self) -> Spans:
        """Each output, with the frequencies that it uses."""
        return [(output, slice(len(self.basis.lattice))) for output in range(len(self.offsets))]

    @property
    def _target(self) -> float | None:
        return self.gamma and (self.gamma * self.factor.total or None)

    def weights_of(self, output: int) -> Array:
        """(E,) one output's weights, valid until the next update."""
        return self.posteriors[output].weights(self._target)

    def leverage_of(self, output: int, features: Array) -> Array:
        """(n,) one output's φᵀV⁻¹φ, for any rows φ (n, E)."""
        return self.posteriors[output].leverage(features, self._target)

    def leverage(self, features: Array) -> Array:
        """(n, m) φᵀV⁻¹φ, for any rows φ (n, E)."""
        return np.array([self.leverage_of(i, features) for i in range(len(self.offsets))]).T

    def triangular_root(self, output: int) -> Array:
        """(E, E) an upper triangular U with UᵀU = V⁻¹."""
        return triangle(self.posteriors[output].root(self._target).T)

    def factors(self) -> list[Array]:
        """For each output, the (E + 1, E + 1) triangular factor of [Φ y]."""
        return [self.factor.of_output(output) for output in range(len(self.offsets))]

    def targets(self, Y: Array) -> Array:
        """This estimator's columns of the model's targets."""
        return Y[..., self.first : self.first + len(self.offsets)]

    def squared_residuals(self, samples: Samples) -> float:
        """Their weighted sum over the samples and outputs."""
        residuals = self.targets(samples.Y) - self.basis.evaluate(samples.X) @ self.weights.T
        return float((samples.weights @ residuals**2).sum())

    def solve(self, output: int, alpha: float) -> None:
        """Solve one output's problem afresh. Outputs are first solved in order. Costs O(E³)."""
        self.factor.flush()
        mean = np.zeros(self.basis.n_features)
        mean[self.basis.n_waves : self.basis.n_waves + 1] = self.offsets[output]
        factor, spectrum = self.factor.of_output(output), self.basis.spectrum
        solution = Posterior.solve(factor, self._target or alpha, spectrum, mean)
        self.posteriors[output : output + 1] = [solution]
        self.__dict__.pop("weights", None)

    def solve_all(self, alphas: Array | None = None) -> None:
        """Solve every output afresh, for new `alphas` (m,) or those of the last solve."""
        chosen = [p.alpha for p in self.posteriors] if alphas is None else alphas
        for output, alpha in enumerate(chosen):
            self.solve(output, alpha)

    def value(self, features: Array) -> np.float64:
        """The first output's prediction for features (E,), without gathering `weights`."""
        if self.gamma is None:
            return self.posteriors[0].table[:, -1].dot(features)
        return self.weights[0].dot(features)

    def assess(self, features: Array, y: list[float]) -> Assessment:
        """How the model fares on a sample that it has not learned."""
        roots, errors, leverages = [], [], []
        for output, posterior in enumerate(self.posteriors):
            root, prediction, leverage = posterior.project(features)
            roots.append(root)
            errors.append(y[output] - prediction)
            leverages.append(leverage)
        return roots, errors, leverages

    def add(
        self,
        features: Array,
        y: list[float],
        roots: list[Array],
        errors: list[float],
        leverages: list[float],
    ) -> bool:
        """Learn a sample just assessed, in O(mE²). Returns whether `renew` must follow."""
        self.factor.append(features, y)
        self.__dict__.pop("weights", None)
        weight, due = 1 / self.factor.forgetting, False
        for output, posterior in enumerate(self.posteriors):
            posterior.absorb(roots[output], errors[output], leverages[output], weight)
            posterior.boost *= weight
            due = due or self._is_due(posterior)
        return due

    def learn(self, features: Array, y: list[float]) -> None:
        """Assess a sample, add it, and renew what is due."""
        if self.add(features, y, *self.assess(features, y)):
            self.renew()

    def slide(self, left: Samples, store: Store) -> None:
        """Unlearn the one sample that `left` the window, whose other samples the store holds."""
        weight = float(left.weights[0])
        self.factor.total -= weight
        self.__dict__.pop("weights", None)
        if weight > 1e-100:
            features, y = self.basis.at(left.X[0]), self.targets(left.Y[0]).tolist()
            roots, errors, leverages = self.assess(features, y)
            for i, posterior in enumerate(self.posteriors):
                posterior.absorb(roots[i], errors[i], leverages[i], -weight)
        if any(map(self._is_due, self.posteriors)):
            self.refactor(store.samples())
            self.solve_all()

    def renew(self) -> None:
        """Solve afresh the outputs for which that is due."""
        for output, posterior in enumerate(self.posteriors):
            if self._is_due(posterior):
                self.solve(output, posterior.alpha)

    def refactor(self, samples: Samples) -> None:
        """Replace the factor by that of these samples. The solutions are left as they are."""
        self.factor = Factor.empty(self.basis.n_features, len(self.offsets), self.factor.forgetting)
        samples = samples[samples.weights > 1e-100]
        with one_thread:
            self.factor.extend(self.basis, samples.X, self.targets(samples.Y), samples.weights)

    def _is_due(self, posterior: Posterior) -> bool:
        if posterior.worn:
            return True
        if self.gamma is None:
            return posterior.boost > _MAX_FADE
        return abs(posterior.drift(self.gamma * self.factor.total)) > _MAX_DRIFT
