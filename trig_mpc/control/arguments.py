"""Checks of what users pass to `LearningMPC`."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from .._arrays import Array, as_floats, require_finite
from ..model.radius import TubeSpec

MAX_HISTORY = 10**9


def vector(value: Any, name: str, labels: Sequence[str]) -> Array:
    """A copy of a row, column or scalar that has one entry per label."""
    array = as_floats(value, name)
    if array.size != len(labels) or array.squeeze().ndim > 1:
        raise ValueError(
            f"{name} has shape {array.shape}; give a vector of {len(labels)}: {', '.join(labels)}"
        )
    return array.flatten()


def finite_vector(value: Any, name: str, labels: Sequence[str]) -> Array:
    """The same, with no NaN or infinity."""
    array = vector(value, name, labels)
    require_finite(array, name)
    return array


def check_settings(
    tube: Any, tube_given: bool, learner: Any, time_budget: Any, max_blind_steps: Any, history: Any
) -> None:
    """Raise a `ValueError` or `TypeError` for the first setting that can't be used."""
    if tube is not None and not isinstance(tube, TubeSpec):
        raise TypeError(f"tube must be Calibrated(...), Certified(...) or None, not {tube!r}")
    if tube_given and learner is not None and tube != getattr(learner, "tube", tube):
        raise ValueError("tube differs from the learner's own; set it in TrigRidge(tube=...) alone")
    if time_budget is not None and not (
        isinstance(time_budget, Real) and 0 < float(time_budget) < 1e9
    ):
        raise ValueError(f"time_budget must be a positive number of seconds, not {time_budget!r}")
    for name, value, least in [("max_blind_steps", max_blind_steps, 0), ("history", history, 1)]:
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if history > MAX_HISTORY:
        raise ValueError(f"history is above the limit of {MAX_HISTORY:,} steps; keep fewer")
