"""The certified tube: a radius with a proof, for inputs that feedback chose."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Array, as_floats
from ..bounds._checks import probability
from ..bounds.confidence import (
    confidence_square,
    deviations,
    misfit_energy,
    mixture_energy,
    noise_energy_limit,
)
from ..bounds.evidence import RidgePath
from .basis import TrigBasis
from .estimator import Estimator
from .posterior import Posterior
from .radius import TubeSpec, TubeState

logger = logging.getLogger(__name__)

# The priors that compete for the smallest R², as α·B²/σ², and the share of δ that each one gets.
# They are fixed before the data, so the best may be picked after.
_PRIORS = np.array([8.0, 40.0, 300.0])
_SHARES = np.array([0.5, 0.4, 0.1])
# The share of δ that bounds the product of noise and misfit.
_MISFIT_SHARE = 0.1
# The chance that either test of the noise ever rejects true assumptions.
_FALSE_ALARM = 1e-3
# The α that the radius is minimised over, as α·B²/σ².
_CANDIDATES = np.logspace(-1, 4, 41)


@dataclass(frozen=True, kw_only=True)
class Certified(TubeSpec):
    """A radius that holds the true function everywhere and at all times, with probability 1 − δ.

    It assumes y = f(x) + w, where w is `noise`-sub-Gaussian given the past, and f is within
    `misfit` of some Σ aᵢφᵢ with Σ aᵢ²/λᵢ ≤ `norm`². The inputs may depend on the past in any way.
    Once the data contradict this, the radius is infinite and `model.tube_state.contradiction`
    says why. `from_simulator` and `from_smoothness` find `norm` and `misfit`.

    Args:
        noise: Standard deviation of Gaussian noise, or the bound of zero-mean bounded noise.
            Like `norm` and `misfit`, one number or one for each output.
        norm: The bound B on the function's size and roughness, in the basis's norm.
        delta: The probability that the bound ever fails, for any output.
        misfit: The largest pointwise distance of f from its stand-in in the span.
        risk: For `LearningMPC`, the probability that noise pushes the state out of one plan's
            tube. Left out, it is `delta`.
        unlearned: For `LearningMPC`, the largest one-step error of the states that aren't in
            `outputs`: one number, or one for each of them in the model's order.
        local: `norm` and `misfit` hold only in the basis's domain. `LearningMPC` then certifies
            nothing outside it, and nothing after a sample from outside.
    """

    noise: Any = None
    norm: Any = None
    delta: float = 0.05
    misfit: Any = 0.0
    risk: float | None = None
    unlearned: Any = 0.0
    local: bool = False

    def __post_init__(self) -> None:
        if self.noise is None:
            raise ValueError(
                "Certified needs noise, the noise's standard deviation: no proof can rest on an "
                "estimate from the same data. Calibrated() asks for nothing"
            )
        if self.norm is None:
            raise ValueError(
                "Certified needs norm: with no bound on the function, data say nothing about the "
                "points between them. Certified.from_simulator or from_smoothness finds one"
            )
        probability(self.delta)
        if self.risk is not None and not 0 < self.risk < 1:
            raise ValueError(f"risk is a probability and must lie in (0, 1), got {self.risk}")
        object.__setattr__(self, "delta", float(self.delta))
        for name in ("noise", "norm", "misfit", "unlearned"):
            object.__setattr__(self, name, _as_sizes(getattr(self, name), name))

    @classmethod
    def from_simulator(
        cls,
        basis: TrigBasis,
        mismatch: Any,
        *,
        noise: Any,
        safety: float = 1.25,
        n_samples: int = 1000,
        **options: Any,
    ) -> "Certified":
        """Assumptions that cover simulated worst cases, and every weighted average of them.

        The misfit is measured on a dense sample of the basis's box, and holds only in that box.

        Args:
            basis: The basis of the model to be certified.
            mismatch: A function from inputs (n, d) to noise-free targets (n,) or (n, m), or a
                list of such functions.
            noise: As for `Certified`.
            safety: Factor on the norm and the misfit that were found, at least 1.
            n_samples: The amount of data for which to trade norm against misfit.
            **options: `delta`, `risk` and `unlearned`, as for `Certified`.
        """
        from .assumptions import simulated

        norm, misfit = simulated(basis, mismatch, _as_sizes(noise, "noise"), safety, n_samples)
        return cls(noise=noise, norm=norm, misfit=misfit, local=True, **options)

    @classmethod
    def from_smoothness(
        cls,
        basis: TrigBasis,
        *,
        amplitude: Any,
        wavelength: Any,
        noise: Any,
        safety: float = 1.25,
        n_samples: int = 1000,
        **options: Any,
    ) -> "Certified":
        """Assumptions that cover every sum of sinusoids that are small and slow enough.

        Their frequencies needn't be the basis's. The other arguments are `from_simulator`'s.

        Args:
            amplitude: The most that the amplitudes add up to: one number, or one for each output.
            wavelength: The shortest wavelength along each input, in its units: one number, or one
                for each input.
        """
        from .assumptions import smooth

        sizes = _as_sizes(amplitude, "amplitude"), _as_sizes(wavelength, "wavelength")
        norm, misfit = smooth(basis, *sizes, _as_sizes(noise, "noise"), safety, n_samples)
        return cls(noise=noise, norm=norm, misfit=misfit, local=True, **options)

    def check(
        self,
        *,
        basis: TrigBasis | None,
        forgetting: float,
        window: int | None,
        n_outputs: int | None,
    ) -> None:
        if basis is None or basis.saturate:
            raise ValueError(
                "Certified needs a basis that is fixed before the data, and a model's own basis "
                "is tuned on them; pass basis=TrigBasis.for_domain(...)"
            )
        if forgetting != 1 or window is not None:
            raise ValueError(
                "Certified can't be used with forgetting or a window: its proof needs one "
                "unchanging function and every sample; drop that option, or use Calibrated()"
            )
        self._per_output(n_outputs or max(map(np.size, (self.noise, self.norm, self.misfit))))

    def start(self, n_outputs: int) -> "Certificate":
        return Certificate(self.delta, *self._per_output(n_outputs))

    def _per_output(self, n_outputs: int) -> tuple[Array, Array, Array]:
        for name in ("noise", "norm", "misfit"):
            if (size := np.size(getattr(self, name))) not in (1, n_outputs):
                raise ValueError(
                    f"{name} has {size} entries, but there are {n_outputs} outputs; "
                    "give one number, or one for each output"
                )
        ones = np.ones(n_outputs)
        return ones * self.noise, ones * self.norm, ones * self.misfit


@dataclass
class Certificate(TubeState):
    """The running state of `Certified`.

    Attributes:
        root: (m,) β. The function is within β√leverage + misfit of the prediction.
        contradiction: How the data contradict the assumptions, or "" while they don't.
        mixtures: Each output's ridge solution under its best prior, whose predictions give R².
        log_det: (m,) the sum of log(1 + leverage) under that prior.
        share: (m,) that prior's share of δ.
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

    def ellipsoids(self, estimator: Estimator) -> tuple[list[Array], Array]:
        """Each output's table [L w] and β: its true weights are w + L·z for some ‖z‖ ≤ β."""
        tables = [posterior.table for posterior in estimator.posteriors]
        if estimator.gamma is None:
            return tables, self.root
        # A fixed γ has moved α since the tables were solved; the bound holds for their α too.
        return tables, np.sqrt(self._squares(estimator.posteriors, estimator.n_samples))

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
            Posterior.solve(factor, alpha, spectrum, np.zeros(len(spectrum)), None)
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

    def learned(self, features: Array, y: Array, estimator: Estimator) -> None:
        if not self.mixtures or self.mixtures[0].worn:
            self.solved(estimator)
            return
        n = estimator.n_samples
        chance = _FALSE_ALARM / (2 * n * (n + 1))
        allowed = self.noise * deviations(chance, len(y)) + self.misfit
        roots = np.sqrt(np.maximum(self._squares(self.mixtures, n - 1), 0))
        for i, mixture in enumerate(self.mixtures):
            root, prediction, leverage = mixture.project(features)
            error = y[i] - prediction
            if abs(error) > allowed[i] + roots[i] * math.sqrt(leverage):
                self._reject(i, f"sample {n:.0f} is {abs(error):.3g} from its prediction")
            mixture.absorb(root, error, leverage)
            self.log_det[i] += math.log1p(leverage)
        self._conclude(estimator)

    def _rivals(self, path: RidgePath, output: int) -> Array:
        """R² under each of the competing priors: up to a constant, σ² times its deviance."""
        variance, delta = self.noise[output] ** 2, self._deltas()[output] * _SHARES
        deviance = path.deviance(_PRIORS * variance / self.norm[output] ** 2, variance)
        return variance * (
            deviance - path.n_samples * np.log(2 * np.pi * variance) - 2 * np.log(delta)
        )

    def _deltas(self) -> Array:
        return self.delta / len(self.noise) * (1 - _MISFIT_SHARE * (self.misfit > 0))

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


def domain_reach(basis: TrigBasis) -> Array:
    """(d,) how far the basis's domain reaches from its centre; infinite along periodic inputs."""
    return np.where(basis.slopes.any(axis=0), basis.period / 4, np.inf)


def _paths(estimator: Estimator) -> list[RidgePath]:
    spectrum = estimator.basis.spectrum
    return [RidgePath(factor, estimator.n_samples, spectrum) for factor in estimator.factors()]


def _as_sizes(value: Any, name: str) -> float | tuple[float, ...]:
    sizes, may_vanish = as_floats(value, name), name in ("misfit", "unlearned")
    valid = np.isfinite(sizes) & (sizes >= 0 if may_vanish else sizes > 0)
    if sizes.ndim > 1 or not sizes.size or not valid.all():
        least = "at least 0" if may_vanish else "above 0"
        raise ValueError(
            f"{name} must be a finite number {least}, or a list of such; got {value!r}"
        )
    return tuple(sizes.tolist()) if sizes.ndim else float(sizes)
