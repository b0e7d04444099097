"""What the plans still get wrong: how much, how persistently, and how much is sensor noise."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..bounds.calibration import gaussian_quantile, next_quantile
from ..model.calibrated import Calibrated, Calibration

_RATE, _LATER_RATE, _SINGLE_RATE = 0.03, 0.1, 0.07
# The filter's gain moves between these. The room above one, and the drift, keep it from
# filtering on errors that are uncorrelated.
_LEAST_GAIN, _MOST_GAIN, _GAIN_DRIFT = 0.25, 1.3, 0.1
# An error of more deviations than this is taken as real, and not filtered.
_REAL = 3.5


class Outlook(NamedTuple):
    """The errors to expect, each (n, n_x): radius (infinite before any data), and correlation
    with the next."""

    radius: Array
    persistence: Array


@dataclass
class Errors:
    """Running statistics of each state's error in one planned step. Each has n_x entries.

    Sensor noise makes successive errors anti-correlated, since one reading ends a step and starts
    the next. Readings are then filtered, with the gain that leaves the errors uncorrelated, which
    is the Kalman gain. Without it the noise would bias the fit, and widen the margins.

    Attributes:
        last: The last error, in deviations.
        correlation: Of each error with the next.
        gain: How much of an error to take as real; above one, all of it. Infinite for never.
        later: The recent mean square error of the term as planned some steps before.
        single: The q that one state's error passes in a share δ of steps. Errors have heavy tails,
            so with many states it is far below the joint q.
    """

    calibration: Calibration
    last: list[float]
    correlation: list[float]
    gain: list[float]
    later: Array
    single: float

    @classmethod
    def start(cls, delta: float, floor: Array, *, filtering: bool) -> "Errors":
        n, gain = len(floor), _MOST_GAIN if filtering else math.inf
        calibration = Calibrated(delta, floor.tolist()).start(n)
        return cls(
            calibration, [0.0] * n, [0.0] * n, [gain] * n, np.zeros(n), gaussian_quantile(delta)
        )

    def observe(self, errors: list[float], leverages: list[float]) -> None:
        """See a step's errors, and the learner's leverages there."""
        state = self.calibration
        misses = [
            error * error > self.single**2 * scale * (1 + leverage)
            for error, leverage, scale, floor in zip(
                errors, leverages, state.scale, state.floor, strict=True
            )
            if abs(error) > floor
        ]
        if misses and state.count > 1:
            moved = next_quantile(self.single, sum(misses) / len(misses), state.delta, _SINGLE_RATE)
            self.single = max(moved, state.least_quantile)
        state.observe(errors, leverages)
        for i, error in enumerate(errors):
            deviation = math.sqrt(state.scale[i] * (1 + leverages[i])) + state.floor[i]
            error = min(max(error / deviation, -2.5), 2.5)
            product, self.last[i] = error * self.last[i], error
            self.correlation[i] += _RATE * (product - self.correlation[i] * max(error * error, 0.1))
            if (gain := self.gain[i] + _RATE * (product + _GAIN_DRIFT)) < math.inf:
                self.gain[i] = min(max(gain, _LEAST_GAIN), _MOST_GAIN)

    def observe_later(self, error: Array) -> None:
        self.later = self.later + _LATER_RATE * (error * error - self.later)

    def sensor_part(self, error: Array) -> Array | None:
        """What to take off a reading that missed its prediction by `error`; None for nothing."""
        if min(self.gain) >= 1:
            return None
        usual = error * error < _REAL**2 * np.array(self.calibration.scale)
        return (1 - np.minimum(self.gain, 1.0)) * error * usual

    def ahead(self, leverage: Array, lateness: Array, least: Array | float) -> Outlook:
        """The errors at leverages (n, n_x), with mean squares of at least `least`.

        `lateness` (n, 1) runs from 0 for the coming step to 1 for the step of `later`.
        """
        state = self.calibration
        scale, real, fresh = np.array([
            (scale + floor * floor / 100, _real_share(gain, rho) ** 0.5, 1 - min(max(rho, 0), 1))
            for scale, floor, gain, rho in zip(
                state.scale, state.floor, self.gain, self.correlation, strict=True
            )
        ]).T  # fmt: skip
        # `later` jitters around the scale where errors don't grow, so part of it doesn't count.
        growth = np.maximum(lateness * (0.7 * self.later - scale), least - scale) / scale
        growth = np.maximum(leverage, growth)
        # The first step's share includes the estimate's own error, which doesn't add up. Each later
        # step brings only the square of that share.
        radius = real * state.radius(growth)
        radius[1:] *= real
        # What an error has beyond the usual is the model's, which the next step shares.
        return Outlook(radius, 1 - fresh / (1 + growth))

    def share_for_limits(self, n_near: int) -> float:
        """The share of the tube's width that leaves `n_near` limits a chance of δ/2 to break.

        The tube holds all states on both sides, which is more than a few one-sided limits need.
        """
        state = self.calibration
        return min(self.single * _surcharge(state.delta, max(n_near, 1)) / state.quantile, 1.0)


def _real_share(gain: float, correlation: float) -> float:
    """The share of a filtered error's variance that is the state's, and not the sensor's.

    It is the Kalman gain, which a filter's gain exceeds by its errors' anti-correlation.
    """
    return 1.0 if gain >= 1 else max(gain + min(correlation, 0.0), gain / 2)


@lru_cache(maxsize=256)
def _surcharge(delta: float, count: int) -> float:
    return gaussian_quantile(delta, count) / gaussian_quantile(delta)
