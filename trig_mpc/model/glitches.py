"""Keeping sensor glitches out of a tuned model, without losing samples from new regions."""

import logging
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .store import Store, distances, half_widths

_log = logging.getLogger(__name__)

# A squared error past this multiple of the usual one is wild.
WILD = 49.0
# An error is put down to a new input if the function need only be this steep to explain it, in
# standard deviations of the target for each half-width of the inputs.
STEEPNESS = 2.0
# A spike in a measured signal spoils up to this many samples, where its past values are inputs.
ECHOES = 8


@dataclass
class Suspect:
    """A wild sample, its errors (m,), and the output whose error is the wildest."""

    x: Array
    y: list[float]
    errors: list[float]
    output: int


@dataclass
class Quarantine:
    """Holds a wild sample back until the next ones bear it out or give it the lie.

    Attributes:
        spread: (m,) the targets' standard deviations.
        held: The samples that wait: one, or the several that a spike in a measured signal spoils.
        rejected: The latest that were dropped. A like error at a like input is no glitch.
    """

    spread: list[float]
    held: list[Suspect] = field(default_factory=list)
    rejected: list[Suspect] = field(default_factory=list)

    def detains(
        self,
        x: Array,
        y: list[float],
        errors: list[float],
        ratios: list[float],
        store: Store,
        inside: bool,
    ) -> bool:
        """Whether a sample must wait. If not, those still in `held` are to be learned with it.

        `ratios` (m,) are the squared errors over the usual ones, and `inside` says whether x lies
        within the range of the inputs so far.
        """
        sample = Suspect(x.copy(), y, errors, ratios.index(max(ratios)))
        waits = ratios[sample.output] > WILD
        if not self.held:
            waits = waits and self._is_unexplained(sample, store.samples().X)
        else:
            output = self.held[0].output
            likeness = errors[output] / self.held[0].errors[output]
            if self._echoes(output) and (waits or not inside):
                waits = True
            elif waits:
                waits = len(self.held) == 1 and not 0.2 < likeness < 20
            elif ratios[output] < WILD / 4 or likeness < 0 or len(self.held) > 1:
                _log.info("Dropped %d wild samples as a glitch", len(self.held))
                self.rejected, self.held = (self.rejected + self.held)[-16:], []
        if waits:
            self.held.append(sample)
        return waits

    def _echoes(self, output: int) -> bool:
        """Whether the held errors went out and back, so that a spike may linger in the inputs."""
        held = self.held
        return 1 < len(held) < ECHOES and held[1].errors[output] / held[0].errors[output] < 0

    def _is_unexplained(self, sample: Suspect, X: Array) -> bool:
        error, half = sample.errors[sample.output], half_widths(X)
        gap = float(distances(sample.x[None], X, half).min())
        return abs(error) > STEEPNESS * self.spread[sample.output] * gap and not any(
            0.5 < before.errors[sample.output] / error < 2
            and np.linalg.norm((sample.x - before.x) / half) < 4 * gap
            for before in self.rejected
        )
