"""Checks on what users pass to a basis or a model, and the limits on its size."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays import Array, as_floats, require_finite

MAX_FEATURES = 4096
MAX_INPUTS = 256
MAX_OUTPUTS = 256
MAX_WINDOW = 1_000_000
# Each output keeps an E-by-E matrix. This many entries in all take 1 GiB.
MAX_ENTRIES = 2**27
# Squares of larger values, summed over a log, would overflow.
MAX_MAGNITUDE = 1e100


def as_count(value: Any, name: str, most: int) -> int:
    """A whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not 1 <= int(value) <= most:
        raise ValueError(f"{name} must be between 1 and the limit of {most:,}, got {value}")
    return int(value)


def one_or_each(value: Any, name: str, size: int, each: str = "output") -> Array:
    """(size,) from one number for all, or from one for each input, output or feature."""
    values = as_floats(value, name)
    if values.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"{name} has {values.size} entries, but there are {size} {each}s; "
            f"give one number, or a flat list of one for each {each}"
        )
    return np.broadcast_to(values, size).copy()


def check_size(n_inputs: int, n_outputs: int, n_features: int) -> None:
    """Refuse a model past the limits, before anything is allocated for it."""
    as_count(n_inputs, "the number of inputs (columns of X)", MAX_INPUTS)
    as_count(n_outputs, "the number of outputs (columns of y)", MAX_OUTPUTS)
    if n_outputs * n_features**2 > MAX_ENTRIES:
        raise ValueError(
            f"{n_outputs} outputs with {n_features} features each pass the limit of "
            f"{MAX_ENTRIES:,} on outputs × features²; use fewer features or split the outputs"
        )


def check_room(n_features: int, n_linear: int) -> None:
    """Refuse a feature budget that can't hold the constant and the linear terms."""
    if n_features <= n_linear:
        raise ValueError(
            f"n_features={n_features} can't hold a constant and {n_linear} linear terms; "
            f"give at least {n_linear + 1}, and two more for each frequency"
        )


def as_domain(domain: Any, *, open_ends: bool) -> Array:
    """(d, 2) lows and highs. With `open_ends`, None stands for an infinite end or pair."""
    advice = "domain must be one (low, high) pair for each input, such as [(-1, 1), (0, 5)]"
    if isinstance(domain, list | tuple):
        if len(domain) == 2 and all(np.isscalar(end) for end in domain):
            domain = [domain]
        domain = [_open_pair(pair) for pair in domain]
    box = np.array(as_floats(domain, "domain"), ndmin=2)
    if box.size == 0 or box.ndim != 2 or box.shape[1] != 2:
        raise ValueError(f"{advice}; got {'nothing' if box.size == 0 else f'shape {box.shape}'}")
    as_count(len(box), "the number of inputs in domain", MAX_INPUTS)
    for index, (low, high) in enumerate(box.tolist()):
        if math.isnan(low) or math.isnan(high):
            raise ValueError(f"domain holds nan for input {index}; give a number for each end")
        if not max(low, -MAX_MAGNITUDE) < min(high, MAX_MAGNITUDE):
            raise ValueError(
                f"domain is empty for input {index}: ({low}, {high}); give low < high, "
                "with some width even for an input that stays constant"
            )
        if not open_ends and max(-low, high) >= MAX_MAGNITUDE:
            raise ValueError(f"domain is unbounded for input {index}; a basis needs finite ends")
    return np.where(np.abs(box) < MAX_MAGNITUDE, box, np.copysign(np.inf, box))


def _open_pair(pair: Any) -> Any:
    pair = (None, None) if pair is None else pair
    if isinstance(pair, list | tuple) and len(pair) == 2:
        return (-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1])
    return pair


def require_usable(array: Array, name: str) -> None:
    """Refuse NaN, infinity and values whose squares would overflow, naming the row."""
    if array.size and not -MAX_MAGNITUDE < array.min() <= array.max() < MAX_MAGNITUDE:
        require_finite(array, name)
        row = np.argwhere(np.abs(array) >= MAX_MAGNITUDE)[0, 0]
        raise ValueError(
            f"{name} holds a value past the limit of {MAX_MAGNITUDE:g} in row {row}; "
            "drop or repair that value, or change its units"
        )


def is_casadi(value: Any) -> bool:
    """Whether `value` is a CasADi number. It has no 1-D arrays: its vectors are columns."""
    return type(value).__name__.startswith("DM")


def as_data(value: Any, name: str) -> Array:
    """Samples as floats, with NaN for masked entries. A refusal names the first bad row."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, as_floats(value.data, name))
    if type(value).__name__ in ("SX", "MX"):
        raise TypeError(f"{name} must hold numbers, not CasADi symbols; for those use to_casadi()")
    try:
        return as_floats(value, name)
    except TypeError:
        rows = value.to_numpy() if hasattr(value, "to_numpy") else value
        if isinstance(rows, list | tuple) or (isinstance(rows, np.ndarray) and rows.ndim):
            _refuse_first_bad(rows, name)
        raise


def _refuse_first_bad(rows: Any, name: str) -> None:
    shape = None
    for number, row in enumerate(rows):
        entries = as_floats(row, f"{name}, which is faulty in row {number},")
        if entries.shape != (shape := entries.shape if shape is None else shape):
            raise ValueError(
                f"{name} has shape {entries.shape} in row {number}, but {shape} before it; "
                "give every row the same number of entries"
            ) from None


def as_rows(value: Any, n_inputs: int | None, name: str = "X") -> tuple[Array, bool]:
    """Inputs as (n, d), and whether they were given as one sample with no first axis."""
    array = as_data(value, name)
    if array.shape == (n_inputs, 1) and is_casadi(value):
        array = array[:, 0]
    if array.shape == (0,) and n_inputs:
        array = array.reshape(0, n_inputs)
    single = array.ndim < 2 and (n_inputs != 1 or array.size == 1)
    rows = array if array.ndim >= 2 else array.reshape((1, -1) if single else (-1, 1))
    if rows.ndim == 2 and n_inputs not in (1, None) and rows.shape == (n_inputs, 1):
        rows, single = rows.T, True  # do-mpc passes one state as a column.
    if rows.ndim != 2 or rows.shape[1] != (n_inputs or max(rows.shape[1], 1)):
        d = n_inputs or "d"
        raise ValueError(
            f"{name} has shape {array.shape}, but the model takes {d} inputs; "
            f"give one sample as ({d},), or one row for each sample as (n, {d})"
        )
    require_usable(rows, name)
    return rows, single
