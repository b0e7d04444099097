"""Checking a plan of a do-mpc problem against its limits, with the certified tube."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..tubes.enclosure import Encloser, Enclosure, Expansion
from ..tubes.feedback import Feedback
from ..tubes.known_part import KnownPart
from ..tubes.tube import Sources, Terminal, Tube
from .affine import AffineTerm
from .dynamics import Dynamics
from .mismatch import Mismatch
from .problem import Problem
from .quantities import Quantities

# What counts as exact in a state that isn't learned, in the units of do-mpc's scaling. The tube
# allows for it.
_EXACT = 1e-6


class Checked(NamedTuple):
    """A plan with its tube. It is certified if `objection` is empty.

    Attributes:
        w: Its decision vector.
        points: (N, n_point) its stages [x; u; tvp; p].
    """

    w: Array
    points: Array
    expansion: Expansion
    enclosure: Enclosure
    objection: str

    def rows(self, age: int, count: int) -> Indices:
        """The enclosure's rows for `count` steps from `age`: the plan's, then the terminal ones
        over and over."""
        horizon, steps = len(self.points), age + np.arange(count)
        period = len(self.enclosure.centre) - horizon - 2
        return np.where(steps < horizon, steps, horizon + 1 + (steps - horizon) % period)


class Checker:
    """The one place that declares a plan certified."""

    def __init__(
        self,
        problem: Problem,
        dynamics: Dynamics,
        quantities: Quantities,
        mismatch: Mismatch,
        term: AffineTerm,
    ) -> None:
        _refuse_what_has_no_proof(problem)
        self._problem, self._quantities, self._term = problem, quantities, term
        self._inner, self._n_x = dynamics.edge_inner, quantities.n_x
        known = KnownPart(dynamics.equations, quantities.n_moved)
        parts = mismatch.learner, mismatch.inputs, mismatch.outputs, _EXACT * problem.x_scale
        self.encloser = Encloser(known, *parts)
        self._feedback: Feedback | None = None
        rows = quantities.n_moved + problem.layout.n_z + np.arange(problem.layout.n_nl)
        self._soft, self._chosen = rows[problem.soft_rows], np.delete(rows, problem.fixed_rows)
        given = quantities.n_moved + np.flatnonzero(known.matters)
        self._given = np.union1d(given, mismatch.inputs[mismatch.inputs >= quantities.n_moved])

    def check(self, w: Array, p: Array, *, tune: bool = False, insist: bool = False) -> Checked:
        """The tube around `w` from the measured state. `tune` first searches for better gains."""
        points, inputs = self._term.points(w, p), self._quantities.inputs
        lower, upper = self._quantities.lower[:-1, inputs], self._quantities.upper[:-1, inputs]
        # An input between equal bounds has room for neither the solver's error nor feedback.
        fixed = (lower == upper).all(axis=0)
        points[:, inputs][:, fixed] = lower[:, fixed]
        expansion = self.encloser.expand(w[self._inner], points)
        if self._feedback is None:
            weights = np.append(self._quantities.state_weight, self._quantities.input_weight)
            self._feedback = Feedback(self.encloser, weights)
        self._feedback.free = ~fixed
        if tune:
            self._feedback.tune(expansion, *self._priorities(expansion), insist=insist)
        gains, n_return = self._feedback.gains(expansion.slopes), self._feedback.n_return
        enclosure = self.encloser.enclose(expansion, gains, p[: self._n_x], n_return)
        objection = enclosure.failure or self._breach(enclosure, np.arange(len(enclosure.centre)))
        return Checked(w, points, expansion, enclosure, objection)

    def still_holds(self, plan: Checked, age: int, p: Array) -> bool:
        """Whether the guarantee of a plan made `age` steps ago covers the present step."""
        horizon, (row,) = len(plan.points), plan.rows(age, 1)
        centre, spread = (part[row, : self._n_x] for part in plan.enclosure[:2])
        foreseen = plan.points[np.minimum(age + np.arange(horizon), horizon - 1)]
        return bool(
            (np.abs(p[: self._n_x] - centre) <= spread).all()
            and (foreseen == self._term.points(plan.w, p))[:, self._given].all()
            and not self._breach(plan.enclosure, plan.rows(age, len(plan.enclosure.centre)))
        )

    def needed_margins(self, plan: Checked) -> Array:
        """(N + 1, Q) the margins that a plan like this one needs. Its steady state, the last stage
        but one, needs those of the terminal tube."""
        horizon, spread = len(plan.points), plan.enclosure.spread
        margins = spread[: horizon + 1].copy()
        margins[-2], margins[-1] = spread[horizon - 1 :].max(axis=0), 0.0
        return margins

    def is_pressed(self, plan: Checked) -> bool:
        """Whether the steady input sits on its margin, where a softer gain might let it on."""
        inputs = self._quantities.inputs
        return bool(
            (self._input_room(plan.expansion) < 1.1 * self.needed_margins(plan)[-2, inputs]).any()
        )

    def tube(self, plan: Checked, rows: Indices, *, new: bool) -> Tube:
        """The tube of these rows of a plan's enclosure, as users see it."""
        n_x, inputs, horizon = self._n_x, self._quantities.inputs, len(plan.points)
        centre, spread, gains = plan.enclosure[:3]
        home, steps = horizon + 1, len(centre) - horizon - 2
        terminal = Terminal(
            centre[home, :n_x], centre[home, inputs], gains[home], spread[home, :n_x], steps
        )
        what_if = partial(self.encloser.what_if, plan.expansion, gains[:horizon], centre[:home])
        sources = Sources(what_if, self.encloser.moving) if new else None
        return Tube(
            spread[rows, :n_x], spread[rows[:-1], inputs], gains[rows[:-1]], sources, terminal
        )

    def _breach(self, enclosure: Enclosure, rows: Indices) -> str:
        """The first limit that these rows cross, taken as the steps from now; "" for none."""
        quantities, horizon = self._quantities, self._problem.layout.horizon
        stage = np.minimum(np.arange(len(rows)), horizon - 1)
        centre, spread = enclosure.centre[rows], enclosure.spread[rows]
        lower, upper = quantities.lower[stage], quantities.upper[stage]
        if self._problem.layout.nl_at_points:
            # do-mpc then files a step's rows under its end, but they limit its input too.
            upper[0, self._chosen] = quantities.upper[1, self._chosen]
        inside = (centre - spread >= lower) & (centre + spread <= upper)
        inside[0, : self._n_x] = inside[:, self._soft] = True
        if inside.all():
            return ""
        step, column = np.argwhere(~inside)[0]
        where = f"at stage {step}" if rows[step] < horizon else "around the steady state"
        return f"the tube crosses a limit of {self._problem.names[column]} {where}"

    def _input_room(self, plan: Expansion) -> Array:
        quantities, steady = self._quantities, plan.values[-1]
        room = np.minimum(quantities.upper[-2] - steady, steady - quantities.lower[-2])
        return room[quantities.inputs]

    def _priorities(self, plan: Expansion) -> tuple[Array, Array]:
        """How much each quantity's margin matters, and its room: (Q,) and (Q,)."""
        quantities, inputs = self._quantities, self._quantities.inputs
        room = (quantities.upper[-2] - quantities.lower[-2]) / 2
        least = np.minimum(room[inputs], quantities.size[inputs]) / 16
        room[inputs] = np.maximum(self._input_room(plan), least)
        # Margins matter most on the limits that the plan comes near.
        lower, upper = quantities.lower[-2], quantities.upper[-2]
        gap = np.maximum(np.minimum(upper - plan.values, plan.values - lower), 0.0)
        width = np.minimum(np.where(upper > lower, upper - lower, np.inf), 4 * quantities.size)
        wanted = (1 / (0.02 + gap / width)).mean(axis=0)
        wanted[inputs] = 0.0
        wanted /= max(wanted.sum(), 1.0)
        wanted[: self._n_x] += 0.1 / self._n_x
        wanted[inputs] += 0.05 / len(room[inputs])
        return wanted, np.where(room > 0, room, np.inf)


def _refuse_what_has_no_proof(problem: Problem) -> None:
    layout = problem.layout
    own_rows = max(layout.edge_continuity.max(), layout.edge_nl.max(initial=0)) + 1
    obstacles = {
        "integer inputs, which can't follow a linear feedback": problem.integer.any(),
        "several scenarios; keep the nominal one, and let the learner's assumptions cover the "
        "others": layout.edge_scenario.any(),
        "constraints added through prepare_nlp, which the tube can't tighten; state them with "
        "set_nl_cons": layout.m > own_rows,
        "a horizon below 3, too short to move and then rest": layout.horizon < 3,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise ValueError(f"mpc can't be certified, because it has {obstacle}")
