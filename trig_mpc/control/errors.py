"""What the learned model still gets wrong: how large that is, and how much of it will recur."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .._arrays import Array
from ..bounds.calibration import gaussian_quantile
from ..model.calibrated import Calibrated, Calibration

_RATE = 0.03
# A smaller correlation between successive errors may be chance, and a larger one never fades.
_LEAST, _MOST = 0.3, 0.95
CARRY = 1.0


@dataclass
class Errors:
    """Each state's one-step error as a first-order autoregression. All arrays are (n_x,).

    The part of an error that the learner hasn't absorbed tends to return in the next step. The
    plan expects it, which gives offset-free tracking, and the tube covers only the surprise.

    Attributes:
        corrected: 1 for the states whose equations may be corrected, else 0.
        left: What was left of the last error after learning from it.
        product, square: Weighted running means of `left` times the next error, and times itself.
        correlation: Their ratio, where it is significant.
    """

    calibration: Calibration
    corrected: Array
    left: Array
    product: Array
    square: Array
    correlation: Array

    @classmethod
    def start(cls, delta: float, floor: Array, corrected: Array) -> "Errors":
        calibration = Calibrated(delta, floor.tolist()).start(len(floor))
        return cls(calibration, corrected, *np.zeros((4, len(floor))))

    def observe(self, error: Array, leverage: Array) -> None:
        """See the learner's error from before it learned the sample, and the leverage there."""
        left, calibration = self.left, self.calibration
        surprise = error - CARRY * self.corrected * self.correlation * left
        calibration.observe(surprise.tolist(), leverage.tolist())
        # These weights bound each sample's say, whatever its size.
        size = np.sqrt(left * left + calibration.scale) + 1e-300
        before, after = left / size, np.minimum(np.maximum(error / size, -2.5), 2.5)
        self.product += _RATE * (before * after - self.product)
        self.square += _RATE * (before * before - self.square)
        ratio = self.product / (self.square + 0.01)
        self.correlation = np.minimum(np.maximum(ratio, -_MOST), _MOST) * (np.abs(ratio) > _LEAST)
        self.left = error / (1 + leverage)

    def forget_last(self) -> None:
        """Expect nothing of the next error, as after a gap in the samples."""
        self.left = np.zeros(len(self.left))

    def ahead(self, steps: Array, leverage: Array) -> tuple[Array, Array, Array]:
        """The expected errors, radii and persistence (n, n_x), `steps` (n, 1) steps from now."""
        fading = (CARRY * self.corrected * self.correlation) ** steps
        # The radius grows as the last error says less about the one in question.
        growth = (1 - fading * fading) / (1 - (CARRY * self.corrected * self.correlation) ** 2)
        radius = self.calibration.radius(growth - 1 + leverage)
        # The leverage's share of an error is the model's, which the next step shares.
        persistence = 1 - (1 - np.maximum(self.correlation, 0.0)) / (1 + leverage)
        return fading * self.left, radius, persistence

    def share_for_limits(self, n_active: int) -> float:
        """The share of the tube's width that leaves `n_active` limits a chance of δ/2 to break.

        The tube holds all states on both sides, which is more than a few one-sided limits need.
        """
        state = self.calibration
        noisy = sum(scale > floor**2 for scale, floor in zip(state.scale, state.floor, strict=True))
        return _quantile_ratio(state.delta, max(n_active, 1), max(noisy, 1))


@lru_cache(maxsize=256)
def _quantile_ratio(delta: float, few: int, many: int) -> float:
    return min(gaussian_quantile(delta, few) / gaussian_quantile(delta, many), 1.0)
