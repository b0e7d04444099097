"""Integer frequency lattices: choosing the best frequencies, and evaluating them in bulk."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from .._arrays import Array, Indices


def best_frequencies(scores: Array, count: int, least: float = -np.inf) -> Indices:
    """The nonzero lattice points k with the largest Σⱼ scores[j, |kⱼ|], best first.

    Of k and −k, which give the same sine and cosine, only one is listed.

    Args:
        scores: (d, K + 1) score of each input's harmonics 0 to K. Column 0 is zero.
        count: The most points to return.
        least: Points that score no more than this are left out.

    Returns:
        (at most count, d) integers.
    """
    points = np.zeros((1, len(scores)), dtype=np.intp)
    totals = np.zeros(1)
    peaks = scores[:, 1:].max(axis=1, initial=-np.inf)
    # The score is a sum over inputs, so a partial point outside the best `count` stays outside.
    for axis in np.argsort(-peaks, kind="stable"):
        if len(totals) > count:
            least = max(least, totals[-1]) if peaks[axis] <= 0 else least
        if totals[0] + peaks[axis] <= least:
            break
        sums = (totals[:, None] + scores[axis]).ravel()
        kept = np.flatnonzero(sums > min(least, -1e-300))
        kept = kept[np.argsort(-sums[kept], kind="stable")[: count + 1]]
        parents, harmonics = np.divmod(kept, scores.shape[1])
        points, totals = points[parents], sums[kept]
        points[:, axis] = harmonics
    signed = (k for point in points[totals > least].tolist() for k in _sign_patterns(point))
    return np.array(list(islice(signed, count)), dtype=np.intp).reshape(-1, len(scores))


def _sign_patterns(point: list[int]) -> Iterator[list[int]]:
    support = [axis for axis, harmonic in enumerate(point) if harmonic]
    for signs in product((1, -1), repeat=len(support) - 1) if support else ():
        signed = point.copy()
        for axis, sign in zip(support[1:], signs, strict=True):
            signed[axis] *= sign
        yield signed


def write_harmonics(angles: Array, lattice: Indices, out: Array) -> None:
    """Write √2·sin(k·θ), then √2·cos(k·θ), for each k of the lattice.

    One complex product of earlier rows replaces each sine and cosine, which is several times
    faster for hundreds of samples or more.

    Args:
        angles: (d, n) the angles θ.
        lattice: (F, d) nonzero integer points.
        out: (2F, n).
    """
    known: dict[tuple[tuple[int, int], ...], np.ndarray] = {}
    for row, point in enumerate(lattice.tolist()):
        wave = _wave(tuple((axis, k) for axis, k in enumerate(point) if k), angles, known)
        out[row], out[len(lattice) + row] = wave.imag, wave.real
    out *= np.sqrt(2.0)


def _wave(terms: tuple[tuple[int, int], ...], angles: Array, known: dict) -> np.ndarray:
    """exp(i·Σ kθ[axis]) over the (axis, k) in `terms`, remembered in `known`."""
    if terms not in known:
        axis, k = terms[-1]
        if len(terms) > 1:
            wave = _wave(terms[:-1], angles, known) * _wave(terms[-1:], angles, known)
        elif k < 0:
            wave = _wave(((axis, -k),), angles, known).conj()
        elif k > 1:
            low, high = ((axis, k // 2),), ((axis, k - k // 2),)
            wave = _wave(low, angles, known) * _wave(high, angles, known)
        else:
            wave = np.exp(1j * angles[axis])
        known[terms] = wave
    return known[terms]
