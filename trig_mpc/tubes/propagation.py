"""The calibrated tube: one-step radii carried along a plan under LQR feedback. A heuristic."""

from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array
from .._compiled import Compiled


class Regulator:
    """Time-varying LQR gains over a horizon, with diagonal weights."""

    def __init__(self, n_x: int, n_u: int, horizon: int) -> None:
        self._shape = horizon, n_u, n_x
        slopes = ca.MX.sym("slopes", n_x + n_u, n_x * horizon)
        state_weight, input_weight = ca.MX.sym("q", n_x), ca.MX.sym("r", n_u)
        stages = ca.horzsplit(slopes, n_x)
        _, backwards = _riccati(n_x, n_u).mapaccum(horizon)(
            ca.diag(state_weight), ca.horzcat(*stages[::-1]), state_weight, input_weight
        )
        gains = ca.horzcat(*ca.horzsplit(backwards, n_u)[::-1])
        self._gains = Compiled(ca.Function("gains", [slopes, state_weight, input_weight], [gains]))

    def gains(self, slopes: Array, state_weight: Array, input_weight: Array) -> Array:
        """(N, n_u, n_x) gains for slopes [A B] (N, n_x, n_x + n_u)."""
        (gains,) = self._gains(slopes.ravel(), state_weight, input_weight)
        return gains.reshape(self._shape).copy()


class Propagator(Regulator):
    """Spreads one-step errors through x⁺ = Ax + Bu + e, at a cost linear in the horizon.

    Each radius is read as a fixed multiple of its error's standard deviation, and each state's
    error as a first-order autoregression. Noise (persistence 0) then adds in quadrature, and a
    model error that stays (persistence 1) adds up in full.
    """

    def __init__(self, n_x: int, n_u: int, n_limited: int, horizon: int) -> None:
        super().__init__(n_x, n_u, horizon)
        self._n_x, self._horizon = n_x, horizon
        spread = _spread(n_x, n_u, n_limited).mapaccum("spread", horizon, 2)
        arguments = [ca.MX.sym("v", spread.sparsity_in(i)) for i in range(2, spread.n_in())]
        zero = ca.DM.zeros(n_x, n_x)
        self._widths = Compiled(ca.Function("tube", arguments, spread(zero, zero, *arguments)[2:]))

    def widths(
        self, slopes: Array, gains: Array, limited: Array, radius: Array, persistence: Array
    ) -> Array:
        """(N + 1, n_x + n_u + n_limited) half-widths of the states, inputs and other quantities.

        Args:
            slopes: (N, n_x, n_x + n_u) of the next state by [x; u].
            gains: (N, n_u, n_x)
            limited: (N, n_limited, n_x + n_u) slopes of the other quantities.
            radius: (N, n_x) half-widths of the one-step errors.
            persistence: (N, n_x) correlation of each error with the next, in [0, 1].
        """
        arguments = (slopes, gains, limited, radius, persistence)
        states, others = self._widths(*(argument.ravel() for argument in arguments))
        horizon, n_x = self._horizon, self._n_x
        widths = np.zeros((horizon + 1, n_x + len(others) // horizon))
        widths[1:, :n_x] = states.reshape(horizon, n_x)
        widths[:-1, n_x:] = others.reshape(horizon, -1)
        widths[-1, n_x:] = widths[-2, n_x:]
        return widths

    def what_if(
        self,
        slopes: Array,
        gains: Array,
        limited: Array,
        radius: Array,
        persistence: Array,
        noise: Array,
        error: Array,
    ) -> Array:
        """`widths` with factors (N, n_x) on the noise and on the model's error.

        The share of a squared radius that persists counts as the model's, and the rest as noise.
        """
        lasting = error**2 * persistence
        total = noise**2 * (1 - persistence) + lasting
        return self.widths(
            slopes, gains, limited, radius * np.sqrt(total), lasting / (total + 1e-300)
        )


# Matrices cross to CasADi transposed, since it stores by columns and NumPy by rows.


def _riccati(n_x: int, n_u: int) -> ca.Function:
    kind = _fastest_kind(n_x)
    value, slopes = kind.sym("value", n_x, n_x), kind.sym("slopes", n_x + n_u, n_x)
    state_weight, input_weight = kind.sym("q", n_x), kind.sym("r", n_u)
    weights = ca.diag(ca.vertcat(state_weight, input_weight))
    hessian = _symmetric(slopes @ (value @ slopes.T)) + weights
    coupling = hessian[n_x:, :n_x]
    square, right = ca.SX.sym("square", n_u, n_u), ca.SX.sym("right", n_u, n_x)
    solve = ca.Function("solve", [square, right], [ca.ldl_solve(right, *ca.ldl(square))])
    gain = -solve(hessian[n_x:, n_x:], coupling)
    earlier = _symmetric(hessian[:n_x, :n_x] + coupling.T @ gain)
    return ca.Function("riccati", [value, slopes, state_weight, input_weight], [earlier, gain.T])


def _spread(n_x: int, n_u: int, n_limited: int) -> ca.Function:
    """One stage. `memory` is the covariance of the deviation with the coming normalised error."""
    kind = _fastest_kind(n_x)
    covariance, memory = kind.sym("covariance", n_x, n_x), kind.sym("memory", n_x, n_x)
    slopes, gain = kind.sym("slopes", n_x + n_u, n_x), kind.sym("gain", n_x, n_u)
    limited = kind.sym("limited", n_x + n_u, n_limited)
    radius, persistence = kind.sym("radius", n_x), kind.sym("persistence", n_x)
    closed, others = ((part[:n_x, :] + gain @ part[n_x:, :]).T for part in (slopes, limited))
    directions = ca.vertcat(gain.T, others)
    carried = closed @ memory
    cross = carried @ ca.diag(radius)
    following = _symmetric(closed @ covariance @ closed.T + cross + cross.T + ca.diag(radius**2))
    variances = [ca.diag(following), ca.sum2((directions @ covariance) * directions)]
    return ca.Function(
        "stage",
        [covariance, memory, slopes, gain, limited, radius, persistence],
        [following, (carried + ca.diag(radius)) @ ca.diag(persistence)]
        + [ca.sqrt(ca.fabs(variance)) for variance in variances],
    )


def _fastest_kind(n_x: int) -> Any:
    """Scalar graphs are faster for a few states, and matrix products for more."""
    return ca.SX if n_x <= 3 else ca.MX


def _symmetric(matrix: Any) -> Any:
    """Mirroring one triangle halves the work, and keeps rounding from breaking the symmetry."""
    return ca.triu2symm(ca.triu(matrix))
