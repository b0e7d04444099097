"""The learned term to first order along a plan: the parameters of `learning_nlp`."""

import numpy as np

from .._arrays import Array
from .dynamics import Dynamics, Slopes
from .local import Local
from .mismatch import Forecast, Mismatch
from .nlp import learning_nlp
from .problem import Problem
from .trust import blend

# How many linearisations may share F's slopes for the path between samples.
_LIFETIME = 6
# How many linearisations take the term's curvature after a plan has left the last one.
_JUMPY = 100


class AffineTerm:
    """The problem with the learned term, and that term's present linearisation.

    Attributes:
        nlp: The problem. Its parameters are do-mpc's, followed by `parameters`.
        columns: The entries of [x; u] that the term depends on.
        forecast: The term at each edge.
        between: (edges, points, n_x) its effect at the collocation points inside each step, or None
            if there are none.
        path: Selects the first scenario from arrays over the edges.
        stiffest: (columns,) the most curvature that the term may add to the cost. Without any, a
            plan with a linear cost jumps between the vertices of each affine model.
    """

    def __init__(self, problem: Problem, dynamics: Dynamics, mismatch: Mismatch) -> None:
        self._dynamics, self._mismatch = dynamics, mismatch
        self._layout = layout = problem.layout
        moving = mismatch.inputs < layout.n_x + layout.n_u
        self._moving = slice(None) if moving.all() else np.flatnonzero(moving)
        self.columns = mismatch.inputs[moving]
        self.nlp = learning_nlp(problem, self.columns, mismatch.outputs)
        self._moved = np.hstack([layout.edge_from, layout.edge_u])
        self._scale = problem.scale[self._moved]
        self._chosen = self._moved[:, self.columns], self._scale[:, self.columns]
        first_scenario = np.tile(layout.p[0], (len(layout.edge_stage), 1))
        self._given = np.hstack([layout.tvp[layout.edge_stage], first_scenario])
        self._steps = 1.0 + layout.edge_stage[:, None]
        self._fractions = layout.fractions[:-1, None]
        self._growth, self._identity = np.zeros(0), np.eye(layout.n_x)
        self._rows = layout.n + layout.edge_continuity[:, mismatch.outputs]
        self._row_scale = problem.x_scale[mismatch.outputs]
        self.stiffest = np.zeros(len(self.columns))
        self.restart()
        self.path = layout.path if mismatch.share else slice(None)

    def restart(self) -> None:
        """Take nothing over from the last plan."""
        self._growth_age, self._calm = _LIFETIME, _JUMPY

    def points(self, w: Array, p: Array) -> Array:
        """(edges, n_point) the points [x; u; tvp; p] of a decision vector."""
        return np.concatenate([w[self._moved] * self._scale, p[self._given]], axis=1)

    def linearise(self, w: Array, p: Array) -> None:
        """Take the term along `w`, a decision vector followed by its multipliers."""
        mismatch, layout = self._mismatch, self._layout
        self._w, self._points = w, self.points(w, p)
        if mismatch.share:
            slope = self._dynamics.along(w, self._points[self.path]).parameter[:, mismatch.outputs]
            explained = np.nan_to_num(slope @ mismatch.share.offset(p[layout.p]))
            self._explained = explained[layout.edge_stage] * (layout.edge_scenario[:, None] > 0)
        # Curvature only matters to a plan that jumps, and jumps come in runs.
        self._calm += 1
        factors = self._factors(w) if self._calm < _JUMPY else None
        self._use(*mismatch.near(self._points, True, factors))

    def _factors(self, y: Array) -> Array:
        """(edges, m) what a unit of each learned output costs: its row's multiplier."""
        return y[self._rows] * ([t.weight for t in self._mismatch.trusts] / self._row_scale)

    def moved(self, w: Array) -> Array:
        """(edges, columns) how far `w` is from where the term was linearised."""
        places, scale = self._chosen
        return np.abs(w[places] * scale - self.forecast.learned.inputs[:, self._moving])

    def follow(self, w: Array, p: Array, allowed: Array) -> bool:
        """Linearise again, and say so, if at `w` the term is off by over `allowed` (edges, m)."""
        old = self.forecast.learned
        new, _, bends = self._mismatch.near(self.points(w, p), False, self._factors(w))
        off = np.abs(new.value - old.along(new.inputs)) * [t.weight for t in self._mismatch.trusts]
        if left := bool((off > allowed).any()):
            self._use(new, self.forecast.leverage, bends)
            self._calm = 0
        return left

    def slopes(self) -> Slopes:
        """Those of F plus the term, along the first scenario of the last `linearise`."""
        slopes = self._dynamics.along(self._w, self._points[self.path])
        state, self._growth_age = slopes.state.copy(), 0
        growth = state[:, :, : len(self._identity)] - self._identity
        self._growth = np.where(np.isfinite(growth), growth, 0.0)
        learned = self.forecast.used.slope[self.path][:, :, self._moving]
        state[:, self._mismatch.outputs[:, None], self.columns] += learned
        return Slopes(state, slopes.limited, slopes.parameter)

    def _between(self, value: Array) -> Array | None:
        """The term as a constant extra rate: it builds up evenly, bent by the dynamics.

        An extra force, for one, moves a position with the square of the time.
        """
        if not len(share := self._fractions):
            return None
        self._growth_age += 1
        if self._growth_age > _LIFETIME:
            self.slopes()
        bend = (self._growth[self._layout.edge_stage] @ value[:, :, None])[:, None, :, 0]
        return share * (value[:, None] - (1 - share) / 2 * bend)

    def _use(self, learned: Local, leverage: Array, bends: Array | None) -> None:
        mismatch = self._mismatch
        used = blend(mismatch.trusts, learned, self._steps)
        value = used.value - self._explained if mismatch.share else used.value
        slope = used.slope[:, :, self._moving]
        offset = value - (slope @ used.inputs[:, self._moving, None])[:, :, 0]
        centres = used.inputs[:, self._moving]
        if bends is None:
            bends = np.zeros(centres.size)
        else:
            bends = np.minimum(np.fmax(bends[:, self._moving], 0.0), self.stiffest)
        self.parameters = np.concatenate([offset, slope, bends, centres], axis=None)
        self.forecast = mismatch.planned = Forecast(learned, used, leverage)
        self.between = self._between(mismatch.everywhere(value))
