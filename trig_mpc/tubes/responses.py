"""How the closed loop's linear part carries errors: along a plan, and around a steady state."""

import numpy as np

from .._arrays import Array, Indices
from ..bounds.confidence import deviations


def closed_loop(slopes: Array, limited: Array, gains: Array) -> tuple[Array, Array]:
    """Per stage, the next state's and all quantities' slopes in the state, under the feedback."""
    stages, _, n_x = gains.shape
    feedback = np.concatenate([np.broadcast_to(np.eye(n_x), (stages, n_x, n_x)), gains], axis=1)
    return slopes @ feedback, np.concatenate([feedback, limited @ feedback], axis=1)


class PlanResponse:
    """The responses at rows 0 to N of a plan. Each method returns (N + 1, Q).

    Args:
        closed: (N, n_x, n_x)
        directions: (N, Q, n_x). The last row takes the last stage's.
    """

    def __init__(self, closed: Array, directions: Array) -> None:
        horizon, _, n_x = directions.shape
        states = np.eye((horizon + 1) * n_x).reshape(horizon + 1, n_x, -1)
        for k in range(horizon):
            end = (k + 1) * n_x
            np.matmul(closed[k], states[k, :, :end], out=states[k + 1, :, :end])
        response = np.concatenate([directions, directions[-1:]]) @ states
        self._shape = response.shape[:2]
        self._start = response[:, :, :n_x]
        self._steps = response[:, :, n_x:].reshape(-1, horizon, n_x)
        self._size = np.abs(self._steps)

    def offset(self, start: Array, defects: Array) -> Array:
        """To a known first deviation (n_x,) and known errors (N, n_x)."""
        return self._start @ start + np.tensordot(self._steps, defects).reshape(self._shape)

    def noise(self, sizes: Array, outputs: Indices, risk: float) -> Array:
        """To noise of these sizes (N, m). Outputs may be correlated, so their proxies add."""
        proxies = sum(self._size[..., state] * sizes[:, i] for i, state in enumerate(outputs))
        spread = np.sqrt(np.vecdot(proxies, proxies)).reshape(self._shape)
        return spread * deviations(risk, spread[1:].size)

    def model_error(self, grams: Array, shifts: Array, outputs: Indices, factor: Array) -> Array:
        """To `factor` (N, m) times the errors that `LearnedExpansion.gram` and `.shift` bound."""
        weights = self._steps.transpose(2, 0, 1)[outputs] * factor.T[:, None]
        bounds = np.sqrt(np.abs(np.vecdot(weights @ grams, weights)))
        bounds += np.abs(weights @ shifts[..., None])[..., 0]
        return bounds.min(axis=0).sum(axis=0).reshape(self._shape)

    def worst(self, errors: Array) -> Array:
        """To any errors within `errors` (N, n_x)."""
        return (self._size.reshape(-1, errors.size) @ errors.ravel()).reshape(self._shape)


class SteadyResponse:
    """The same over M steps at one point, where a response depends only on its delay.

    Attributes:
        size: (M + 1, Q, n_x) the size of the response to a first deviation.
    """

    def __init__(self, closed: Array, directions: Array, steps: int) -> None:
        response, power = directions[None], closed
        while len(response) <= steps:
            response, power = np.concatenate([response, response @ power]), power @ power
        self._response = response[: steps + 1]
        self.size = np.abs(self._response)
        self._summed = _before(self._response)
        self._by_delay = self.size[:-1].swapaxes(1, 2).reshape(-1, len(directions))
        self._sources = np.maximum(np.arange(steps + 1)[:, None] - np.arange(steps), 0)

    def offset(self, defect: Array) -> Array:
        """To the same known error (n_x,) in every step."""
        return self._summed @ defect

    def noise(self, sizes: Array, outputs: Indices, risk: float) -> Array:
        """To noise of these sizes (m,)."""
        spread = np.sqrt(_before((self.size[..., outputs] @ sizes) ** 2))
        return spread * deviations(risk, spread[1:].size)

    def model_error(self, radii: Array, outputs: Indices) -> Array:
        """To the same unknown error in every step, within `radii` (m,)."""
        return np.abs(self._summed[..., outputs]) @ radii

    def worst(self, errors: Array) -> Array:
        """To any errors within `errors` (M, n_x)."""
        padded = np.concatenate([np.zeros_like(errors[:1]), errors])
        return padded.take(self._sources, axis=0).reshape(len(padded), -1) @ self._by_delay


def _before(terms: Array) -> Array:
    """In each row, the sum of the rows above it."""
    sums = np.zeros(terms.shape)
    np.cumsum(terms[:-1], axis=0, out=sums[1:])
    return sums
