"""One plan: linearise the learned term, tighten the limits, solve."""

from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from ..tubes.tube import Tube
from . import warm_start
from .affine import AffineTerm
from .mismatch import Mismatch
from .problem import Problem
from .quantities import Quantities
from .solver import Iterate, Solution, Solver
from .step import Status
from .tightener import Tightener

MAX_RELINEARISATIONS = 2
# The affine term is trusted unchecked over this share of each variable's range.
_NEARBY = 0.03
# Before any data, the model is taken to be wrong by this share of its largest planned move.
_FIRST_GUESS = 0.2
# The term's curvature is capped at this many times the cost's. A passed limit's multiplier is huge.
_STIFFEST = 3.0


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
        self._tightener = Tightener(layout, quantities, mismatch, term) if margins else None
        self._shift = warm_start.shift(problem, keep=2)
        # Later stages are planned again before they are applied, so they may be further off.
        self._patience = 1.0 + layout.edge_stage[:, None]
        self._lateness = np.minimum(np.arange(layout.horizon)[:, None] / max(mismatch.lag, 1), 1.0)
        self._reach = _NEARBY * np.sqrt(self._patience)
        self._margins = self._no_margins = np.zeros(quantities.lower.shape)
        self._tube: Tube | None = None
        self.restart(warm_start.stock_guess(problem))

    def restart(self, w: Array) -> None:
        """Forget the last plan, and start the next solve from the decision vector `w`."""
        self._guess = warm_start.cold(self._problem, w)
        self._last: Outcome | None = None
        self._age = 0
        self._term.restart()
        if self._tightener:
            self._tightener.restart()

    def advance(self) -> None:
        """Move on by one step."""
        self._age += 1
        if self._last is not None:
            self._guess = Iterate(self._guess.y[self._shift], self._guess.steps[self._shift])
        if self._tightener:
            # A plan from outside the limits may start at a spike, and says nothing about revisions.
            fresh = self._last if self._age == 1 else None
            self._tightener.advance(planned=bool(fresh and fresh.status != Status.OUTSIDE_LIMITS))

    def plan(self, p: Array, deadline: float, *, again: bool = False) -> Outcome:
        """Plan for do-mpc's parameters `p`. `again` corrects this step's plan for another state."""
        quantities, self.tube_seconds = self._quantities, 0.0
        if self._last is None:
            solution = self._solve_cold(p)
        else:
            start = self._from_state(self._guess, p)
            if not again:
                self._linearise(start, p, tube=True)
            # A plan that is used up leaves nothing to fall back on, as in the first step.
            solution = self._solve(
                start, p, np.inf if self._age >= self._layout.horizon else deadline
            )
        if solution is None:
            self._guess = self._solver.unfinished or self._guess
            return self._follow_last_plan(p)
        self._guess, self._age = solution.iterate, 0
        w, table = solution.values[: self._layout.n], quantities.table(solution.values)
        w[self._layout.states[0]] = p[: quantities.n_x] / self._problem.x_scale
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
        if np.isinf(self._quantities.ranges.seen).all():
            # Later, the controller widens them, and only after a reading that it trusts.
            self._quantities.widen(self._quantities.table(first.values))
        self._linearise(first.iterate, p, tube=True)
        if second := self._solve(first.iterate, p, np.inf):
            return second._replace(method=first.method)
        self._tube, self._margins = None, self._no_margins
        return first

    def _from_state(self, guess: Iterate, p: Array) -> Iterate:
        y = guess.y.copy()
        y[self._layout.states[0]] = p[: self._layout.n_x] / self._problem.x_scale
        return Iterate(y, guess.steps)

    def _solve(self, start: Iterate, p: Array, deadline: float) -> Solution | None:
        solution = self._run(start, p, deadline=deadline)
        for _ in range(MAX_RELINEARISATIONS):
            if solution is None or not self._relinearised(solution.iterate.y, p):
                break
            better = self._run(solution.iterate, p, optional=True, deadline=deadline)
            if better is None:
                break
            slow = solution.method != "active-set"
            solution = better._replace(method=solution.method) if slow else better
        return solution

    def _relinearised(self, w: Array, p: Array) -> bool:
        """Linearise again, and say so, if the plan has left the region where the term is affine."""
        if not (
            self._term.moved(w) > self._reach * self._quantities.size[self._term.columns]
        ).any():
            return False
        if self._tightener:
            self._tightener.expire()
        radius = self._radius[self._layout.edge_stage[:, None], self._mismatch.outputs]
        return self._term.follow(w, p, self._patience * radius / 2)

    def _run(self, start: Iterate, p: Array, **options: Any) -> Solution | None:
        limits = self._quantities.limits(self._margins, p[: self._layout.n_x], self._term.between)
        parameters = np.concatenate([p, self._term.parameters])
        precision = self._tightener.precision if self._tightener and self._tube else 0.0
        return self._solver.solve(start, parameters, limits, precision=precision, **options)

    def _linearise(self, start: Iterate, p: Array, *, tube: bool) -> None:
        started, layout, tightener = perf_counter(), self._layout, self._tightener
        size = self._quantities.size[self._term.columns]
        self._term.stiffest = _STIFFEST * self._solver.cost_scale / (size * size)
        self._term.linearise(start.y, p)
        if tightener:
            tightener.revise()
        leverage = self._mismatch.everywhere(self._term.forecast.leverage[self._term.path])
        revision = tightener.revision if tightener else 0.0
        radius, persistence = self._mismatch.errors.ahead(leverage, self._lateness, revision)
        if radius[0, 0] == np.inf:
            moves = np.abs(np.diff(start.y[layout.states], axis=0)).max(axis=0)
            radius = np.broadcast_to(_FIRST_GUESS * moves * self._problem.x_scale, radius.shape)
        self._radius = np.minimum(radius, self._quantities.size[: layout.n_x])
        self._tube, self._margins = None, self._no_margins
        if tube and tightener:
            last = self._last and self._last.table
            self._tube, self._margins = tightener.tube(self._radius, persistence, last)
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
