"""Calling a CasADi function from NumPy without the cost of converting arguments."""

from typing import Any

import casadi as ca
import numpy as np

from ._arrays import Array


class Compiled:
    """A CasADi function on flat arrays of nonzeros, in CasADi's column-major order.

    A call costs about 3 µs, against 50 µs and more through `Function.__call__`. The arrays that
    it returns are overwritten by the next call.
    """

    def __init__(self, function: ca.Function) -> None:
        self.function = function
        self._buffer, self._evaluate = function.buffer()
        self._arguments = [np.zeros(function.nnz_in(i)) for i in range(function.n_in())]
        self._results = [np.zeros(function.nnz_out(i)) for i in range(function.n_out())]
        for i, argument in enumerate(self._arguments):
            self._buffer.set_arg(i, argument.data)
        for i, result in enumerate(self._results):
            self._buffer.set_res(i, result.data)

    def __call__(self, *arguments: Any) -> list[Array]:
        for slot, argument in zip(self._arguments, arguments, strict=False):
            slot[:] = argument
        self._evaluate()
        return self._results

    def stats(self) -> dict[str, Any]:
        """The statistics of the last call."""
        return self._buffer.stats()

    def __reduce__(self) -> tuple[type, tuple[ca.Function]]:
        return Compiled, (self.function,)


def expanded(function: ca.Function) -> ca.Function:
    """`function` as a scalar graph, which runs several times faster, where CasADi can do that."""
    try:
        return function if function.is_a("SXFunction") else function.expand()
    except RuntimeError:
        return function


def symbol_type(function: ca.Function) -> Any:
    """`casadi.SX` or `casadi.MX`: the type to build on `function` with."""
    return ca.SX if function.is_a("SXFunction") else ca.MX


def entries(vector: Any, indices: Any) -> Any:
    """The column `vector[indices]`, also where `vector` is 1-by-1 or `indices` is empty."""
    return vector[np.ravel(indices).tolist(), :]
