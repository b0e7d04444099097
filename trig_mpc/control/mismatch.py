"""The learned term g in x⁺ = F + g: what it depends on, and what it has learned."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices, as_floats
from ..model.calibrated import Calibrated, Calibration
from ..model.certified import Certified
from ..model.ridge import TrigRidge
from .errors import Errors
from .problem import Problem
from .scenarios import ParameterShare

# The least radius in the solver's units: IPOPT may pass a bound by 1e-8.
_FLOOR = 2e-8
# No larger number reaches the learner, whose sums of squares would overflow.
LARGEST = 1e30


class Local(NamedTuple):
    """The learned term near some points: value (n, m) and slope (n, m, d) at `inputs` (n, d)."""

    inputs: Array
    value: Array
    slope: Array
    leverage: Array | None


class Sample(NamedTuple):
    """One step, or with a first axis on `point` and `target` many.

    Attributes:
        point: [x; u; tvp; p]
        inner: The (last) step's inner unknowns.
        target: x⁺ − F(point)
        planned: The term as the step's plan had it, in its first row.
    """

    point: Array
    inner: Array
    target: Array
    planned: Local | None = None


class Outlook(NamedTuple):
    """The errors that are left, each (n, n_x): expected value, radius (infinite before any data),
    and correlation with the next."""

    expected: Array
    radius: Array
    persistence: Array


class Mismatch:
    """The learner, and the errors that it leaves in all states.

    Attributes:
        inputs: Positions in a point [x; u; tvp; p] of the learner's inputs.
        outputs: The states that it corrects.
        planned: The linearisation that the last plan was made with.
        witness: A learned point with its inner unknowns, by which to recognise F.
        recent: The last targets, each with the error that was left.
    """

    def __init__(
        self,
        problem: Problem,
        limits: Array,
        inputs: Any,
        outputs: Any,
        tube: Any,
        learner: TrigRidge | None,
    ) -> None:
        variables, self._n_x = problem.variables, problem.layout.n_x
        n_moved = self._n_x + problem.layout.n_u
        self.outputs: Indices = np.arange(self._n_x)
        if outputs is not None:
            self.outputs = np.concatenate(variables.select("outputs", outputs, ["x"]))
        self.inputs: Indices = np.arange(n_moved)
        box = np.tile([-np.inf, np.inf], (len(variables.labels), 1))
        box[:n_moved] = limits
        box[box[:, 0] == box[:, 1]] = -np.inf, np.inf
        if inputs is not None:
            chosen = variables.select("inputs", inputs, ["x", "u", "tvp", "p"])
            self.inputs = np.concatenate(chosen)
            if isinstance(inputs, Mapping):
                for (name, ends), places in zip(inputs.items(), chosen, strict=True):
                    box[places] = box[places] if ends is None else _range(name, ends, len(places))
        self.input_names = tuple(variables.labels[i] for i in self.inputs)
        self.output_names = tuple(variables.states[i] for i in self.outputs)

        floor = _FLOOR * problem.x_scale
        spec = tube if isinstance(tube, Calibrated) else Calibrated()
        if learner is None:
            own = _with_floor(spec, floor[self.outputs]) if spec is tube or tube is None else tube
            learner = TrigRidge(box[self.inputs], n_outputs=len(self.outputs), tube=own)
        self._check(learner)
        self.learner, self._floor = learner, floor
        self._delta = spec.delta if learner.tube is None else learner.tube.delta
        self.share = (
            ParameterShare(problem.model.n_p) if problem.layout.edge_scenario.any() else None
        )
        self._all = np.array_equal(self.outputs, np.arange(self._n_x))
        self._restart()

    def _restart(self) -> None:
        """Forget the errors seen, except for what the learner knows of its own."""
        corrected, state = np.zeros(self._n_x), self.learner.tube_state
        # A certificate speaks of the learned function alone.
        corrected[self.outputs] = not isinstance(self.learner.tube, Certified)
        self.errors = Errors.start(self._delta, self._floor, corrected)
        self.recent: deque[tuple[Array, Array]] = deque(maxlen=100)
        self.planned: Local | None = None
        self.witness: tuple[Array, Array] | None = None
        if isinstance(state, Calibration) and state.count:
            scale = self.everywhere(np.array(state.scale)).tolist()
            known = {"count": state.count, "quantile": state.quantile}
            own = self.errors.calibration
            self.errors.calibration = replace(own, scale=scale, recent=scale.copy(), **known)

    def _check(self, learner: Any) -> None:
        if not isinstance(learner, TrigRidge):
            raise TypeError(f"learner must be a TrigRidge, not {type(learner).__name__}")
        for word, has, names in [
            ("inputs", learner.n_inputs, self.input_names),
            ("outputs", learner.n_outputs, self.output_names),
        ]:
            if has and has != len(names):
                raise ValueError(
                    f"learner has {has} {word}, but the controller's {word} are "
                    f"{', '.join(names)}; pass {word}=[...] with the names that it is meant for"
                )

    def learn(self, sample: Sample) -> None:
        """Learn from one step."""
        inputs, target = sample.point[self.inputs], sample.target
        self.learner.update(inputs[None], target[self.outputs][None])
        error, leverage = target.copy(), np.zeros(self._n_x)
        error[self.outputs] = self.learner.last_update.error
        if (planned := sample.planned) is not None and planned.leverage is not None:
            # What counts at a limit is the error of the affine term that the plan was made with.
            expected = planned.value[0] + planned.slope[0].dot(inputs - planned.inputs[0])
            error, leverage = (
                target - self.everywhere(expected),
                self.everywhere(planned.leverage[0]),
            )
        self.recent.append((target, error))
        self.witness = sample.point, sample.inner
        self.errors.observe(error, leverage)
        if self.learner.last_update.glitch:
            self.errors.forget_last()

    def fit(self, samples: Sample) -> None:
        """Start afresh from many steps."""
        points, inner, targets, _ = samples
        self.learner.fit(points[:, self.inputs], targets[:, self.outputs])
        self._restart()
        self.witness = points[-1], inner
        # The learner's own figures are from left-out samples, so they are the larger and truer.
        squares, state = (
            ((targets - self.predict(points)) ** 2).mean(axis=0),
            self.errors.calibration,
        )
        state.scale = np.maximum(state.scale, squares).tolist()
        state.recent, state.count = state.scale.copy(), max(state.count, len(points))

    def predict(self, points: Array) -> Array:
        """(n, n_x) the term at points (n, n_point)."""
        return self.everywhere(self.near(points, spread=False).value)

    def near(self, points: Array, spread: bool) -> Local:
        """The term to first order at points (n, n_point), with its leverage if `spread`."""
        inputs = np.fmin(np.fmax(points[:, self.inputs], -LARGEST), LARGEST)
        if not self.learner.n_samples:
            value = np.zeros((len(points), len(self.outputs)))
            return Local(inputs, value, np.zeros((*value.shape, len(self.inputs))), value)
        return Local(inputs, *self.learner.linearize(inputs, spread)[:3])

    def outlook(self, local: Local, steps: Array) -> Outlook:
        """The errors to expect at `local`, whose rows lie `steps` (n, 1) steps ahead."""
        assert local.leverage is not None
        return Outlook(*self.errors.ahead(steps, self.everywhere(local.leverage)))

    def everywhere(self, values: Array) -> Array:
        """(..., n_x) from (..., m), with zeros for the other states."""
        if self._all:
            return values
        spread = np.zeros((*values.shape[:-1], self._n_x))
        spread[..., self.outputs] = values
        return spread


def _with_floor(tube: Calibrated, floor: Array) -> Calibrated:
    tube.check(n_outputs=len(floor))
    return replace(tube, floor=np.maximum(tube.floor, floor).tolist())


def _range(name: str, ends: Any, count: int) -> Array:
    pairs = as_floats(ends, f"inputs[{name!r}]")
    if pairs.shape not in [(2,), (count, 2)] or not (pairs[..., 0] < pairs[..., 1]).all():
        raise ValueError(
            f"inputs[{name!r}] is {ends!r}, which is no range; give (low, high) with low < high"
        )
    return pairs
