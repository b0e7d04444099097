"""Choosing the lowest frequencies of an integer lattice."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from .._arrays import Array, Indices


def lowest_frequencies(steps: Array, count: int) -> Indices:
    """(count, d) the nonzero integer points k with the least Σⱼ (kⱼ·steps[j])², lowest first.

    Of k and −k, which give the same sine and cosine, only one is listed.
    """
    points, heights = np.zeros((1, len(steps)), dtype=np.intp), np.zeros(1)
    # The height is a sum over inputs, so a partial point outside the best `count` stays outside.
    for axis, step in enumerate(steps):
        rises = (step * np.arange(count + 1)) ** 2
        rises = rises[rises <= heights[-1]] if axis else rises
        sums = (heights[:, None] + rises).ravel()
        kept = np.argsort(sums, kind="stable")[: count + 1]
        parents, harmonics = np.divmod(kept, len(rises))
        points, heights = points[parents], sums[kept]
        points[:, axis] = harmonics
    signed = (k for point in points.tolist() for k in _sign_patterns(point))
    return np.array(list(islice(signed, count)), dtype=np.intp).reshape(count, len(steps))


def _sign_patterns(point: list[int]) -> Iterator[list[int]]:
    support = [axis for axis, harmonic in enumerate(point) if harmonic]
    for signs in product((1, -1), repeat=len(support) - 1) if support else ():
        signed = point.copy()
        for axis, sign in zip(support[1:], signs, strict=True):
            signed[axis] *= sign
        yield signed
