"""The controller's own one-step map F, and its linearisation along a plan."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from .._arrays import Array
from .._compiled import Compiled, entries, expanded, symbol_type
from .problem import Problem


class Slopes(NamedTuple):
    """Derivatives per stage, in physical units.

    Attributes:
        state: (N, n_x, n_x + n_u) of the next state by [x; u].
        limited: (N, n_z + n_nl, n_x + n_u) of the algebraic states and `nl_cons` rows by [x; u].
        parameter: (N, n_x, n_p) of the next state by p; empty without scenarios.
    """

    state: Array
    limited: Array
    parameter: Array


class Dynamics:
    """x⁺ = F(point), for a point [x; u; tvp; p] in physical units.

    F is what do-mpc's problem holds: the collocation step for a continuous model. It is implicit
    in the *inner* unknowns, which are the collocation points and algebraic states, scaled.

    Attributes:
        equations: (inner, point) -> (residual, x⁺, [z; nl_cons]).
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, layout = problem, problem.layout
        self.equations = _equations(problem)
        n_edges = len(layout.edge_stage)
        inner = [layout.edge_points.reshape(n_edges, -1), layout.edge_z.reshape(n_edges, -1)]
        self.edge_inner = np.hstack(inner)
        self._n_inner = self.edge_inner.shape[1]
        self._n_results = self.equations.nnz_out()
        self._path_inner = self.edge_inner[layout.path].ravel()
        self._step = Compiled(self._solved())
        self._n_moved = layout.n_x + layout.n_u
        jacobian = self._jacobian()
        self._one, self._all = Compiled(jacobian), Compiled(jacobian.map(layout.horizon))

    def step(self, point: Array, inner: Array) -> tuple[Array, Array]:
        """The next state, NaN where the equations have no solution near `inner`, and the root."""
        following, root, residual = self._step(inner, point)
        if self._n_inner and not residual[0] <= 1e-8:
            return np.full_like(following, np.nan), inner
        return following.copy(), root.copy()

    def guess(self, x: Array, z: Array) -> Array:
        """Inner unknowns of a step that stays at `x` and `z`."""
        problem, layout = self._problem, self._problem.layout
        points = np.tile(x / problem.x_scale, len(layout.fractions))
        return np.concatenate([points, np.tile(z / problem.z_scale, layout.edge_z.shape[1])])

    def along(self, w: Array, points: Array) -> Slopes:
        """Slopes along the first scenario of `w`, whose points are `points` (N, n_point)."""
        return self._slopes(self._all(w[self._path_inner], points.ravel())[0], len(points))

    def at(self, inner: Array, point: Array) -> Slopes:
        """Slopes of one step, with a first axis of length one."""
        return self._slopes(self._one(inner, point)[0], 1)

    def _slopes(self, jacobians: Array, count: int) -> Slopes:
        n_inner, n_x = self._n_inner, self._problem.layout.n_x
        full = jacobians.reshape(count, self._n_results, -1)
        total = full[:, n_inner:, n_inner:]
        if n_inner:
            try:
                inner = np.linalg.solve(full[:, :n_inner, :n_inner], full[:, :n_inner, n_inner:])
                total = total - full[:, n_inner:, :n_inner] @ inner
            except np.linalg.LinAlgError:
                total = np.full_like(total, np.nan)
        moved = self._n_moved
        return Slopes(total[:, :n_x, :moved], total[:, n_x:, :moved], total[:, :n_x, moved:])

    def _solved(self) -> ca.Function:
        inner, point = (ca.MX.sym("v", self.equations.sparsity_in(i)) for i in range(2))
        root = inner
        if self._n_inner:
            options = {"abstol": 1e-13, "abstolStep": 1e-12, "max_iter": 25, "error_on_fail": False}
            options["show_eval_warnings"] = False
            residual = self.equations.slice("residual", [0, 1], [0])
            root = ca.rootfinder("inner", "newton", residual, options)(inner, point)
        residual, following, _ = self.equations(root, point)
        size = ca.norm_1(residual) / (1 + ca.norm_1(root))
        step = ca.Function("step", [inner, point], [following, root, ca.densify(size)])
        return step if self._n_inner else expanded(step)

    def _jacobian(self) -> ca.Function:
        layout, kind = self._problem.layout, symbol_type(self.equations)
        inner, point = (kind.sym("v", self.equations.sparsity_in(i)) for i in range(2))
        everything = ca.vertcat(inner, point)
        columns = np.arange(self._n_inner + self._n_moved)
        if layout.edge_scenario.any():
            columns = np.append(columns, np.arange(-layout.p.shape[1], 0) + everything.numel())
        jacobian = ca.jacobian(ca.vertcat(*self.equations(inner, point)), everything)
        return ca.Function("slopes", [inner, point], [ca.densify(jacobian[:, columns.tolist()].T)])


def _equations(problem: Problem) -> ca.Function:
    layout, model, kind = problem.layout, problem.model, ca.MX
    n_points, n_algebraic = layout.edge_points[0].size, layout.edge_z[0].size
    inner = kind.sym("inner", n_points + n_algebraic)
    sizes = np.cumsum([0, model.n_x, model.n_u, model.n_tvp, model.n_p]).tolist()
    point = kind.sym("point", sizes[-1])
    x, u, tvp, p = ca.vertsplit(point, sizes)
    points = entries(inner, np.arange(n_points).reshape(-1, layout.n_x)[layout.point_source])
    algebraic = entries(inner, n_points + np.arange(n_algebraic))
    residual, end = problem.step_equations(
        x / problem.x_scale, points, u / problem.u_scale, algebraic, tvp, p, np.zeros(model.n_w)
    )
    z = entries(algebraic, np.arange(layout.n_z)) * ca.DM(problem.z_scale)
    nl = problem.mpc._nl_cons_fun(x, u, z, tvp, p, np.zeros(problem.mpc.n_eps))
    results = [entries(residual, np.flatnonzero(layout.step_rows)), end * problem.x_scale]
    results.append(ca.vertcat(z, nl))
    return expanded(ca.Function("equations", [inner, point], [ca.densify(r) for r in results]))
