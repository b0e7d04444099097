"""What the solvers take and return. Arrays of length n + m run over c = [w; g]."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Array, Indices

Mask = NDArray[np.bool_]


class Nlp(NamedTuple):
    """Minimise `cost` over `w`, within limits on c = [w; rows].

    Attributes:
        passable: (n + m,) inequalities that the solver may break when nothing else is feasible.
        tightened: (n + m,) entries that may have a margin.
        stage: (n + m,) how many steps ahead each entry lies.
        integer: (n,) integer variables.
        stiffness: A further cost that only steadies the iteration, and so sets no scale.
    """

    w: Any
    p: Any
    cost: Any
    rows: Any
    passable: Mask
    tightened: Mask
    stage: Indices
    integer: Mask
    stiffness: Any


class Limits(NamedTuple):
    """lower + margin ≤ c ≤ upper − margin, each (n + m,). Margins give way before limits do.

    `unit` (n,) is each variable's typical range, which makes tolerances and prices free of units.
    """

    lower: Array
    upper: Array
    margin: Array
    unit: Array


class Iterate(NamedTuple):
    """y = [w; the rows' multipliers], and each entry's step on its `Staircase` (0 is free)."""

    y: Array
    steps: Indices


class Solution(NamedTuple):
    """A local minimum, the value of c there, and the name of the slowest method that it took."""

    iterate: Iterate
    values: Array
    method: str
