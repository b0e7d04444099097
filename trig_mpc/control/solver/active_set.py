"""One Newton step by a primal-dual active-set method."""

import numpy as np

from ..._arrays import Array, Indices
from .kkt import Ldl
from .staircase import Pattern, Staircase
from .types import Mask

MAX_GUESSES = 30
# A diagonal entry so large that its equation says only what its unknown is.
_PIN = 1e60
_TOLERANCE = 1e-9


class ActiveSetStep:
    """Solves the quadratic model at y by guessing each limit's step on the staircase.

    From a warm start, the first or second guess is nearly always right. Guesses differ only in
    the diagonal of the matrix, and in the right-hand side.
    """

    def __init__(self, ldl: Ldl, pattern: Pattern) -> None:
        self._ldl, self._pattern = ldl, pattern
        self._sign = np.where(pattern.is_row, -1.0, 1.0)
        self._pin = _PIN * self._sign

    def use(self, stairs: Staircase) -> None:
        self._stairs, self._diagonal = stairs, stairs.scales.damping.copy()
        self._damping = self._diagonal[self._pattern.index]
        self._targets = np.where(self._pattern.equality, stairs.limits.lower, 0.0)

    def __call__(
        self, y: Array, residual: Array, nonzeros: Array, steps: Indices
    ) -> tuple[Array, Array, Indices] | None:
        """The change of y, K times it, and the steps; None if the guesses don't settle."""
        pattern, stairs, index = self._pattern, self._stairs, self._pattern.index
        right, own, imbalance = self._targets - residual, y[index], residual[index]
        table = stairs.table.ravel()
        best, patience, size, tried = len(index) + 1, 0, len(index), set[bytes]()
        for _ in range(MAX_GUESSES):
            at = stairs.at(steps)
            fixed, held = table[at], (steps & 1).astype(bool)
            # A held variable and a free row's multiplier are known.
            pinned = held != pattern.is_row
            self._diagonal[index] = np.where(pinned, self._pin, self._damping)
            right[index] = np.where(
                pinned, self._pin * (fixed - own), -imbalance - self._sign * fixed
            )
            move, change = self._ldl.solve(nonzeros, self._diagonal, right)
            unknown = np.where(pinned, -self._sign * (imbalance + change[index]), own + move[index])
            allowed = np.minimum(np.maximum(unknown, table[at - size]), table[at + size])
            excess = (unknown - allowed) / np.where(held, stairs.price, stairs.unit)
            wrong = np.abs(excess) > _TOLERANCE
            count = int(np.count_nonzero(wrong))
            if not count:
                return (move, change, steps) if move.dot(move) < np.inf else None
            best, patience = (count, 0) if count < best else (best, patience + 1)
            if careful := patience >= 3:
                if steps.tobytes() in tried:
                    break
                tried.add(steps.tobytes())
            steps = _next_guess(steps, held, excess * wrong, careful)
        return None

    def is_minimum(self, nonzeros: Array) -> bool:
        """Whether the last step led to a minimum, which has one negative eigenvalue per row."""
        rows = len(self._diagonal) - self._pattern.n
        return self._ldl.negative_eigenvalues(nonzeros, self._diagonal) == rows


def _next_guess(steps: Indices, held: Mask, excess: Array, careful: bool) -> Indices:
    """Move the limits whose unknown has left its range, by `excess`, one step that way."""
    wish, size = np.sign(excess).astype(np.intp), np.abs(excess)
    release = held & (wish * steps < 0)
    if careful and release.any():
        return steps + wish * (release & (size == size[release].max()))
    # Neighbouring stages break a limit together, and holding the worst of them mends the rest.
    moving = size * ~held
    if not release.any() and not moving.any():
        # Conflicting limits get huge multipliers, so one gives way only when nothing else helps.
        moving = size
    return steps + wish * (
        release | (moving >= (1.0 if careful else 0.7) * moving.max()) & (moving > 0)
    )
