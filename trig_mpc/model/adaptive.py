"""Learning with no basis given: the model tunes itself, and looks out for glitches and changes."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .estimator import Assessment, Estimator
from .factor import Factor
from .learner import Learner, Outcome
from .prior import Prior
from .rebuild import Rebuild
from .settings import Settings
from .store import Samples, Store
from .tuning import Box, Tuning, mean_and_spread, varies
from .watchdog import WILD, Watchdog

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())

_FIRST_TUNING = 5
_GROWTH = 1.5
# Tuning's rough cost in microseconds: the most in one update, and the most on average.
_SLICE, _INCOME = 1300.0, 250.0
_SAVINGS = 30_000.0
# An output is retuned when its recent squared errors pass this multiple of its tuned noise.
_SURPRISE = 5.0


@dataclass
class AdaptiveLearner(Learner):
    """A ridge model whose box, frequencies and spectra follow the data.

    Attributes:
        priors: Each output's tuned prior, or None while it has been constant.
        tuned_at: (m,) the number of samples since the last change when each output was tuned.
        noise: (m,) the variance of each output's errors that its tuning led us to expect.
        surprise: (m,) recent squared errors over `noise`.
        held: Wild samples that wait for the next to bear them out: x, y, errors, worst output.
        job: The tuning in progress.
        credit: Work that tuning may still do before it must rest.
        epoch: The number of the first sample since the last change.
    """

    box: Box
    watchdog: Watchdog
    priors: list[Prior | None]
    tuned_at: list[float]
    noise: list[float]
    surprise: list[float]
    held: list[tuple[Array, Array, list[float], int]] = field(default_factory=list)
    job: Tuning | Rebuild | None = None
    credit: float = _SAVINGS
    next_tuning: float = _FIRST_TUNING
    epoch: int = 0
    changes: int = 0
    stale: bool = False

    @classmethod
    def start(cls, settings: Settings, x: Array, y: Array) -> "AdaptiveLearner":
        """A learner that predicts a constant, laid out around the first sample."""
        d, m = len(x), len(y)
        box = Box(x.copy(), np.ones(d))
        spectrum = np.tile(np.eye(1, 1 + d), (m, 1))
        basis = box.basis(np.zeros((0, d), dtype=np.intp), np.ones(1 + d))
        factor = Factor.empty(1 + d, m, settings.forgetting)
        estimator = Estimator(basis, factor, spectrum, y.copy(), settings.fixed_gamma)
        estimator.solve_all(np.full(m, 0.25))
        store = Store.empty(d, m, settings.forgetting, settings.window)
        tube = settings.tube and settings.tube.start(m)
        watchdog = Watchdog([0.0] * m, [math.inf] * m, [0.0] * m)
        lists = [None] * m, [0.0] * m, [math.inf] * m, [0.0] * m
        return cls(settings, estimator, store, tube, box, watchdog, *lists)

    def update(self, x: Array, y: Array, features: Array) -> Outcome:
        assessment = _, errors, leverages = self.estimator.assess(features, y.tolist())
        if not self.store.count:
            errors = y.tolist()  # Before any data the prediction is zero.
        ratios = self.watchdog.ratios(errors, leverages)
        worst = max(ratios)
        glitch = (worst > WILD or bool(self.held)) and self._holds(x, y, errors, ratios)
        shown = errors
        if glitch:
            shown = [
                e * math.sqrt(WILD / max(r, WILD)) for e, r in zip(errors, ratios, strict=True)
            ]
        missed = self.tube is not None and self.tube.observe(shown, leverages)
        change = False
        if not glitch:
            alarm = None
            if self.watchdog.alert(ratios):
                alarm = self.watchdog.follow(x, y, leverages, self.estimator, self.store.count)
            if self.held:
                assessment = self._release(features, y)
            self._accept(x, y, features, assessment)
            change = alarm is not None and self._judge(alarm)
        return errors, missed, glitch, change, self._tune()

    def extend(self, X: Array, Y: Array) -> None:
        self.job, self.held, self.watchdog.run = None, [], None
        earlier = self.store.samples()
        self.store.extend(X, Y)
        job = Rebuild(self._plan_tuning(thorough=True), reuse=not self.stale)
        while job.tuning.queue:
            job.tuning.advance()
        while job.successor is None:
            job.advance(self.settings, self.estimator, self.store)
        self.job, successor = job, job.successor
        if not successor.n_samples:
            successor.factor.extend(successor.basis, earlier.X, earlier.Y, earlier.weights)
        self._add_batch(successor, X, Y)
        successor.solve_all(self._alphas(successor))
        self._adopt(job, successor)
        self.watchdog.usual = list(self.noise)
        self.watchdog.count += len(X)
        self._calibrate(X, Y)

    def _alphas(self, estimator: Estimator) -> Array:
        assert isinstance(self.job, Rebuild)
        outputs = range(len(self.priors))
        return np.array([self.job.alpha(self.settings, estimator, i) for i in outputs])

    def _moments_suffice(self, condition: float) -> bool:
        return condition < 1e13

    def _holds(self, x: Array, y: Array, errors: list[float], ratios: list[float]) -> bool:
        """Decide whether this sample must wait, and drop those that it shows to be glitches."""
        output = ratios.index(max(ratios))
        if ratios[output] <= WILD:
            first = self.held[0][3]
            if ratios[first] < WILD / 4 or errors[first] * self.held[-1][2][first] < 0:
                for place, _, before, _ in self.held:
                    self.watchdog.reject(place, before)
                _log.info("Dropped %d wild samples as a glitch", len(self.held))
                self.held = []
            return False
        if self.held:
            # A spike in a measured state spoils two samples, with errors of opposite signs.
            _, _, before, first = self.held[0]
            waits = len(self.held) == 1 and not 0.2 < errors[first] / before[first] < 20
        else:
            waits = self.watchdog.suspects(x, errors, ratios, self.store, self.box.half)
        if waits:
            self.held.append((x.copy(), y.copy(), errors, output))
        return waits

    def _release(self, features: Array, y: Array) -> Assessment:
        """Learn the held samples, and assess the present one again."""
        for x, target, _, _ in self.held:
            late = self.estimator.basis.at(x)
            self._accept(x, target, late, self.estimator.assess(late, target.tolist()))
        if (run := self.watchdog.run) is not None:
            run.starts = [min(start, self.store.count - len(self.held)) for start in run.starts]
        self.held = []
        return self.estimator.assess(features, y.tolist())

    def _accept(self, x: Array, y: Array, features: Array, assessment: Assessment) -> None:
        _, errors, leverages = assessment
        self.watchdog.accept(errors, leverages)
        surprise = self.surprise
        for i, error in enumerate(errors):
            ratio = error * error / ((1 + leverages[i]) * self.noise[i])
            surprise[i] += 0.15 * (min(ratio, 60.0) - surprise[i])
        self._learn(x, y, features, assessment)

    def _judge(self, output: int) -> bool:
        """Discount the old data if a long run of large errors contradicts them."""
        samples = self.store.samples()
        verdict = self.watchdog.verdict(output, samples, self.box.half)
        if verdict is None:
            return False
        self.epoch, deserved = verdict
        factor = min(deserved / samples.weights[samples.times < self.epoch].sum(), 0.5)
        self.store.discount(self.epoch, factor)
        _log.warning(
            "Output %d has changed since sample %d; older samples now weigh %.1g times as much",
            *(output, self.epoch, factor),
        )
        self.changes += 1
        self.job, self.credit, self.next_tuning, self.stale = None, _SAVINGS, 0, True
        self.tuned_at = [0.0] * len(self.tuned_at)
        self.watchdog.count = 0
        return True

    def _tune(self) -> bool:
        """Do a slice of tuning if one is due. Counting work, not time, keeps results repeatable."""
        self.credit = min(self.credit + _INCOME, _SAVINGS)
        spent = 0.0
        if self.job is None:
            if self.credit < 0 or not self._is_due():
                return False
            self.job, spent = self._plan_tuning(thorough=False), 100 + len(self.store) / 4
        while self.job is not None and spent < _SLICE:
            spent += self._advance(self.job)
        self.credit -= spent
        return True

    def _is_due(self) -> bool:
        due = self.store.count >= self.next_tuning or max(self.surprise) > _SURPRISE
        return due and self.estimator.n_samples >= min(_FIRST_TUNING, self.store.count / 4)

    def _advance(self, job: Tuning | Rebuild) -> float:
        if isinstance(job, Tuning):
            if job.queue:
                return job.advance()
            self.job = Rebuild(job, reuse=not self.stale and self.store.window is None)
            return 0.0
        if not job.done:
            return job.advance(self.settings, self.estimator, self.store)
        assert job.successor is not None
        successor, late = job.successor, self.store.samples(job.cursor)
        for x, y in zip(late.X, late.Y, strict=True):
            features = successor.basis.at(x)
            if successor.add(features, y, successor.assess(features, y.tolist())):
                successor.renew()
        if self._has_slid:
            successor.refactor(self.store.samples())
            successor.solve_all()
        self._adopt(job, successor)
        return 100.0 + 12 * len(late) * len(self.priors)

    def _plan_tuning(self, *, thorough: bool) -> Tuning:
        samples = self.store.samples()
        samples = samples[samples.weights > 1e-9]
        box = self.box.around(samples.X, 0.0 if thorough else 0.1)
        moved = box.half != self.box.half
        ratios = box.half / self.box.half
        age, d = self.store.count - self.epoch, len(moved)
        priors = [prior and prior.stretched(ratios) for prior in self.priors]
        queue = []
        for output, spread in enumerate(mean_and_spread(samples)[1]):
            prior = priors[output]
            if not spread:
                priors[output] = None
            elif thorough and age >= _GROWTH * self.tuned_at[output]:
                starts = [prior or Prior.initial(d), Prior.initial(d, 0.25)]
                queue += [(output, start) for start in starts]
            elif prior is None or self._needs_tuning(output, age, moved):
                queue.append((output, prior or Prior.initial(d)))
        for output, _ in queue:
            self.tuned_at[output] = float(age)
        room = (self.settings.n_features - 1 - d) // 2
        losses, effort = np.full(len(priors), np.inf), (5, 12) if thorough else (2, 5)
        return Tuning(samples, box, self._narrowness(samples), room, priors, queue, losses, effort)

    def _needs_tuning(self, output: int, age: int, moved: np.ndarray) -> bool:
        basis, used = self.estimator.basis, self.estimator.spectrum[output] > 0
        relevant = (basis.frequencies[used] + basis.slopes[used]).any(axis=0)
        growth = _GROWTH if relevant.any() else _GROWTH**2
        grown = age - self.tuned_at[output] >= (growth - 1.1) * min(
            self.tuned_at[output], self._memory
        )
        return grown or self.surprise[output] > _SURPRISE / 2 or bool((relevant & moved).any())

    @property
    def _memory(self) -> float:
        """The number of samples over which the model forgets, or over which a store turns over."""
        return min(self.settings.window or math.inf, 4 / (1 - self.settings.forgetting + 1e-300))

    def _narrowness(self, samples: Samples) -> Array:
        widths = np.ptp(samples.X, axis=0)
        narrowness = np.zeros(len(widths))
        if self.settings.domain is not None:
            wide = np.ptp(self.settings.domain, axis=1)
            known = np.isfinite(wide) & (widths > 0)
            narrowness[known] = np.maximum(np.log(wide[known] / widths[known]), 0.0)
        return np.where(varies(samples.X), narrowness, np.inf)

    def _adopt(self, job: Rebuild, successor: Estimator) -> None:
        self.estimator, self.box, self.priors = successor, job.tuning.box, job.tuning.priors
        self.job, self.stale = None, False
        mean, spread = mean_and_spread(job.tuning.samples)
        floor = getattr(self.settings.tube, "floor", 0.0)
        resolution = np.maximum(np.maximum(floor, 1e-12 * np.abs(mean)), 1e-140)
        noise = np.maximum(successor.costs / successor.n_samples, resolution**2)
        self.noise, self.surprise = noise.tolist(), [1.0] * len(noise)
        self.watchdog.spread = spread.tolist()
        self.watchdog.least = np.maximum(noise / 2, (0.003 * spread) ** 2).tolist()
        age = min(self.store.count - self.epoch, self._memory)
        self.next_tuning = max(self.store.count + (_GROWTH - 1) * age, _FIRST_TUNING)
