"""The running state of a certified radius: its β, and whether the data still allow it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Array
from ..bounds.confidence import (
    confidence_square,
    deviations,
    misfit_energy,
    mixture_energy,
    noise_energy_limit,
)
from ..bounds.evidence import RidgePath
from .epochs import Ellipsoids, Epochs
from .estimator import Estimator
from .posterior import Posterior
from .radius import TubeState

logger = logging.getLogger(__name__)

# The priors that compete for the smallest R², as α·B²/σ², and the share of δ that each one gets.
# They are fixed before the data, so the best may be picked after.
_PRIORS = np.array([8.0, 40.0, 300.0])
_SHARES = np.array([0.5, 0.4, 0.1])
# The share of δ that bounds the product of noise and misfit.
_MISFIT_SHARE = 0.1
# The share of δ that goes to the epochs.
_EPOCH_SHARE = 0.05
# The chance that either test of the noise ever rejects true assumptions.
_FALSE_ALARM = 1e-3
# The α that the radius is minimised over, as α·B²/σ².
_CANDIDATES = np.logspace(-1, 4, 41)


@dataclass
class Certificate(TubeState):
    """The running state of `Certified`.

    Attributes:
        root: (m,) β. The function is within β√leverage + misfit of the prediction.
        contradiction: How the data contradict the assumptions, or "" while they don't.
        mixtures: Each output's ridge solution under its best prior, whose predictions give R².
        log_det: (m,) the sum of log(1 + leverage) under that prior.
        share: (m,) that prior's share of δ.
        epochs: Further confidence sets, which only tubes along a plan use.
    """

    delta: float
    noise: Array
    norm: Array
    misfit: Array
    contradiction: str = ""
    root: Array = field(default_factory=lambda: np.full(1, np.inf))
    mixtures: list[Posterior] = field(default_factory=list)
    log_det: Array = field(default_factory=lambda: np.zeros(0))
    share: Array = field(default_factory=lambda: np.zeros(0))
    epochs: Epochs = field(default_factory=Epochs)

    def radius(self, leverage: Array, estimator: Any = None, noise: bool = True) -> Array:
        if self.contradiction:
            return np.full(leverage.shape, np.inf)
        return self._root(estimator) * np.sqrt(leverage) + self._added(noise)

    def terms(self, estimator: Estimator) -> Array:
        terms = np.zeros((len(self.noise), 4))
        terms[:, 1], terms[:, 2] = self._root(estimator) ** 2, self._added(True)
        return terms

    def _root(self, estimator: Estimator | None) -> Array:
        if self.mixtures or estimator is None:
            return self.root
        return np.sqrt(estimator.alphas) * self.norm

    def _added(self, noise: bool) -> Array:
        return self.misfit + noise * self.noise * deviations(self.delta, len(self.noise))

    def observe(self, error: Sequence[float], leverage: Sequence[float]) -> bool:
        return bool((np.abs(error) > self.radius(np.array(leverage))).any())

    def ellipsoids(self, estimator: Estimator) -> Ellipsoids:
        """Each output's table [L w] and β: its true weights are w + L·z for some ‖z‖ ≤ β."""
        tables = [posterior.table for posterior in estimator.posteriors]
        if estimator.gamma is None:
            return tables, self.root
        # A fixed γ has moved α since the tables were solved; the bound holds for their α too.
        return tables, np.sqrt(self._squares(estimator.posteriors, estimator.n_samples))

    def recent_ellipsoids(self) -> list[Ellipsoids]:
        """More such sets, from recent samples. All of them hold at once."""
        return [epoch.ellipsoids(self.noise, self.misfit) for epoch in self.epochs.running]

    def choose_alphas(self, estimator: Estimator) -> Array:
        """The α that gives the narrowest radius, on average over the inputs seen."""
        alphas = np.empty(len(self.noise))
        for i, path in enumerate(_paths(estimator)):
            candidates = _CANDIDATES * (self.noise[i] / self.norm[i]) ** 2
            energy = self._energy(self._rivals(path, i).min(), path.n_samples)[i]
            cost = path.cost(candidates)
            squares = confidence_square(energy, cost, alpha=candidates, norm=self.norm[i])
            alphas[i] = candidates[np.argmin(np.abs(squares) * path.degrees_of_freedom(candidates))]
        return alphas

    def solved(self, estimator: Estimator) -> None:
        spectrum, paths = estimator.basis.spectrum, _paths(estimator)
        best = [self._rivals(path, i).argmin() for i, path in enumerate(paths)]
        priors = _PRIORS[best] * (self.noise / self.norm) ** 2
        self.mixtures = [
            Posterior.solve(factor, alpha, spectrum, np.zeros(len(spectrum)))
            for factor, alpha in zip(estimator.factors(), priors, strict=True)
        ]
        self.share = _SHARES[best]
        self.log_det = np.array(
            [np.log(spectrum / p.alpha / p.table.diagonal() ** 2).sum() for p in self.mixtures]
        )
        alphas = np.outer((self.noise / self.norm) ** 2, _CANDIDATES)
        least = [
            (path.cost(row) - row * norm**2).max()
            for path, row, norm in zip(paths, alphas, self.norm, strict=True)
        ]
        self._conclude(estimator, np.array(least))

    def learned(self, features: Array, y: Sequence[float], estimator: Estimator) -> None:
        if not self.mixtures or self.mixtures[0].worn:
            self.solved(estimator)
        else:
            self._absorb(features, y, estimator)
        if not self.contradiction and self.epochs.learn(features, y):
            delta = self.delta / len(self.noise) * _EPOCH_SHARE
            self.epochs.start(estimator.posteriors, self.ellipsoids(estimator)[1], delta)

    def _absorb(self, features: Array, y: Sequence[float], estimator: Estimator) -> None:
        n = estimator.n_samples
        allowed = self.largest_noise(n) + self.misfit
        roots = np.sqrt(np.maximum(self._squares(self.mixtures, n - 1), 0))
        for i, mixture in enumerate(self.mixtures):
            root, prediction, leverage = mixture.project(features)
            error = y[i] - prediction
            if abs(error) > allowed[i] + roots[i] * math.sqrt(leverage):
                self._reject(i, f"sample {n:.0f} is {abs(error):.3g} from its prediction")
            mixture.absorb(root, error, leverage)
            self.log_det[i] += math.log1p(leverage)
        self._conclude(estimator)

    def largest_noise(self, count: float) -> Array:
        """(m,) what the noise in a series' `count`-th sample exceeds only in a false alarm."""
        return self.noise * deviations(_FALSE_ALARM / (2 * count * (count + 1)), len(self.noise))

    def joined(self, other: TubeState | None) -> None:
        self.contradiction = self.contradiction or getattr(other, "contradiction", "")

    def _rivals(self, path: RidgePath, output: int) -> Array:
        """R² under each of the competing priors: up to a constant, σ² times its deviance."""
        variance, delta = self.noise[output] ** 2, self._deltas()[output] * _SHARES
        deviance = path.deviance(_PRIORS * variance / self.norm[output] ** 2, variance)
        constant = path.n_samples * np.log(2 * np.pi * variance)
        return variance * (deviance - constant - 2 * np.log(delta))

    def _deltas(self) -> Array:
        return self.delta / len(self.noise) * (1 - _EPOCH_SHARE - _MISFIT_SHARE * (self.misfit > 0))

    def _energy(self, noise_energy: Any, n_samples: float) -> Any:
        """(m,) a bound on the stand-in's squared residuals, from one on the noise's."""
        if not self.misfit.any():
            return noise_energy + self.misfit
        delta = self.delta / len(self.noise) * _MISFIT_SHARE
        return misfit_energy(
            noise_energy, n_samples, noise=self.noise, misfit=self.misfit, delta=delta
        )

    def _current_energy(self, n_samples: float) -> Array:
        costs, delta = np.array([p.cost for p in self.mixtures]), self._deltas() * self.share
        noise_energy = mixture_energy(costs, self.log_det, noise=self.noise, delta=delta)
        return self._energy(noise_energy, n_samples)

    def _squares(self, solutions: list[Posterior], n_samples: float) -> Any:
        costs, alphas = np.array([(p.cost, p.alpha) for p in solutions]).T
        energy = self._current_energy(n_samples)
        return confidence_square(energy, costs, alpha=alphas, norm=self.norm)

    def _conclude(self, estimator: Estimator, least: Array | float = 0.0) -> None:
        """Set β, given that no allowed function's squared residuals add up to less than `least`."""
        n = estimator.n_samples
        energy = self._current_energy(n)
        square = confidence_square(energy, estimator.costs, alpha=estimator.alphas, norm=self.norm)
        least = np.maximum(least, energy - square)
        limit = noise_energy_limit(n, noise=self.noise, delta=_FALSE_ALARM / 2 / len(self.noise))
        limit = np.minimum(energy, (np.sqrt(limit) + self.misfit * math.sqrt(n)) ** 2)
        for i in np.flatnonzero(~(least <= limit)):
            size = math.sqrt(least[i] / n)
            self._reject(i, f"every function of that norm leaves an RMS error above {size:.3g}")
        self.root = np.full(len(energy), np.inf) if self.contradiction else np.sqrt(square)

    def _reject(self, output: Any, finding: str) -> None:
        if not self.contradiction:
            self.contradiction = (
                f"the data contradict noise={self.noise[output]:.3g}, norm={self.norm[output]:.3g} "
                f"and misfit={self.misfit[output]:.3g} for output {output}: {finding}. "
                "Raise one of them, or look for a faulty sensor or a changed plant, and fit again"
            )
            logger.warning("No certificate: %s", self.contradiction)


def _paths(estimator: Estimator) -> list[RidgePath]:
    spectrum = estimator.basis.spectrum
    return [RidgePath(factor, estimator.n_samples, spectrum) for factor in estimator.factors()]
