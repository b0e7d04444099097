"""One plan: linearise the learned term, tighten the limits, solve."""

from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from ..tubes.propagation import Propagator
from ..tubes.tube import Sources, Tube
from . import warm_start
from .affine import AffineTerm
from .mismatch import Mismatch
from .problem import Problem
from .quantities import Quantities
from .solver import Iterate, Solution, Solver
from .step import Status

MAX_RELINEARISATIONS = 2
# Before any data, the model is taken to be wrong by this share of its largest planned move.
_FIRST_GUESS = 0.2


class Outcome(NamedTuple):
    """A planner's answer.

    Attributes:
        u: (n_u,) the input to apply; the controller clips it to its bounds.
        w: The plan's decision vector.
        table: (N + 1, Q) its quantities.
        margins: (N + 1, Q) how far their limits were tightened.
    """

    u: Array
    w: Array
    table: Array
    margins: Array
    tube: Tube | None
    status: Status
    solver: str
    certified: bool = False
    reason: str = "a certificate needs a learner with tube=Certified(...)"


class Planner:
    """Plans with the calibrated tube, or with none.

    Attributes:
        tube_seconds: The time that the last plan spent on the learned term and the tube.
    """

    def __init__(
        self,
        problem: Problem,
        quantities: Quantities,
        mismatch: Mismatch,
        term: AffineTerm,
        *,
        margins: bool,
        time_budget: float | None,
    ) -> None:
        self._problem, self._quantities, self._mismatch = problem, quantities, mismatch
        self._term, self._layout = term, problem.layout
        layout, options = problem.layout, problem.mpc.settings.nlpsol_opts
        self._solver = Solver(term.nlp, quantities.limits(None), options, time_budget)
        sizes = layout.n_x, layout.n_u, layout.n_z + layout.n_nl, layout.horizon
        self._propagator = Propagator(*sizes) if margins else None
        self._shift = warm_start.shift(problem, keep=2)
        # Later stages are planned again before they are applied, so they may be further off.
        self._patience = 0.5 * (1.0 + layout.edge_stage[:, None])
        self._moving = mismatch.inputs[mismatch.inputs < quantities.n_moved]
        self._no_margins = np.zeros(quantities.lower.shape)
        self.restart(warm_start.stock_guess(problem))

    def restart(self, w: Array) -> None:
        """Forget the last plan, and start the next solve from the decision vector `w`."""
        self._guess = warm_start.cold(self._problem, w)
        self._last: Outcome | None = None
        self._age = 0

    def advance(self) -> None:
        """Move on by one step."""
        self._age += 1
        if self._last is not None:
            self._guess = Iterate(self._guess.y[self._shift], self._guess.steps[self._shift])

    def plan(self, p: Array, deadline: float, *, again: bool = False) -> Outcome:
        """Plan for do-mpc's parameters `p`. `again` corrects this step's plan for another state."""
        quantities, self.tube_seconds = self._quantities, 0.0
        if self._last is None:
            solution = self._solve_cold(p)
        elif again:
            solution = self._run(self._guess, p, deadline=deadline)
        else:
            solution = self._solve_warm(self._guess, p, deadline)
        if solution is None:
            self._guess = self._solver.unfinished or self._guess
            return self._follow_last_plan(p)
        self._guess, self._age = solution.iterate, 0
        w, table = solution.values[: self._layout.n], quantities.table(solution.values)
        table[0, : quantities.n_x] = p[: quantities.n_x]
        u, status = table[0, quantities.inputs], quantities.verdict(table, self._margins)
        self._last = Outcome(u, w, table, self._margins, self._tube, status, solution.method)
        return self._last

    def _solve_cold(self, p: Array) -> Solution | None:
        """A tube needs a plan to lie around, so the first solve has no margins."""
        self._linearise(self._guess, p, tube=False)
        first = self._run(self._guess, p, cold=True)
        if first is None:
            return None
        self._quantities.widen(self._quantities.table(first.values))
        if second := self._solve_warm(first.iterate, p, np.inf):
            return second._replace(method=first.method)
        self._tube, self._margins = None, self._no_margins
        return first

    def _solve_warm(self, start: Iterate, p: Array, deadline: float) -> Solution | None:
        y = start.y.copy()
        y[self._layout.states[0]] = p[: self._layout.n_x] / self._problem.x_scale
        start = Iterate(y, start.steps)
        self._linearise(start, p, tube=True)
        solution = self._run(start, p, deadline=deadline)
        allowed = self._patience * self._radius[:, self._mismatch.outputs]
        for _ in range(MAX_RELINEARISATIONS):
            if solution is None or not self._term.follow(solution.values, p, allowed):
                break
            better = self._run(solution.iterate, p, optional=True, deadline=deadline)
            if better is None:
                break
            solution = (
                better
                if solution.method == "active-set"
                else better._replace(method=solution.method)
            )
        return solution

    def _run(self, start: Iterate, p: Array, **options: Any) -> Solution | None:
        limits = self._quantities.limits(self._margins, p[: self._layout.n_x], self._term.value)
        parameters = np.concatenate([p, self._term.parameters])
        return self._solver.solve(start, parameters, limits, **options)

    def _linearise(self, start: Iterate, p: Array, *, tube: bool) -> None:
        started, quantities, mismatch = perf_counter(), self._quantities, self._mismatch
        self._term.linearise(start.y, p)
        radius = mismatch.radius(self._term.local)
        if np.isinf(radius[0]).any():
            moves = np.abs(np.diff(start.y[self._layout.states], axis=0)).max(axis=0)
            radius = np.where(
                np.isinf(radius), _FIRST_GUESS * moves * self._problem.x_scale, radius
            )
        self._radius = np.minimum(radius, quantities.size[: quantities.n_x])
        self._tube, self._margins = None, self._no_margins
        if tube and self._propagator:
            slopes, path = self._term.slopes(), self._term.path
            weights = quantities.state_weight, quantities.input_weight
            gains = self._propagator.gains(slopes.state, *weights)
            persistence = mismatch.persistence(self._term.local)[path]
            parts = slopes.state, gains, slopes.limited.copy(), self._radius[path], persistence
            widths = self._propagator.widths(*parts)
            sources = Sources(partial(self._propagator.what_if, *parts), self._moving)
            states, inputs = widths[:, : quantities.n_x], widths[:-1, quantities.inputs]
            self._tube = Tube(states, inputs, gains, sources)
            self._margins = quantities.capped(widths)
        self.tube_seconds += perf_counter() - started

    def _follow_last_plan(self, p: Array) -> Outcome:
        """The rest of the last plan under its feedback, or the last input if there is no plan."""
        quantities, last, horizon = self._quantities, self._last, self._layout.horizon
        status = Status.TIMED_OUT if self._solver.timed_out else Status.SOLVER_FAILED
        x, w = p[: quantities.n_x], self._guess.y[: self._layout.n]
        if last is None:
            u, table = p[-self._layout.n_u :], np.full(self._no_margins.shape, np.nan)
            table[0, : quantities.n_x], table[:, quantities.inputs] = x, u
            return Outcome(u, w, table, self._no_margins, None, status, "none")
        rest = np.minimum(self._age + np.arange(horizon + 1), horizon)
        table, tube = last.table[rest], last.tube
        u = table[0, quantities.inputs]
        if tube is not None:
            moves = np.minimum(rest[:-1], horizon - 1)
            tube = Tube(tube.x[rest], tube.u[moves], tube.gains[moves])
            u = u + np.nan_to_num(tube.gains[0] @ (x - table[0, : quantities.n_x]))
        return Outcome(u, w, table, last.margins[rest], tube, status, "none")
