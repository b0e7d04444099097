"""Finding the glitches among samples that are all at hand."""

import numpy as np

from .._arrays import Array, Indices
from .glitches import ECHOES, STEEPNESS
from .store import distances, half_widths, in_range, surrounded

# Fewer samples than this don't show what is usual.
LEAST_ROWS = 16
# A target, or an input, is far out if it lies this many times as far from the middle as the rest.
_FAR_TARGET, _FAR_INPUT = 5.0, 20.0
_MOST_ROWS = 50


def far_out(X: Array, Y: Array) -> Indices:
    """Indices of the few rows that are glitches by their size alone. It needs no model.

    Those are far-out targets that their inputs don't explain, and far-out inputs that come
    alone, echo such a target or leave the targets as usual.
    """
    if len(X) < LEAST_ROWS:
        return np.zeros(0, np.intp)
    large = [_extremes(y, _FAR_TARGET) for y in Y.T]
    remote = {row for x in X.T for row in _extremes(x, _FAR_INPUT, must_vary=True)}
    odd = remote.union(*large)
    if not 0 < len(odd) <= len(X) // 2:
        return np.zeros(0, np.intp)
    tame = np.delete(X, list(odd), axis=0), np.delete(Y, list(odd), axis=0)
    spikes = {
        row
        for y, usual, rows in zip(Y.T, tame[1].T, large, strict=True)
        for row in rows
        if _is_spike(X[[row]], y[row], tame[0], usual, _is_lone(row, rows))
    }
    echoes = {row + lag for row in spikes for lag in range(1, ECHOES)}
    strays = {row for row in remote if row in echoes or _is_lone(row, remote)}
    return np.array(sorted(spikes | strays | remote.difference(*large)), dtype=np.intp)


def badly_predicted(X: Array, Y: Array, errors: Array, times: float = 10.0) -> Indices:
    """Indices of the few rows whose leave-one-out `errors` (n, m) are `times` the usual ones."""
    few, half, found = min(2 + len(X) // 200, _MOST_ROWS), half_widths(X), set()
    for y, sizes in zip(Y.T, np.abs(errors).T, strict=True):
        order = np.argsort(-sizes)
        usual, spread = np.mean(sizes[order[few:]] ** 2), y[order[few:]].std()
        for row in order[:few][sizes[order[:few]] ** 2 > times**2 * usual + (0.03 * spread) ** 2]:
            gaps = distances(X[[row]], X, half)[0]
            gaps[row] = np.inf
            if abs(y[row] - y[gaps.argmin()]) > STEEPNESS * spread * gaps.min():
                found.add(row)
    return np.array(sorted(found), dtype=np.intp)


def _extremes(values: Array, ratio: float, must_vary: bool = False) -> set[int]:
    """The few entries that lie `ratio` times as far from the middle as all the others."""
    few, some = min(len(values) // 4, _MOST_ROWS), np.sort(values[:: len(values) // 1000 + 1])
    middle = some[len(some) // 2]
    # The others reach at least this far, which settles most columns at little cost.
    reach = np.sort(np.abs(some - middle))[-few - 1]
    if max(values.max() - middle, middle - values.min()) <= ratio * reach:
        return set()
    sizes = np.abs(values - middle)
    rows = np.argpartition(sizes, -few - 1)[-few - 1 :]
    rows = rows[np.argsort(-sizes[rows])]
    outer, inner = sizes[rows[:-1]], sizes[rows[1:]]
    steps = np.flatnonzero((outer > ratio * inner) & (inner > 0 if must_vary else True))
    return set(rows[: steps.max(initial=-1) + 1].tolist())


def _is_lone(row: int, rows: set[int]) -> bool:
    return not rows & {row - 1, row + 1}


def _is_spike(x: Array, target: float, X: Array, y: Array, lone: bool) -> bool:
    """Whether the tame samples X and y refute a far-out target at x (1, d).

    Several such targets in a row at the edge of the data are believed: a wall may begin there.
    """
    half = half_widths(X)
    gaps = distances(x, X, half)[0]
    nearest = int(gaps.argmin())
    unexplained = abs(target - y[nearest]) > STEEPNESS * y.std() * gaps[nearest]
    interior = in_range(x, X) & surrounded(x, X[[nearest]], X, half)
    return bool(unexplained and (lone or interior[0]))
