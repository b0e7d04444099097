"""The calibrated tube around the plan in hand, and the margins that it takes."""

from functools import partial

import numpy as np

from .._arrays import Array
from ..tubes.propagation import Propagator
from ..tubes.tube import Sources, Tube
from .affine import AffineTerm
from .layout import Layout
from .mismatch import Mismatch
from .quantities import Quantities

# Successive plans share their slopes and gains for this many steps, each a stage further on.
_LIFETIME = 4
OPT = dict(share=1, sat=1000, g=1, near=0, r=1)


class Tightener:
    """Carries the one-step radii along the last linearisation of the learned term."""

    def __init__(
        self, layout: Layout, quantities: Quantities, mismatch: Mismatch, term: AffineTerm
    ) -> None:
        self._quantities, self._mismatch, self._term = quantities, mismatch, term
        limited, horizon = layout.n_z + layout.n_nl, layout.horizon
        self._propagator = Propagator(layout.n_x, layout.n_u, limited, horizon)
        self._later = np.minimum(np.arange(horizon) + np.arange(_LIFETIME)[:, None], horizon - 1)
        self._learned_inputs = mismatch.inputs[mismatch.inputs < quantities.n_moved]
        self.expire()

    def expire(self) -> None:
        """Take new slopes and gains next time."""
        self._age = _LIFETIME

    def advance(self) -> None:
        self._age += 1

    def tube(self, radius: Array, persistence: Array, last: Array | None) -> tuple[Tube, Array]:
        """The tube and a table of margins, for radii (edges, n_x) and the last plan's table."""
        quantities, path, propagator = self._quantities, self._term.path, self._propagator
        if self._age >= _LIFETIME:
            self._renew(last)
        stages = self._later[self._age]
        parts = [part.take(stages, axis=0) for part in self._loop]
        parts += [radius[path], persistence[path]]
        widths = propagator.widths(*parts)
        sources = Sources(partial(propagator.what_if, *parts), self._learned_inputs)
        tube = Tube(widths[:, : quantities.n_x], widths[:-1, quantities.inputs], parts[1], sources)
        w = self._share * widths
        if (k := OPT["sat"]) < len(w):
            w[k:] = np.minimum(w[k:], w[k] * OPT["g"])
        return tube, quantities.capped(w)

    def _renew(self, last: Array | None) -> None:
        quantities, slopes = self._quantities, self._term.slopes()
        state_weight, input_weight = quantities.state_weight, quantities.input_weight * OPT["r"]
        n_near = len(quantities.size)
        if last is not None:
            size, n_x, moved = quantities.size, quantities.n_x, quantities.n_moved
            room = np.minimum(last - quantities.lower, quantities.upper - last) / size
            near = room[:3].min(axis=0) < 0.1
            n_near = np.count_nonzero(near) - np.count_nonzero(near[quantities.inputs])
            if OPT["near"]:
                w = 1 / np.clip(room.min(axis=0), OPT["near"], 3) ** 2
                state_weight = np.maximum(w[:n_x], 0.3 * w[moved:].sum()) / size[:n_x] ** 2
        gains = self._propagator.gains(slopes.state, state_weight, input_weight)
        self._loop, self._age = (slopes.state, gains, slopes.limited.copy()), 0
        self._share = self._mismatch.errors.share_for_limits(n_near) if OPT["share"] else 1
