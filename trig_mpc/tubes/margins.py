"""What a tube takes from each limit, and how much room is left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arrays import Array


@dataclass(frozen=True)
class Margins:
    """One column per limit and one row per stage, in physical units.

    Attributes:
        names: (L,) such as `v <= 2`.
        tightening: (N + 1, L) how far the limit was moved inwards.
        slack: (N + 1, L) from the plan to the tightened limit: negative where the margin gave way,
            infinite at stages where the limit doesn't apply.
    """

    names: tuple[str, ...]
    tightening: Array
    slack: Array

    @classmethod
    def of(
        cls, names: Sequence[str], values: Array, widths: Array, lower: Array, upper: Array
    ) -> "Margins":
        """From each quantity's name (Q,), and its values, margins and limits (N + 1, Q)."""
        limits = np.stack([lower, upper], axis=2).reshape(len(values), -1)
        room = np.stack([values - lower, upper - values], axis=2).reshape(limits.shape)
        applies = np.isfinite(limits)
        columns = np.flatnonzero(applies.any(axis=0))
        first = limits[applies.argmax(axis=0)[columns], columns]
        labels = tuple(
            f"{names[column // 2]} {('>=', '<=')[column % 2]} {limit:g}"
            for column, limit in zip(columns, first, strict=True)
        )
        tightening = np.where(applies[:, columns], widths[:, columns // 2], 0.0)
        return cls(labels, tightening, room[:, columns] - tightening)
