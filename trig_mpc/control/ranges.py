"""The range that each quantity has covered, which stands in for its unit."""

import numpy as np

from .._arrays import Array
from .problem import Problem


class Ranges:
    """Tolerances, weights and prices are relative to these, and so free of the user's scaling.

    Attributes:
        seen: (2, Q) the lowest and highest values so far.
        size: (Q,) the distance between them, or a floor.
        unit: (n,) the size of each decision variable, in the solver's units.
    """

    def __init__(self, problem: Problem) -> None:
        layout, n_moved = problem.layout, problem.layout.n_x + problem.layout.n_u
        self._scale = np.concatenate([problem.x_scale, problem.u_scale, problem.z_scale])
        self._scale = np.append(self._scale, np.ones(layout.n_nl))
        self._variable_scale = problem.scale[: layout.n]
        self._kind = kind = np.zeros(layout.n, dtype=np.intp)
        kind[layout.edge_from] = kind[layout.edge_to] = np.arange(layout.n_x)
        kind[layout.edge_points], kind[layout.edge_u] = (
            np.arange(layout.n_x),
            range(layout.n_x, n_moved),
        )
        kind[layout.edge_z] = n_moved + np.arange(layout.n_z)
        kind[layout.edge_eps] = n_moved + layout.n_z + problem.soft_rows
        self.seen = np.outer([np.inf, -np.inf], self._scale)
        self.resize(self._scale)

    def widen(self, table: Array) -> bool:
        """Cover these rows of quantities. Returns whether the sizes changed."""
        low, high = self.seen
        if not ((table < low) | (table > high)).any():
            return False
        lowest, highest = np.minimum(low, table.min(axis=0)), np.maximum(high, table.max(axis=0))
        least = np.maximum(1e-2 * np.maximum(-lowest, highest), 1e-3 * self._scale)
        # Room on the side that grew makes this rare.
        room = 0.1 * np.maximum(highest - lowest, 0.1 * least)
        self.seen = np.array([lowest - room * (lowest < low), highest + room * (highest > high)])
        self.resize(np.maximum(highest - lowest, least))
        return True

    def resize(self, size: Array) -> None:
        self.size, self.unit = size, size[self._kind] / self._variable_scale
