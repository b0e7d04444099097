"""Limited quantities by stage, as users see them, and their places in the solver's vectors."""

from functools import partial

import numpy as np

from .._arrays import Array
from ..tubes.margins import Margins
from ..tubes.tube import Tube
from .problem import Problem
from .solver import Limits
from .step import Status

# The largest margin, as a share of the distance between two limits and of the range seen.
_MOST_OF_WIDTH, _MOST_OF_RANGE = 0.25, 0.5


class Quantities:
    """Tables (N + 1, Q) of the first scenario's states, inputs, algebraic states and `nl_cons`.

    Attributes:
        size: (Q,) the range that each has covered so far. Tolerances and weights are relative to
            it, so they don't depend on the user's units or scaling.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, layout = problem, problem.layout
        self.n_x, self.n_moved = layout.n_x, layout.n_x + layout.n_u
        self.inputs = slice(self.n_x, self.n_moved)
        self._n_all = total = layout.n + layout.m
        nl = layout.n + layout.edge_nl[:, -1:].reshape(len(layout.edge_stage), -1)
        self._count = count = self.n_moved + layout.n_z + layout.n_nl
        x, u, z, rows = np.split(np.arange(count), np.cumsum([layout.n_x, layout.n_u, layout.n_z]))
        rows = rows[: nl.shape[1]]

        # Each entry of [w; g] has a cell in the table. Index -1 stands for none.
        self._cell, stage = np.full(total, -1), layout.edge_stage[:, None]
        self._place = np.full((layout.horizon + 1, count), -1)
        self._place[0, x] = layout.states[0]
        nl_stage = stage + 1 if layout.nl_at_points else stage
        parts = [(layout.edge_to, stage + 1, x), (layout.edge_u, stage, u)]
        for places, stages, columns in [
            *parts,
            (layout.edge_z[:, 0], stage, z),
            (nl, nl_stage, rows),
        ]:
            self._cell[places] = stages * count + columns
            self._place[stages[layout.path], columns] = places[layout.path]
        self._cell[: layout.n][problem.integer] = -1
        neighbour = self._place[[1, *range(layout.horizon)]]
        self._filled = np.where(self._place >= 0, self._place, neighbour)
        self._soft = count - layout.n_nl + problem.soft_rows[: len(rows) and None]
        self._eps = layout.edge_eps[
            layout.path[np.minimum(np.arange(layout.horizon + 1), layout.horizon - 1)]
        ][:, : len(self._soft)]
        self._integer = problem.integer[layout.inputs[0]]
        self._table_scale = problem.scale[self._filled]

        self._kind = np.full(total, -1)
        step_rows = layout.n + np.hstack([layout.edge_continuity, np.tile(x, (len(stage), 1))])
        self._kind[step_rows] = np.tile(x, 2)
        self._kind[layout.n + layout.edge_step] = _step_row_kinds(problem, x, z)
        self._row_scale = problem.scale.copy()
        self._row_scale[self._kind >= 0] = self._table_scale[0][self._kind[self._kind >= 0]]
        for places, columns in [
            (layout.edge_from, x),
            (layout.edge_to, x),
            (layout.edge_points, x),
        ]:
            self._kind[places] = columns
        self._kind[layout.edge_u], self._kind[layout.edge_z] = u, z
        self._kind[layout.n + layout.edge_nl] = np.arange(count - layout.n_nl, count)

        self._low, self._high = np.full(count, np.inf), np.full(count, -np.inf)
        self._bounds: tuple[Array, Array] | None = None
        self._resize(self._table_scale[0])
        self.read_bounds()

    def table(self, values: Array) -> Array:
        """(N + 1, Q) in physical units, from values of [w; g]. Stages without one repeat another."""
        table = values[self._filled] * self._table_scale
        if len(self._soft):
            table[:, self._soft] += values[self._eps]
        return table

    def box(self) -> Array:
        """(n_x + n_u, 2) the bounds of the states and inputs."""
        return np.column_stack([self.lower[0], self.upper[0]])[: self.n_moved]

    def admissible(self, u: Array, previous: Array) -> Array:
        """The nearest input that is finite, within its bounds, and whole where it must be."""
        lower, upper = self.lower[0, self.inputs], self.upper[0, self.inputs]
        u = np.minimum(np.maximum(np.where(np.isfinite(u), u, previous), lower), upper)
        if self._integer.any():
            scale = self._problem.u_scale
            whole = np.clip(np.rint(u / scale), np.ceil(lower / scale), np.floor(upper / scale))
            u = np.where(self._integer, whole * scale, u)
        return u

    def widen(self, table: Array) -> None:
        """Let `size` cover these rows of quantities."""
        if (table < self._low).any() or (table > self._high).any():
            low = np.minimum(self._low, table.min(axis=0))
            high = np.maximum(self._high, table.max(axis=0))
            least = np.maximum(1e-2 * np.maximum(-low, high), 1e-3 * self._table_scale[0])
            size = np.maximum(high - low, least)
            # Room on both sides makes this rare.
            room = 0.1 * (high - low)
            self._low = np.where(low < self._low, low - room, low)
            self._high = np.where(high > self._high, high + room, high)
            self._resize(size)

    def read_bounds(self) -> None:
        """Take up bounds that the user has changed."""
        if (bounds := self._problem.bounds()) is self._bounds:
            return
        self._bounds, (lower, upper) = bounds, (bound.copy() for bound in bounds)
        given = self._place >= 0
        self.lower = np.where(given, lower[self._filled] * self._table_scale, -np.inf)
        self.upper = np.where(given, upper[self._filled] * self._table_scale, np.inf)
        # do-mpc doesn't bound the measured state, but users want to know where it stands.
        self.lower[0, : self.n_x] = self.lower[1, : self.n_x]
        self.upper[0, : self.n_x] = self.upper[1, : self.n_x]
        layout = self._problem.layout
        if len(layout.fractions):
            # The last collocation point and the next state are one instant, so one limit serves.
            ends, following = layout.edge_points[:, -1], layout.edge_to
            lower[following] = np.maximum(lower[following], lower[ends])
            upper[following] = np.minimum(upper[following], upper[ends])
            lower[ends], upper[ends] = -np.inf, np.inf
        if not layout.nl_at_points:
            # No choice changes the measured state, so a row that sees only that can't bind.
            upper[
                layout.n + layout.edge_nl[layout.edge_stage == 0][..., self._problem.fixed_rows]
            ] = np.inf
        self._lower, self._upper = lower, upper
        self._resize(self.size)

    def _resize(self, size: Array) -> None:
        self.size = size
        self._unit = np.where(self._kind >= 0, size[self._kind] / self._row_scale, 1.0)
        if self._bounds is None:
            return
        width = self.upper - self.lower
        self._most = np.minimum(_MOST_OF_WIDTH * width, _MOST_OF_RANGE * size)
        own = _MOST_OF_WIDTH * (self._upper - self._lower)
        self._most_each = np.where(self._cell >= 0, own, 0.0)
        self._tolerance = 1e-7 * size
        # LQR weights that trade margins on the limited states against margins on the inputs.
        x, u = slice(self.n_x), slice(self.n_x, self.n_moved)
        limited = (np.isfinite(self.lower) | np.isfinite(self.upper)).any(axis=0)
        matters = limited[x] | limited[self.n_moved :].any()
        self.state_weight = np.where(matters, 1.0, 0.05) / size[x] ** 2
        self.input_weight = 0.1 / np.clip(width[0, u], size[u], 10 * size[u]) ** 2

    def capped(self, widths: Array) -> Array:
        """Margins from a tube's half-widths (N + 1, Q). A tube wider than the room says little."""
        return np.fmin(widths, self._most)

    def limits(
        self, margins: Array | None, x: Array | None = None, term: Array | None = None
    ) -> Limits:
        """The solver's limits, for margins (N + 1, Q), the measured state, and the learned term
        (edges, n_x)."""
        problem, layout = self._problem, self._problem.layout
        lower, upper, margin = self._lower, self._upper, np.zeros(self._n_all)
        if margins is not None:
            margin = np.minimum(margins.ravel()[self._cell] / problem.scale, self._most_each)
        if term is not None and len(layout.fractions):
            lower, upper = lower.copy(), upper.copy()
            inside = layout.edge_points[:, :-1]
            # Between samples the path is F's, plus a share of the learned term.
            shift = (term / problem.x_scale)[:, None] * layout.fractions[:-1, None]
            lower[inside] -= shift
            upper[inside] -= shift
            if (
                x is not None
                and ((x < self.lower[0, : self.n_x]) | (x > self.upper[0, : self.n_x])).any()
            ):
                # From outside a limit, aim to be back after a step, not a fraction of one.
                first, rest = inside[layout.edge_stage == 0], 1 - layout.fractions[:-1, None]
                lower[first] += (
                    rest * np.minimum(x - self.lower[0, : self.n_x], 0) / problem.x_scale
                )
                upper[first] += (
                    rest * np.maximum(x - self.upper[0, : self.n_x], 0) / problem.x_scale
                )
        return Limits(lower, upper, margin, self._unit)

    def verdict(self, table: Array, margins: Array) -> Status:
        """Whether a plan keeps its limits, and its margins."""
        excess = np.maximum(self.lower - table, table - self.upper) - self._tolerance
        if not (excess + margins > 0).any():
            return Status.OK
        return Status.OUTSIDE_LIMITS if (excess > 0).any() else Status.MARGINS_RELAXED

    def margins(self, table: Array, margins: Array, tube: Tube | None) -> partial[Margins]:
        """A function that gives the `Margins` of this plan; most steps never need them."""
        names = self._problem.names
        return partial(Margins.of, names, table, margins, self.lower, self.upper, tube)


def _step_row_kinds(problem: Problem, x: Array, z: Array) -> Array:
    """The quantity whose units each of a step's equations has, as far as one can tell."""
    layout, settings = problem.layout, problem.mpc.settings
    if not len(layout.fractions):
        return z
    element = np.concatenate([z, np.tile(np.append(x, z), settings.collocation_deg), x])
    return np.tile(element, settings.collocation_ni)[layout.step_rows]
