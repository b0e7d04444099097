"""A function to first order at several points."""

from typing import NamedTuple

from .._arrays import Array, Indices


class Local(NamedTuple):
    """Value (n, m) and slope (n, m, d) at `inputs` (n, d)."""

    inputs: Array
    value: Array
    slope: Array

    def at(self, inputs: Array, row: int = 0) -> Array:
        """(m,) one row's affine model at `inputs` (d,)."""
        return self.value[row] + self.slope[row].dot(inputs - self.inputs[row])

    def along(self, inputs: Array) -> Array:
        """(n, m) each row's affine model at its row of `inputs` (n, d)."""
        return self.value + (self.slope @ (inputs - self.inputs)[:, :, None])[:, :, 0]

    def rows(self, chosen: Indices | slice) -> "Local":
        return Local(self.inputs[chosen], self.value[chosen], self.slope[chosen])
