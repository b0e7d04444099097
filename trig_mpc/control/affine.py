"""The learned term to first order along a plan: the parameters of `learning_nlp`."""

import numpy as np

from .._arrays import Array
from .dynamics import Dynamics, Slopes
from .mismatch import Local, Mismatch
from .nlp import learning_nlp
from .problem import Problem


class AffineTerm:
    """The problem with the learned term, and that term's present linearisation.

    Attributes:
        nlp: The problem. Its parameters are do-mpc's, followed by `parameters`.
        local: The learner's answer at each edge.
        value: (edges, n_x) the term there.
        path: Selects the first scenario from arrays over the edges.
    """

    def __init__(self, problem: Problem, dynamics: Dynamics, mismatch: Mismatch) -> None:
        self._dynamics, self._mismatch = dynamics, mismatch
        self._layout = layout = problem.layout
        self._moving = np.flatnonzero(mismatch.inputs < layout.n_x + layout.n_u)
        self._columns = mismatch.inputs[self._moving]
        self.nlp = learning_nlp(problem, self._columns, mismatch.outputs)
        self._moved = np.hstack([layout.edge_from, layout.edge_u])
        self._scale = problem.scale[self._moved]
        first_scenario = np.tile(layout.p[0], (len(layout.edge_stage), 1))
        self._given = np.hstack([layout.tvp[layout.edge_stage], first_scenario])
        self.path = layout.path if mismatch.share else slice(None)

    def points(self, w: Array, p: Array) -> Array:
        """(edges, n_point) the points [x; u; tvp; p] of a decision vector."""
        return np.concatenate([w[self._moved] * self._scale, p[self._given]], axis=1)

    def linearise(self, w: Array, p: Array) -> None:
        """Take the term, with its radius, along `w`."""
        mismatch, layout = self._mismatch, self._layout
        self._w, self._points = w, self.points(w, p)
        self._explained = None
        if mismatch.share:
            slope = self._dynamics.along(w, self._points[self.path]).parameter[:, mismatch.outputs]
            explained = np.nan_to_num(slope @ mismatch.share.offset(p[layout.p]))
            self._explained = explained[layout.edge_stage] * (layout.edge_scenario[:, None] > 0)
        self._use(mismatch.near(self._points, spread=True))

    def follow(self, w: Array, p: Array, allowed: Array) -> bool:
        """Linearise again, and say so, if at `w` the term is off by over `allowed` (edges, m)."""
        old, new = self.local, self._mismatch.near(self.points(w, p), spread=False)
        expected = old.value + (old.slope @ (new.inputs - old.inputs)[:, :, None])[:, :, 0]
        if left := bool((np.abs(new.value - expected) > allowed).any()):
            self._use(new)
        return left

    def slopes(self) -> Slopes:
        """Those of F plus the term, along the first scenario of the last `linearise`."""
        slopes = self._dynamics.along(self._w, self._points[self.path])
        state = slopes.state.copy()
        learned = self.local.slope[self.path][:, :, self._moving]
        state[:, self._mismatch.outputs[:, None], self._columns] += learned
        return Slopes(state, slopes.limited, slopes.parameter)

    def _use(self, local: Local) -> None:
        value = local.value if self._explained is None else local.value - self._explained
        slope = local.slope[:, :, self._moving]
        offset = value - (slope @ local.inputs[:, self._moving, None])[:, :, 0]
        self.local, self.parameters = local, np.concatenate([offset.ravel(), slope.ravel()])
        self.value = np.zeros((len(value), self._layout.n_x))
        self.value[:, self._mismatch.outputs] = value
