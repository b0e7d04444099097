"""How far to believe the learner, judged by what it foretold some steps ago.

An unmeasured drift is no function of the state, yet feedback ties it to the input, and a learner
can then find slopes that aren't there. Its forecasts fail, its weight falls, and the controller
carries on as an offset-free one. On a plant that the learner explains, the weight is one and the
offset vanishes.

This runs in every step on a few numbers, where plain floats are several times faster than arrays.
"""

from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .local import Local

LAG = 4
_LEVEL_RATE, _LATELY_RATE, _RATE = 0.5, 0.2, 0.02
# Below the first share, a level's return may be chance. Above the second, it is taken to stay.
_FLEETING, _LASTING = 0.5, 0.85
# The learner is doubted only if its best weight is below this, and doubt cuts the squared error
# by this factor. It is forgiven quickly while its squared error is this share of the offset's.
_DOUBTFUL, _LEAST_GAIN, _CLEAR = 0.55, 1.3, 0.4


@dataclass
class Offset:
    """A recent level, and the share of it that is still there some steps later."""

    level: float = 0.0
    product: float = 0.0
    square: float = 0.0
    fading: float = 0.0

    def follow(self, value: float) -> None:
        self.level += _LEVEL_RATE * (value - self.level)

    def judge(self, value: float, earlier: float, steps: int, noise: float) -> float:
        """See a value, and the level of `steps` steps ago. Returns what that left unexplained."""
        # This scale bounds each sample's say, whatever its size.
        size = (earlier * earlier + noise) ** 0.5 + 1e-300
        before, after = earlier / size, min(max(value / size, -2.5), 2.5)
        self.product += _RATE * (before * after - self.product)
        self.square += _RATE * (before * before - self.square)
        kept = self.product / (self.square + 0.002)
        kept = 1.0 if kept > _LASTING else kept if kept > _FLEETING else 0.0
        self.fading = kept ** (1 / steps)
        return value - kept * earlier


@dataclass
class Trust:
    """Weighs two forecasts of one output: an offset alone, and the learner with an offset beside.

    Attributes:
        weight: Of the learner's forecast.
        record: Running means of the offset's squared error, the learner's, and their product.
        lately: The first two over the last few steps.
    """

    alone: Offset = field(default_factory=Offset)
    beside: Offset = field(default_factory=Offset)
    weight: float = 1.0
    record: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lately: tuple[float, float] = (0.0, 0.0)

    def judge(
        self, target: float, learned: float, levels: tuple[float, float], steps: int, noise: float
    ) -> None:
        """See a target, with the learner's forecast and the two levels from `steps` steps ago.

        `noise` is the variance of a one-step error.
        """
        a = self.alone.judge(target, levels[0], steps, noise)
        b = self.beside.judge(target - learned, levels[1], steps, noise)
        without, full = self.lately
        without, full = self.lately = (
            without + _LATELY_RATE * (a * a - without),
            full + _LATELY_RATE * (b * b - full),
        )
        rate = _LATELY_RATE if full < _CLEAR * without else _RATE
        # Here sizes do count: one burst that a false slope caused outweighs a long calm.
        without, full, both = self.record
        without, full, both = self.record = (
            without + rate * (a * a - without),
            full + rate * (b * b - full),
            both + rate * (a * b - both),
        )
        best = max(without - both, 0.0) / max(without - 2 * both + full, 1e-300)
        doubted = best < _DOUBTFUL and full > _LEAST_GAIN * (without - best * (without - both))
        self.weight = best if doubted else 1.0


def blend(trusts: list[Trust], learned: Local, steps: Array) -> Local:
    """The term to plan with, where the rows of `learned` lie `steps` (n, 1) steps ahead."""
    value, doubted = learned.value, any(trust.weight < 1 for trust in trusts)
    if any(trust.beside.fading for trust in trusts):
        value = value + _ahead([trust.beside for trust in trusts], steps)
    if not doubted:
        return Local(learned.inputs, value, learned.slope)
    weight = np.array([trust.weight for trust in trusts])
    value = weight * value + (1 - weight) * _ahead([trust.alone for trust in trusts], steps)
    return Local(learned.inputs, value, weight[:, None] * learned.slope)


def _ahead(offsets: list[Offset], steps: Array) -> Array:
    level, fading = np.array([(offset.level, offset.fading) for offset in offsets]).T
    return level * fading**steps
