"""The known model near a plan: its linearisation, and a bound on what that leaves out."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from .._arrays import Array, Indices
from .._compiled import Compiled
from .remainders import linearization


class KnownExpansion(NamedTuple):
    """The outputs [x⁺; limited] at K points, with the inner unknowns eliminated.

    Attributes:
        variables: (K, n_inner + n_x + n_u) where the equations were expanded.
        parameters: (K, n_given)
        value: (K, n_outputs)
        slope: (K, n_outputs, n_x + n_u)
        inner_offset: (K, n_inner) how far a Newton step would move the inner unknowns.
        inner_slope: (K, n_inner, n_x + n_u) the size of their slopes.
        pull: (K, n_inner + n_outputs, n_inner) how much an error in the implicit equations can
            move the inner unknowns and the outputs.
    """

    variables: Array
    parameters: Array
    value: Array
    slope: Array
    inner_offset: Array
    inner_slope: Array
    pull: Array

    def take(self, rows: Indices) -> "KnownExpansion":
        return KnownExpansion(*(part[rows] for part in self))

    def inner_reach(self, reach: Array) -> Array:
        """To first order, how far the inner unknowns move while [x; u] moves by `reach`."""
        return self.inner_offset + (self.inner_slope @ reach[:, :, None])[:, :, 0]


class KnownPart:
    """A one-step map that may be implicit, as collocation and algebraic states make it.

    Args:
        equations: (inner, [x; u; given]) -> (residual, x⁺, limited). The *inner* unknowns are
            those that make the residual zero; *limited* are further quantities with limits.
        n_moved: n_x + n_u.

    Raises:
        ValueError: If the equations hold something whose curvature can't be bounded.
    """

    def __init__(self, equations: ca.Function, n_moved: int) -> None:
        self.n_inner, self.n_x, self.n_limited = (equations.numel_out(i) for i in range(3))
        self.n_moved = n_moved
        inner, point = (ca.SX.sym("v", equations.numel_in(i)) for i in range(2))
        moved, given = ca.vertsplit(point, [0, n_moved, point.numel()])
        try:
            if not equations.is_a("SXFunction"):
                raise ValueError(
                    "it holds a table, an integrator or other code that isn't a formula"
                )
            outputs = ca.densify(ca.vertcat(*equations(inner, point)))
            stacked = ca.Function("stacked", [ca.vertcat(inner, moved), given], [outputs])
            tangent, self._remainder = linearization(stacked)
        except ValueError as error:
            raise ValueError(
                f"the model can't be certified, because {error}; write that part with elementary "
                "functions, or use a Calibrated tube"
            ) from None
        self.matters = np.array(ca.which_depends(outputs, given), dtype=bool)
        value, jacobian = tangent(*tangent.sx_in())
        self._tangent = ca.Function("rows", tangent.sx_in(), [ca.horzcat(jacobian, value).T])
        self._mapped: dict[tuple[str, int], Compiled] = {}

    def expand(self, inner: Array, points: Array) -> KnownExpansion:
        """The expansion at `points` (K, n_point), with `inner` (K, n_inner) near their roots."""
        n = self.n_inner
        variables = np.concatenate([inner, points[:, : self.n_moved]], axis=1)
        parameters = points[:, self.n_moved :]
        rows = self._call(self._tangent, variables, parameters).reshape(
            len(points), -1, n + self.n_moved + 1
        )
        affine = rows[:, n:, n:].copy()
        step, pull = rows[:, :0, n:], np.zeros((len(points), affine.shape[1], 0))
        if n:
            try:
                inverse = np.linalg.inv(rows[:, :n, :n])
            except np.linalg.LinAlgError:
                inverse = np.full((len(points), n, n), np.nan)
            step = inverse @ rows[:, :n, n:]
            affine -= rows[:, n:, :n] @ step
            pull = np.abs(np.concatenate([inverse, rows[:, n:, :n] @ inverse], axis=1))
        size = np.abs(step)
        return KnownExpansion(
            variables,
            parameters,
            affine[..., -1],
            affine[..., :-1],
            size[..., -1],
            size[..., :-1],
            pull,
        )

    def remainders(self, at: KnownExpansion, box: Array) -> Array:
        """(K, n_inner + n_outputs) how far the inner unknowns and the outputs can be from their
        linearisation, while [inner; x; u] stays within `box` of where it was expanded."""
        n = self.n_inner
        rest = self._call(self._remainder, at.variables, at.parameters, box).reshape(len(box), -1)
        if not n:
            return rest.copy()
        moved = (at.pull @ rest[:, :n, None])[:, :, 0]
        moved[:, n:] += rest[:, n:]
        return moved

    def _call(self, function: ca.Function, *rows: Array) -> Array:
        key = function.name(), len(rows[0])
        if key not in self._mapped:
            self._mapped[key] = Compiled(function.map(key[1]))
        return self._mapped[key](*(part.ravel() for part in rows))[0]
