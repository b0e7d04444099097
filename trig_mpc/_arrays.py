"""The array type, and the one place where users' numbers become arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]


def as_floats(value: Any, name: str) -> Array:
    """`value` (a list, array, DataFrame, `casadi.DM` or do-mpc structure) as float64."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    if type(value).__name__ == "DMStruct":
        value = value.cat
    if type(value).__name__ == "DM":
        value = value.full()
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind in "cUSMm":
            raise ValueError(f"got {type(value).__name__} with entries of type {array.dtype}")
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must hold real numbers, in rows of equal length ({error})"
        ) from None


def require_finite(array: Array, name: str) -> None:
    """Raise a `ValueError` that names the first row with NaN or infinity."""
    finite = np.isfinite(array)
    if not finite.all():
        place = np.argwhere(~np.atleast_1d(finite))[0]
        where = f"row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")
        value = np.atleast_1d(array)[tuple(place)]
        raise ValueError(f"{name} holds {value} in {where}; drop or repair that value")
