"""One step of certified control: solve, check, and fall back in stages."""

from time import perf_counter

import numpy as np

from .._arrays import Array
from . import warm_start
from .affine import AffineTerm
from .certified_audit import Audit
from .certified_check import Checked, Checker
from .certified_solver import SteadySolver
from .dynamics import Dynamics
from .mismatch import Mismatch
from .planner import Outcome, Planner
from .problem import Problem
from .quantities import Quantities
from .solver import Solution
from .step import Status
from .transitions import Transitions

# Margins come from the plan before. Each attempt in a step allows them this much growth.
_CUSHIONS = (1.004, 1.02, 1.1)
# The shares of the way from the last certified plan to the best one that are tried in turn.
_BACKTRACKING = (0.5, 0.2, 0.05)

_NO_PLAN = "no plan was found that comes to rest within the horizon"
_NO_TIME = "the time budget ran out"
_OUTLIER = (
    "an outlier contradicts the assumptions; look for a faulty sensor or a missing reset(), and "
    "fit again"
)


class _Patience:
    """Allows a slow remedy after 1, 2, 4, … requests, so that one in vain costs little."""

    def __init__(self) -> None:
        self._requests = 0

    def ask(self) -> bool:
        self._requests += 1
        return self._requests & (self._requests - 1) == 0 or self._requests % 128 == 0


class CertifiedPlanner:
    """Plans whose tubes were checked; else the last such plan; else the calibrated `fallback`.

    Attributes:
        tube_seconds: The time that the last plan spent on tubes.
        doubt: What the samples say against the assumptions, beyond what the learner sees.
    """

    def __init__(
        self,
        problem: Problem,
        dynamics: Dynamics,
        quantities: Quantities,
        mismatch: Mismatch,
        term: AffineTerm,
        transitions: Transitions,
        fallback: Planner,
        time_budget: float | None,
    ) -> None:
        self._problem, self._quantities, self._mismatch = problem, quantities, mismatch
        self._transitions = transitions
        self._checker = Checker(problem, dynamics, quantities, mismatch, term)
        self._audit = Audit(problem.names, mismatch, self._checker.encloser)
        self._solver = SteadySolver(problem, quantities, term, time_budget)
        self._fallback, self._shift = (
            fallback,
            warm_start.shift(problem, keep=1)[: problem.layout.n],
        )
        self._needed = np.zeros(quantities.lower.shape)
        self.doubt, self._tuned_at = "", 0.0
        self.restart(warm_start.stock_guess(problem))

    def restart(self, w: Array) -> None:
        """Forget all plans, and start the next solve from the decision vector `w`."""
        self._guess, self._warm = self._solver.cold(w), False
        self._fallback.restart(w)
        self._falling_back, self._under_way = True, False
        self._backup: Checked | None = None
        self._found: Checked | None = None
        self._tuning, self._slow_solver, self._starting = _Patience(), _Patience(), _Patience()

    def observe(self, points: Array, targets: Array, *, learned: bool) -> None:
        """Hold samples, (n, n_point) and x⁺ − F (n, n_x), against the assumptions."""
        self.doubt = self.doubt or self._audit.doubt(points, targets, learned=learned)

    def dropped(self) -> None:
        """A sample was left out because of its value, which the proof doesn't allow."""
        self.doubt = self.doubt or _OUTLIER

    def refitted(self, points: Array, targets: Array) -> None:
        """Start afresh, as the learner has, from these samples."""
        self.doubt, self._tuned_at, self._backup = "", 0.0, None
        self.observe(points, targets, learned=True)

    def advance(self) -> None:
        """Move on by one step."""
        self._under_way = True
        if self._found is not None:
            self._backup, self._anchor, self._age = self._found, self._found.w, 0
        if self._backup is not None:
            self._anchor, self._age = self._anchor[self._shift], self._age + 1
        if self._falling_back:
            self._fallback.advance()
            self._backup = None
        self._guess, self._found, self._asked = self._solver.shifted(self._guess), None, self._u

    def plan(self, p: Array, deadline: float, *, again: bool = False) -> Outcome:
        """Plan for do-mpc's parameters `p`. Each call checks its plan from the state in `p`."""
        self.tube_seconds, self._found = 0.0, None
        outcome = self._plan(p, deadline if self._under_way else np.inf, again)
        self._u = outcome.u
        return outcome

    def _plan(self, p: Array, deadline: float, again: bool) -> Outcome:
        learner = self._mismatch.learner
        if not learner.n_samples:
            return self._uncertified(p, deadline, again, "nothing has been learned yet")
        if self._transitions.blind_steps:
            return self._uncertified(p, deadline, again, "the state wasn't measured")
        self.doubt = self.doubt or self._audit.doubt_of_learner()
        if reason := learner.tube_state.contradiction or self.doubt:
            return self._uncertified(p, deadline, again, reason)
        best, method = self._best_plan(p, deadline)
        reason = best.objection if best else _NO_TIME if perf_counter() > deadline else _NO_PLAN
        self._found = best if best and not reason else self._backtrack(best, p, deadline)
        if self._found is not None:
            return self._outcome(self._found, 0, p, method, "")
        if self._backup is not None and self._backup_holds(self._backup, p):
            reason += f"; following the plan certified {self._age} steps ago"
            return self._outcome(self._backup, self._age, p, method, reason)
        return self._uncertified(p, deadline, again, reason)

    def _best_plan(self, p: Array, deadline: float) -> tuple[Checked | None, str]:
        """Solve with the last margins and check; repeat with the margins that the check found."""
        checked, method = None, "none"
        for attempt, cushion in enumerate(_CUSHIONS):
            solution = self._solve(p, cushion, deadline)
            if solution is None:
                break
            method = solution.method if method in ("none", "active-set") else method
            checked = self._check(solution.values[: self._problem.layout.n], p)
            latest = checked
            if self._should_tune(checked, attempt, deadline):
                latest = self._check(checked.w, p, tune=True, insist=self._backup is None)
                checked = latest if checked.objection else checked
                self._tuned_at = self._mismatch.learner.n_samples
            if not latest.enclosure.failure:
                self._needed = self._checker.needed_margins(latest)
            hopeless = attempt and checked.enclosure.failure
            if not checked.objection or hopeless or perf_counter() > deadline:
                break
        return checked, method

    def _solve(self, p: Array, cushion: float, deadline: float) -> Solution | None:
        margins = cushion * self._needed + 1e-6 * self._quantities.size
        margins[-1] = 0.0
        solution = self._solver.solve(self._guess, p, margins, optional=True, deadline=deadline)
        if solution is None and self._slow_solver.ask():
            solution = self._solver.solve(self._guess, p, margins, deadline=deadline)
        if solution is not None:
            if not self._warm:
                self._quantities.widen(self._quantities.table(solution.values))
            self._guess, self._slow_solver = solution.iterate, _Patience()
        self._warm = solution is not None
        return solution

    def _should_tune(self, checked: Checked, attempt: int, deadline: float) -> bool:
        """Whether to search for better gains, which takes as long as some dozen steps."""
        if deadline < np.inf and self._backup is not None:
            return False
        held_up = attempt == 1 if checked.objection else self._checker.is_pressed(checked)
        return self._mismatch.learner.n_samples > 4 * self._tuned_at or (
            held_up and self._tuning.ask()
        )

    def _backtrack(self, best: Checked | None, p: Array, deadline: float) -> Checked | None:
        """A certified plan part of the way to `best`, from the last one or else from standstill."""
        if best is None or (self._backup is None and not self._starting.ask()):
            return None
        problem, layout = self._problem, self._problem.layout
        if self._backup is None:
            z = best.w[layout.edge_z[0, 0]] * problem.z_scale
            self._anchor = warm_start.constant_guess(problem, p[: layout.n_x], p[-layout.n_u :], z)
        for share in _BACKTRACKING:
            if perf_counter() > deadline:
                break
            checked = self._check(self._anchor + share * (best.w - self._anchor), p)
            if not checked.objection:
                return checked
        return None

    def _check(self, w: Array, p: Array, **options: bool) -> Checked:
        started = perf_counter()
        checked = self._checker.check(w, p, **options)
        self.tube_seconds += perf_counter() - started
        return checked

    def _backup_holds(self, backup: Checked, p: Array) -> bool:
        applied, size = p[-len(self._asked) :], self._quantities.size[self._quantities.inputs]
        obeyed = (np.abs(applied - self._asked) <= 1e-6 * size).all()
        return bool(obeyed) and self._checker.still_holds(backup, self._age, p)

    def _outcome(self, plan: Checked, age: int, p: Array, method: str, reason: str) -> Outcome:
        quantities, horizon = self._quantities, len(plan.points)
        rows = plan.rows(age, horizon + 1) if age else np.arange(horizon + 1)
        table, tube = plan.enclosure.centre[rows], self._checker.tube(plan, rows, new=not age)
        x, margins = p[: quantities.n_x], plan.enclosure.spread[rows]
        u = table[0, quantities.inputs] + tube.gains[0] @ (x - table[0, : len(x)])
        status = Status.BACKUP if age else quantities.verdict(table, 0 * margins)
        self._falling_back = False
        w = self._anchor if age else plan.w
        return Outcome(u, w, table, margins, tube, status, method, not age, reason)

    def _uncertified(self, p: Array, deadline: float, again: bool, reason: str) -> Outcome:
        if not self._falling_back:
            self._fallback.restart(self._guess.y[: self._problem.layout.n])
        outcome = self._fallback.plan(p, deadline, again=again and self._falling_back)
        self._falling_back = True
        self.tube_seconds += self._fallback.tube_seconds
        if not self._warm or not self._mismatch.learner.n_samples:
            self._guess = self._solver.cold(outcome.w)
        return outcome._replace(reason=reason)
