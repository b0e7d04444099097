"""The user's problem, ended at a steady state of the optimiser's own choice."""

from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array
from .._compiled import entries
from . import warm_start
from .affine import AffineTerm
from .problem import Problem
from .quantities import Quantities
from .solver import Iterate, Limits, Nlp, Solution, Solver

# `Quantities.limits` caps a margin at a quarter of the range. A certified one may take this many
# times as much: nearly half, where the two tightened limits would meet.
_WIDER = 1.95


class SteadySolver:
    """Solves with x[N] = x[N − 1], so that the last stage is a steady state.

    The terminal cost is the user's own at that steady state, which therefore moves to the best one
    within reach, whether or not the reference can be reached. More weight on it would spoil the
    tracking of a reference that moves.
    """

    def __init__(
        self, problem: Problem, quantities: Quantities, term: AffineTerm, time_budget: float | None
    ) -> None:
        self._problem, self._quantities, self._term = problem, quantities, term
        layout = self._layout = problem.layout
        options = problem.mpc.settings.nlpsol_opts
        self._solver = Solver(_steady(problem, term.nlp), self._limits(None), options, time_budget)
        ends = layout.n + layout.m + np.arange(layout.n_x)
        self._shift = np.append(warm_start.shift(problem, keep=2), ends)

    def cold(self, w: Array) -> Iterate:
        """A guess from a decision vector alone."""
        (y, steps), extra = warm_start.cold(self._problem, w), (0, self._layout.n_x)
        return Iterate(np.pad(y, extra), np.pad(steps, extra))

    def shifted(self, guess: Iterate) -> Iterate:
        """The guess for a step later."""
        return Iterate(guess.y[self._shift], guess.steps[self._shift])

    def solve(self, guess: Iterate, p: Array, margins: Array, **options: Any) -> Solution | None:
        """A plan within these margins (N + 1, Q), with the learned term taken along `guess`."""
        x, y = p[: self._layout.n_x], guess.y.copy()
        y[self._layout.states[0]] = x / self._problem.x_scale
        self._term.linearise(y, p)
        limits = self._limits(margins / _WIDER, x, self._term.between)
        parameters = np.concatenate([p, self._term.parameters])
        return self._solver.solve(Iterate(y, guess.steps), parameters, limits, **options)

    def _limits(self, *arguments: Any) -> Limits:
        lower, upper, margin, unit = self._quantities.limits(*arguments)
        zero = np.zeros(self._layout.n_x)
        lower, upper, margin = (np.concatenate([v, zero]) for v in (lower, upper, _WIDER * margin))
        return Limits(lower, upper, margin, unit)


def _steady(problem: Problem, nlp: Nlp) -> Nlp:
    layout = problem.layout
    rows = entries(nlp.w, layout.states[-1]) - entries(nlp.w, layout.states[-2])
    extra = (0, layout.n_x)
    return nlp._replace(
        rows=ca.vertcat(nlp.rows, rows),
        # That gives the inputs' margins the price of the states'. A plan that passes a limit
        # fails its check, and is never applied.
        passable=np.pad(nlp.passable | nlp.tightened, extra),
        tightened=np.pad(nlp.tightened, extra),
        # A certificate needs the late margins as firmly as the first.
        stage=np.zeros_like(np.pad(nlp.stage, extra)),
    )
