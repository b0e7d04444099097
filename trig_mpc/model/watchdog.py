"""Noticing that the plant has changed, as opposed to having reached a region that is new."""

import math
from dataclasses import dataclass
from operator import truediv

import numpy as np

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .glitches import STEEPNESS
from .store import Samples, distances, half_widths

# All in units of the usual squared error. Past the first, a sample opens a run. Its score gains
# each squared error, at most `_CLIP`, less `_DRIFT`, so an alarm takes 16 samples or more.
OPENS, _CLIP, _DRIFT, _ALARM = 9.0, 12.0, 3.0, 140.0
_WARM_UP = 12
_RATE = 0.02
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
        recent: (m,) a quicker one, which lets `usual` fall fast while the model improves.
        least: (m,) a floor under `usual`: smaller errors are never remarkable.
        count: The number of samples in `usual`.
    """

    usual: list[float]
    recent: list[float]
    least: list[float]
    count: int = 0
    run: Run | None = None

    def ratios(self, squares: list[float]) -> list[float]:
        """(m,) error²/(1 + leverage) over the usual one; zero while that is unknown."""
        if self.count < _WARM_UP:
            return [0.0] * len(squares)
        return list(map(truediv, squares, map(max, self.usual, self.least)))

    def accept(self, squares: list[float]) -> None:
        """Count a learned sample's error²/(1 + leverage) toward the usual ones."""
        self.count += 1
        rate, usual, recent = max(_RATE, 1 / self.count), self.usual, self.recent
        for i, square in enumerate(squares):
            recent[i] += max(rate, 0.1) * (square - recent[i])
            usual[i] = min(usual[i] + rate * (square - usual[i]), 6 * recent[i])

    def follow(
        self, x: Array, y: list[float], leverages: list[float], estimator: Bank, now: int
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
        if len(old) < _WARM_UP or len(new) < 2:
            return None
        half = half_widths(samples.X)
        stride = np.median(np.linalg.norm(np.diff(new.X, axis=0) / half, axis=1))
        new = new[:: math.ceil(len(new) / _PROBES)]
        apart = distances(new.X, old.X, half)
        neighbours, gaps = old[apart.argmin(axis=1)], apart.min(axis=1)
        spacing = np.median(np.partition(distances(neighbours.X, old.X, half), 1)[:, 1])
        errors, residuals = (
            np.abs(part.Y[:, output] - run.basis.evaluate(part.X) @ run.weights[output])
            for part in (new, neighbours)
        )
        steepest = 2 * STEEPNESS * max(old.Y[:, output].std(), np.ptp(samples.Y[:, output]) / 4)
        # An input is familiar if it lies among the old ones, and not on a path that runs beside
        # them; or if no plausible slope could explain its error by the gap.
        familiar = (gaps <= min(2 * spacing, 0.7 * stride)) | (errors > steepest * gaps)
        if familiar.mean() < 0.6 or np.median(errors[familiar]) < 2.5 * residuals[familiar].mean():
            return None
        return run.starts[output], 50 * run.usual[output] / float(np.mean(errors**2))
