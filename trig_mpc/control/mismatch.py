"""The learned term g in x⁺ = F + g: what it depends on, and what it has learned."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices, as_floats
from ..model.calibrated import Calibrated
from ..model.ridge import TrigRidge
from .problem import Problem
from .scenarios import ParameterShare

# Of the running correlation between successive errors.
_PERSISTENCE_RATE = 0.02
# The least radius in the solver's units: IPOPT may pass a bound by 1e-8.
_FLOOR = 2e-8


class Local(NamedTuple):
    """The learned term near some points: value (n, m) and slope (n, m, d) at `inputs` (n, d)."""

    inputs: Array
    value: Array
    slope: Array
    leverage: Array | None
    radius: Array | None


class Mismatch:
    """The learner, and a radius for the states that it doesn't cover.

    Attributes:
        inputs: Positions in a point [x; u; tvp; p] of the learner's inputs.
        outputs: The states that it corrects.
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
        if isinstance(learner.tube, Calibrated):
            spec = learner.tube
        self._spread = isinstance(learner.tube, Calibrated)
        covered = self.outputs if self._spread else []
        self.share = (
            ParameterShare(problem.model.n_p) if problem.layout.edge_scenario.any() else None
        )
        self.others = np.setdiff1d(np.arange(self._n_x), covered)
        self._other_spec = Calibrated(spec.delta, floor[self.others]) if len(self.others) else None
        self._restart()

    def _restart(self) -> None:
        self.calibration = self._other_spec and self._other_spec.start(len(self.others))
        # Rows: the last error, and running means of its square and of its product with the next.
        self.moments = np.zeros((3, self._n_x))
        self.recent: deque[tuple[Array, Array]] = deque(maxlen=100)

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

    def learn(self, point: Array, target: Array) -> None:
        """Learn from one step, whose target (n_x,) is x⁺ − F(point)."""
        self.learner.update(point[None, self.inputs], target[None, self.outputs])
        error = target.copy()
        error[self.outputs] = self.learner.last_update.error
        if self.calibration:
            self.calibration.observe(error[self.others].tolist())
        self.recent.append((target, error))
        # Signs alone, so that one large error doesn't decide the correlation for long.
        sign, moments = np.sign(error), self.moments
        moments[1:] += _PERSISTENCE_RATE * (
            np.array([sign * sign, sign * moments[0]]) - moments[1:]
        )
        moments[0] = sign

    def fit(self, points: Array, targets: Array) -> None:
        """Start afresh from points (T, n_point) and targets (T, n_x)."""
        self.learner.fit(points[:, self.inputs], targets[:, self.outputs])
        self._restart()
        if self.calibration:
            errors = (targets - self.predict(points))[:, self.others]
            self.calibration.calibrate(errors, np.zeros_like(errors))

    def predict(self, points: Array) -> Array:
        """(n, n_x) the term at points (n, n_point)."""
        term = np.zeros((len(points), self._n_x))
        if self.learner.n_samples:
            term[:, self.outputs] = self.learner.predict(points[:, self.inputs]).reshape(
                len(term), -1
            )
        return term

    def near(self, points: Array, spread: bool) -> Local:
        """The term to first order at points (n, n_point), with its radius if `spread`."""
        inputs = points[:, self.inputs]
        if not self.learner.n_samples:
            shape = (len(points), len(self.outputs))
            return Local(inputs, np.zeros(shape), np.zeros((*shape, len(self.inputs))), None, None)
        return Local(inputs, *self.learner.linearize(inputs, spread and self._spread))

    def radius(self, local: Local) -> Array:
        """(n, n_x) one-step radii of all states; infinite before any data."""
        radius = np.full((len(local.value), self._n_x), np.inf)
        if local.radius is not None:
            radius[:, self.outputs] = local.radius
        if self.calibration:
            radius[:, self.others] = self.calibration.radius()
        return np.maximum(radius, self._floor)

    def persistence(self, local: Local) -> Array:
        """(n, n_x) how much of each error to expect again in the next step, from 0 to 1."""
        # For Gaussian errors, the correlation is sin(π/2 · the correlation of their signs).
        agreement = np.maximum(self.moments[2], 0.0) / (self.moments[1] + 1e-12)
        persistence = np.empty((len(local.value), self._n_x))
        persistence[:] = np.sin(np.pi / 2 * agreement)
        if local.leverage is not None:
            # The leverage's share of the error is the model's, which the next step shares.
            persistence[:, self.outputs] = 1 - (1 - persistence[0, self.outputs]) / (
                1 + local.leverage
            )
        return persistence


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
