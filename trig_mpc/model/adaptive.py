"""Learning with no basis given: the model tunes itself, and looks out for glitches and changes."""

import copy
import logging
import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from . import screening
from .bank import Bank
from .changes import Suspicion
from .estimator import Assessment, Estimator
from .glitches import ECHOES, WILD, Quarantine
from .learner import Learner, Outcome
from .schedule import Record, Schedule
from .search import Effort
from .settings import Settings
from .store import Samples, Store
from .watchdog import OPENS, Watchdog

_log = logging.getLogger(__name__)

# Batches of these sizes are searched for badly predicted rows. In longer ones they weigh little.
_SCREENED = range(30, 100_001)
# While so few samples have come, a glitch passes for ignorance. They are judged again later.
_UNJUDGED, _HINDSIGHT = 24, 120
# Samples that differ by this share of their range are the same, and only so many are learned.
_SAME, _MOST_REPEATS = 1e-4, 5


@dataclass
class AdaptiveLearner(Learner[Bank]):
    """A ridge model whose frequencies and spectra follow the data.

    Attributes:
        changes: The number of sudden changes noticed.
        repeats: How many samples in a row were the same as the last one learned.
        review_at: The sample count at which to search the store for glitches that got in.
    """

    schedule: Schedule
    watchdog: Watchdog
    quarantine: Quarantine
    changes: int = 0
    repeats: int = 0
    review_at: float = _UNJUDGED

    @classmethod
    def start(cls, settings: Settings, x: Array, y: Array) -> "AdaptiveLearner":
        """A learner that predicts a constant, laid out around the first sample."""
        m = len(y)
        parts = [Estimator.constant(value, x.copy(), i) for i, value in enumerate(y.tolist())]
        noise = [max(settings.resolution(i), 1e-12 * abs(float(y[i]))) ** 2 for i in range(m)]
        return cls(
            settings,
            Bank(parts, [True] * m, np.array([x, x]), settings.forgetting),
            Store.empty(len(x), m, settings.forgetting, settings.window),
            settings.start_tube(m),
            Schedule(settings, [Record(least) for least in noise]),
            Watchdog([0.0] * m, [0.0] * m, noise),
            Quarantine([0.0] * m),
        )

    def update(self, x: Array, y: list[float], features: Array) -> Outcome:
        bank, store, watchdog, quarantine = (
            self.estimator,
            self.store,
            self.watchdog,
            self.quarantine,
        )
        assessment = _, errors, leverages = bank.assess(features, y)
        ratios = watchdog.ratios(squares := _squares(errors, leverages))
        shown = errors = errors if store.count else y  # Before any data the prediction is zero.
        worst, glitch, change = max(ratios), False, False
        inside = bank.basis.holds(x.tolist())
        suspect = worst > WILD or quarantine.held
        if suspect and quarantine.detains(x, y, errors, ratios, store, inside):
            glitch = True
            if self.tube is not None:  # The radius widens at once, but only a little so far.
                most = 2 * self.tube.radius(np.array([leverages]), bank)[0]
                shown = np.clip(errors, -most, most).tolist()
        missed = self.tube is not None and self.tube.observe(shown, leverages)
        if not glitch and not self._repeats(x, y):
            alarm = watchdog.recall(store.count)
            if worst > OPENS or watchdog.run is not None:
                alarm = watchdog.follow(x, y, leverages, worst, bank, store.count) or alarm
            if quarantine.held or not inside:
                self._learn_afresh(x, y)
            else:
                self._learn(x, y, features, assessment, squares)
            change = alarm is not None and self._judge(alarm)
            if store.count >= self.review_at:
                self._review()
        if tuning := self.schedule.work(bank, store):
            self._expect()
        return errors, leverages, missed, glitch, change, tuning

    def extend(self, X: Array, Y: Array) -> None:
        X, Y = self._without(screening.far_out(X, Y), X, Y)
        before = copy.deepcopy(self) if len(X) in _SCREENED else None
        self._extend(X, Y)
        first = max(len(X) - self.store.age, 0)  # Rows before this one have been forgotten.
        if before is not None and len(X) - first in _SCREENED:
            ages = np.arange(len(X) - first)[::-1]
            errors = self._left_out(X[first:], Y[first:], ages)[0]
            if len(wild := first + screening.badly_predicted(X[first:], Y[first:], errors)):
                vars(self).update(vars(before))
                X, Y = self._without(wild, X, Y)
                self._extend(X, Y)
        self._calibrate(X, Y)

    def _without(self, wild: np.ndarray, X: Array, Y: Array) -> tuple[Array, Array]:
        """A batch less its wild rows. A learner that was laid out around one starts again."""
        if len(wild):
            _log.info("Dropped the rows %s as glitches", wild)
            X, Y = np.delete(X, wild, axis=0), np.delete(Y, wild, axis=0)
            if not self.store.count:
                vars(self).update(vars(self.start(self.settings, X[0], Y[0])))
        return X, Y

    def _review(self) -> None:
        """Unlearn glitches that came too early to be judged, or that bore each other out."""
        bank, store, samples = self.estimator, self.store, self.store.samples()
        wild = screening.far_out(samples.X, samples.Y)
        # They may yet be a new region, or the first samples of a change.
        if (samples.times[wild] >= store.count - ECHOES).any() or self.watchdog.is_alert:
            self.review_at = store.count + ECHOES
            return
        self.review_at = _HINDSIGHT if store.count < _HINDSIGHT else math.inf
        if not len(wild) and _HINDSIGHT <= store.count == len(store) < 2 * _HINDSIGHT:
            errors = self._left_out(samples.X, samples.Y, store.count - 1 - samples.times)[0]
            wild = screening.badly_predicted(samples.X, samples.Y, errors, times=5.0)
            wild = wild[(wild < _UNJUDGED) & (np.abs(errors[wild]) > samples.Y.std(0)).any(axis=1)]
        if not len(wild):
            return
        _log.info("Dropped the samples %s as glitches", samples.times[wild])
        store.drop(wild)
        X = store.samples().X
        bank.limits = X[[-1, -1]]
        bank.widen(X.min(axis=0), X.max(axis=0))
        self._retune(0, store.count - 50)

    def _repeats(self, x: Array, y: list[float]) -> bool:
        """Whether a sample only repeats the last few, as at a set point with no noise.

        Learning thousands of those would pass for proof that the fit is exact everywhere.
        """
        store = self.store
        if not store.count or store.window is not None or store.forgetting < 1:
            return False
        last, d = store.table[store.end - 1].tolist(), store.n_inputs
        for target, before, record in zip(y, last[d:], self.schedule.records, strict=False):
            if abs(target - before) > (_SAME * record.spread or 2 * record.noise**0.5):
                self.repeats = 0
                return False
        low, high = self.estimator.limits
        same = not self.quarantine.held and (np.abs(x - last[:d]) <= _SAME * (high - low)).all()
        self.repeats = self.repeats + 1 if same else 0
        return self.repeats > _MOST_REPEATS

    def _learn(
        self, x: Array, y: list[float], features: Array, seen: Assessment, squares: list[float]
    ) -> None:
        bank, records = self.estimator, self.schedule.records
        self.watchdog.accept(squares)
        for output, square in enumerate(squares):
            records[output].observe(square)
        due = bank.add(features, y, seen)
        if (left := self.store.append(x.tolist(), y)) is not None:
            bank.n_samples -= float(left.weights[0])
            for _, part, _ in bank.live:
                part.slide(left, self.store)
        elif due:
            # A rule's α can wait a step, which spreads the solves. A fixed γ can't.
            for part in due if self.settings.fixed_gamma else due[:1]:
                part.renew()

    def _learn_afresh(self, x: Array, y: list[float]) -> None:
        """Learn the samples that were held and then this one, widening the limits as needed."""
        bank, held, self.quarantine.held = self.estimator, self.quarantine.held, []
        low, high = bank.limits
        if held or (np.maximum(low - x, x - high) > high - low).any():
            self.review_at = min(self.review_at, self.store.count + 2 * ECHOES)
        for place, target in [*((sample.x, sample.y) for sample in held), (x, y)]:
            if not bank.basis.holds(place.tolist()):
                bank.widen(place, place)
            features = bank.basis.at(place)
            seen = bank.assess(features, target)
            self._learn(place, target, features, seen, _squares(*seen[1:]))

    def _judge(self, suspicion: Suspicion) -> bool:
        """Discount the old data if a long run of large errors contradicts them."""
        samples = self.store.samples()
        with one_thread:
            deserved = suspicion.deserved_weight(samples)
        if deserved is None:
            return False
        output, start = suspicion.output, suspicion.start
        factor = min(deserved / samples.weights[samples.times < start].sum(), 0.01)
        self.store.discount(start, factor)
        _log.warning(
            "Output %d has changed since sample %d; older samples now weigh %.1g times as much",
            *(output, start, factor),
        )
        self.changes += 1
        self._retune(output, start)
        return True

    def _retune(self, first: int, since: int) -> None:
        """Rebuild every output from the store, which no longer holds what was learned."""
        self.watchdog.count = 0
        self.watchdog.settle()
        self.estimator.n_samples = float(self.store.samples().weights.sum())
        self.schedule.restart([index for index, _, _ in self.estimator.live], first, since)

    def _expect(self) -> None:
        """Tell the guards what the latest tunings found."""
        records = self.schedule.records
        self.quarantine.spread = [record.spread for record in records]
        if self.tube is not None:
            self.tube.expect(self.quarantine.spread)
        self.watchdog.least = [max(r.noise / 2, (0.003 * r.spread) ** 2) for r in records]

    def _extend(self, X: Array, Y: Array) -> None:
        self.schedule.job, self.quarantine.held = None, []
        self.watchdog.settle()
        earlier, bank, records = self.store.samples(), self.estimator, self.schedule.records
        self.store.extend(X, Y)
        bank.widen(*np.array([(column.min(), column.max()) for column in X.T]).T)
        for output, part in enumerate(list(bank.parts)):
            if self._outgrown(output, len(X)):
                self._tune_on_batch(output, earlier, X, Y)
            if bank.parts[output] is part:
                self._add_batch(part, X, Y, lambda _, part=part: part.alphas)  # type: ignore[misc]
                part.solve_all()
        ages = self.settings.ages(len(X))
        bank.n_samples *= self.settings.forgetting ** len(X)
        bank.n_samples += len(X) if ages is None else float(ages.sum())
        if self.store.window is not None:
            bank.n_samples = float(self.store.samples().weights.sum())
        bank.touch()
        self._expect()
        self.watchdog.usual = [record.noise for record in records]
        self.watchdog.recent = list(self.watchdog.usual)
        self.watchdog.count += len(X)
        if not len(earlier) and len(X) >= _SCREENED.start:
            self.review_at = math.inf

    def _outgrown(self, output: int, count: int) -> bool:
        """Whether a batch of `count` samples, which the store has, calls for tuning."""
        record, part = self.schedule.records[output], self.estimator.parts[output]
        if self.estimator.idle[output] or record.stale or self.store.count >= record.due_at:
            return True
        batch = self.store.samples(self.store.count - count)
        return part.squared_residuals(batch) > 2 * record.noise * batch.weights.sum()

    def _tune_on_batch(self, output: int, earlier: Samples, X: Array, Y: Array) -> None:
        """Tune at once, and sum the whole batch where a job in a loop would sum the store."""
        schedule, bank, store = self.schedule, self.estimator, self.store
        job, part = schedule.plan(output, Effort.BATCH, bank, store), bank.parts[output]
        job.run_until("sum", store, part)
        if len(earlier) and store.thinned:
            trial = copy.deepcopy(job)
            trial.run_until("done", store, part)
            if not schedule.improves(trial, bank, store):
                schedule.conclude(trial, part, bank, store)
                return
        if job.stage == "sum":
            job.successor.refactor(earlier)
            self._add_batch(job.successor, X, Y, lambda pilot: np.array([job.chosen_alpha(pilot)]))
            job.stage = "adjust"
            job.run_until("done", store, part)
        schedule.conclude(job, job.successor, bank, store)


def _squares(errors: list[float], leverages: list[float]) -> list[float]:
    return [error * error / (1 + leverages[i]) for i, error in enumerate(errors)]
