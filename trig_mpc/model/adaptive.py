"""Learning with no basis given: the model tunes itself, and looks out for glitches and changes."""

import copy
import logging
import math
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .bank import Bank
from .basis import TrigBasis
from .estimator import Assessment, Estimator
from .factor import Factor
from .learner import Learner, Outcome
from .schedule import Record
from .settings import Settings
from .store import Samples, Store
from .tuning import Tuning
from .watchdog import WILD, Watchdog

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())

# Tuning's rough cost in microseconds: the most in one update, and for each output that varies,
# the most on average and the most that may be saved up.
_SLICE, _INCOME, _SAVINGS = 2300.0, 80.0, 25_000.0


@dataclass
class AdaptiveLearner(Learner[Bank]):
    """A ridge model whose frequencies and spectra follow the data.

    Attributes:
        records: Each output's last tuning.
        held: Wild samples that wait for the next to bear them out: x, y, errors, worst output.
        job: The tuning in progress.
        debt: Work that tuning has done beyond its income.
        changes: The number of sudden changes noticed.
    """

    watchdog: Watchdog
    records: list[Record]
    held: list[tuple[Array, Array, list[float], int]] = field(default_factory=list)
    job: Tuning | None = None
    debt: float = 0.0
    changes: int = 0

    @classmethod
    def start(cls, settings: Settings, x: Array, y: Array) -> "AdaptiveLearner":
        """A learner that predicts a constant, laid out around the first sample."""
        d, m = len(x), len(y)
        basis = TrigBasis.tuned(np.zeros((0, d)), x.copy(), np.ones(1), np.zeros(0, np.intp))
        parts = []
        for output in range(m):
            factor = Factor.empty(1, 1, settings.forgetting)
            factor.append(np.ones(1), y[output])
            parts.append(Estimator(basis, factor, y[[output]], settings.fixed_gamma, output))
            parts[-1].solve(0, 1.0)
        bank = Bank(parts, [True] * m, np.array([x, x]))
        store = Store.empty(d, m, settings.forgetting, settings.window)
        tube = settings.tube and settings.tube.start(m)
        watchdog = Watchdog([0.0] * m, [math.inf] * m, [0.0] * m)
        return cls(settings, bank, store, tube, watchdog, [Record() for _ in range(m)])

    def update(self, x: Array, y: Array, features: Array) -> Outcome:
        assessment = _, errors, leverages = self.estimator.assess(features, y.tolist())
        ratios = self.watchdog.ratios(errors, leverages)
        worst = max(ratios)
        glitch = (worst > WILD or bool(self.held)) and self._holds(x, y, errors, ratios)
        if not self.store.count:
            errors = y.tolist()  # Before any data the prediction is zero.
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
                self._release()
                self._accept(x, y)
            else:
                self._accept(x, y, features, assessment)
            change = alarm is not None and self._judge(alarm)
        return errors, leverages, missed, glitch, change, self._tune()

    def extend(self, X: Array, Y: Array) -> None:
        self.job, self.held, self.watchdog.run = None, [], None
        earlier, bank = self.store.samples(), self.estimator
        self.store.extend(X, Y)
        bank.widen(X.min(axis=0), X.max(axis=0))
        for output, record in enumerate(self.records):
            part = bank.parts[output]
            if not len(earlier) or self._outgrown(record, part, bank.idle[output], len(X)):
                self._tune_on_batch(output, earlier, X, Y)
            if self.estimator.parts[output] is part:
                self._add_batch(part, X, Y, lambda _, part=part: part.alphas)
                part.solve_all()
        ages = self.settings.ages(len(X))
        added = len(X) if ages is None else float(ages.sum())
        self.estimator.n_samples = bank.n_samples * self.settings.forgetting ** len(X) + added
        if self.store.window is not None:
            self.estimator.n_samples = float(self.store.samples().weights.sum())
        self.estimator.touch()
        self.watchdog.usual = [record.noise for record in self.records]
        self.watchdog.count += len(X)
        self._calibrate(X, Y)

    def _tune_on_batch(self, output: int, earlier: Samples, X: Array, Y: Array) -> None:
        """Tune at once, and sum the whole batch where a job in a loop would sum the store."""
        job, part = self._plan(output, 2), self.estimator.parts[output]
        job.run_until("sum", self.store, part)
        if len(earlier) and self.store.thinned:
            trial = copy.deepcopy(job)
            trial.run_until("done", self.store, part)
            if not self._improves(trial):
                self._conclude(trial, part)
                return
        assert job.successor is not None
        job.successor.refactor(earlier)
        self._add_batch(job.successor, X, Y, lambda pilot: np.array([job.chosen_alpha(pilot)]))
        job.stage = "adjust"
        job.run_until("done", self.store, part)
        self._conclude(job, job.successor)

    def _outgrown(self, record: Record, part: Estimator, idle: bool, count: int) -> bool:
        """Whether a batch of `count` samples, which the store has, calls for tuning."""
        if idle or record.stale or self.store.count >= record.due_at:
            return True
        batch = self.store.samples(self.store.count - count)
        return part.squared_residuals(batch) > 2 * record.noise * batch.weights.sum()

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
            waits = self.watchdog.suspects(x, errors, ratios, self.store.samples())
        if waits:
            self.held.append((x.copy(), y.copy(), errors, output))
        return waits

    def _release(self) -> None:
        """Learn the held samples after all."""
        if (run := self.watchdog.run) is not None:
            run.starts = [min(start, self.store.count) for start in run.starts]
        for x, y, _, _ in self.held:
            self._accept(x, y)
        self.held = []

    def _accept(
        self, x: Array, y: Array, features: Array | None = None, seen: Assessment | None = None
    ) -> None:
        """Learn a sample, whose features and assessment may be known already."""
        place, targets = x.tolist(), y.tolist()
        bank = self.estimator
        if not bank.basis.holds(place):
            bank.widen(x, x)
            seen = None
        if features is None or seen is None:
            features = bank.basis.at(x)
            seen = bank.assess(features, targets)
        squares = [e * e / (1 + v) for e, v in zip(seen[1], seen[2], strict=True)]
        self.watchdog.accept(squares)
        for record, square in zip(self.records, squares, strict=True):
            record.observe(square)
        due = bank.add(features, y, seen)
        if (left := self.store.append(place, targets)) is not None:
            bank.n_samples -= float(left.weights[0])
            for _, part, _ in bank.live:
                part.slide(left, self.store)
        else:
            # A rule's α can wait a step, which spreads the solves. A fixed γ can't.
            for part in due if self.settings.fixed_gamma else due[:1]:
                part.renew()

    def _judge(self, output: int) -> bool:
        """Discount the old data if a long run of large errors contradicts them."""
        samples = self.store.samples()
        verdict = self.watchdog.verdict(output, samples)
        if verdict is None:
            return False
        start, deserved = verdict
        factor = min(deserved / samples.weights[samples.times < start].sum(), 0.01)
        self.store.discount(start, factor)
        _log.warning(
            "Output %d has changed since sample %d; older samples now weigh %.1g times as much",
            *(output, start, factor),
        )
        self.changes += 1
        self.job, self.debt, self.watchdog.count = None, 0.0, 0
        self.estimator.n_samples = float(self.store.samples().weights.sum())
        for index, _, _ in self.estimator.live:
            record = self.records[index]
            record.stale, record.due_at, record.tuned_at = True, 0.0, -1.0 * (index == output)
            record.restart_at = start + 50.0
        return True

    def _tune(self) -> bool:
        """Do a slice of tuning if one is due. Counting work, not time, keeps results repeatable."""
        shares = len(self.estimator.live) + 1
        self.debt = max(self.debt - _INCOME * shares, 0.0)
        spent = 0.0
        while spent < min(1000 + 250 * shares, _SLICE):
            if self.job is None:
                output = self._most_due() if self.debt < _SAVINGS * shares else None
                if output is None:
                    break
                self.job = self._plan(
                    output, int(self.store.count >= self.records[output].restart_at)
                )
                spent += 200 + len(self.store) / 4
            elif self.job.stage != "done":
                spent += self.job.advance(self.store, self.estimator.parts[self.job.output])
            else:
                spent += self._finish(self.job)
        self.debt += spent
        return spent > 0

    def _most_due(self) -> int | None:
        count, records = self.store.count, self.records
        due = [i for i, record in enumerate(records) if record.is_due(count)]
        return min(due, key=lambda i: records[i].tuned_at) if due else None

    def _plan(self, output: int, effort: int) -> Tuning:
        record, origin = self.records[output], self.estimator.basis.center
        if effort:
            record.restart_at = self.store.count + 2.0 * self.store.age
        return Tuning.start(
            self.settings, output, origin, self.store.samples(), record.theta, effort
        )

    def _finish(self, job: Tuning) -> float:
        """Bring the job's estimator up to date and put it to use. Returns the rough cost."""
        assert job.successor is not None
        part, late = job.successor, self.store.samples(job.cursor)
        if not self._improves(job):
            part = self.estimator.parts[job.output]
        elif self.store.slid:
            part.refactor(self.store.samples())
            part.solve_all()
        else:
            for x, y in zip(late.X, part.targets(late.Y), strict=True):
                features = part.basis.at(x)
                if part.add(features, y, part.assess(features, y.tolist())):
                    part.renew()
        self._conclude(job, part)
        return 250.0 + 25 * len(late)

    def _improves(self, job: Tuning) -> bool:
        """Whether to adopt a job's result. A thinned store knows less than the factor in use."""
        if not self.store.thinned or self.records[job.output].stale:
            return True
        assert job.successor is not None
        return self.estimator.idle[job.output] or job.successor.costs[0] < 0.98 * job.rival

    def _conclude(self, job: Tuning, part: Estimator) -> None:
        record, output, idle = self.records[job.output], job.output, not job.spread
        self.job, self.estimator = None, self.estimator.with_part(output, part, idle)
        floor = np.broadcast_to(getattr(self.settings.tube, "floor", 0.0), len(self.records))
        resolution = max(floor[output], 1e-12 * abs(job.mean), 1e-100)
        record.theta = record.theta if job.theta is None else job.theta
        record.noise = max(float(part.costs[0]) / part.n_samples, resolution**2)
        record.postpone(self.store.count, self.store.age, part.basis.n_features == 1)
        record.due_at = math.inf if idle else record.due_at
        self.watchdog.spread[output] = job.spread
        self.watchdog.least[output] = max(record.noise / 2, (0.003 * job.spread) ** 2)
