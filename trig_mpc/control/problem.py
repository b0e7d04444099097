"""Reading a do-mpc controller: its problem, its limits as they stand, and its parameters."""

from typing import Any

import casadi as ca
import numpy as np
from do_mpc.controller import MPC

from .._arrays import Array
from .._compiled import expanded
from .layout import Layout
from .variables import Variables, labels


class Problem:
    """A view of a do-mpc MPC that never writes to it.

    Attributes:
        nlp: (w, p) -> (cost, rows), in do-mpc's own layout and scaled units.
        step_equations: do-mpc's equations of one step, in scaled units.
        scale: (n + m,) physical units per solver unit, of each entry of [w; g].
        names: The quantities that a limit can be put on: states, inputs, algebraic states and
            `nl_cons` rows.
        soft_rows: The `nl_cons` row of each of do-mpc's slack variables.
        fixed_rows: The `nl_cons` rows that depend on no input, algebraic state or slack.
    """

    def __init__(self, mpc: Any) -> None:
        _require_ready(mpc)
        self.mpc, self.model = mpc, mpc.model
        self.t_step = float(mpc.settings.t_step)
        self.layout = layout = Layout(mpc)
        self.variables = Variables(mpc.model)
        nlp = mpc.nlp
        self.nlp = expanded(ca.Function("nlp", [nlp["x"], nlp["p"]], [nlp["f"], nlp["g"]]))
        self.step_equations = expanded(mpc._setup_discretization()[0])
        self._check_structure()

        self.stock_scale = flat(mpc.opt_x_scaling)
        if not (self.stock_scale > 0).all():
            raise ValueError("mpc.scaling holds a value that isn't positive; use the magnitude")
        self.scale = np.concatenate([self.stock_scale[layout.kept], np.ones(layout.m)])
        self.x_scale, self.u_scale = self.scale[layout.states[0]], self.scale[layout.inputs[0]]
        self.z_scale = self.scale[layout.edge_z[0, 0]]
        self.integer = np.zeros(layout.n, dtype=bool)
        if mpc.flags["MINLP"]:
            self.integer = np.array(mpc.opt_x_integer_flag)[layout.kept]
        self.names = (*self.variables.states, *self.variables.inputs, *self.variables.algebraic)
        self.names += labels(mpc._nl_cons)
        nl_cons = mpc._nl_cons_fun
        self.soft_rows = np.array(nl_cons.jac_sparsity(0, 5).row(), dtype=np.intp)
        chosen = [row for i in (1, 2, 5) for row in nl_cons.jac_sparsity(0, i).row()]
        self.fixed_rows = np.setdiff1d(np.arange(layout.n_nl), chosen)
        self._seen: list[ca.DM] = []
        self._bounds = np.zeros(0), np.zeros(0)

    def bounds(self) -> tuple[Array, Array]:
        """Lower and upper bounds on [w; g]; the same tuple until the user changes a bound."""
        mpc, layout = self.mpc, self.layout
        live = [mpc._lb_opt_x.master, mpc._ub_opt_x.master, mpc.nlp_cons_lb, mpc.nlp_cons_ub]
        if self._seen and all(map(ca.is_equal, live, self._seen)):
            return self._bounds
        lower_w, upper_w, lower_g, upper_g = map(flat, live)
        lower = np.concatenate([np.full(layout.n, -np.inf), lower_g[layout.rows]])
        upper = np.concatenate([np.full(layout.n, np.inf), upper_g[layout.rows]])
        np.maximum.at(lower, layout.source[layout.used], lower_w[layout.used])
        np.minimum.at(upper, layout.source[layout.used], upper_w[layout.used])
        if not (lower <= upper).all():
            raise ValueError(
                "mpc.bounds holds NaN, or a lower bound above its upper bound; correct that bound"
            )
        # IPOPT, and so do-mpc, reads a bound beyond 1e19 as none.
        lower[lower <= -1e19], upper[upper >= 1e19] = -np.inf, np.inf
        self._seen, self._bounds = [ca.DM(bound) for bound in live], (lower, upper)
        return self._bounds

    def parameters(self, t: Array, x: Array, u_previous: Array) -> Array:
        """do-mpc's parameter vector at time `t`, from the user's `tvp_fun` and `p_fun`."""
        tvp = self.mpc.tvp_fun(t).master.nonzeros() if self.model.n_tvp else ()
        p = self.mpc.p_fun(t).master.nonzeros() if self.model.n_p else ()
        values = np.concatenate([x, tvp, p, u_previous])
        if len(values) != self.mpc.n_opt_p or not np.isfinite(values).all():
            raise ValueError(
                f"tvp_fun or p_fun returned NaN, infinity or the wrong size at t = {t[0]:g}; "
                "they must fill their template with finite numbers"
            )
        return values

    def _check_structure(self) -> None:
        """Compare the rows that we take for the dynamics with the dynamics, at a random point."""
        layout, rng = self.layout, np.random.default_rng(0)
        w, p = rng.uniform(0.3, 0.9, self.mpc.n_opt_x), rng.uniform(0.3, 0.9, self.mpc.n_opt_p)
        rows, n_edges = flat(self.nlp(w, p)[1]), len(layout.edge_stage)
        arguments = [w[layout.stock_from], w[layout.stock_points], w[layout.stock_u]]
        arguments += [w[layout.stock_z], p[layout.tvp[layout.edge_stage]]]
        arguments += [p[layout.p[layout.edge_scenario]], np.zeros((n_edges, self.model.n_w))]
        step, end = self.step_equations.map(n_edges)(*(a.reshape(n_edges, -1).T for a in arguments))
        expected = np.hstack([step.full().T, end.full().T - w[layout.stock_to]])
        where = np.hstack([layout.stock_step, layout.stock_continuity])
        if layout.rows[-1] >= len(rows) or not np.allclose(rows[where], expected, equal_nan=True):
            raise ValueError(
                "mpc.nlp_cons doesn't hold do-mpc's own dynamics where do-mpc put them, so the "
                "learned term has no place; append custom constraints, and leave the others alone"
            )


def flat(value: Any) -> Array:
    """A `casadi.DM` or a do-mpc structure as a 1-D array."""
    return ca.DM(value).full().ravel(order="F")


def _require_ready(mpc: Any) -> None:
    if not isinstance(mpc, MPC):
        raise TypeError(f"mpc must be a do_mpc.controller.MPC, not {type(mpc).__name__}")
    if not mpc.flags["setup"]:
        raise ValueError("mpc isn't set up; call mpc.setup() or mpc.create_nlp() first")
    if mpc.model.n_u == 0:
        raise ValueError("mpc has no inputs to choose; give its model a '_u' variable")
    for method in ("make_step", "solve"):
        if method in vars(mpc) or getattr(type(mpc), method) is not getattr(MPC, method):
            raise ValueError(
                f"mpc overrides {method}(), which LearningMPC would bypass; wrap a plain MPC, and "
                "move that code around controller.make_step"
            )
    if "iteration_callback" in mpc.settings.nlpsol_opts:
        raise ValueError(
            "mpc.settings.nlpsol_opts has an iteration_callback, which is sized for do-mpc's own "
            "problem and would never be called; remove it"
        )
