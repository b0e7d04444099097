"""From the user's `inputs`, `outputs`, `tube` and `learner` to the learner that will run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from .._arrays import Array, Indices, as_floats
from ..model.calibrated import Calibrated
from ..model.ridge import TrigRidge
from .problem import Problem
from .variables import Variables

# The least radius in the solver's units: IPOPT may pass a bound by 1e-8.
_FLOOR = 2e-8
# Up to this many inputs, the data soon show which matter.
_FEW_INPUTS = 6


class Selection(NamedTuple):
    """What is learned, from what, and by which model.

    Attributes:
        inputs: Positions in a point [x; u; tvp; p] of the learner's inputs.
        outputs: The states that it corrects.
        floor: (n_x,) each state's least radius.
    """

    inputs: Indices
    outputs: Indices
    learner: TrigRidge
    floor: Array


def select(
    problem: Problem, limits: Array, inputs: Any, outputs: Any, tube: Any, learner: Any
) -> Selection:
    """`limits` (n_x + n_u, 2) are the default domain."""
    variables, states = problem.variables, np.arange(problem.layout.n_x)
    if outputs is not None:
        states = np.concatenate(variables.select("outputs", outputs, ["x"]))
    places, domain = _inputs(variables, inputs, limits)
    floor = _FLOOR * problem.x_scale
    if learner is None:
        tube = Calibrated() if tube is None else tube
        if isinstance(tube, Calibrated):
            tube.check(n_outputs=len(states))
            tube = replace(tube, floor=np.maximum(tube.floor, floor[states]).tolist())
        many = inputs is None and len(places) > _FEW_INPUTS
        likely = _couplings(problem.model)[states] if many else None
        learner = TrigRidge(domain, n_outputs=len(states), tube=tube, likely=likely)
    _check(learner, [variables.labels[i] for i in places], [variables.labels[i] for i in states])
    if isinstance(learner.tube, Calibrated):
        floor[states] = np.maximum(floor[states], learner.tube.floor)
    return Selection(places, states, learner, floor)


def _inputs(variables: Variables, inputs: Any, limits: Array) -> tuple[Indices, Array]:
    box = np.tile([-np.inf, np.inf], (len(variables.labels), 1))
    box[: len(limits)] = limits
    box[box[:, 0] == box[:, 1]] = -np.inf, np.inf
    if inputs is None:
        return np.arange(len(limits)), box[: len(limits)]
    chosen = variables.select("inputs", inputs, ["x", "u", "tvp", "p"])
    if isinstance(inputs, Mapping):
        for (name, ends), places in zip(inputs.items(), chosen, strict=True):
            box[places] = box[places] if ends is None else _range(name, ends, len(places))
    return np.concatenate(chosen), box[np.concatenate(chosen)]


def _couplings(model: Any) -> np.ndarray:
    """(n_x, n_x + n_u) what the model links each state to. Its error likely lies there too."""

    def uses(function: Any, *arguments: int) -> Array:
        return np.hstack([ca.DM(function.jac_sparsity(0, i), 1).full() for i in arguments])

    links, n_x = uses(model._rhs_fun, 0, 1), model.n_x
    if model.n_z:
        links += np.outer(uses(model._rhs_fun, 2).any(axis=1), uses(model._alg_fun, 0, 1).any(0))
    links[:, :n_x] += np.eye(n_x)
    # Within a continuous step, an error in one rate reaches the states that it drives.
    reached = links[:, :n_x] @ links if model.model_type == "continuous" else links.copy()
    # A speed's error tends to depend on its position, also where the model has no such force.
    reached[:, :n_x] += links[:, :n_x].T
    return reached > 0


def _range(name: str, ends: Any, count: int) -> Array:
    pairs = as_floats(ends, f"inputs[{name!r}]")
    if pairs.shape not in [(2,), (count, 2)] or not (pairs[..., 0] < pairs[..., 1]).all():
        raise ValueError(
            f"inputs[{name!r}] is {ends!r}, which is no range; give (low, high) with low < high"
        )
    return pairs


def _check(learner: Any, inputs: list[str], outputs: list[str]) -> None:
    if not isinstance(learner, TrigRidge):
        raise TypeError(f"learner must be a TrigRidge, not {type(learner).__name__}")
    for word, has, names in [
        ("inputs", learner.n_inputs, inputs),
        ("outputs", learner.n_outputs, outputs),
    ]:
        if has and has != len(names):
            raise ValueError(
                f"learner has {has} {word}, but the controller's {word} are {', '.join(names)}; "
                f"pass {word}=[...] with the names that it is meant for"
            )
