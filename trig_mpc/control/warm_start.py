"""Initial guesses: from one state, or from the last solution."""

import numpy as np

from .._arrays import Array, Indices
from .problem import Problem, flat
from .solver import Iterate


def stock_guess(problem: Problem) -> Array:
    """The decision vector that do-mpc's own next solve would start from."""
    return flat(problem.mpc.opt_x_num)[problem.layout.kept]


def constant_guess(problem: Problem, x: Array, u: Array, z: Array) -> Array:
    """The decision vector that stays at one point, as do-mpc's `set_initial_guess` makes it."""
    layout = problem.layout
    w = np.zeros(layout.n)
    w[layout.edge_from] = w[layout.edge_to] = w[layout.edge_points] = x / problem.x_scale
    w[layout.edge_u], w[layout.edge_z] = u / problem.u_scale, z / problem.z_scale
    return w


def cold(problem: Problem, w: Array) -> Iterate:
    """An iterate with no multipliers and no active limits."""
    m = problem.layout.m
    return Iterate(np.append(w, np.zeros(m)), np.zeros(len(w) + m, dtype=np.intp))


def shift(problem: Problem, keep: int) -> Indices:
    """Where each entry of [w; g] comes from a step later. The last `keep` stages stay put."""
    layout, n = problem.layout, problem.layout.n
    source = np.arange(n + layout.m)
    moving = np.flatnonzero(layout.edge_stage < layout.horizon - keep)[::-1]
    variables = [layout.edge_to, layout.edge_points, layout.edge_z, layout.edge_u, layout.edge_eps]
    rows = [n + layout.edge_step, n + layout.edge_continuity, n + layout.edge_nl]
    for places in variables + rows:
        source[places[moving]] = places[layout.edge_next[moving]]
    source[layout.states[0]] = layout.states[1]
    source[n : n + layout.n_x] = n + layout.edge_continuity[0]
    return source
