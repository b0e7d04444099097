"""Noticing that the errors have grown and stayed large."""

from dataclasses import dataclass, field
from operator import truediv

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .changes import GROSS, Suspicion

# All in units of the usual squared error. Past the first, a sample opens a run. Its score gains
# each squared error, at most `_CLIP`, less `_DRIFT`, so an alarm takes 16 samples or more.
OPENS, _CLIP, _DRIFT, _ALARM = 9.0, 12.0, 3.0, 140.0
_WARM_UP = 12
_RATE = 0.02
# A suspicion is judged again this many samples after its alarm, since a path may take a while to
# pass near old samples.
_HEARINGS = (30, 60, 120)
_CALM = 300
# A suspicion this many times the size of a pending one takes its place.
_GRAVER = 10.0


@dataclass
class Run:
    """A stretch of large errors, measured against the model from before it.

    Attributes:
        usual: (m,) the usual squared errors then.
        scores: (m,) the CUSUM of each output.
        starts: (m,) the sample number at which each score last left zero.
        sizes: (m,) the sum of each output's squared errors since then, not clipped.
    """

    basis: TrigBasis
    weights: Array
    usual: list[float]
    scores: list[float]
    starts: list[int]
    sizes: list[float]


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

    @property
    def is_alert(self) -> bool:
        """Whether gross errors await their verdict."""
        sizes = [suspicion.size for _, suspicion in self.pending]
        return max([0.0, *sizes, *(self.run.sizes if self.run else ())]) > 10 * GROSS**2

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
        self,
        x: Array,
        y: list[float],
        leverages: list[float],
        worst: float,
        estimator: Bank,
        now: int,
    ) -> Suspicion | None:
        """Open or extend the run, and close it with an alarm if the errors have stayed large.

        `worst` is the largest of the sample's `ratios`.
        """
        m = len(y)
        # A gross error isn't part of a run that has only smouldered.
        if self.run is None or worst > max(GROSS**2, *self.run.sizes):
            usual = list(map(max, self.usual, self.least))
            model = estimator.basis, estimator.weights
            self.run = Run(*model, usual, [0.0] * m, [now] * m, [0.0] * m)
        run = self.run
        for i, error in enumerate((y - run.weights.dot(run.basis.at(x))).tolist()):
            if not run.scores[i]:
                run.starts[i], run.sizes[i] = now, 0.0
            ratio = error * error / ((1 + leverages[i]) * run.usual[i])
            run.sizes[i] += ratio
            run.scores[i] = max(run.scores[i] + min(ratio, _CLIP) - _DRIFT, 0.0)
        score = max(run.scores)
        self.run = run if 0 < score <= _ALARM else None
        if score <= _ALARM:
            return None
        # The output that raised the alarm may have had a head start on one that is far worse.
        i = run.sizes.index(max(run.sizes))
        calm, self.alarmed = run.starts[i] - self.alarmed > _CALM, now
        before = run.basis, run.weights[i], run.usual[i]
        suspicion = Suspicion(i, run.starts[i], *before, calm, run.sizes[i])
        if not self.pending or suspicion.size > _GRAVER * self.pending[0][1].size:
            self.pending = [(now + wait, suspicion) for wait in _HEARINGS]
        return suspicion

    def recall(self, now: int) -> Suspicion | None:
        """The pending suspicion, if it is due to be judged again."""
        return self.pending.pop(0)[1] if self.pending and now >= self.pending[0][0] else None

    def settle(self) -> None:
        """Drop every suspicion, since the model that they were measured against is gone."""
        self.run, self.pending = None, []
