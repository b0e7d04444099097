"""Telling a plant that has changed from a region that is new, given a stretch of large errors.

In a new region the errors grow gradually with the distance from the old samples. After a change
they are large right beside old samples that the same model fits well.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays import Array, Indices
from .basis import TrigBasis
from .glitches import STEEPNESS
from .store import Samples, distances, half_widths, in_range, surrounded

_LEAST_OLD, _PROBES, _LONG = 12, 20, 100
# This many samples before a suspicion may already come from a new region.
_GUARD = 8
# An error is large past this many of the usual ones, and this share of the errors must be.
_LARGE, _LEAST_SHARE = 2.0, 0.3
# How much steeper than among the new samples the error may fall toward the old ones. A model that
# has long had no surprises gets less benefit of the doubt.
_DOUBT, _DOUBT_AFTER_CALM = 4.0, 1.5
# Errors of this many usual ones, for this many samples, within this many old ranges of them.
GROSS, _WHILE, _LEEWAY = 20.0, 30, 1.0
_ONSET_LEEWAY = 0.2


@dataclass
class Suspicion:
    """That one output changed at the sample numbered `start`.

    Attributes:
        basis: The features of the model from before.
        weights: (E,) its weights for that output.
        usual: Its usual squared error.
        after_calm: Whether no suspicion had arisen for long.
        size: The sum of the squared errors that raised it, over the usual one.
    """

    output: int
    start: int
    basis: TrigBasis
    weights: Array
    usual: float
    after_calm: bool
    size: float

    def deserved_weight(self, samples: Samples) -> float | None:
        """None, unless the samples since `start` contradict older ones at like inputs.

        Then the total weight at which the older ones' error counts no more than some noise.
        """
        old = samples[(samples.times < self.start) & (samples.weights > 1e-3)]
        new = samples[samples.times >= self.start]
        if len(old) < _LEAST_OLD or len(new) < 2:
            return None
        errors = self._errors(new)
        large = np.flatnonzero(errors**2 > _LARGE**2 * self.usual)
        if len(large) < _LEAST_SHARE * len(new):
            return None
        if self._never_mends(old, new, errors) or self._contradicts(
            samples, old, new, errors, large
        ):
            return 50 * self.usual / float(np.mean(errors**2))
        return None

    def _never_mends(self, old: Samples, new: Samples, errors: Array) -> bool:
        """Whether the errors are gross all along a path that stays within the old ranges.

        Feedback answers a change by moving the inputs, so the path may never meet an old sample.
        """
        sizes, usual = np.abs(errors), math.sqrt(self.usual)
        if len(new) < _WHILE or np.median(sizes) < GROSS * usual:
            return False
        low, high = np.quantile(old.X, [0.02, 0.98], axis=0)
        outward = np.outer([-1, 1], high - low)
        if in_range(new.X, [low, high] + _LEEWAY * outward).mean() < 0.6:
            return False
        # A new region's errors grow over several samples.
        earlier = np.append(self._errors(old[-_GUARD:]), errors[:-1])
        before = np.abs(sliding_window_view(earlier, _GUARD)).max(axis=1)
        onsets = sizes > GROSS * np.maximum(before, usual)
        onsets &= in_range(new.X, [low, high] + _ONSET_LEEWAY * outward)
        return bool(onsets[: len(new) // 2].any())

    def _contradicts(
        self, samples: Samples, old: Samples, new: Samples, errors: Array, large: Indices
    ) -> bool:
        """Whether the `large` errors lie right beside old samples that are fitted well."""
        probes, half = large[:: math.ceil(len(large) / _PROBES)], half_widths(samples.X)
        X, sizes = new.X[probes], np.abs(errors[probes])
        apart = distances(X, old.X, half)
        neighbours, gaps = old[apart.argmin(axis=1)], apart.min(axis=1)

        # What the slopes that the errors show among the new samples can explain over each gap.
        within = distances(X, new.X, half)
        rises = np.maximum(np.abs(errors[probes, None] - errors) - 3 * math.sqrt(self.usual), 0.0)
        explained = gaps * (rises / np.maximum(within, gaps[:, None] + 1e-12)).max(axis=1)
        doubt = _DOUBT_AFTER_CALM if self.after_calm else _DOUBT
        abrupt = (sizes > doubt * explained) & (within.max(axis=1) > gaps)
        # Beyond the old samples a wall may begin, so there only a true jump counts.
        spread = max(old.Y[:, self.output].std(), np.ptp(samples.Y[:, self.output]) / 4)
        jumps = sizes > np.maximum(6 * STEEPNESS * spread * gaps, _DOUBT * explained)
        # Where the model has only begun to learn, it fits the old samples but not their neighbours.
        known = self.after_calm & (neighbours.times < self.start - _GUARD)
        near = known & (gaps <= _spacing(neighbours.X, old.X, new.X, half))
        # A path doesn't stay for long in a hole that much earlier ones left.
        lasting = (neighbours.times < self.start - _LONG) & in_range(X, old.X[:-_GUARD])
        lasting &= self.after_calm and len(new) >= _LONG and len(large) > 0.6 * len(new)
        telling = jumps | (surrounded(X, neighbours.X, old.X, half) & (near | abrupt | lasting))

        # Under feedback a change drives the path off the old ones, so a jump at its onset counts.
        if telling.mean() < (0.3 if jumps[0] else 0.6):
            return False
        beside = np.abs(self._errors(neighbours[telling])).mean()
        return bool(np.median(sizes[telling]) >= 2.5 * beside)

    def _errors(self, samples: Samples) -> Array:
        return samples.Y[:, self.output] - self.basis.evaluate(samples.X) @ self.weights


def _spacing(neighbours: Array, old: Array, new: Array, half: Array) -> float:
    """The gap up to which an input lies among the old ones, and not on a path beside them."""
    spacing = np.median(np.partition(distances(neighbours, old, half), 1)[:, 1])
    stride = np.median(np.linalg.norm(np.diff(new, axis=0) / half, axis=1))
    return float(min(2 * spacing, 0.7 * stride))
