"""`LearningMPC`: a do-mpc controller that learns its model's error."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from time import perf_counter
from typing import Any

import numpy as np
from do_mpc.data import save_results

from .._arrays import Array, require_finite
from ..model.calibrated import Calibrated
from ..model.certified import Certified
from ..model.radius import TubeSpec
from ..model.ridge import TrigRidge
from . import logs, warm_start
from .affine import AffineTerm
from .arguments import check_settings, vector
from .certified_planner import CertifiedPlanner
from .dynamics import Dynamics
from .history import LiveData, Record
from .mismatch import Mismatch
from .planner import Outcome, Planner
from .problem import Problem, flat
from .quantities import Quantities
from .report import Accuracy, Report, report
from .step import Plan, Status, Step
from .transitions import Sample, Transitions

logger = logging.getLogger(__name__)

_DEFAULT_TUBE = Calibrated()
_GRAVITY = list(Status)


class LearningMPC:
    """Wraps a do-mpc MPC so that it learns its model's error, keeps margins, and steps faster.

    Args:
        mpc: A `do_mpc.controller.MPC` after `setup()`. It is read, and never modified.
        inputs: The variables that the error depends on: names of states, inputs, `_tvp` or `_p`,
            as a list or as `{name: (low, high)}`. By default all states and inputs.
        outputs: The states whose equations are wrong. By default all.
        tube: How to size the margins. None learns without them.
        learner: A `TrigRidge` that you configured or trained, with its own tube. It goes on
            learning in place.
        time_budget: Seconds that a step may take before it follows the last plan instead. The
            first step of an episode has no plan to follow, and no budget.
        max_blind_steps: How many readings in a row may hold NaN before `make_step` raises.
        history: How many steps `data` and `history` keep.

    Attributes:
        learning: Set it to False to freeze what was learned.
        last: The last `Step`, or None before the first.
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
        self._problem = problem = Problem(mpc)
        self._dynamics = dynamics = Dynamics(problem)
        self._quantities = quantities = Quantities(problem)
        box = quantities.box()
        self._mismatch = mismatch = Mismatch(problem, box, inputs, outputs, tube, learner)
        term = AffineTerm(problem, dynamics, mismatch)
        margins = tube is not None and mismatch.learner.tube is not None
        planner = Planner(
            problem, quantities, mismatch, term, margins=margins, time_budget=time_budget
        )
        certified = isinstance(mismatch.learner.tube, Certified)
        self._transitions = Transitions(dynamics, mismatch, quantities, screen=not certified)
        self._planner: Planner | CertifiedPlanner = planner
        if certified:
            self._planner = CertifiedPlanner(
                problem,
                dynamics,
                quantities,
                mismatch,
                term,
                self._transitions,
                planner,
                time_budget,
            )
        self._budget = np.inf if time_budget is None else time_budget
        self._max_blind_steps = max_blind_steps
        self._stage_times = problem.t_step * np.arange(problem.layout.horizon + 1)

        self.mpc, self.model, self.data = mpc, mpc.model, LiveData(problem, history)
        self.learning = True
        self.last: Step | None = None
        self.counts: Counter[Status] = Counter()
        self._x, self._u, self._z = flat(mpc.x0), flat(mpc.u0), flat(mpc.z0)
        self._t, self._first_u = flat(mpc.t0), self._u
        self._unlearned: Sample | None = None
        self._prepared: Array | None = None
        self._events: set[Status] = set()

    def make_step(self, x0: Any, u_applied: Any = None) -> Array:
        """Learn from the last move, tighten the limits, and solve.

        Args:
            x0: (n_x,) or (n_x, 1) the measured state.
            u_applied: The input that the plant really got in the last step, if it differed.

        Returns:
            (n_u, 1) the input: always finite, and within its bounds.
        """
        started = perf_counter()
        reading, finite = self._reading(x0)
        p = self._parameters(u_applied)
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

    def feedback(self, x0: Any) -> Array:
        """Correct the prepared plan for the measured state. The next `prepare` learns from it."""
        if self._prepared is None:
            return self.make_step(x0)
        started = perf_counter()
        reading, finite = self._reading(x0)
        self._quantities.read_bounds()
        x = self._read(reading, finite)
        return self._step(reading, x, self._prepared, started, again=True)

    def _reading(self, x0: Any) -> tuple[Array, bool]:
        reading = vector(x0, "x0", self._problem.variables.states)
        if np.isfinite(reading).all():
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
        u = self._u
        if u_applied is not None:
            u = vector(u_applied, "u_applied", self._problem.variables.inputs)
            require_finite(u, "u_applied")
        self._quantities.read_bounds()
        p = self._problem.parameters(self._t.copy(), self._x, u)
        self._u, point = u, self._transitions.point
        inputs = self._quantities.inputs
        if point is not None and u_applied is not None:
            if (np.abs(u - point[inputs]) > 1e-6 * self._quantities.size[inputs]).any():
                self._events.add(Status.INPUT_DIFFERED)
            point[inputs] = u
            self.data.correct_input(u)
        return p

    def _read(self, reading: Array, finite: bool) -> Array:
        self._learn()
        x, self._unlearned, noticed = self._transitions.read(reading, finite)
        self._events.add(noticed)
        return x

    def _learn(self) -> None:
        sample, self._unlearned = self._unlearned, None
        if sample is not None and isinstance(self._planner, CertifiedPlanner):
            self._planner.observe(sample.point[None], sample.target[None], learned=self.learning)
        if sample is not None and self.learning:
            self._mismatch.learn(sample.point, sample.target)
            if share := self._mismatch.share:
                size = self._quantities.size[: self.model.n_x]
                slope = self._dynamics.at(sample.inner, sample.point).parameter[0]
                share.observe(slope / size[:, None], sample.target / size)
            if self.learner.last_update.change:
                self._events.add(Status.PLANT_CHANGED)

    def _step(self, reading: Array, x: Array, p: Array, started: float, *, again: bool) -> Array:
        layout, quantities, learned = self._problem.layout, self._quantities, perf_counter()
        p[: len(x)] = x
        outcome = self._planner.plan(p, started + self._budget, again=again)
        self._planner.advance()
        u = quantities.admissible(outcome.u, self._u)
        events = self._events - {Status.OK} | {outcome.status} - {Status.OK}
        if not events & {Status.OUTLIER, Status.SOLVER_FAILED, Status.TIMED_OUT}:
            quantities.widen(outcome.table)
        point = np.concatenate([x, u, p[layout.tvp[0]], p[layout.p[0]]])
        self._transitions.moved(point, outcome.w[self._dynamics.edge_inner[0]])
        self.last = self._report(u, outcome, events, started, learned)
        self.data.append(Record(self.last, reading, u, outcome.w, p))
        self._x, self._u, self._t = x, u, self._t + self._problem.t_step
        self._prepared, self._events = None, set()
        return u[:, None].copy()

    def _report(
        self, u: Array, outcome: Outcome, events: set[Status], started: float, learned: float
    ) -> Step:
        quantities, table = self._quantities, outcome.table
        plan = Plan(
            self._t + self._stage_times, table[:, : quantities.n_x], table[:-1, quantities.inputs]
        )
        ordered = tuple(sorted(events, key=_GRAVITY.index))
        self.counts.update(ordered or (Status.OK,))
        if ordered:
            logger.info("t = %g: %s", self._t[0], ", ".join(ordered))
        tube, now = self._planner.tube_seconds, perf_counter()
        timings = {"learn": learned - started, "tube": tube, "solve": now - learned - tube}
        timings["total"] = now - started
        return Step(
            u[:, None].copy(),
            ordered,
            plan,
            outcome.tube,
            outcome.solver,
            timings,
            outcome.certified,
            outcome.reason,
            quantities.margins(table, outcome.margins, outcome.tube),
        )

    def fit(self, x: Any, u: Any = None, *, tvp: Any = None, p: Any = None) -> "LearningMPC":
        """Start the learner afresh from logged runs.

        Args:
            x: (T + 1, n_x) states; or a do-mpc `Data`; or a list of runs, each a `Data`, a pair
                `(x, u)`, or an array with its inputs at the same place in the list `u`.
            u: (T, n_u) inputs.
            tvp: (T, n_tvp), needed with arrays if the model's step or `inputs` uses any.
            p: (n_p,) or (T, n_p). By default the controller's first scenario.
        """
        inputs, log = self._mismatch.inputs, {"x": x, "u": u, "tvp": tvp, "p": p}
        samples = logs.samples(self._problem, self._dynamics, inputs, self._z, **log)
        self._mismatch.fit(*samples)
        if isinstance(self._planner, CertifiedPlanner):
            self._planner.refitted(*samples)
        self._unlearned = self._prepared = None
        return self

    def reset(self, t0: float = 0) -> None:
        """Begin an episode: restart the clock, keep what was learned, learn nothing from the jump."""
        self.t0 = t0
        self._learn()
        self._transitions.restart()
        self._u, self._events = self._first_u, set()
        self._planner.restart(warm_start.stock_guess(self._problem))

    def set_initial_guess(self) -> None:
        """Start the next solve from `x0`, `u0` and `z0`."""
        self._prepared = None
        self._planner.restart(warm_start.constant_guess(self._problem, self._x, self._u, self._z))

    def reset_history(self) -> None:
        """Clear `data` and `history`, and begin an episode at time zero."""
        self.reset()
        self.data.init_storage()
        self.counts.clear()

    def report(self) -> Report:
        """Step times, statuses, what learning has gained, and the last plan's margins, as text."""
        recent = np.reshape(self._mismatch.recent, (-1, 2, self.model.n_x))
        errors = (
            np.sqrt((recent**2).mean(axis=0)) if len(recent) else np.full(recent.shape[1:], np.nan)
        )
        accuracy = Accuracy(self._problem.variables.states, *errors)
        return report(self.history, self.counts, self.learner.n_samples, accuracy)

    def __repr__(self) -> str:
        return (
            f"LearningMPC({', '.join(self.input_names)} -> {', '.join(self.output_names)}; "
            f"{self.learner.n_samples} samples, t={self._t[0]:g})"
        )

    def save_results(
        self,
        others: Sequence[Any] = (),
        result_name: str = "results",
        result_path: str | PathLike[str] = "./results/",
        overwrite: bool = False,
    ) -> None:
        """do-mpc's `save_results`, for this controller (under `"mpc"`) and the `others`."""
        saved = [self.data.as_mpc(), *(other for other in others if other is not self)]
        save_results(saved, result_name, f"{result_path}/", overwrite)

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

    @property
    def history(self) -> list[Step]:
        """The recent steps, oldest first."""
        return [record.step for record in self.data.records]

    @property
    def bounds(self) -> Any:
        """The wrapped MPC's `bounds`. A change through either holds from the next step."""
        return self.mpc.bounds

    @property
    def x0(self) -> Any:
        return self.model.x(self._x)

    @x0.setter
    def x0(self, value: Any) -> None:
        self._x = vector(value, "x0", self._problem.variables.states)

    @property
    def u0(self) -> Any:
        return self.model.u(self._u)

    @u0.setter
    def u0(self, value: Any) -> None:
        self._u = vector(value, "u0", self._problem.variables.inputs)

    @property
    def t0(self) -> Array:
        return self._t

    @t0.setter
    def t0(self, value: Any) -> None:
        self._t, self._prepared = vector(value, "t0", ("t",)), None
