"""Telling three kinds of large error apart: a new region, a sensor glitch and a changed plant."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .store import Samples

# All in units of the usual squared error. Past the first a sample is wild; past the second it
# opens a run, whose score gains the squared error, at most `_CLIP`, less `_DRIFT` at each step.
WILD, _OPENS, _CLIP, _DRIFT, _ALARM = 49.0, 9.0, 12.0, 3.0, 140.0
_WARM_UP = 12
_RATE = 0.02
# An error is put down to a new input if the function need only be this steep to explain it,
# in standard deviations of the target for each half-width of the box.
_STEEPNESS = 2.0
_PROBES = 20


@dataclass
class Run:
    """A stretch of large errors, measured against the model from before it.

    Attributes:
        usual: (m,) the usual squared errors then.
        scores: (m,) the CUSUM of each output.
        starts: (m,) the sample number at which each score last left zero.
    """

    basis: TrigBasis
    weights: Array
    usual: list[float]
    scores: list[float]
    starts: list[int]


@dataclass
class Watchdog:
    """Follows the size of the errors.

    Attributes:
        usual: (m,) running mean of error²/(1 + leverage).
        least: (m,) a floor under `usual`: smaller errors are never remarkable.
        spread: (m,) the targets' standard deviations.
        rejected: Inputs and errors of the latest samples that were dropped as glitches.
    """

    usual: list[float]
    least: list[float]
    spread: list[float]
    count: int = 0
    run: Run | None = None
    rejected: list[tuple[Array, list[float]]] = field(default_factory=list)

    def ratios(self, errors: list[float], leverages: list[float]) -> list[float]:
        """(m,) squared errors in units of the usual ones; zero while those are unknown."""
        if self.count < _WARM_UP:
            return [0.0] * len(errors)
        columns = zip(errors, leverages, self.usual, self.least, strict=True)
        return [e * e / ((1 + v) * max(usual, least)) for e, v, usual, least in columns]

    def accept(self, squares: list[float]) -> None:
        """Count a learned sample's error²/(1 + leverage) toward the usual ones."""
        self.count += 1
        rate = max(_RATE, 1 / self.count)
        self.usual = [
            u + rate * (square - u) for u, square in zip(self.usual, squares, strict=True)
        ]

    def reject(self, x: Array, errors: list[float]) -> None:
        self.rejected = [*self.rejected[-15:], (x, errors)]

    def suspects(
        self, x: Array, errors: list[float], ratios: list[float], samples: Samples
    ) -> bool:
        """Whether a wild sample is explained neither by a new input nor by a like one before."""
        output = ratios.index(max(ratios))
        error, half = errors[output], _half_widths(samples.X)
        distance = float(_distances(x[None], samples.X, half).min())
        if abs(error) <= _STEEPNESS * self.spread[output] * distance:
            return False
        return not any(
            0.5 < before[output] / error < 2 and np.linalg.norm((x - place) / half) < 4 * distance
            for place, before in self.rejected
        )

    def follow(
        self, x: Array, y: Array, leverages: list[float], estimator: Bank, now: int
    ) -> int | None:
        """Open or extend the run. Returns the output whose errors have stayed large, if any."""
        m = len(y)
        if self.run is None:
            usual = list(map(max, self.usual, self.least))
            self.run = Run(estimator.basis, estimator.weights, usual, [0.0] * m, [now] * m)
        run = self.run
        for i, error in enumerate((y - run.weights.dot(run.basis.at(x))).tolist()):
            run.starts[i] = run.starts[i] if run.scores[i] else now
            ratio = error * error / ((1 + leverages[i]) * run.usual[i])
            run.scores[i] = max(run.scores[i] + min(ratio, _CLIP) - _DRIFT, 0.0)
        worst = max(run.scores)
        self.run = run if worst else None
        return run.scores.index(worst) if worst > _ALARM else None

    def alert(self, ratios: list[float]) -> bool:
        """Whether `follow` has anything to do."""
        return self.run is not None or max(ratios) > _OPENS

    def verdict(self, output: int, samples: Samples) -> tuple[int, float] | None:
        """Close the run. If it contradicts older samples at like inputs, the plant has changed.

        Returns:
            None, or the number of the first changed sample and the total weight that the older
            ones deserve: so little that their error counts no more than some noise.
        """
        assert self.run is not None
        run, self.run = self.run, None
        before = samples.times < run.starts[output]
        old, new = samples[before & (samples.weights > 1e-3)], samples[~before]
        if len(old) < _WARM_UP or not len(new):
            return None
        new = new[:: math.ceil(len(new) / _PROBES)]
        half = _half_widths(old.X)
        distances = _distances(new.X, old.X, half)
        neighbours, gaps = old[distances.argmin(axis=1)], distances.min(axis=1)
        spacing = np.median(np.partition(_distances(neighbours.X, old.X, half), 1)[:, 1])
        errors, residuals = (
            np.abs(part.Y[:, output] - run.basis.evaluate(part.X) @ run.weights[output])
            for part in (new, neighbours)
        )
        steepest = 2 * _STEEPNESS * old.Y[:, output].std()
        familiar = (gaps <= 2 * spacing) | (errors > steepest * gaps)
        if familiar.mean() < 0.6 or np.median(errors[familiar]) < 2.5 * residuals[familiar].mean():
            return None
        return run.starts[output], 50 * run.usual[output] / float(np.mean(errors**2))


def _half_widths(X: Array) -> Array:
    return np.maximum(np.ptp(X, axis=0) / 2, 1e-9 * np.abs(X[-1]) + 1e-50)


def _distances(A: Array, B: Array, half: Array) -> Array:
    """(len(A), len(B)) distances in half-widths."""
    A, B = (A - B[-1]) / half, (B - B[-1]) / half
    squares = np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * A @ B.T
    return np.sqrt(np.maximum(squares, 0.0))
