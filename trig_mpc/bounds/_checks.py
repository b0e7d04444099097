"""Checks on the arguments that the formulas share."""

import functools
import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
from scipy.linalg import lapack

from .._arrays import Array, as_floats, require_finite

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _number(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be one real number, got {value!r}")
    return float(value)


def positive(**values: Any) -> None:
    """Require each named value to be a finite number above zero."""
    for name, value in values.items():
        if not 0 < _number(value, name) < math.inf:
            raise ValueError(f"{name} must be positive and finite, got {value}")


def non_negative(**values: Any) -> None:
    """Require each named value to be a finite number, zero or above."""
    for name, value in values.items():
        if not 0 <= _number(value, name) < math.inf:
            raise ValueError(f"{name} must be finite and not negative, got {value}")


def probability(delta: Any, name: str = "delta") -> None:
    """Require a failure probability strictly between 0 and 1."""
    if not 0 < _number(delta, name) < 1:
        raise ValueError(
            f"{name} is the probability of failure and must lie in (0, 1), got {delta}; "
            "for 95% confidence pass 0.05"
        )


def as_spectrum(spectrum: Any) -> Array:
    """`spectrum` as an (E,) array of positive, finite numbers."""
    values = as_floats(spectrum, "spectrum")
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"spectrum must list one value for each feature, got shape {values.shape}; "
            "pass basis.spectrum, or np.full(n_features, value)"
        )
    require_finite(values, "spectrum")
    if values.min() <= 0:
        raise ValueError(
            f"spectrum must be positive, but entry {values.argmin()} is {values.min()}"
        )
    return values


def shaped(value: Any, name: str, *shape: int | None) -> Array:
    """`value` as a finite array of this shape, where None stands for any length."""
    array = as_floats(value, name)
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits:
        expected = str(shape).replace("None", "n")
        raise ValueError(f"{name} must have shape {expected}, got {array.shape}")
    require_finite(array, name)
    return array


def count(**values: Any) -> None:
    """Require each named value to be a whole number, one or above."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise TypeError(f"{name} must be a whole number, got {value!r}")
        positive(**{name: value})


def as_gram(gram: Any, size: int) -> Array:
    """`gram` as a symmetric, positive semidefinite (size, size) array."""
    matrix = shaped(gram, "gram", size, size)
    rounding = 1e-6 * (np.abs(matrix).max() or 1.0)
    indefinite = lapack.dpotrf(matrix + rounding * np.eye(size))[1]
    if indefinite or np.abs(matrix - matrix.T).max() > rounding:
        raise ValueError("gram must be symmetric and positive semidefinite: pass ΦᵀΦ/N")
    return matrix


_BY_NAME: dict[str, Callable[..., None]] = {
    **dict.fromkeys(["alpha", "quantile", "rate", "n_samples", "n_quantities"], positive),
    **dict.fromkeys(["noise", "norm", "misfit", "scale", "leverage"], non_negative),
}
_BY_NAME["delta"] = probability


def checked(formula: Callable[_P, _R]) -> Callable[_P, _R]:
    """The public form of a formula that runs too often in a control step to check its arguments."""
    signature = inspect.signature(formula)

    @functools.wraps(formula)
    def public(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if name in _BY_NAME and (values := as_floats(value, name)).size:
                for end in values.min(), values.max():
                    _BY_NAME[name](**{name: end})
        return formula(*args, **kwargs)

    return public
