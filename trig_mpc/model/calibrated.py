"""The default tube: a radius calibrated on the model's own one-step errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, as_floats
from ..bounds._checks import probability
from ..bounds.calibration import calibrated_radius, gaussian_quantile, next_quantile
from .inputs import one_or_each
from .radius import TubeSpec, TubeState

_SCALE_RATE = 0.03
_RECENT_RATE = 0.25
_QUANTILE_RATE = 0.07
# The scale is kept within these multiples of the mean over the last few samples. Steady noise
# rarely meets either limit, but after a jump in the errors the radius follows within steps.
_LEAST_SCALE, _MOST_SCALE = 0.3, 25.0
# The least q, as a share of the Gaussian one.
_LEAST_QUANTILE = 0.4
# Without noise, leverage off the data runs to millions. Times a scale that one surprise has raised,
# it would claim errors far above anything seen. So it adds at most this many of y's deviations.
_REACH = 3.0


@dataclass(frozen=True)
class Calibrated(TubeSpec):
    """A radius that holds the next measurement in all but a share `delta` of steps.

    The half-width is q·√(scale·(1 + leverage)). `scale` follows the recent errors, and q rises
    after each miss and falls otherwise, so the long-run share of misses is at most `delta`
    whatever the data do. That is its only promise: it says nothing about any one step or input.

    Args:
        delta: The share of steps at which any output may miss.
        floor: The least half-width: a number, or one for each output.
    """

    delta: float = 0.05
    floor: float | Sequence[float] = 1e-12

    def __post_init__(self) -> None:
        probability(self.delta)
        floor = as_floats(self.floor, "floor")
        if floor.ndim > 1 or not floor.size or not (np.isfinite(floor) & (floor >= 0)).all():
            raise ValueError(
                f"floor must be a number of at least 0, or one for each output; got {self.floor!r}"
            )
        object.__setattr__(self, "delta", float(self.delta))
        object.__setattr__(self, "floor", tuple(floor.tolist()) if floor.ndim else float(floor))

    @property
    def n_outputs(self) -> int:
        return np.size(self.floor)

    def check(self, *, n_outputs: int | None, **_: Any) -> None:  # type: ignore[override]
        one_or_each(self.floor, "floor", n_outputs or self.n_outputs)

    def start(self, n_outputs: int) -> "Calibration":
        floor = one_or_each(self.floor, "floor", n_outputs).tolist()
        quantile = gaussian_quantile(self.delta, n_outputs)
        least = _LEAST_QUANTILE * gaussian_quantile(self.delta)
        return Calibration(
            self.delta,
            floor,
            quantile,
            least,
            [0.0] * n_outputs,
            [0.0] * n_outputs,
            [math.inf] * n_outputs,
        )


@dataclass
class Calibration(TubeState):
    """The running state of `Calibrated`. It also works alone, on plain errors.

    Attributes:
        quantile: q.
        least_quantile: The lower limit of q, which a long run of zero errors would wind down.
        scale: (m,) running mean of error²/(1 + leverage).
        recent: (m,) the same over the last few samples.
        reach: (m,) the most that leverage may add to the radius.
        count: The number of samples seen.
        misses: How many of them lay outside the radius.
    """

    delta: float
    floor: list[float]
    quantile: float
    least_quantile: float
    scale: list[float]
    recent: list[float]
    reach: list[float]
    count: int = 0
    misses: int = 0

    def observe(self, error: Sequence[float], leverage: Sequence[float] | None = None) -> bool:
        """See one sample's errors (m,), and their leverages if any. True for a miss."""
        bar, scale, recent, missed = self._multiplier() ** 2, self.scale, self.recent, False
        telling = False  # Errors within the floor say nothing about q.
        self.count = count = self.count + 1
        # The first error is the target itself, so the second replaces it.
        rate = _SCALE_RATE if count > 34 else 1 / (count - 1 or 1)
        recent_rate = _RECENT_RATE if count > 5 else rate
        for i, e in enumerate(error):
            square, mean = e * e if leverage is None else e * e / (1 + leverage[i]), scale[i]
            if abs(e) > self.floor[i]:
                telling, missed = True, missed or square > bar * mean
                missed = missed or e * e > bar * mean + self.reach[i] ** 2
            recent[i] = latest = recent[i] + recent_rate * (square - recent[i])
            mean += rate * (square - mean)
            if mean < _LEAST_SCALE * latest:
                mean = _LEAST_SCALE * latest
            scale[i] = mean if mean < _MOST_SCALE * latest else _MOST_SCALE * latest
        if count == 1 or not telling:
            return False
        self.misses += missed
        moved = next_quantile(self.quantile, missed, self.delta, _QUANTILE_RATE)
        self.quantile = moved if moved > self.least_quantile else self.least_quantile
        return missed

    def radius(self, leverage: Any = 0.0, estimator: Any = None, noise: bool = True) -> Array:
        """Half-widths at leverages (n, m); with no argument, (m,) at zero leverage."""
        if not noise:
            raise ValueError(
                "noise=False needs tube=Certified(...): a calibrated radius is learned from "
                "measurements, and can't tell their noise from the model's error"
            )
        radius = calibrated_radius(
            self._multiplier(), np.array(self.scale), leverage, np.array(self.reach)
        )
        return np.maximum(radius, self.floor) if self.count else np.full(radius.shape, np.inf)

    def terms(self, estimator: Any = None) -> Array:
        squares = calibrated_radius(self._multiplier(), np.array(self.scale), np.zeros(1)) ** 2
        return np.column_stack([squares, squares, np.zeros_like(squares), self.floor, self.reach])

    def expect(self, spread: list[float]) -> None:
        self.reach = [_REACH * size or math.inf for size in spread]

    def calibrate(self, errors: Array, leverage: Array) -> None:
        squares = errors**2 / (1 + leverage)
        scale = squares.mean(axis=0)
        self.scale, self.recent = scale.tolist(), scale.tolist()
        self.count += len(errors)
        rank = math.ceil((len(errors) + 1) * (1 - self.delta))
        if rank <= len(errors):
            scores = (squares * (np.abs(errors) > self.floor) / (scale + 1e-300)).max(axis=1)
            self.quantile = max(math.sqrt(np.sort(scores)[rank - 1]), self.least_quantile)

    def _multiplier(self) -> float:
        """q, widened as a Student-t quantile is while the scale rests on few samples."""
        return (
            self.quantile * (1 + 2 / (self.count - 1 or 1))
            if 0 < self.count < 100
            else self.quantile
        )
