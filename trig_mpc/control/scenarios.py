"""Keeping a multi-stage controller from counting its parameter spread twice."""

import numpy as np

from .._arrays import Array


class ParameterShare:
    """The part of the learned term that a parameter value within the scenarios would explain.

    The term is learned against the first scenario. If the plant is like another one, the term is
    the difference between the two, and the other scenarios must not get that a second time.
    """

    def __init__(self, n_p: int) -> None:
        self.normal = np.zeros((n_p, n_p + 1))

    def observe(self, slope: Array, target: Array) -> None:
        """Add a step's ∂F/∂p (n_x, n_p) and target (n_x,), both divided by the states' sizes."""
        if np.isfinite(slope).all():
            self.normal = 0.99 * self.normal + slope.T @ np.column_stack([slope, target])

    def offset(self, scenarios: Array) -> Array:
        """(n_p,) the best-fitting parameters minus the first scenario's, within the spread."""
        spread = scenarios - scenarios[0]
        low, high = spread.min(axis=0), spread.max(axis=0)
        width = high - low
        gram = self.normal[:, :-1] * np.outer(width, width)
        ridge = (1e-6 * np.trace(gram) + 1e-300) * np.eye(len(width))
        return np.clip(width * np.linalg.solve(gram + ridge, width * self.normal[:, -1]), low, high)
