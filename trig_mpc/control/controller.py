"""`LearningMPC`: a do-mpc controller that learns its model's error."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from time import perf_counter
from typing import Any

import numpy as np

from .._arrays import Array
from .._threads import one_thread
from ..model.calibrated import Calibrated
from ..model.radius import TubeSpec
from ..model.ridge import TrigRidge
from . import logs, memory, warm_start
from .affine import AffineTerm
from .arguments import check_settings, finite_vector, vector
from .certified_planner import CertifiedPlanner
from .dynamics import Dynamics
from .history import Record
from .interface import MpcInterface
from .mismatch import Mismatch, Sample
from .planner import Outcome, Planner
from .problem import Problem
from .quantities import Quantities
from .report import Report, report
from .selection import select
from .step import Plan, Status, Step
from .transitions import Transitions, usable

logger = logging.getLogger(__name__)

_DEFAULT_TUBE = Calibrated()
_GRAVITY = list(Status)
_UNTRUSTED = frozenset([Status.OUTLIER, Status.SOLVER_FAILED, Status.TIMED_OUT])


class LearningMPC(MpcInterface):
    """Wraps a do-mpc MPC so that it learns its model's error, keeps margins, and steps faster.

    Args:
        mpc: A `do_mpc.controller.MPC` after `setup()`. It is read, and never modified.
        inputs: The variables that the error depends on: names of states, inputs, `_tvp` or `_p`,
            as a list or as `{name: (low, high)}`. By default all states and inputs.
        outputs: The states whose equations are wrong. By default all.
        tube: How to size the margins. None learns without them.
        learner: A `TrigRidge` that you configured or trained, with its own tube. It goes on
            learning in place.
        time_budget: Seconds that a step may take before it follows the last plan instead. A
            step with no plan to follow, such as the first, has no budget.
        max_blind_steps: How many readings in a row may hold NaN before `make_step` raises.
        history: How many steps `data` and `history` keep.

    Attributes:
        learning: Set it to False to freeze what was learned.
        last: The last `Step`, or None before the first.
        counts: How often each `Status` has occurred.
        data: The recent steps as a do-mpc `MPCData`, predictions included.
    """

    def __init__(
        self,
        mpc: Any,
        *,
        inputs: Sequence[str] | Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        tube: TubeSpec | None = _DEFAULT_TUBE,
        learner: TrigRidge | None = None,
        time_budget: float | None = None,
        max_blind_steps: int = 5,
        history: int = 10_000,
    ) -> None:
        own_tube = tube is not None and tube is not _DEFAULT_TUBE
        check_settings(tube, own_tube, learner, time_budget, max_blind_steps, history)
        problem = Problem(mpc)
        super().__init__(problem, history)
        self._dynamics = dynamics = Dynamics(problem)
        self._quantities = quantities = Quantities(problem)
        selection = select(problem, quantities.box(), inputs, outputs, tube, learner)
        self._mismatch = mismatch = Mismatch(problem, selection)
        self._transitions = Transitions(dynamics, mismatch, quantities)
        self._memory = memory.Memory(problem, dynamics, quantities, mismatch, self._transitions)

        parts = quantities, mismatch, AffineTerm(problem, dynamics, mismatch)
        margins = tube is not None and mismatch.learner.tube is not None
        planner = Planner(problem, *parts, margins=margins, time_budget=time_budget)
        self._certifier = None
        if mismatch.certified and margins:
            self._certifier = CertifiedPlanner(
                problem, dynamics, *parts, self._transitions, planner, time_budget
            )
        self._planner = self._certifier or planner

        self._budget = np.inf if time_budget is None else time_budget
        self._max_blind_steps, self._first_u = max_blind_steps, self._u0.array()
        self._stage_times = problem.t_step * np.arange(problem.layout.horizon + 1)
        self._given = np.append(problem.layout.tvp[0], problem.layout.p[0])
        self.learning = True
        self.last: Step | None = None
        self.counts: Counter[Status] = Counter()
        self._unlearned: Sample | None = None
        self._prepared: Array | None = None
        self._events: set[Status] = set()

    def make_step(self, x: Any = None, u_applied: Any = None, *, x0: Any = None) -> Array:
        """Learn from the last move, tighten the limits, and solve.

        Args:
            x: (n_x,) or (n_x, 1) the measured state.
            u_applied: The input that the plant really got in the last step, if it differed.
            x0: do-mpc's name for `x`.

        Returns:
            (n_u, 1) the input: always finite, and within its bounds.
        """
        started = perf_counter()
        if (x is None) == (x0 is None):
            raise TypeError("make_step needs the measured state once, as x or as x0")
        reading, finite = self._reading(x0 if x is None else x)
        p = self._parameters(u_applied)
        with one_thread:
            x = self._read(reading, finite)
            self._learn()
            return self._step(reading, x, p, started, again=False)

    def prepare(self, u_applied: Any = None) -> None:
        """Do the next step's work before its measurement arrives, for the predicted state."""
        started = perf_counter()
        p = self._parameters(u_applied)
        self._learn()
        if self._transitions.point is not None:
            p[: self.model.n_x] = self._transitions.expected()
            self._planner.plan(p, started + self._budget)
            self._prepared = p

    def feedback(self, x: Any) -> Array:
        """Correct the prepared plan for the measured state. The next `prepare` learns from it."""
        if self._prepared is None:
            return self.make_step(x)
        started = perf_counter()
        reading, finite = self._reading(x)
        self._quantities.read_bounds()
        x = self._read(reading, finite)
        return self._step(reading, x, self._prepared, started, again=True)

    def _reading(self, x0: Any) -> tuple[Array, bool]:
        reading = vector(x0, "x0", self._problem.variables.states)
        if usable(reading).all():
            return reading, True
        if self._transitions.point is None:
            raise ValueError("x0 holds NaN or infinity in the first step; start from a reading")
        if self._transitions.blind_steps >= self._max_blind_steps:
            raise ValueError(
                f"x0 holds NaN or infinity after {self._max_blind_steps} such steps in a row; "
                "restore the sensor, then call reset()"
            )
        return reading, False

    def _parameters(self, u_applied: Any) -> Array:
        """do-mpc's parameters for this step. All that can raise comes before any change."""
        names = self._problem.variables.inputs
        u = self._u0.array() if u_applied is None else finite_vector(u_applied, "u_applied", names)
        self._quantities.read_bounds()
        p = self._problem.parameters(self._t.copy(), self._x0.array(), u)
        if u_applied is not None:
            self._u0.set(u)
            if self._transitions.point is not None:
                self._events.add(self._transitions.applied(u))
                self.data.correct_input(u)
        return p

    def _read(self, reading: Array, finite: bool) -> Array:
        self._learn()
        x, self._unlearned, noticed = self._transitions.read(reading, finite)
        self._events.add(noticed)
        if noticed is Status.OUTLIER and self._certifier:
            self._certifier.dropped()
        if self._unlearned is None or not self.learning:
            self._mismatch.interrupt()
        return x

    def _learn(self) -> None:
        sample, self._unlearned = self._unlearned, None
        if sample is None:
            return
        if self._certifier:
            self._certifier.observe(sample.point[None], sample.target[None], learned=self.learning)
        if self.learning:
            if self._mismatch.learn(sample):
                self._events.add(Status.PLANT_CHANGED)
            if share := self._mismatch.share:
                size = self._quantities.size[: self.model.n_x]
                slope = self._dynamics.at(sample.inner, sample.point).parameter[0]
                share.observe(slope / size[:, None], sample.target / size)

    def _step(self, reading: Array, x: Array, p: Array, started: float, *, again: bool) -> Array:
        learned, events = perf_counter(), self._events
        p[: len(x)] = x
        outcome = self._planner.plan(p, started + self._budget, again=again)
        self._planner.advance()
        u = self._quantities.admissible(outcome.u, self._u0.array())
        events.add(outcome.status)
        events.discard(Status.OK)
        if events.isdisjoint(_UNTRUSTED):
            self._quantities.widen(outcome.table)
        point = np.concatenate([x, u, p[self._given]])
        inner = outcome.w[self._dynamics.edge_inner[0]]
        self._transitions.moved(point, inner, as_planned=outcome.solver != "none")
        self.last = self._summary(u, outcome, started, learned)
        self.data.append(Record(self.last, reading, u, outcome.w, p))
        self._x0.set(x)
        self._u0.set(u)
        self._t, self._prepared, self._events = self._t + self._problem.t_step, None, set()
        return u[:, None].copy()

    def _summary(self, u: Array, outcome: Outcome, started: float, learned: float) -> Step:
        quantities, table = self._quantities, outcome.table
        times = self._t + self._stage_times
        plan = Plan(times, table[:, : quantities.n_x], table[:-1, quantities.inputs])
        events = tuple(sorted(self._events, key=_GRAVITY.index))
        for status in events or (Status.OK,):
            self.counts[status] += 1
        if events:
            logger.info("t = %g: %s", times[0], ", ".join(events))
        margins = quantities.margins(table, outcome.margins, outcome.tube)
        tube, now = self._planner.tube_seconds, perf_counter()
        timings = {"learn": learned - started, "tube": tube, "solve": now - learned - tube}
        timings["total"] = now - started
        how = outcome.solver, timings, outcome.certified, outcome.reason
        return Step(u[:, None].copy(), events, plan, outcome.tube, *how, margins)

    def fit(self, x: Any, u: Any = None, *, tvp: Any = None, p: Any = None) -> "LearningMPC":
        """Start the learner afresh from logged runs.

        Args:
            x: (T + 1, n_x) states; or a do-mpc `Data`; or a list of runs, each a `Data`, a pair
                `(x, u)`, or an array with its inputs at the same place in the list `u`.
            u: (T, n_u) inputs.
            tvp: (T, n_tvp), needed with arrays if the model's step or `inputs` uses any.
            p: (n_p,) or (T, n_p). By default the controller's first scenario.
        """
        log, z = {"x": x, "u": u, "tvp": tvp, "p": p}, self._z0.array()
        inputs = self._mismatch.inputs
        points, inner, targets = logs.samples(self._problem, self._dynamics, inputs, z, **log)
        self._mismatch.fit(points, inner, targets)
        self._transitions.peak = np.abs(targets).max(axis=0)
        if self._certifier:
            self._certifier.refitted(points, targets)
        self._unlearned = self._prepared = None
        return self

    def reset(self, t0: float = 0) -> None:
        """Begin an episode: restart the clock, keep what was learned, and ignore the jump."""
        self.t0 = t0
        self._learn()
        self._transitions.restart()
        self._mismatch.interrupt()
        self._u0.set(self._first_u)
        self._prepared, self._events = None, set()
        self._planner.restart(warm_start.stock_guess(self._problem))

    def reset_history(self) -> None:
        """Clear `data`, `history` and `counts`, and begin an episode at time zero."""
        self.reset()
        self.data.init_storage()
        self.counts.clear()

    def set_initial_guess(self) -> None:
        """Start the next solve from `x0`, `u0` and `z0`."""
        point = (held.array() for held in (self._x0, self._u0, self._z0))
        self._prepared = None
        self._planner.restart(warm_start.constant_guess(self._problem, *point))

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that was learned to `path`, atomically. `TrigRidge.load` reads it too."""
        self._learn()
        state = self._memory.state() | {"doubt": self._certifier and self._certifier.doubt}
        self.learner.save(path, extras={memory.KEY: state})

    @classmethod
    def load(cls, path: str | PathLike[str], mpc: Any, **settings: Any) -> "LearningMPC":
        """Wrap `mpc` with what `save` wrote. It goes on as the original would after `reset()`.

        `mpc` must have the same model and step. Its cost, limits and horizon may differ.
        `settings` are the constructor's, without `inputs`, `outputs` and `learner`.
        """
        learner, extras = TrigRidge.load_with_extras(path)
        if (state := extras.get(memory.KEY)) is None:
            raise ValueError("path holds a learner alone; use learner=TrigRidge.load(path)")
        names = {"inputs": state["inputs"], "outputs": state["outputs"]}
        controller = cls(mpc, learner=learner, **names, **settings)
        controller._memory.restore(state)
        if controller._certifier:
            controller._certifier.doubt = state["doubt"]
        return controller

    def report(self) -> Report:
        """Step times, statuses, what learning has gained, and the last plan's margins, as text."""
        states, recent = self._problem.variables.states, self._mismatch.recent
        return report(self.history, self.counts, self.learner.n_samples, states, recent)

    @property
    def learner(self) -> TrigRidge:
        """The model of x⁺ − F(x, u), from `input_names` to `output_names`."""
        return self._mismatch.learner

    @property
    def input_names(self) -> tuple[str, ...]:
        """The learner's inputs, in order."""
        return self._mismatch.input_names

    @property
    def output_names(self) -> tuple[str, ...]:
        """The learner's outputs, in order."""
        return self._mismatch.output_names

    def __repr__(self) -> str:
        return (
            f"LearningMPC({', '.join(self.input_names)} -> {', '.join(self.output_names)}; "
            f"{self.learner.n_samples} samples, t={self._t[0]:g})"
        )
