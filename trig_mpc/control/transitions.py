"""From readings to samples: which steps the learner may see, and what stands in for a gap."""

import numpy as np

from .._arrays import Array
from .dynamics import Dynamics
from .mismatch import LARGEST, Mismatch, Sample
from .quantities import Quantities
from .step import Status

# An outlier misses the prediction by all of these together: radii, the model's own move, the
# largest recent mismatch, and a share of the state's range.
_RADII, _MOVES, _MISMATCHES, _RANGE = 6.0, 2.0, 2.0, 0.02
_PEAK_DECAY = 0.995
# This many outliers in a row are how the plant now behaves.
_LASTING = 3


def usable(x: Array) -> Array:
    """Which entries are readings: NaN, infinity and absurdly large values are not."""
    return np.abs(x) < LARGEST


class Transitions:
    """Compares each reading with the move before it.

    Args:
        screen: Whether to keep outliers from the learner. A certificate needs every sample.
    """

    def __init__(
        self, dynamics: Dynamics, mismatch: Mismatch, quantities: Quantities, *, screen: bool
    ) -> None:
        self._dynamics, self._mismatch, self._quantities = dynamics, mismatch, quantities
        self._screen, self._n_x = screen, quantities.n_x
        self.peak = np.zeros(self._n_x)
        self.restart()

    def restart(self) -> None:
        """Learn nothing from the jump to the next reading."""
        self.point: Array | None = None
        self.blind_steps = self._outliers = 0
        self._trusted = True

    def moved(self, point: Array, inner: Array) -> None:
        """Note the move that was just made, with a guess of its inner unknowns."""
        self.point, self._inner, self._planned = point, inner, self._mismatch.planned

    def applied(self, u: Array) -> Status:
        """Put the input that the plant really got in place of the last move's."""
        assert self.point is not None
        inputs = self._quantities.inputs
        differs = np.abs(u - self.point[inputs]) > 1e-6 * self._quantities.size[inputs]
        self.point[inputs] = u
        if not differs.any():
            return Status.OK
        self._planned = None
        return Status.INPUT_DIFFERED

    def expected(self) -> Array:
        """(n_x,) the state that the last move should lead to."""
        assert self.point is not None
        nominal, _ = self._dynamics.step(self.point, self._inner)
        expected = nominal + self._mismatch.predict(self.point[None])[0]
        return np.where(usable(expected), expected, self.point[: self._n_x])

    def read(self, x: Array, finite: bool) -> tuple[Array, Sample | None, Status]:
        """The state to plan from, the sample to learn from if any, and what was noticed."""
        if self.point is None:
            return x, None, Status.OK
        trusted, self._trusted = self._trusted, False
        if not finite:
            self.blind_steps += 1
            return np.where(usable(x), x, self.expected()), None, Status.NO_READING
        self.blind_steps = 0
        nominal, inner = self._dynamics.step(self.point, self._inner)
        target = x - nominal
        size = np.abs(target)
        # What is left of rounding is no mismatch, and exact zeros cost the learner nothing.
        target[size <= 1e-12 * (np.abs(x) + self._quantities.size[: self._n_x])] = 0.0
        if not size.max() < LARGEST:
            self._trusted = True
            return x, None, Status.OK
        self._outliers = self._outliers + 1 if self._screen and self._wild(nominal, target) else 0
        if 0 < self._outliers <= _LASTING:
            return x, None, Status.OUTLIER
        self._trusted = True
        if not trusted:
            return x, None, Status.OK
        self.peak = np.maximum(_PEAK_DECAY * self.peak, size)
        return x, Sample(self.point, inner, target, self._planned), Status.OK

    def _wild(self, nominal: Array, target: Array) -> bool:
        assert self.point is not None
        plausible = _MOVES * np.abs(nominal - self.point[: self._n_x]) + _MISMATCHES * self.peak
        plausible += _RANGE * self._quantities.size[: self._n_x]
        if (np.abs(target) <= plausible).all():
            return False
        mismatch, point = self._mismatch, self.point[None]
        radius = mismatch.outlook(mismatch.near(point, spread=True), np.ones((1, 1))).radius[0]
        radius = np.minimum(radius, self._quantities.size[: self._n_x])
        return bool(
            (np.abs(target - mismatch.predict(point)[0]) > plausible + _RADII * radius).any()
        )
