"""Noticing that the errors have grown and stayed large."""

from dataclasses import dataclass, field
from operator import truediv

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .changes import Suspicion

# All in units of the usual squared error. Past the first, a sample opens a run. Its score gains
# each squared error, at most `_CLIP`, less `_DRIFT`, so an alarm takes 16 samples or more.
OPENS, _CLIP, _DRIFT, _ALARM = 9.0, 12.0, 3.0, 140.0
_WARM_UP = 12
_RATE = 0.02
# A suspicion is judged again this many samples after its alarm, since a path may take a while to
# pass near old samples.
_HEARINGS = (30, 60, 120)
_CALM = 300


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
        alarmed: The sample count at the last alarm.
        pending: A suspicion that is not yet settled, with each sample count at which to judge it.
    """

    usual: list[float]
    recent: list[float]
    least: list[float]
    count: int = 0
    run: Run | None = None
    alarmed: int = 0
    pending: list[tuple[int, Suspicion]] = field(default_factory=list)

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
    ) -> Suspicion | None:
        """Open or extend the run, and close it with an alarm if the errors have stayed large."""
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
        self.run = run if 0 < worst <= _ALARM else None
        if worst <= _ALARM:
            return None
        i = run.scores.index(worst)
        calm, self.alarmed = run.starts[i] - self.alarmed > _CALM, now
        suspicion = Suspicion(i, run.starts[i], run.basis, run.weights[i], run.usual[i], calm)
        self.pending = self.pending or [(now + wait, suspicion) for wait in _HEARINGS]
        return suspicion

    def recall(self, now: int) -> Suspicion | None:
        """The pending suspicion, if it is due to be judged again."""
        return self.pending.pop(0)[1] if self.pending and now >= self.pending[0][0] else None

    def settle(self) -> None:
        """Drop every suspicion, since the model that they were measured against is gone."""
        self.run, self.pending = None, []
