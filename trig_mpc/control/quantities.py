"""Limited quantities by stage, as users see them, and their places in the solver's vectors."""

from functools import partial

import numpy as np

from .._arrays import Array, Indices
from ..tubes.margins import Margins
from ..tubes.tube import Tube
from .layout import Layout
from .problem import Problem
from .ranges import Ranges
from .solver import Limits
from .step import Status

# The largest margin, as a share of the distance between two limits and of the range seen.
_MOST_OF_WIDTH, _MOST_OF_RANGE = 0.25, 0.15
# An input's margin only keeps room for feedback, and takes it from every fast move.
_INPUT_SHARE = 0.25
# A limit counts as passed beyond this share of the range.
_TOLERANCE = 1e-7


class Quantities:
    """Tables (N + 1, Q) of the first scenario's states, inputs, algebraic states and `nl_cons`.

    Attributes:
        lower, upper: Tables of the limits; infinite where there is none.
        size: (Q,) the range that each quantity has covered.
        inputs: The inputs' columns.
        watched: (Q,) the limited quantities other than inputs, or all states if there are none.
        state_weight, input_weight: LQR weights that trade the margins on limited states against
            those on the inputs.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, layout = problem, problem.layout
        self.n_x, self.n_moved = layout.n_x, layout.n_x + layout.n_u
        self.inputs = slice(self.n_x, self.n_moved)
        self.ranges = Ranges(problem)
        self._cell, self._place = _cells(layout)
        self._cell[: layout.n][problem.integer] = -1
        neighbour = self._place[[1, *range(layout.horizon)]]
        self._filled = np.where(self._place >= 0, self._place, neighbour)
        self._table_scale = problem.scale[self._filled]
        self._soft = self.n_moved + layout.n_z + problem.soft_rows
        self._eps = layout.edge_eps[[*layout.path, layout.path[-1]]]
        self._integer = problem.integer[layout.inputs[0]]
        self._bounds: tuple[Array, Array] | None = None
        self.read_bounds()

    def table(self, values: Array) -> Array:
        """In physical units, from values of [w; g]. A stage without one repeats a neighbour."""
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
        if self.ranges.widen(table):
            self.resize()

    def read_bounds(self) -> None:
        """Take up bounds that the user has changed."""
        if (bounds := self._problem.bounds()) is self._bounds:
            return
        self._bounds, layout = bounds, self._problem.layout
        self._lower, self._upper = lower, upper = [bound.copy() for bound in bounds]
        if len(layout.fractions):
            # The last collocation point and the next state are one instant, so one limit serves.
            ends, following = layout.edge_points[:, -1], layout.edge_to
            lower[following] = np.maximum(lower[following], lower[ends])
            upper[following] = np.minimum(upper[following], upper[ends])
            lower[ends], upper[ends] = -np.inf, np.inf
        given = self._place >= 0
        self.lower = np.where(given, lower[self._filled] * self._table_scale, -np.inf)
        self.upper = np.where(given, upper[self._filled] * self._table_scale, np.inf)
        # do-mpc doesn't bound the measured state, but users want to know where it stands.
        self.lower[0, : self.n_x] = self.lower[1, : self.n_x]
        self.upper[0, : self.n_x] = self.upper[1, : self.n_x]
        if not layout.nl_at_points:
            # No choice changes the measured state, so a row that sees only that can't bind.
            first = layout.edge_nl[layout.edge_stage == 0]
            upper[layout.n + first[..., self._problem.fixed_rows]] = np.inf
        self._most_each = np.where(self._cell >= 0, _MOST_OF_WIDTH * (upper - lower), 0.0)
        self.resize()

    def resize(self) -> None:
        """Bring all that depends on the ranges and the limits up to date."""
        self.size = size = self.ranges.size
        width = self.upper - self.lower
        self._most = np.minimum(_MOST_OF_WIDTH * width, _MOST_OF_RANGE * size)
        self._most[:, self.inputs] *= np.where(self._integer, 0.0, _INPUT_SHARE)
        self._outer = self.lower - _TOLERANCE * size, self.upper + _TOLERANCE * size
        x, u = slice(self.n_x), self.inputs
        limited = np.atleast_1d((np.isfinite(self.lower) | np.isfinite(self.upper)).any(axis=0))
        self.watched = limited.copy()
        self.watched[u] = False
        self.watched[x] |= not self.watched.any()
        matters = limited[x] | limited[self.n_moved :].any()
        self.state_weight = np.where(matters, 1.0, 0.05) / size[x] ** 2
        self.input_weight = 0.1 / np.clip(width[0, u], size[u], 10 * size[u]) ** 2

    def capped(self, widths: Array) -> Array:
        """Margins from a tube's half-widths. A tube as wide as the room would leave none."""
        return np.fmin(widths, self._most)

    def limits(
        self, margins: Array | None, x: Array | None = None, between: Array | None = None
    ) -> Limits:
        """The solver's limits, given a table of margins, the measured state, and the learned term's
        effect at the collocation points."""
        lower, upper = self._lower, self._upper
        if x is not None and between is not None:
            lower, upper = self._between_samples(x, between)
        if margins is None:
            return Limits(lower, upper, np.zeros(len(lower)), self.ranges.unit)
        margin = np.minimum(margins.take(self._cell) / self._problem.scale, self._most_each)
        return Limits(lower, upper, margin, self.ranges.unit)

    def _between_samples(self, x: Array, between: Array) -> tuple[Array, Array]:
        """Bounds on collocation points, which follow F and so lack their share of the term."""
        layout, scale = self._problem.layout, self._problem.x_scale
        inside, fractions = layout.edge_points[:, :-1], layout.fractions[:-1, None]
        shift = np.zeros(len(self._lower))
        shift[inside] = between / scale
        lower, upper = self._lower - shift, self._upper - shift
        low, high = self.lower[0, : self.n_x], self.upper[0, : self.n_x]
        if (excess := x - np.minimum(np.maximum(x, low), high)).any():
            # From outside a limit, aim to be back after a step, not after a fraction of one.
            first, leeway = inside[layout.edge_stage == 0], (1 - fractions) * excess / scale
            lower[first] += np.minimum(leeway, 0.0)
            upper[first] += np.maximum(leeway, 0.0)
        return lower, upper

    def verdict(self, table: Array, margins: Array) -> Status:
        """Whether a plan keeps its limits, and its margins."""
        room = np.minimum(table - self._outer[0], self._outer[1] - table)
        if not (room < margins).any():
            return Status.OK
        return Status.OUTSIDE_LIMITS if (room < 0).any() else Status.MARGINS_RELAXED

    def margins(self, table: Array, margins: Array, tube: Tube | None) -> partial[Margins]:
        """A function that gives the `Margins` of this plan; most steps never need them."""
        return partial(
            Margins.of, self._problem.names, table, margins, self.lower, self.upper, tube
        )


def _cells(layout: Layout) -> tuple[Indices, Indices]:
    """Each entry of [w; g]'s cell in the flattened table, and each cell's entry; −1 for none."""
    stage = layout.edge_stage[:, None]
    # Of `nl_cons` at collocation points, the last stands for the end of its step.
    nl = layout.n + layout.edge_nl[:, -1:].reshape(len(stage), -1)
    groups = [(layout.edge_to, stage + 1), (layout.edge_u, stage), (layout.edge_z[:, 0], stage)]
    groups.append((nl, stage + layout.nl_at_points))
    count, start = layout.n_x + layout.n_u + layout.n_z + layout.n_nl, 0
    cell, place = np.full(layout.n + layout.m, -1), np.full((layout.horizon + 1, count), -1)
    place[0, : layout.n_x] = layout.states[0]
    for places, stages in groups:
        columns = start + np.arange(places.shape[1])
        cell[places] = stages * count + columns
        place[stages[layout.path], columns] = places[layout.path]
        start += len(columns)
    return cell, place
