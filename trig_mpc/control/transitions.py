"""From readings to states and samples: outliers, gaps and sensor noise."""

import numpy as np
from numpy.typing import NDArray

from .._arrays import Array
from .dynamics import Dynamics
from .mismatch import LARGEST, Mismatch, Sample
from .quantities import Quantities
from .step import Status

# An outlier misses the prediction by all of these together: radii, the model's own move, the
# largest recent mismatch, and a share of the state's range.
_RADII, _MOVES, _MISMATCHES, _RANGE = 6.0, 2.0, 2.0, 0.02
_PEAK_DECAY = 0.995
# After this many outliers in a row, that is how the plant now behaves.
_LASTING = 3
# For this many steps, an outlier that is repeated to the last bit is a sensor that has stuck.
_STUCK = 30
# Below this share of a range, errors that alternate are the fit's own and no sensor's.
_LEAST_NOISE = 1e-5


def usable(x: Array) -> NDArray[np.bool_]:
    """Which entries are readings: NaN, infinity and absurdly large values are not."""
    return np.abs(x) < LARGEST


def without_rounding(targets: Array, size: Array) -> Array:
    """What rounding leaves of states this large is no mismatch, and zeros cost nothing to learn."""
    return targets * (np.abs(targets) > 1e-12 * size)


class Transitions:
    """Compares each reading with the move before it.

    Attributes:
        point: Where the last move began, or None at the start of an episode.
        peak: (n_x,) the largest recent mismatch.
    """

    def __init__(self, dynamics: Dynamics, mismatch: Mismatch, quantities: Quantities) -> None:
        self._dynamics, self._mismatch, self._quantities = dynamics, mismatch, quantities
        self._n_x = quantities.n_x
        self.peak = np.zeros(self._n_x)
        self.restart()

    def restart(self) -> None:
        """Learn nothing from the jump to the next reading."""
        self.point: Array | None = None
        self.blind_steps = self._outliers = self._stuck = 0
        self._trusted = True
        self._held: list[Sample] = []
        self._suspects = np.zeros(self._n_x, dtype=bool)

    def moved(self, point: Array, inner: Array, *, as_planned: bool) -> None:
        """Note the move that was just made, with a guess of its inner unknowns."""
        self.point, self._inner, planned = point, inner, self._mismatch.planned
        self._forecast = planned if as_planned and planned else self._mismatch.forecast(point)

    def applied(self, u: Array) -> Status:
        """Put the input that the plant really got in place of the last move's."""
        assert self.point is not None
        inputs = self._quantities.inputs
        differs = np.abs(u - self.point[inputs]) > 1e-6 * self._quantities.size[inputs]
        self.point[inputs] = u
        if not differs.any():
            return Status.OK
        self._forecast = self._mismatch.forecast(self.point)
        return Status.INPUT_DIFFERED

    def expected(self) -> Array:
        """(n_x,) the state that the last move should lead to."""
        assert self.point is not None
        nominal, _ = self._dynamics.step(self.point, self._inner)
        expected = nominal + self._mismatch.expected(self._forecast, self.point)
        return np.where(usable(expected), expected, self.point[: self._n_x])

    def read(self, x: Array, complete: bool) -> tuple[Array, Sample | None, Status]:
        """The state to plan from, the sample to learn from if any, and what was noticed."""
        if self.point is None:
            return x, None, Status.OK
        trusted, self._trusted = self._trusted, False
        if not complete:
            self.blind_steps, self._held = self.blind_steps + 1, []
            return np.where(usable(x), x, self.expected()), None, Status.NO_READING
        self.blind_steps, mismatch = 0, self._mismatch
        nominal, inner = self._dynamics.step(self.point, self._inner)
        target = without_rounding(x - nominal, np.abs(x) + self._quantities.size[: self._n_x])
        error, size = target - mismatch.expected(self._forecast, self.point), np.abs(target)
        if not (size + np.abs(error)).max() < LARGEST:
            self._trusted = True
            return x, None, Status.OK
        held, self._held = self._held, []
        if not trusted and self._is_stuck(x, target):
            return x, None, Status.OUTLIER
        sample = Sample(self.point, inner, target, error, self._forecast)
        wild = self._wild(nominal, np.minimum(size, np.abs(error)))
        self._outliers = 0 if wild is None else self._outliers + 1
        borne_out = self._borne_out(held, error)
        if wild is not None and self._outliers <= _LASTING:
            self._held, self._suspects, self._stuck = [*borne_out, sample], wild, 0
            return x, None, Status.OUTLIER
        self._trusted = True
        if borne_out:
            sample = sample._replace(earlier=[(old.point, old.target) for old in borne_out])
        elif not trusted:
            return x, None, Status.OK
        self.peak = np.maximum(_PEAK_DECAY * self.peak, size)
        noise = mismatch.errors.sensor_part(error)
        if noise is not None:
            x = x - noise * (np.abs(noise) > _LEAST_NOISE * self._quantities.size[: self._n_x])
        return x, sample, Status.OK

    def _is_stuck(self, x: Array, target: Array) -> bool:
        assert self.point is not None
        self._suspects = self._suspects & (x == self.point[: self._n_x]) & (target != 0)
        self._stuck += 1
        return bool(self._suspects.any()) and self._stuck <= _STUCK

    def _borne_out(self, held: list[Sample], error: Array) -> list[Sample]:
        """The `held` outliers if this step errs like the last of them, and else none.

        A spike's errors go out and back. Errors that stay are the plant's, and the best evidence
        that it has changed.
        """
        if not held or self._mismatch.certified:
            return []
        size, earlier = self._quantities.size[: self._n_x], held[-1].error
        alike = np.abs((error - earlier) / size).max() < np.abs(earlier / size).max() / 2
        return held if alike else []

    def _wild(self, nominal: Array, miss: Array) -> NDArray[np.bool_] | None:
        """Which entries, `miss` from both the model and the plan, can't be true; None for none."""
        assert self.point is not None
        size, mismatch = self._quantities.size[: self._n_x], self._mismatch
        plausible = _MOVES * np.abs(nominal - self.point[: self._n_x]) + _MISMATCHES * self.peak
        excess = miss - plausible - _RANGE * size
        if excess.max() <= 0:
            return None
        radius = mismatch.errors.calibration.radius(mismatch.everywhere(self._forecast.leverage[0]))
        wild = excess - mismatch.allowed(self.point) > _RADII * np.minimum(radius, size)
        return wild if wild.any() else None
