"""A user's own step and constraints, as `tighten` takes them, compiled for one size of plan."""

from functools import lru_cache
from threading import get_ident
from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array, require_finite
from .._compiled import Compiled, expanded
from .known_part import KnownPart
from .propagation import Propagator


class System:
    """Both functions along a plan, and what carries a tube through them."""

    def __init__(self, dynamics: Any, constraints: Any, n_x: int, n_u: int, horizon: int) -> None:
        point, self._n_moved = ca.MX.sym("point", n_x + n_u), n_x + n_u
        following = _column(dynamics, "dynamics", point, n_x)
        limited = (
            ca.MX(0, 1) if constraints is None else _column(constraints, "constraints", point, n_x)
        )
        if following.numel() != n_x:
            raise ValueError(
                f"dynamics returns {following.numel()} values, but x has {n_x} columns"
            )
        arguments = [ca.MX.sym("inner", 0), point]
        self._equations = expanded(
            ca.Function("step", arguments, [ca.MX(0, 1), following, limited])
        )
        both = ca.vertcat(following, limited)
        rows = ca.densify(ca.horzcat(ca.jacobian(both, point), both).T)
        self._rows = Compiled(expanded(ca.Function("rows", [point], [rows])).map(horizon))
        self._known: KnownPart | None = None
        self.propagator = Propagator(n_x, n_u, limited.numel(), horizon)
        sizes = {"x": n_x, "u": n_u, "constraints": limited.numel()}
        self.names = [f"{name}[{i}]" for name, size in sizes.items() for i in range(size)]

    def rows(self, points: Array) -> Array:
        """(N, n_x + n_c, n_x + n_u + 1) the slopes of both functions, then their values."""
        rows = self._rows(points.ravel())[0].reshape(len(points), -1, self._n_moved + 1).copy()
        require_finite(rows.reshape(len(points), -1), "dynamics or constraints, along the plan,")
        return rows

    def known(self) -> KnownPart:
        """The same with bounds on their curvature, which only a certificate needs."""
        self._known = self._known or KnownPart(self._equations, self._n_moved)
        return self._known


def system_of(dynamics: Any, constraints: Any, n_x: int, n_u: int, horizon: int) -> System:
    """Only CasADi functions are remembered: what a Python function computes may change."""
    problem = dynamics, constraints, n_x, n_u, horizon
    if all(f is None or isinstance(f, ca.Function) for f in (dynamics, constraints)):
        return _remembered(get_ident(), *problem)
    return System(*problem)


@lru_cache(maxsize=8)
def _remembered(thread: int, *problem: Any) -> System:
    """Compiled functions write to buffers of their own, so threads can't share them."""
    return System(*problem)


def _column(function: Any, name: str, point: ca.MX, n_x: int) -> ca.MX:
    if not callable(function):
        raise TypeError(f"{name} must be a function of x and u, such as lambda x, u: A @ x + B @ u")
    try:
        result = function(point[:n_x], point[n_x:])
        if isinstance(result, np.ndarray):
            result = result.ravel().tolist()
        return ca.vec(ca.MX(ca.vertcat(*result) if isinstance(result, list | tuple) else result))
    except Exception as error:
        raise TypeError(
            f"{name} failed on the CasADi columns x ({n_x}) and u ({point.numel() - n_x}); it must "
            "return a column or a list, index them as x[0], and use casadi.sin or casadi.if_else "
            f"in place of math.sin or if"
        ) from error
