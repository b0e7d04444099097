"""Which output of a default model is tuned when, and how much work one update may do."""

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from .bank import Bank
from .estimator import Estimator
from .search import Effort
from .settings import Settings
from .store import Store
from .tuning import Tuning

_GROWTH = 1.5
# An output is retuned when its recent squared errors pass this multiple of its tuned noise.
_SURPRISE = 6.0
# Tuning's rough cost in microseconds: no piece is begun past the first in one update. For each
# output that varies, it earns the second at each update, and may save up to the third.
_SLICE, _INCOME, _SAVINGS = 2500.0, 80.0, 25_000.0


@dataclass
class Record:
    """What one output's last tuning found, and how well that has held since.

    Attributes:
        noise: The mean of error²/(1 + leverage) to expect.
        spread: The targets' standard deviation.
        theta: The tuned prior, if any.
        surprise: The recent mean of error²/(1 + leverage), over `noise`.
        tuned_at: The sample count then.
        due_at: The sample count at which enough is new to tune again.
        restart_at: The sample count from which the next tuning also starts from scratch.
        fresh_from: The sample count from which the growth of the data is measured.
        stale: Whether the estimator holds samples that have been discounted since.
    """

    noise: float
    spread: float = 0.0
    theta: Array | None = None
    surprise: float = 0.0
    tuned_at: float = 0.0
    due_at: float = math.inf
    restart_at: float = 25.0
    fresh_from: float = 0.0
    stale: bool = False

    def observe(self, square: float) -> None:
        ratio = square / self.noise
        self.surprise += 0.15 * ((ratio if ratio < 60 else 60.0) - self.surprise)

    def is_due(self, count: int) -> bool:
        """Whether to tune now. A surprise cuts the wait to a quarter, and to 40 samples at most."""
        if self.surprise > _SURPRISE:
            wait = min((self.due_at - self.tuned_at) / 4, 40) if self.due_at < math.inf else 0
            return count >= self.tuned_at + wait
        return count >= self.due_at

    def postpone(self, count: int, age: float, featureless: bool) -> None:
        """Note a tuning. An output with nothing to learn waits longer for the next."""
        if self.surprise > _SURPRISE and count - self.fresh_from > 600:
            # After a long calm, a surprise starts a new round of learning.
            self.fresh_from, self.restart_at = count - 20, count
        age = min(age, count - self.fresh_from)
        growth = _GROWTH**2 if featureless and age > 10 else _GROWTH
        self.surprise, self.tuned_at, self.stale = 1.0, count, False
        self.due_at = count + max((growth - 1) * age, 3)


@dataclass
class Schedule:
    """Runs one tuning at a time. It counts work and not time, so that results are repeatable.

    Attributes:
        records: Each output's last tuning.
        job: The tuning in progress.
        debt: Work that tuning has done beyond its income.
    """

    settings: Settings
    records: list[Record]
    job: Tuning | None = None
    debt: float = 0.0

    def work(self, bank: Bank, store: Store) -> bool:
        """Do a slice of tuning if one is due, and put what it finishes to use."""
        shares = len(bank.live) + 1
        if self.debt > 0:
            self.debt -= _INCOME * shares
        if self.job is None and (self.debt > _SAVINGS * shares or self._most_due(store) is None):
            return False
        spent, most = 0.0, min(900 + 250 * shares, _SLICE)
        with one_thread:
            while spent < most and (cost := self._piece(bank, store)):
                spent += cost
        self.debt += spent
        return True

    def restart(self, outputs: list[int], first: int, since: int) -> None:
        """Tune these outputs anew, `first` ahead of the rest, after a change at sample `since`."""
        self.job, self.debt = None, 0.0
        for output in outputs:
            record = self.records[output]
            record.stale, record.due_at, record.tuned_at = True, 0.0, -1.0 * (output == first)
            record.restart_at = since + 50.0

    def plan(self, output: int, effort: Effort, bank: Bank, store: Store) -> Tuning:
        record, origin = self.records[output], bank.parts[0].basis.center
        if effort > Effort.RESUME:
            record.restart_at = store.count + 2.0 * store.age
        return Tuning.start(self.settings, output, origin, store.samples(), record.theta, effort)

    def improves(self, job: Tuning, bank: Bank, store: Store) -> bool:
        """Whether to adopt a job's result. A thinned store knows less than the factor in use."""
        if not store.thinned or self.records[job.output].stale or bank.idle[job.output]:
            return True
        return not job.spread or job.successor.costs[0] < 0.98 * job.rival

    def conclude(self, job: Tuning, part: Estimator, bank: Bank, store: Store) -> None:
        """Put `part` to use for the job's output, and note what to expect of it."""
        self.job, record = None, self.records[job.output]
        bank.adopt(part, idle=not job.spread)
        resolution = max(self.settings.resolution(job.output), 1e-12 * abs(job.mean))
        record.noise = max(float(part.costs[0]) / part.n_samples, resolution**2)
        record.spread, record.theta = job.spread, job.theta if job.search else record.theta
        record.postpone(store.count, store.age, part.basis.n_features == 1)
        record.due_at = record.due_at if job.spread else math.inf

    def _most_due(self, store: Store) -> int | None:
        chosen, records = None, self.records
        for output, record in enumerate(records):
            if record.is_due(store.count) and (
                chosen is None or record.tuned_at < records[chosen].tuned_at
            ):
                chosen = output
        return chosen

    def _piece(self, bank: Bank, store: Store) -> float:
        """Do the next piece of work. Returns its rough cost, or 0 if there is none."""
        if self.job is not None and self.job.stage != "done":
            return self.job.advance(store, bank.parts[self.job.output])
        if self.job is not None:
            return self._finish(self.job, bank, store)
        if (output := self._most_due(store)) is None:
            return 0.0
        effort = Effort.RESTART if store.count >= self.records[output].restart_at else Effort.RESUME
        self.job = self.plan(output, effort, bank, store)
        return 350 + len(store) * (4 + store.n_inputs) / 20

    def _finish(self, job: Tuning, bank: Bank, store: Store) -> float:
        """Bring the job's estimator up to date with the samples that came while it ran."""
        part, late = job.successor, store.samples(job.cursor if job.spread else np.inf)
        if not self.improves(job, bank, store):
            part = bank.parts[job.output]
        elif store.slid and job.spread:
            part.refactor(store.samples())
            part.solve_all()
        else:
            for x, y in zip(late.X, part.targets(late.Y).tolist(), strict=True):
                part.learn(part.basis.at(x), y)
        self.conclude(job, part, bank, store)
        return 400.0 + 30 * len(late)
