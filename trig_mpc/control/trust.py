"""How far to believe the learner, judged by what it foretold some steps ago."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices

LAG = 4
_LEVEL_RATE, _LATELY_RATE, _RATE = 0.5, 0.2, 0.02
_CLEAR = 0.4
# A level that keeps this much is taken to stay.
_LASTING = 0.85
# Less persistence than this, or a smaller gain from doubting the learner, may be chance.
_LEAST_PERSISTENCE, _LEAST_GAIN = 0.5, 1.3
# A weight above this counts as full: what is missing is mostly the memory of early mistakes.
_FULL = 0.55


class Local(NamedTuple):
    """A term near some points: value (n, m) and slope (n, m, d) at `inputs` (n, d)."""

    inputs: Array
    value: Array
    slope: Array

    def at(self, inputs: Array, row: int = 0) -> Array:
        """(m,) one row's affine model at `inputs` (d,)."""
        return self.value[row] + self.slope[row].dot(inputs - self.inputs[row])

    def rows(self, chosen: Indices | slice) -> "Local":
        return Local(self.inputs[chosen], self.value[chosen], self.slope[chosen])

    def along(self, inputs: Array) -> Array:
        """(n, m) each row's affine model at its row of `inputs` (n, d)."""
        return self.value + (self.slope @ (inputs - self.inputs)[:, :, None])[:, :, 0]


@dataclass
class Trust:
    """Blends two forecasts of each output: an offset alone, and the learner plus an offset.

    An unmeasured drift is no function of the state, yet feedback ties it to the input, and a
    learner then finds slopes that aren't there. Its forecasts fail, its weight falls, and the
    controller carries on as an offset-free one. On a plant that the learner explains, the weight
    is one and the offset vanishes.

    Attributes:
        levels: (2, m) the recent target, and the recent part of it that the learner left.
        fading: (2, m) the share of each level that is still there a step later.
        weight: (m,) of the learner's forecast.
        recurrence: (2, 2, m) running means that give `fading`.
        record: (3, m) running means that give `weight`.
        lately: (3, m) the same over the last few steps.
    """

    levels: Array
    fading: Array
    weight: Array
    recurrence: Array
    record: Array
    lately: Array

    @classmethod
    def start(cls, m: int) -> "Trust":
        levels, fading = np.zeros((2, 2, m))
        return cls(levels, fading, np.ones(m), np.zeros((2, 2, m)), *np.zeros((2, 3, m)))

    def blend(self, learned: Local, steps: Array) -> Local:
        """The term to plan with, where the rows of `learned` lie `steps` (n, 1) steps ahead."""
        weight, (alone, beside) = self.weight, self.levels
        if weight.min() == 1:
            if not self.fading[1].any():
                return learned
            return learned._replace(value=learned.value + beside * self.fading[1] ** steps)
        value = weight * (learned.value + beside * self.fading[1] ** steps)
        value += (1 - weight) * alone * self.fading[0] ** steps
        return Local(learned.inputs, value, weight[:, None] * learned.slope)

    def follow(self, target: Array, left: Array) -> None:
        """See a target (m,), and what the learner left of it after learning it."""
        self.levels = self.levels + _LEVEL_RATE * (np.array([target, left]) - self.levels)

    def judge(self, target: Array, learned: Array, levels: Array, steps: int, noise: Array) -> None:
        """See a target (m,), with the learner's forecast and the levels from `steps` steps ago.

        `noise` is the variance of a one-step error.
        """
        missing = np.array([target, target - learned])
        # These weights bound each sample's say, whatever its size.
        size = np.sqrt(levels * levels + noise) + 1e-300
        before, after = levels / size, np.minimum(np.maximum(missing / size, -2.5), 2.5)
        self.recurrence += _RATE * (np.array([after, before]) * before - self.recurrence)
        kept = np.minimum(self.recurrence[0] / (self.recurrence[1] + 0.002), 1.0)
        kept = np.where(kept > _LASTING, 1.0, kept * (kept > _LEAST_PERSISTENCE))
        self.fading = kept ** (1 / steps)

        # Here sizes do count: one burst that a false slope caused outweighs a long calm.
        alone, beside = missing - kept * levels
        squares = np.array([alone * alone, alone * beside, beside * beside])
        self.lately += _LATELY_RATE * (squares - self.lately)
        # Once the learner wins clearly, its earlier mistakes are soon forgiven.
        wins = self.lately[2] < _CLEAR * self.lately[0]
        self.record += np.where(wins, _LATELY_RATE, _RATE) * (squares - self.record)
        without, both, full = self.record
        weight = np.maximum(without - both, 0.0) / (without - 2 * both + full + 1e-300)
        least = without - weight * (without - both)
        self.weight = np.where((weight < _FULL) & (full > _LEAST_GAIN * least), weight, 1.0)
