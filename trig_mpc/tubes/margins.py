"""What a tube takes from each limit, how much room is left, and what uses that room."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Array, Indices
from .tube import Tube

# A plan that survives this factor is said to survive any.
_MOST_HEADROOM = 1024.0


class Headroom(NamedTuple):
    """The largest factors on the model's error and on the noise, each alone, at which this plan's
    tube keeps every limit. 1 means no more than now, and 0 not even without it."""

    model_error: float
    noise: float


class Attribution(NamedTuple):
    """What takes up the room between the plan and its limits.

    Each share is that of the room which removing one source alone would free, with limits counted
    by how near they are. Shares add up to 1, or are all 0 where nothing takes any room.

    Attributes:
        noise: Each state's share through its noise.
        model_error: Each state's share through the model's error. Both together add up to 1.
        stages: (N,) the share of the model's error at each stage's inputs.
        region: The (low, high) of each of the learner's inputs, over the costliest stages that
            together make up half of `stages`: where more data would help most.
    """

    noise: dict[str, float]
    model_error: dict[str, float]
    stages: Array
    region: dict[str, tuple[float, float]]


class _Plan(NamedTuple):
    names: Sequence[str]
    values: Array
    quantity: Indices
    tube: Tube


@dataclass(frozen=True, repr=False)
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
    _plan: _Plan | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        values: Array,
        widths: Array,
        lower: Array,
        upper: Array,
        tube: Tube | None = None,
    ) -> "Margins":
        """From each quantity's name (Q,), and its values, margins and limits (N + 1, Q)."""
        limits = np.stack([lower, upper], axis=2).reshape(len(values), -1)
        room = np.stack([values - lower, upper - values], axis=2).reshape(limits.shape)
        applies = np.isfinite(limits)
        columns = np.flatnonzero(applies.any(axis=0))
        first = limits[applies.argmax(axis=0)[columns], columns]
        labels = tuple(
            f"{names[column // 2]} {('>=', '<=')[column % 2]} {limit:g}"
            for column, limit in zip(columns.tolist(), first, strict=True)
        )
        tightening = np.where(applies[:, columns], widths[:, columns // 2], 0.0)
        plan = _Plan(names, values, columns // 2, tube) if tube and tube.sources else None
        return cls(labels, tightening, room[:, columns] - tightening, plan)

    @cached_property
    def headroom(self) -> Headroom | None:
        """How much more the plan would survive; None for a plan without a tube of its own."""
        if self._plan is None:
            return None
        return Headroom(self._largest_factor(noise=False), self._largest_factor(noise=True))

    @cached_property
    def attribution(self) -> Attribution | None:
        """What costs the most; None for a plan without a tube of its own."""
        if self._plan is None:
            return None
        names, values, _, tube = self._plan
        assert tube.sources is not None
        horizon, n_x = len(tube.u), tube.x.shape[1]
        states = 1 - np.eye(n_x)
        freed = [
            [self._freed(row, 1.0) for row in states],
            [self._freed(1.0, row) for row in states],
        ]
        noise, error = (dict(zip(names, row, strict=False)) for row in _shares(freed).tolist())
        stages = _shares([self._freed(1.0, row[:, None]) for row in 1 - np.eye(horizon)])
        order = np.argsort(-stages, kind="stable")
        costliest = values[order[: np.searchsorted(stages[order].cumsum(), 0.5) + 1]]
        region = {
            names[i]: (float(costliest[:, i].min()), float(costliest[:, i].max()))
            for i in tube.sources.inputs
            if stages.any()
        }
        return Attribution(noise, error, stages, region)

    def _widths(self, noise: Array | float, error: Array | float) -> Array:
        """(N + 1, L) the tightening under these factors."""
        assert self._plan is not None and self._plan.tube.sources is not None
        ones = np.ones(self._plan.tube.x[1:].shape)
        what_if, _, share = self._plan.tube.sources
        return share * what_if(noise * ones, error * ones)[:, self._plan.quantity]

    @cached_property
    def _present(self) -> Array:
        return self._widths(1.0, 1.0)

    def _freed(self, noise: Array | float, error: Array | float) -> float:
        room = self._present + np.maximum(self.slack, 0.0) + 1e-300
        return max(float(np.nansum((self._present - self._widths(noise, error)) / room)), 0.0)

    def _clipped(self, most: Array) -> NDArray[np.bool_]:
        """(N + 1, L) where an input's margin is less than its tube: the feedback saturates there,
        which breaks no limit."""
        assert self._plan is not None
        _, _, quantity, tube = self._plan
        move = quantity - tube.x.shape[1]
        return (move >= 0) & (move < tube.u.shape[1]) & (self._present > most)

    def _largest_factor(self, *, noise: bool) -> float:
        # Solvers put a plan on a tightened limit only to within their tolerance.
        most = self.tightening * (1 + 1e-4)
        room = np.where(self._clipped(most), np.inf, self.slack + most)[1:]

        def survives(factor: float) -> bool:
            widths = self._widths(factor, 1.0) if noise else self._widths(1.0, factor)
            return bool(((widths[1:] <= room) | np.isinf(room) | (widths[1:] == 0)).all())

        if survives(_MOST_HEADROOM):
            return np.inf
        low, high = (1.0, _MOST_HEADROOM) if survives(1.0) else (0.0, 1.0)
        while high - low > 2e-3 * max(low, 1.0):
            middle = np.sqrt(low * high) if low >= 1 else (low + high) / 2
            low, high = (middle, high) if survives(middle) else (low, middle)
        return float(low)

    def __repr__(self) -> str:
        if not self.names:
            return "Margins: there are no limits"
        if np.isnan(self.slack).any():
            return "Margins: there is no plan"
        rows = [["limit", "largest tightening", "least slack", "at stage"]]
        for name, tightening, slack in zip(
            self.names, self.tightening.T, self.slack.T, strict=True
        ):
            slack = shown_slack(slack, tightening)
            rows.append(
                [name, f"{tightening.max():.3g}", f"{slack.min():.3g}", f"{slack.argmin()}"]
            )
        return "\n".join([*aligned(rows), *self._findings()])

    def _findings(self) -> list[str]:
        if self.headroom is None or self.attribution is None:
            return []
        error, noise = (f"{f:.2f} times the" if f < np.inf else "any" for f in self.headroom)
        lines = [f"This plan survives {error} model error, or {noise} noise."]
        shares = {f"noise in {name}": share for name, share in self.attribution.noise.items()}
        shares |= {
            f"model error in {n}": share for n, share in self.attribution.model_error.items()
        }
        largest = [
            name for name in sorted(shares, key=lambda n: -shares[n]) if shares[name] >= 0.01
        ]
        if largest:
            listed = ", ".join(f"{name} ({shares[name]:.0%})" for name in largest[:3])
            lines.append(f"The room goes to {listed}.")
        if region := self.attribution.region:
            listed = ", ".join(f"{name} from {span(*ends)}" for name, ends in region.items())
            lines.append(f"Data would help most at {listed}.")
        return lines


def shown_slack(slack: Array, tightening: Array) -> Array:
    """`slack` without the solver's rounding, which would read as a margin that gave way."""
    return np.where(np.abs(slack) < 1e-6 * tightening, 0.0, slack)


def span(low: float, high: float) -> str:
    """A range as text, with up to six digits where three don't tell its ends apart."""
    digits = next((n for n in range(3, 7) if f"{low:.{n}g}" != f"{high:.{n}g}"), 3)
    return f"{low:.{digits}g} to {high:.{digits}g}"


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a text table: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _shares(amounts: Sequence) -> Array:
    return np.array(amounts) / (np.sum(amounts) or 1.0)
