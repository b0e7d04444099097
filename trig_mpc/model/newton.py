"""A damped Newton descent that takes one step at a time, so that it can be paused and saved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._arrays import Array

# The loss at a point, its gradient, and a positive semidefinite stand-in for its Hessian.
Objective = Callable[[Array], tuple[float, Array, Array]]

# In nats: a smaller promised gain ends the descent.
_TOLERANCE = 0.2


@dataclass
class Descent:
    """The state of a minimisation.

    Attributes:
        point: The best point so far.
        patience: How many more evaluations are allowed.
        bar: The descent gives up if its first loss is above this.
        loss: The loss at `point`.
        step: The change to try next.
    """

    point: Array
    patience: int
    bar: float = math.inf
    loss: float = math.inf
    step: Array | None = None

    def advance(self, objective: Objective, low: Array, high: Array, longest: Array) -> None:
        """Try one step between the bounds, with each entry's change near `longest` at most."""
        trial = self.point if self.step is None else self.point + self.step
        trial = np.minimum(np.maximum(trial, low), high)
        loss, gradient, curvature = objective(trial)
        self.patience -= 1
        if loss < self.loss:
            stuck = np.where(gradient > 0, trial <= low, trial >= high)
            gradient = np.where(stuck, 0.0, gradient)
            self.point, self.loss = trial, loss
            self.step = _step(gradient, curvature, longest, stuck)
            if -gradient.dot(self.step) < _TOLERANCE or loss > self.bar:
                self.patience = 0
        elif self.step is None:
            self.point, self.patience = trial, 0
        else:
            self.step = self.step / 3


def _step(gradient: Array, curvature: Array, longest: Array, stuck: np.ndarray) -> Array:
    """Damping each entry by its own gradient bounds the step, and keeps it a descent."""
    damping = np.abs(gradient) / longest + 1e-3 + 1e9 * stuck
    _, step, failed = lapack.dposv(curvature + np.diag(damping), -gradient)
    if failed:
        step = -gradient / (np.abs(curvature.diagonal()) + damping)
    return np.minimum(np.maximum(step, -2 * longest), 2 * longest)
