"""The user's problem, with the learned term added as a per-step affine model."""

import casadi as ca
import numpy as np

from .._arrays import Indices
from .._compiled import entries, symbol_type
from .problem import Problem
from .solver import Nlp


def learning_nlp(problem: Problem, moving: Indices, outputs: Indices) -> Nlp:
    """do-mpc's problem with x⁺ = F + offset + slope · [x; u][moving] on the states `outputs`.

    The parameters are do-mpc's, then the offsets (edges, outputs), then the slopes (edges,
    outputs, moving), in physical units. The features stay outside, so the solve time doesn't
    depend on them, and they can change without a rebuild.

    The last parameters are bends and centres, each (edges, moving), for the cost
    bend · ([x; u] − centre)² / 2. It stands for the curvature that the affine model lacks.
    """
    layout, kind = problem.layout, symbol_type(problem.nlp)
    n_edges, n_out = len(layout.edge_stage), len(outputs)
    w, stock_p = kind.sym("w", layout.n), kind.sym("p", problem.mpc.n_opt_p)
    offset = kind.sym("offset", n_edges * n_out)
    slope = kind.sym("slope", n_edges * n_out * len(moving))

    stock_w = entries(w, layout.source)
    cost, rows = problem.nlp(stock_w, stock_p)
    if len(layout.fractions):
        # Collocation points follow F. All else should see them moved by their share of the term.
        ends = layout.stock_points[:, -1:]
        learned = entries(stock_w, layout.stock_to[:, None].repeat(len(layout.point_source), 1))
        learned -= entries(stock_w, ends.repeat(len(layout.point_source), 1))
        share = layout.fractions[layout.point_source, None] + np.zeros(layout.stock_points.shape)
        moved = kind(stock_w)
        moved[layout.stock_points.ravel().tolist()] += learned * share.ravel()
        cost, seen = problem.nlp(moved, stock_p)
        dynamic = np.hstack([layout.stock_step, layout.stock_continuity]).ravel().tolist()
        seen[dynamic] = rows[dynamic]
        rows = seen
    rows = ca.densify(entries(rows, layout.rows))

    term, places = offset, np.hstack([layout.edge_from, layout.edge_u])[:, moving]
    bend, centre = kind.sym("bend", places.size), kind.sym("centre", places.size)
    moves = entries(w, places) * problem.scale[places.ravel()] - centre
    if len(moving):
        at = places[:, None].repeat(n_out, 1)
        products = slope * (entries(w, at) * problem.scale[at.ravel()])
        term = offset + ca.sum1(ca.reshape(products, len(moving), -1)).T
    continuity = layout.edge_continuity[:, outputs].ravel().tolist()
    rows[continuity] += term / np.tile(problem.x_scale[outputs], n_edges)

    passable, tightened = np.zeros((2, layout.n + layout.m), dtype=bool)
    passable[layout.n :] = True
    for variables in (layout.edge_to, layout.edge_points, layout.edge_z):
        passable[variables] = True
    for limited in (layout.edge_to, layout.edge_u, layout.edge_z, layout.n + layout.edge_nl):
        tightened[limited] = True
    tightened[: layout.n] &= ~problem.integer
    stage = np.zeros(len(passable), dtype=np.intp)
    stage[layout.edge_to] = layout.edge_stage[:, None] + 1
    for places in (layout.edge_points, layout.edge_z, layout.n + layout.edge_nl):
        stage[places] = layout.edge_stage[:, None, None]
    parameters = ca.vertcat(stock_p, offset, slope, bend, centre)
    marks = passable, tightened, stage, problem.integer
    return Nlp(w, parameters, ca.densify(cost), rows, *marks, ca.dot(bend, moves**2) / 2)
