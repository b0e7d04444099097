"""One Newton step by a primal-dual active-set method."""

import numpy as np

from ..._arrays import Array, Indices
from .kkt import Band, Derivatives
from .staircase import Pattern, Staircase

MAX_GUESSES = 8
# Proximal terms, relative to the units. They make dependent limits and flat directions solvable,
# and vanish as the iteration converges.
_PRIMAL_DAMPING, _DUAL_DAMPING = 1e-10, 1e-13
_TOLERANCE = 1e-9


class ActiveSetStep:
    """Solves the quadratic model at y by guessing each limit's step on the staircase.

    From a warm start, the first or second guess is nearly always right. Only the rows that are
    pinned differ between guesses, and factors are reused while the guess and K stay the same.
    """

    def __init__(self, derivatives: Derivatives, band: Band, pattern: Pattern) -> None:
        self._band, self._pattern, self._n = band, pattern, derivatives.n
        place = np.full(len(pattern.equality), -1)
        place[pattern.index] = np.arange(len(pattern.index))
        self._entries = np.flatnonzero(place[derivatives.row] >= 0)
        self._entry_limit = place[derivatives.row[self._entries]]
        self._entry_column = derivatives.column[self._entries]
        self._sign = np.where(pattern.is_row, -1.0, 1.0)
        self._equalities = np.flatnonzero(pattern.equality)
        self._factored: bytes | None = None

    def use_limits(self, stairs: Staircase) -> None:
        self._stairs, n = stairs, self._n
        stiffness = stairs.cost_scale / stairs.limits.unit**2
        self._damping = np.append(_PRIMAL_DAMPING * stiffness[:n], -_DUAL_DAMPING / stiffness[n:])
        self._targets = np.where(self._pattern.equality, stairs.limits.lower, 0.0)

    def use_matrix(self, nonzeros: Array) -> None:
        self.nonzeros, self._limit_rows = nonzeros, nonzeros[self._entries]
        self._factored = None

    def __call__(self, y: Array, residual: Array, steps: Indices) -> tuple[Array, Indices] | None:
        """The change of y and the steps on the staircase, or None if the guesses don't settle."""
        pattern, stairs, index = self._pattern, self._stairs, self._pattern.index
        right, own, imbalance = self._targets - residual, y[index], residual[index]
        for _ in range(MAX_GUESSES):
            at = pattern.centre + steps
            fixed, held = stairs.flat[at], (steps & 1).astype(bool)
            # A held variable and a free row's multiplier are known, so their equations drop out.
            pinned = held != pattern.is_row
            if not self._factor(pinned):
                return None
            right[index] = np.where(pinned, fixed - own, -imbalance - self._sign * fixed)
            move = self._band.solve(right)
            change = np.bincount(
                self._entry_limit, self._limit_rows * move[self._entry_column], len(index)
            )
            unknown = np.where(pinned, -self._sign * (imbalance + change), own + move[index])
            tolerance = _TOLERANCE * np.where(held, stairs.price, stairs.unit)
            up = unknown - tolerance > stairs.flat[at + 1]
            down = unknown + tolerance < stairs.flat[at - 1]
            if not (up | down).any():
                return move, steps
            steps = _next_guess(steps, held, up.astype(np.intp) - down)
        return None

    def is_minimum(self) -> bool:
        """False at a saddle with an odd number of directions of negative curvature.

        A minimum has one negative eigenvalue per active row. Following one from step to step,
        eigenvalues cross zero one at a time, so their parity notices.
        """
        return self._band.negative_eigenvalues_parity() == self._active_rows % 2

    def _factor(self, pinned: Array) -> bool:
        if (key := pinned.tobytes()) != self._factored:
            pattern = self._pattern
            regular = self._band.factor(self.nonzeros, self._damping, pattern.index[pinned])
            self._factored = key if regular else None
            self._active_rows = len(self._equalities) + np.count_nonzero(pattern.is_row & ~pinned)
        return key == self._factored


def _next_guess(steps: Indices, held: Array, wish: Indices) -> Indices:
    # Conflicting limits get huge multipliers of both signs. Letting go of one resolves that, so
    # no limit gives way while another wants to be released.
    outward = wish * steps > 0
    if (held & (wish != 0) & ~outward).any():
        wish = wish * ~(held & outward)
    return steps + wish
