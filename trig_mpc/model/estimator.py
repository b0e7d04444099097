"""The ridge estimator (9) on one basis, for several outputs, exact after every sample."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._arrays import Array
from .basis import TrigBasis
from .factor import Factor
from .posterior import Posterior
from .store import Samples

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
        factor: The factor of [Φ Y]. After `remove` it is out of date until `refactor`.
        spectrum: (m, E) each output's λ. An output doesn't use the features whose λ is zero.
        offsets: (m,) each output's prior mean, carried by the constant feature.
        gamma: A γ to follow exactly as N changes, or None to hold α between solves.
    """

    basis: TrigBasis
    factor: Factor
    spectrum: Array
    offsets: Array
    gamma: float | None
    posteriors: list[Posterior] = field(default_factory=list)

    @property
    def n_samples(self) -> float:
        """N, the sum of the samples' weights."""
        return self.factor.total

    @property
    def alphas(self) -> Array:
        """(m,) the α = Nγ in force."""
        return np.array([self._target or p.alpha / p.boost for p in self.posteriors])

    @property
    def costs(self) -> Array:
        """(m,) J(α) = min_w ‖y − Φw‖² + α·wᵀS⁻¹w."""
        return np.array([p.least_cost(self._target) for p in self.posteriors])

    @cached_property
    def weights(self) -> Array:
        """(m, E) weights. Don't write to them."""
        weights, target = np.zeros(self.spectrum.shape), self._target
        for output, p in enumerate(self.posteriors):
            weights[output][slice(None) if p.columns is None else p.columns] = p.weights(target)
        return weights

    @property
    def _target(self) -> float | None:
        return self.gamma and (self.gamma * self.factor.total or None)

    def factors(self) -> list[Array]:
        """For each output, the (E + 1, E + 1) triangular factor of [Φ y]."""
        return [self.factor.of_output(output) for output in range(len(self.spectrum))]

    def leverage(self, features: Array) -> Array:
        """(n, m) φᵀV⁻¹φ, for any rows φ (n, E)."""
        leverage, target = np.empty((len(features), len(self.posteriors))), self._target
        for output, posterior in enumerate(self.posteriors):
            leverage[:, output] = posterior.leverage(features, target)
        return leverage

    def triangular_root(self, output: int) -> tuple[np.ndarray, Array]:
        """The features (e,) that an output uses, and an upper triangular U with UᵀU = V⁻¹."""
        posterior, columns = self.posteriors[output], np.flatnonzero(self.spectrum[output])
        return columns, np.linalg.qr(posterior.root(self._target).T, mode="r")

    def solve(self, output: int, alpha: float) -> None:
        """Solve one output's problem afresh. Outputs are first solved in order. Costs O(E³)."""
        self.factor.flush()
        spectrum, mean = self.spectrum[output], np.zeros(self.basis.n_features)
        mean[self.basis.n_waves : self.basis.n_waves + 1] = self.offsets[output]
        used = np.flatnonzero(spectrum)
        columns = None if len(used) == len(spectrum) else used
        factor = self.factor.of_output(output, columns)
        solution = Posterior.solve(
            factor, self._target or alpha, spectrum[used], mean[used], columns
        )
        self.posteriors[output : output + 1] = [solution]
        self.__dict__.pop("weights", None)

    def solve_all(self, alphas: Array | None = None) -> None:
        """Solve every output afresh, for new `alphas` (m,) or those of the last solve."""
        for output, alpha in enumerate(
            [p.alpha for p in self.posteriors] if alphas is None else alphas
        ):
            self.solve(output, alpha)

    def assess(self, features: Array, y: list[float]) -> Assessment:
        """How the model fares on a sample that it has not learned."""
        roots, errors, leverages = [], [], []
        for posterior, target in zip(self.posteriors, y, strict=True):
            root, prediction, leverage = posterior.project(features)
            roots.append(root)
            errors.append(target - prediction)
            leverages.append(leverage)
        return roots, errors, leverages

    def add(self, features: Array, y: Array, assessment: Assessment) -> bool:
        """Learn a sample just assessed, in O(mE²). Returns whether `renew` must follow."""
        self.factor.append(features, y)
        self.__dict__.pop("weights", None)
        weight, due = 1 / self.factor.forgetting, False
        for posterior, root, error, leverage in zip(self.posteriors, *assessment, strict=True):
            posterior.absorb(root, error, leverage, weight)
            posterior.boost *= weight
            due = due or self._is_due(posterior)
        return due

    def remove(self, sample: Samples) -> bool:
        """Unlearn one sample that left a window. Returns whether `refactor` must follow."""
        weight = float(sample.weights[0])
        self.factor.total -= weight
        self.__dict__.pop("weights", None)
        if weight > 1e-100:
            assessment = self.assess(self.basis.at(sample.X[0]), sample.Y[0].tolist())
            for posterior, *projection in zip(self.posteriors, *assessment, strict=True):
                posterior.absorb(*projection, -weight)
        return any(map(self._is_due, self.posteriors))

    def renew(self) -> None:
        """Solve afresh where it is due: one output a call, unless exactness needs them all."""
        for output, posterior in enumerate(self.posteriors):
            if self._is_due(posterior):
                self.solve(output, posterior.alpha)
                if self.gamma is None and self.factor.forgetting > 0.9:
                    return

    def refactor(self, samples: Samples) -> None:
        """Replace the factor by that of these samples. The solutions are left as they are."""
        self.factor = Factor.empty(*self.spectrum.shape[::-1], self.factor.forgetting)
        self.factor.extend(self.basis, samples.X, samples.Y, samples.weights)

    def _is_due(self, posterior: Posterior) -> bool:
        if self.gamma is None:
            return posterior.boost > _MAX_FADE or posterior.worn
        return abs(posterior.drift(self.gamma * self.factor.total)) > _MAX_DRIFT or posterior.worn
