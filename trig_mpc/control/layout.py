"""Where each state, input and constraint sits in do-mpc's problem."""

from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array, Indices


class Layout:
    """Index arrays into the decision vector `w`, the constraint rows `g` and the parameters.

    do-mpc's vector holds variables that nothing uses, and with Radau collocation a second copy of
    each element's end point. `w` and `g` leave those out: they cost time, and bounds on copies
    make the active set degenerate.

    An *edge* is one step of one scenario. Arrays named `edge_*` have one row per edge, and `path`
    lists the edges of the first scenario.
    """

    def __init__(self, mpc: Any) -> None:
        self.horizon: int = mpc.settings.n_horizon
        self.n_x, self.n_u, self.n_z = mpc.model.n_x, mpc.model.n_u, mpc.model.n_z
        self.n_nl: int = mpc._nl_cons_fun.numel_out(0)
        self.fractions, self.point_source, self.step_rows = _collocation(mpc)
        self._read_tree(mpc.scenario_tree)
        self._read_variables(mpc)
        self._read_rows(mpc)
        tvp_end = self.n_x + (self.horizon + 1) * mpc.model.n_tvp
        self.tvp = np.arange(self.n_x, tvp_end).reshape(self.horizon + 1, mpc.model.n_tvp)
        scenarios = np.arange(tvp_end, mpc.n_opt_p - self.n_u)
        count = len(scenarios) // mpc.model.n_p if mpc.model.n_p else self.edge_scenario.max() + 1
        self.p = scenarios.reshape(count, mpc.model.n_p)

    def _read_tree(self, tree: dict[str, Any]) -> None:
        edges = [
            (k, s, tree["n_branches"][k] * s + b, b + tree["branch_offset"][k][s])
            for k in range(self.horizon)
            for s in range(tree["n_scenarios"][k])
            for b in range(tree["n_branches"][k])
        ]
        self.edge_stage, self._parent, self._child, self.edge_scenario = np.array(edges).T
        self.path = np.flatnonzero(self._child == 0)
        number = {(k, s): i for i, (k, s, _, _) in reversed(list(enumerate(edges)))}
        self.edge_next = np.array(
            [number.get((k + 1, child), i) for i, (k, _, child, _) in enumerate(edges)]
        )

    def _read_variables(self, mpc: Any) -> None:
        horizon, width, points = self.horizon, self._child.max() + 1, len(self.point_source)
        shapes = [
            (horizon + 1, width, points + 1, self.n_x),
            (horizon, width, max(points, 1), self.n_z),
            (horizon, 1 if mpc.settings.open_loop else width, self.n_u),
            (1 if mpc.settings.nl_cons_single_slack else horizon, width, mpc.n_eps),
        ]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        if ends[-1] != mpc.n_opt_x:
            raise ValueError(
                "mpc.settings no longer describe the problem that was set up; "
                "change settings before mpc.setup(), not after"
            )
        parts = np.split(np.arange(mpc.n_opt_x), ends[:-1])
        x, z, u, eps = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        k, parent, child = self.edge_stage, self._parent, self._child
        self.stock_from, self.stock_to = x[k, parent, -1], x[k + 1, child, -1]
        self.stock_points, self.stock_z = x[k + 1, child, :-1], z[k, child]
        self.stock_u = u[k, np.minimum(parent, u.shape[1] - 1)]
        distinct = np.unique(self.point_source, return_index=True)[1]

        original = np.arange(mpc.n_opt_x)
        original[self.stock_points] = self.stock_points[:, distinct[self.point_source]]
        used = _appears(ca.vertcat(mpc.nlp["f"], mpc.nlp["g"]), mpc.nlp["x"])
        used[self.stock_u] = True
        original[~used] = 0
        self.kept, self.source = np.unique(original, return_inverse=True)
        self.used = used
        self.n = len(self.kept)

        self.edge_from, self.edge_to = self.source[self.stock_from], self.source[self.stock_to]
        self.edge_points = self.source[self.stock_points[:, distinct]]
        self.edge_z, self.edge_u = self.source[self.stock_z], self.source[self.stock_u]
        self.edge_eps = self.source[eps[np.minimum(k, len(eps) - 1), parent]]
        self.states = np.vstack([self.edge_from[:1], self.edge_to[self.path]])
        self.inputs = self.edge_u[self.path]

    def _read_rows(self, mpc: Any) -> None:
        n_edges, points = len(self.edge_stage), len(self.point_source)
        self.nl_at_points: bool = mpc.settings.nl_cons_check_colloc_points
        repeats = points if self.nl_at_points else 1
        sizes = [len(self.step_rows), self.n_x, repeats * self.n_nl]
        rows = self.n_x + np.arange(n_edges * sum(sizes)).reshape(n_edges, -1)
        self.stock_step, self.stock_continuity, nl = np.split(rows, np.cumsum(sizes)[:2], axis=1)
        keep = np.ones(max(mpc.n_opt_lagr, rows.max() + 1), dtype=bool)
        keep[self.stock_step] = self.step_rows
        self.rows = np.flatnonzero(keep)
        position = np.cumsum(keep) - 1
        self.m = len(self.rows)
        self.edge_step = position[self.stock_step[:, self.step_rows]]
        self.edge_continuity = position[self.stock_continuity]
        self.edge_nl = position[nl].reshape(n_edges, repeats, self.n_nl)


def _appears(expression: Any, variables: Any) -> Any:
    return np.diff(ca.jacobian_sparsity(expression, variables).colind()) > 0


def _collocation(mpc: Any) -> tuple[Array, Indices, Any]:
    """Each distinct point's time fraction, the distinct point behind each of do-mpc's, and which
    rows of a step's equations say more than that two points are equal."""
    n_x, n_z, settings = mpc.model.n_x, mpc.model.n_z, mpc.settings
    if mpc.model.model_type == "discrete":
        return np.zeros(0), np.zeros(0, dtype=np.intp), np.ones(n_z, dtype=bool)
    degree, elements = settings.collocation_deg, settings.collocation_ni
    local = [*ca.collocation_points(degree, settings.collocation_type), 1.0]
    times = (np.arange(elements)[:, None] + local).ravel() / elements
    fractions, source = np.unique(times, return_inverse=True)
    element_rows = np.ones(n_z + degree * (n_x + n_z) + n_x, dtype=bool)
    element_rows[-n_x:] = local[-2] != 1.0
    return fractions, source, np.tile(element_rows, elements)
