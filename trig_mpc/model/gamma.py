"""Rules that choose the regularisation γ from the data's factor, so that they run online."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._arrays import Array
from ..bounds._checks import non_negative, positive, probability
from ..bounds.evidence import RidgePath, ridge_weights
from ..bounds.tradeoff import expected_error_gamma, gamma_a, gamma_b, inside_norm

_log = logging.getLogger(__name__)


class GammaRule(ABC):
    """A way to choose γ. Rules are immutable and keep no state."""

    @abstractmethod
    def alpha(self, factor: Array, n_samples: float, spectrum: Array) -> float:
        """α = Nγ, positive and finite, for one output. Costs at most O(E³).

        Args:
            factor: (E + 1, E + 1) upper triangular factor of [Φ y]. It may be singular.
            n_samples: N, or the sum of the samples' weights.
            spectrum: (E,) the λ of each feature.
        """


@dataclass(frozen=True)
class FixedGamma(GammaRule):
    """The paper's γ, held fixed. A plain number given as `gamma` means this rule."""

    gamma: float

    def __post_init__(self) -> None:
        positive(gamma=self.gamma)
        object.__setattr__(self, "gamma", float(self.gamma))

    def alpha(self, factor: Array, n_samples: float, spectrum: Array) -> float:
        return self.gamma * n_samples


@dataclass(frozen=True, kw_only=True)
class _Informed(GammaRule):
    """A rule that can be told about the function and the noise."""

    noise: float | None = None
    signal: float | None = None
    tail: float | None = None

    def __post_init__(self) -> None:
        self._check(non_negative, "noise", "tail")
        self._check(positive, "signal")
        self._inside()  # Refuses a tail that is as large as the signal.

    def _check(self, check: Callable[..., None], *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                check(**{name: value})
                object.__setattr__(self, name, float(value))

    def _inside(self) -> float | None:
        if self.signal is None:
            return None
        return inside_norm(signal=self.signal, tail=self.tail or 0.0)


@dataclass(frozen=True, kw_only=True)
class BoundGamma(_Informed):
    """The default rule, `"bound"`: the γ that minimises the expected squared L² error.

    γ = (tail² + noise²)·tr S / (N‖a‖²), with ‖a‖² = signal² − tail². What is left out takes its
    most likely value under the evidence. With nothing stated, γ is the evidence's maximiser.

    Args:
        noise: Standard deviation of the measurement noise, B_σ.
        signal: L² norm (root mean square) of the whole function, B_f.
        tail: L² norm of the part of the function that the basis can't represent, C.
    """

    def alpha(self, factor: Array, n_samples: float, spectrum: Array) -> float:
        inside, noise, tail = self._inside(), self.noise or 0.0, self.tail or 0.0
        stated = noise**2 + tail**2
        # To the fit the tail is more noise, so one of the two alone is only a lower limit.
        complete = self.noise is not None and self.tail is not None
        if inside is not None and complete and stated > 0:
            return expected_error_gamma(
                spectrum=spectrum, n_samples=1, inside=inside, noise=noise, tail=tail
            )
        path = RidgePath(factor, n_samples, spectrum)
        if complete and stated == 0:
            return path.minimise(np.log)
        if inside is None:
            most = stated if complete else math.inf
            return path.minimise(
                lambda alpha: path.deviance(
                    alpha, np.clip(path.cost(alpha) / n_samples, stated, most)
                )
            )
        prior_scale = inside**2 / float(np.sum(spectrum))
        likely = path.minimise(lambda alpha: path.deviance(alpha, alpha * prior_scale))
        return max(likely, stated / prior_scale)


@dataclass(frozen=True)
class PaperGamma(_Informed):
    """The paper's γ_a (`"paper-a"`) or γ_b (`"paper-b"`), with the corrected C_K.

    Both minimise a worst-case bound, and so regularise far more than `BoundGamma`. While there
    are too few samples for γ_a to exist, the rule uses γ_b and logs how many it needs.

    What is left out comes from the data: signal² + noise² is the mean of y², and the coefficients
    are those of the fit under `BoundGamma`.

    Args:
        variant: "a" or "b".
        noise: Standard deviation of the measurement noise, B_σ.
        signal: L² norm of the whole function, B_f.
        tail: L² norm of the part of the function that the basis can't represent, C.
        peak: Size of the largest coefficient inside the basis, ‖a‖∞.
        delta: Probability that the bound which is minimised fails.
    """

    variant: Literal["a", "b"] = "b"
    peak: float | None = field(default=None, kw_only=True)
    delta: float = field(default=0.05, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variant not in ("a", "b"):
            raise ValueError(f"variant must be 'a' or 'b', got {self.variant!r}")
        self._check(positive, "peak")
        probability(self.delta)
        object.__setattr__(self, "delta", float(self.delta))

    def alpha(self, factor: Array, n_samples: float, spectrum: Array) -> float:
        pilot = BoundGamma(noise=self.noise, signal=self.signal, tail=self.tail)
        pilot_alpha = pilot.alpha(factor, n_samples, spectrum)
        weights = ridge_weights(factor, pilot_alpha, spectrum)
        peak = self.peak or float(np.abs(weights).max())
        inside = (self.tail is not None and self._inside()) or float(np.linalg.norm(weights))
        signal, noise = self._signal_and_noise(float(np.sum(factor[:, -1] ** 2)) / n_samples)
        if not (signal > 0 and peak > 0):  # Zero targets: every γ gives the same fit.
            return pilot_alpha
        known: dict[str, Any] = {"spectrum": spectrum, "n_samples": n_samples, "delta": self.delta}
        if self.variant == "a":
            try:
                return n_samples * gamma_a(signal=signal, noise=noise, inside=inside, **known)
            except ValueError as error:
                _log.warning("Using gamma_b for now, because %s", error)
        return n_samples * gamma_b(signal=signal, noise=noise, peak=peak, **known)

    def _signal_and_noise(self, mean_square: float) -> tuple[float, float]:
        """B_f and B_σ. Only the sum of their squares matters, so any split will do."""
        if self.signal is None:
            return math.sqrt(max(mean_square, (self.noise or 0.0) ** 2)), 0.0
        if self.noise is None:
            return self.signal, math.sqrt(max(mean_square - self.signal**2, 0.0))
        return self.signal, self.noise


@dataclass(frozen=True)
class GcvGamma(GammaRule):
    """Generalised cross-validation, `"gcv"`: minimises ‖y − Φw‖² / (N − degrees of freedom)²."""

    def alpha(self, factor: Array, n_samples: float, spectrum: Array) -> float:
        path = RidgePath(factor, n_samples, spectrum)

        def score(alpha: Array) -> Array:
            spare = n_samples - path.degrees_of_freedom(alpha)
            # Near interpolation the ratio is 0/0, and under forgetting `spare` can turn negative.
            usable = spare >= min(1.0, n_samples / 2)
            ratio = path.residual(alpha) / np.where(usable, spare, 1.0) ** 2
            return np.where(usable, n_samples * np.log(ratio + np.finfo(float).tiny), np.inf)

        return path.minimise(score)


_NAMED = {
    "bound": BoundGamma(),
    "paper-a": PaperGamma("a"),
    "paper-b": PaperGamma("b"),
    "gcv": GcvGamma(),
}


def as_rule(gamma: float | str | GammaRule) -> GammaRule:
    """The rule that a `gamma` argument stands for: a number, a rule's name, or a rule."""
    if isinstance(gamma, GammaRule):
        return gamma
    choices = f"a positive number, one of {', '.join(map(repr, _NAMED))}, or a BoundGamma(...)"
    if isinstance(gamma, str):
        if gamma not in _NAMED:
            raise ValueError(f"gamma names the unknown rule {gamma!r}; give {choices}")
        return _NAMED[gamma]
    try:
        return FixedGamma(gamma)
    except TypeError:
        raise TypeError(f"gamma must be {choices}; got {gamma!r}") from None
