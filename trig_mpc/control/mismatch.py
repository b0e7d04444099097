"""The term g in x⁺ = F + g: the learner, how far it is trusted, and the errors that it leaves."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from ..model.calibrated import Calibrated, Calibration
from ..model.certificate import Certificate
from ..model.certified import Certified
from .errors import Errors
from .local import Local
from .problem import Problem
from .scenarios import ParameterShare
from .selection import Selection
from .trust import LAG, Trust, blend

# No larger number reaches the learner, whose sums of squares would overflow.
LARGEST = 1e30
# The learner's first forecasts are little more than a mean, and are not held against it.
_GRACE = 12
# A share of the learner's own reach. Feedback and replanning deal with what a far stage misses.
_REACH = 0.5


class Forecast(NamedTuple):
    """The term along a plan as the learner has it and as the plan uses it; its leverage (n, m)."""

    learned: Local
    used: Local
    leverage: Array


class Sample(NamedTuple):
    """One step.

    Attributes:
        point: [x; u; tvp; p]
        inner: Its inner unknowns.
        target: x⁺ − F(point)
        error: What the plan's term left of the target.
        forecast: That of the plan.
        earlier: The points and targets of outliers that this step has borne out.
    """

    point: Array
    inner: Array
    target: Array
    error: Array
    forecast: Forecast
    earlier: Sequence[tuple[Array, Array]] = ()


class Mismatch:
    """All that the controller knows of its model's error.

    Attributes:
        certified: A certificate speaks of the learned function and the readings as they are, so
            nothing is then blended or filtered.
        planned: The forecast that the last plan was made with.
        witness: A learned point with its inner unknowns, by which to recognise F.
        recent: The last targets, each with the error that was left.
    """

    def __init__(self, problem: Problem, selection: Selection) -> None:
        self.inputs, self.outputs, self.learner, self._floor = selection
        labels, layout = problem.variables.labels, problem.layout
        self.input_names = tuple(labels[i] for i in self.inputs)
        self.output_names = tuple(labels[i] for i in self.outputs)
        self.certified = isinstance(self.learner.tube, Certified)
        self.share = ParameterShare(problem.model.n_p) if layout.edge_scenario.any() else None
        self._n_x, self._all = layout.n_x, np.array_equal(self.outputs, np.arange(layout.n_x))
        self.lag = min(LAG, layout.horizon - 1)
        self._later_row = layout.path[self.lag]
        self._earlier: deque[tuple[Forecast, list[tuple[float, float]]]] = deque(
            maxlen=self.lag + 1
        )
        self.planned: Forecast | None = None
        self._restart()

    def _restart(self) -> None:
        """Forget the errors seen, except for what the learner knows of its own."""
        delta = (self.learner.tube or Calibrated()).delta
        self.errors = Errors.start(delta, self._floor, filtering=not self.certified)
        self.trusts = [Trust() for _ in self.outputs]
        self.recent: deque[tuple[Array, Array]] = deque(maxlen=100)
        self.witness: tuple[Array, Array] | None = None
        self.interrupt()
        if isinstance(state := self.learner.tube_state, Calibration) and state.count:
            scale = self.everywhere(np.array(state.scale)).tolist()
            own = self.errors.calibration
            own.scale, own.recent = scale, scale.copy()
            own.count, own.quantile = state.count, state.quantile
            self.errors.single = state.quantile
            self._take_reach()

    def _take_reach(self) -> None:
        """Off the data, the term isn't taken to be off by much more than its own spread."""
        if isinstance(state := self.learner.tube_state, Calibration):
            reach = _REACH * self.everywhere(np.array(state.reach))
            self.errors.calibration.reach = reach.tolist()

    def interrupt(self) -> None:
        """The next sample won't follow from the last."""
        self._earlier.clear()
        for trust in self.trusts:
            trust.beside.level = 0.0

    def learn(self, sample: Sample) -> bool:
        """Learn from one step, and judge the forecasts of it. True if the plant has changed."""
        for point, target in sample.earlier:
            self.learner.update(point[None, self.inputs], target[None, self.outputs])
        inputs, target = sample.point[self.inputs], sample.target[self.outputs]
        self.learner.update(inputs[None], target[None])
        self.recent.append((sample.target, sample.error))
        self.witness, update = (sample.point, sample.inner), self.learner.last_update
        assert update is not None
        leverage = self.everywhere(sample.forecast.leverage[0])
        self.errors.observe(sample.error.tolist(), leverage.tolist())
        if update.tuning:
            self._take_reach()
        if not self.certified:
            self._judge(sample.forecast, inputs, target)
            if not update.glitch:
                left = (update.error / (1 + update.leverage)).tolist()
                for trust, value, residual in zip(self.trusts, target.tolist(), left, strict=True):
                    trust.alone.follow(value)
                    trust.beside.follow(residual)
        return update.change

    def _judge(self, forecast: Forecast, inputs: Array, target: Array) -> None:
        """Hold the forecast from `lag` steps ago against this sample."""
        self._earlier.append((forecast, [(t.alone.level, t.beside.level) for t in self.trusts]))
        (learned, used, _), levels = self._earlier[0]
        if len(self._earlier) <= self.lag or len(used.value) <= self._later_row:
            return
        self.errors.observe_later(self.everywhere(target - used.at(inputs, self._later_row)))
        if self.learner.n_samples > _GRACE + self.lag:
            scale = self.errors.calibration.scale
            told = zip(
                target.tolist(), learned.at(inputs, self._later_row).tolist(), levels, strict=True
            )
            for trust, state, numbers in zip(self.trusts, self.outputs.tolist(), told, strict=True):
                trust.judge(*numbers, self.lag + 1, scale[state])

    def fit(self, points: Array, inner: Array, targets: Array) -> None:
        """Start afresh from points (T, n_point), the last one's inner unknowns, and targets."""
        self.learner.fit(points[:, self.inputs], targets[:, self.outputs])
        self._restart()
        self.witness, state = (points[-1], inner), self.errors.calibration
        errors = targets.copy()
        errors[:, self.outputs] -= self.learner.predict(points[:, self.inputs])
        # The learner's own figures are from left-out samples, so they are the larger and truer.
        state.scale = np.maximum(state.scale, (errors**2).mean(axis=0)).tolist()
        state.recent, state.count = state.scale.copy(), max(state.count, len(points))

    def near(
        self, points: Array, spread: bool, factors: Array | None = None
    ) -> tuple[Local, Any, Any]:
        """The learner to first order at points (n, n_point), with its leverage and its bends.

        `spread` and `factors` ask for those two, as in `TrigRidge.linearize`.
        """
        inputs = np.fmin(np.fmax(points[:, self.inputs], -LARGEST), LARGEST)
        if not self.learner.n_samples:
            value = np.zeros((len(points), len(self.outputs)))
            return Local(inputs, value, np.zeros((*value.shape, len(self.inputs)))), value, None
        value, slope, leverage, _, bends = self.learner.linearize(inputs, spread, factors)
        return Local(inputs, value, slope), leverage, bends

    def forecast(self, point: Array) -> Forecast:
        """For the coming step alone."""
        learned, leverage, _ = self.near(point[None], spread=True)
        return Forecast(learned, blend(self.trusts, learned, np.ones((1, 1))), leverage)

    def expected(self, forecast: Forecast, point: Array) -> Array:
        """(n_x,) the term that `forecast` gives the coming step, if that starts from `point`."""
        return self.everywhere(forecast.used.at(point[self.inputs]))

    def allowed(self, point: Array) -> Array:
        """(n_x,) the error that a certificate's assumptions allow at `point`; zero without one."""
        learner, errors = self.learner, np.zeros(self._n_x)
        tube, state = learner.tube, learner.tube_state
        if isinstance(tube, Certified) and not learner.n_samples:
            errors[:] = np.inf
        elif isinstance(tube, Certified) and isinstance(state, Certificate):
            errors[:] = np.max(tube.unlearned)
            errors[self.outputs] = state.largest_noise(learner.n_samples + 1)
            if not state.contradiction:
                errors[self.outputs] += np.ravel(learner.radius(point[None, self.inputs], False))
        return errors

    def everywhere(self, values: Array) -> Array:
        """(..., n_x) from (..., m), with zeros for the other states."""
        if self._all:
            return values
        spread = np.zeros((*values.shape[:-1], self._n_x))
        spread[..., self.outputs] = values
        return spread
