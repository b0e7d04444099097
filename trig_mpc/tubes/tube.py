"""A tube around a plan, as users see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._arrays import Array, Indices


class Sources(NamedTuple):
    """What a tube's width comes from.

    Attributes:
        what_if: (noise, error) -> the half-widths (N + 1, Q) of all quantities, given factors
            (N, n_x) on each stage's and state's noise and model error.
        inputs: The quantities that the learned term depends on.
        share: The share of those half-widths that the limits are tightened by.
    """

    what_if: Callable[[Array, Array], Array]
    inputs: Indices
    share: float = 1.0


@dataclass(frozen=True, slots=True)
class Terminal:
    """Where a certified plan ends: the box |x − `x`| ≤ `box` around a steady state.

    From anywhere in it, the feedback `u + gain @ (x − self.x)` keeps every limit for `steps`
    steps and then is back in the box, with the same probability as the plan's tube holds.

    Attributes:
        x: (n_x,) the steady state.
        u: (n_u,) its input.
        gain: (n_u, n_x)
        box: (n_x,) half-widths.
    """

    x: Array
    u: Array
    gain: Array
    box: Array
    steps: int


@dataclass(frozen=True, slots=True)
class Tube:
    """Half-widths around a plan, for the feedback u = plan.u[k] + gains[k] @ (x − plan.x[k]).

    Attributes:
        x: (N + 1, n_x) of the states. The first row is zero in a new plan.
        u: (N, n_u) of the inputs.
        gains: (N, n_u, n_x)
        terminal: The terminal set of a certified plan, else None.
    """

    x: Array
    u: Array
    gains: Array
    sources: Sources | None = field(default=None, repr=False, compare=False)
    terminal: Terminal | None = None
