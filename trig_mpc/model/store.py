"""A bounded store of samples: the latest ones, or a selection that covers the region visited."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array

CAPACITY = 2048
# Thinning spares this many of the newest samples, and frees as many places.
_NEWEST = 384
_BINS = 16


@dataclass
class Samples:
    """Inputs (n, d), targets (n, m), weights (n,) and arrival numbers (n,), oldest first."""

    X: Array
    Y: Array
    weights: Array
    times: Array

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | np.ndarray) -> "Samples":
        return Samples(self.X[rows], self.Y[rows], self.weights[rows], self.times[rows])


@dataclass
class Store:
    """Samples in order of arrival.

    Attributes:
        table: Rows of [x, y, weight, arrival number]. Those from `start` to `end` are in use.
        window: Keep exactly this many of the latest samples. None keeps a covering selection.
        count: The number of samples that have arrived.
        epoch: The number of the first sample since the last `discount`.
    """

    table: Array
    n_inputs: int
    forgetting: float
    window: int | None
    start: int = 0
    end: int = 0
    count: int = 0
    epoch: int = 0

    @classmethod
    def empty(cls, n_inputs: int, n_outputs: int, forgetting: float, window: int | None) -> "Store":
        return cls(np.zeros((0, n_inputs + n_outputs + 2)), n_inputs, forgetting, window)

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def n_outputs(self) -> int:
        return self.table.shape[1] - self.n_inputs - 2

    @property
    def age(self) -> int:
        """The number of samples since the last change, as far back as forgetting reaches."""
        memory = min(self.window or np.inf, 3 / (1 - self.forgetting + 1e-300))
        return int(min(self.count - self.epoch, memory))

    @property
    def thinned(self) -> bool:
        """Whether samples that still count have been dropped to make room."""
        return self.window is None and self.age > CAPACITY

    @property
    def slid(self) -> bool:
        """Whether any sample has left the window."""
        return self.window is not None and self.count > self.window

    def samples(self, since: float = 0, most: int | None = None) -> Samples:
        """A copy of the first `most` samples numbered `since` or later."""
        rows = self.table[self.start : self.end]
        return self._unpack(rows[np.searchsorted(rows[:, -1], since) :][:most].copy())

    def _unpack(self, rows: Array, now: float | None = None) -> Samples:
        """The rows with their weights when sample `now` arrived, by default the last of them."""
        weights = rows[:, -2]
        if self.forgetting < 1 and len(rows):
            weights = weights * self.forgetting ** ((now or rows[-1, -1]) - rows[:, -1])
        return Samples(rows[:, : self.n_inputs], rows[:, self.n_inputs : -2], weights, rows[:, -1])

    def append(self, x: list[float], y: list[float]) -> Samples | None:
        """Add one sample. Returns the one that it pushed out of the window, if any."""
        if self.end == len(self.table):
            rows = self.table[self.start : self.end]
            full = self.window is None and len(rows) >= CAPACITY
            self._hold(self._thinned(rows, CAPACITY - _NEWEST) if full else rows)
        self.table[self.end] = (*x, *y, 1.0, float(self.count))
        self.end += 1
        self.count += 1
        if self.window is None or self.end - self.start <= self.window:
            return None
        self.start += 1
        return self._unpack(self.table[self.start - 1 : self.start], self.count - 1)

    def extend(self, X: Array, Y: Array) -> None:
        """Add many samples, in time linear in their number."""
        first, self.count = self.count, self.count + len(X)
        index = np.arange(len(X))
        if self.window is not None:
            index = index[-self.window :]
        elif len(X) > 8 * CAPACITY:
            index = _shortlist(X, 8 * CAPACITY)
        new = np.column_stack([X[index], Y[index], np.ones(len(index)), first + index])
        self._join(new)

    def join(self, later: "Store") -> None:
        """Add the samples of a store whose data came after this one's."""
        new = later.table[later.start : later.end].copy()
        new[:, -1] += self.count
        self.count += later.count
        self._join(new)

    def _join(self, new: Array) -> None:
        rows = np.vstack([self.table[self.start : self.end], new])
        self._hold(rows[-self.window :] if self.window else self._thinned(rows, CAPACITY))

    def drop(self, rows: np.ndarray) -> None:
        """Remove these rows of `samples()`."""
        self._hold(np.delete(self.table[self.start : self.end], rows, axis=0))

    def discount(self, before: int, factor: float) -> None:
        """Multiply the weights of the samples numbered below `before`."""
        self.table[self.table[:, -1] < before, -2] *= factor
        self.epoch = before

    def _hold(self, rows: Array) -> None:
        size = max(2 * len(rows), 32)
        self.table = np.zeros((size if self.window else min(size, CAPACITY), rows.shape[1]))
        self.table[: len(rows)] = rows
        self.start, self.end = 0, len(rows)

    def _thinned(self, rows: Array, size: int) -> Array:
        """Drop rows at random, but only where they are crowded or carry little weight."""
        if len(rows) <= size:
            return rows
        samples = self._unpack(rows)
        chance = 1 - np.random.default_rng(self.count).random(len(rows))
        priority = _rarity(samples.X) * samples.weights / chance
        priority[-_NEWEST:] = np.inf
        return rows[np.sort(np.argsort(priority, kind="stable")[-size:])]


def varies(low: Array, high: Array) -> np.ndarray:
    """Whether values between these extremes differ by more than rounding."""
    return high - low > np.maximum(1e-13 * np.maximum(-low, high), 1e-100)


def half_widths(X: Array) -> Array:
    """(d,) half of each input's range, above zero."""
    columns = np.ascontiguousarray(X.T)
    return np.maximum(np.ptp(columns, axis=1) / 2, 1e-9 * np.abs(X[-1]) + 1e-50)


def distances(A: Array, B: Array, half: Array) -> Array:
    """(len(A), len(B)) distances between rows, in half-widths."""
    A, B = (A - B[-1]) / half, (B - B[-1]) / half
    squares = np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * np.einsum("ik,jk->ij", A, B)
    return np.sqrt(np.maximum(squares, 0.0))


def in_range(A: Array, B: Array) -> np.ndarray:
    """(len(A),) whether each row of A lies in the box around the rows of B."""
    return ((B.min(axis=0) <= A) & (B.max(axis=0) >= A)).all(axis=1)


def surrounded(A: Array, nearest: Array, B: Array, half: Array) -> np.ndarray:
    """(len(A),) whether any row of B lies beyond each row of A, as seen from its `nearest` in B."""
    outward = (A - nearest) / half**2
    return ((B - B[-1]) @ outward.T).max(axis=0) >= np.vecdot(A - B[-1], outward)


def representatives(Z: Array, weights: Array, size: int) -> np.ndarray:
    """Indices of at most `size` rows, spaced along the path so that rests don't crowd moves out."""
    if len(Z) <= size:
        return np.arange(len(Z))
    moves = np.diff(Z, axis=0, prepend=Z[:1])
    lengths = np.sqrt(np.vecdot(moves, moves))
    shares = (lengths + 0.3 * lengths.mean() + 1e-12) * np.sqrt(weights)
    for _ in range(4):
        shares = np.minimum(shares * (size / shares.sum()), 1.0)
    # Counting from the newest sample always includes it.
    marks = np.ceil(np.cumsum(shares[::-1]) - 1e-9)
    return len(Z) - 1 - np.flatnonzero(np.diff(marks, prepend=0.0))[::-1]


def _bins(column: Array) -> np.ndarray:
    low = column.min()
    return ((column - low) * ((_BINS - 1e-6) / (column.max() - low or 1.0))).astype(np.intp)


def _rarity(X: Array) -> Array:
    """(n,) the share of a store that each row deserves: large where it has few neighbours."""
    rarity, cells = np.zeros(len(X)), np.zeros(len(X), dtype=np.intp)
    coarseness = min(X.shape[1] - 1, 3) if X.shape[1] != 4 else 2
    for column in X.T:
        bins = _bins(np.ascontiguousarray(column))
        rarity = np.maximum(rarity, _share(bins))
        cells = (cells * 17 + (bins >> coarseness)) % 16381
    return np.maximum(rarity, _share(cells))


def _share(cells: np.ndarray) -> Array:
    counts = np.bincount(cells)
    return 1 / (counts[cells] * np.count_nonzero(counts))


def _shortlist(X: Array, size: int) -> np.ndarray:
    """Indices of about `size` rows of a long batch that cover it, found a block at a time."""
    kept = [np.arange(len(X) - _NEWEST, len(X))]
    rng = np.random.default_rng(len(X))
    for start in range(0, len(X), 2**16):
        rarity = _rarity(X[start : start + 2**16])
        chance = rarity * (size * len(rarity) / len(X) / rarity.sum())
        kept.append(start + np.flatnonzero(rng.random(len(rarity)) < chance))
    return np.unique(np.concatenate(kept))
