"""The calibrated tube around the plan in hand, and the margins that it takes."""

from functools import partial

import numpy as np

from .._arrays import Array
from ..tubes.propagation import Propagator
from ..tubes.tube import Sources, Tube
from .affine import AffineTerm
from .layout import Layout
from .local import Local
from .mismatch import Mismatch
from .quantities import Quantities

# Successive plans share their slopes and gains for this many steps, each a stage further on.
_LIFETIME = 4
# A limit is near within this share of its quantity's range.
_NEAR = 0.1
_REVISION_RATE = 0.1
# The solver's error may be this share of the smallest margin.
_PRECISION = 0.01


class Tightener:
    """Carries the one-step radii along the last linearisation of the learned term.

    Attributes:
        revision: (N, n_x) the recent mean square by which each stage's term was revised a step
            later. It shows the error of the affine term far along the plan.
        precision: The relative error in a plan that its margins make immaterial.
    """

    def __init__(
        self, layout: Layout, quantities: Quantities, mismatch: Mismatch, term: AffineTerm
    ) -> None:
        self._quantities, self._mismatch, self._term = quantities, mismatch, term
        limited, horizon = layout.n_z + layout.n_nl, layout.horizon
        self._propagator = Propagator(layout.n_x, layout.n_u, limited, horizon)
        stages = np.arange(horizon)
        self._later = np.minimum(stages + np.arange(_LIFETIME)[:, None], horizon - 1)
        # Where each stage of a plan is in the next one's guess, whose last stage stays put.
        self._next_row = layout.path[np.append(np.maximum(stages[:-1] - 1, 0), horizon - 1)]
        self._counts = np.minimum(stages, 1.0)[:, None] * _REVISION_RATE
        self._second = min(2, horizon)
        self.restart()

    def restart(self) -> None:
        self._age = _LIFETIME
        self.precision = 0.0
        self._before: Local | None = None
        self.revision = np.zeros((len(self._counts), self._quantities.n_x))

    def expire(self) -> None:
        """Take new slopes and gains next time."""
        self._age = _LIFETIME

    def advance(self, planned: bool) -> None:
        self._age += 1
        self._before = self._term.forecast.used.rows(self._term.path) if planned else None

    def revise(self) -> None:
        """Compare the term just linearised with what the last plan took it to be."""
        if self._before is not None:
            now, rows = self._term.forecast.used, self._next_row
            change = self._mismatch.everywhere(
                now.value[rows] - self._before.along(now.inputs[rows])
            )
            self.revision += self._counts * (change * change - self.revision)
            self._before = None

    def tube(self, radius: Array, persistence: Array, last: Array | None) -> tuple[Tube, Array]:
        """The tube and a table of margins, from errors (N, n_x) and the last plan's table."""
        quantities, propagator = self._quantities, self._propagator
        if self._age >= _LIFETIME:
            self._renew(last)
        stages = self._later[self._age]
        parts = [*(part.take(stages, axis=0) for part in self._loop), radius, persistence]
        widths = propagator.widths(*parts)
        sources = Sources(partial(propagator.what_if, *parts), self._term.columns, self._share)
        tube = Tube(widths[:, : quantities.n_x], widths[:-1, quantities.inputs], parts[1], sources)
        margins = quantities.capped(self._share * widths)
        self.precision = _PRECISION * (margins[self._second, self._watched] / self._sizes).min()
        return tube, margins

    def _renew(self, last: Array | None) -> None:
        quantities, slopes = self._quantities, self._term.slopes()
        size, n_x, n_moved = quantities.size, quantities.n_x, quantities.n_moved
        state_weight, n_near = quantities.state_weight, len(size)
        if last is not None:
            room = np.minimum(last - quantities.lower, quantities.upper - last) / size
            near = room[:3].min(axis=0) < _NEAR
            n_near = int(near.sum() - near[quantities.inputs].sum())
            # The feedback works hardest on the states that come nearest to a limit.
            urgency = np.clip(room.min(axis=0), _NEAR, 3.0) ** -2
            state_weight = (
                3 * np.maximum(urgency[:n_x], urgency[n_moved:].sum() / 3) / size[:n_x] ** 2
            )
        gains = self._propagator.gains(slopes.state, state_weight, quantities.input_weight)
        self._loop, self._age = (slopes.state, gains, slopes.limited.copy()), 0
        self._watched = np.flatnonzero(quantities.watched)
        self._sizes = size[self._watched]
        self._share = self._mismatch.errors.share_for_limits(n_near)
