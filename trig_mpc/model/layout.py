"""The shapes and column names of a model's data, as it first saw them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array
from .inputs import MAX_MAGNITUDE, as_data, as_rows, is_casadi, require_usable

# Smaller chunks are gathered up to this many rows, since each batch costs a solve.
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Layout:
    """Turns users' data into checked arrays, and results back into the shape of their y.

    Attributes:
        flat: Whether y had no axis for its outputs.
        x_names: The columns of the first labelled inputs, if any.
        y_names: Likewise for the targets.
    """

    n_inputs: int | None
    n_outputs: int | None
    flat: bool = True
    x_names: list[str] | None = None
    y_names: list[str] | None = None

    def rows(self, X: Any) -> tuple[Array, bool]:
        """Inputs as (n, d), and whether they were one sample with no first axis."""
        return as_rows(_in_order(X, self.x_names, "X"), self.n_inputs)

    def samples(self, X: Any, y: Any, name: str, *, first: bool) -> tuple[Array, Array, "Layout"]:
        """Inputs (n, d), targets (n, m), and the layout once they are learned."""
        ordered = _in_order(X, self.x_names, name), _in_order(y, self.y_names, "y")
        rows, targets, flat = _as_samples(*ordered, self.n_inputs, self.n_outputs, name)
        x_names = self.x_names or _labels(X, rows.shape)
        y_names = self.y_names or _labels(y, targets.shape)
        flat = flat if first else self.flat
        return rows, targets, Layout(rows.shape[1], targets.shape[1], flat, x_names, y_names)

    def quick_target(self, y: Any) -> list[float] | None:
        """One sample's m targets, if they are valid and need no conversion."""
        if isinstance(y, float):
            return [float(y)] if self.n_outputs == 1 and abs(y) < MAX_MAGNITUDE else None
        if type(y) is not np.ndarray or y.dtype != float:
            return None
        if y.shape != (self.n_outputs,) and y.shape != (1, self.n_outputs):
            return None
        targets = y.ravel().tolist()
        return targets if math.hypot(*targets) < MAX_MAGNITUDE else None

    def shaped(self, values: Any, single: bool) -> Any:
        """`values` (n, m, ...) without the axes that the user's data lacked."""
        values = values[:, 0] if self.flat else values
        return values[0] if single else values

    def joined(self, other: "Layout", empty: bool) -> "Layout":
        """The layout of a merge, where `empty` says that this side has no data."""
        if self.n_outputs not in (None, other.n_outputs):
            raise ValueError(
                f"other has {other.n_outputs} outputs but this model has {self.n_outputs}; "
                "merge models of the same targets"
            )
        for mine, theirs in ((self.x_names, other.x_names), (self.y_names, other.y_names)):
            if mine and theirs and mine != theirs:
                raise ValueError(
                    f"other learned from the columns {theirs}, but this model from {mine}; "
                    "fit both on the same columns in the same order"
                )
        names = self.x_names or other.x_names, self.y_names or other.y_names
        return Layout(other.n_inputs, other.n_outputs, (other if empty else self).flat, *names)


def batches(
    chunks: Iterable[Any], layout: Layout, progress: bool
) -> Iterator[tuple[Array, Array, Layout]]:
    """Checked batches of inputs and targets, each with the layout so far."""
    if not isinstance(chunks, Iterable):
        raise TypeError(f"chunks must yield pairs (X, y), but is a {type(chunks).__name__}")
    if progress:
        from tqdm import tqdm  # Importing it is slow.

        chunks = tqdm(chunks, desc="fit", unit="chunk", delay=2.0)
    waiting: list[Array] = []
    count, first = 0, True
    for number, chunk in enumerate(chunks):
        if not isinstance(chunk, tuple | list) or len(chunk) != 2:
            raise TypeError(f"chunks must yield pairs (X, y), but got a {type(chunk).__name__}")
        if all(isinstance(part, list) and not part for part in chunk):
            continue
        try:
            X, Y, layout = layout.samples(chunk[0], chunk[1], "X", first=first)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in chunk {number}, {error}" if number else str(error)) from None
        first = first and not len(X)
        if len(X) >= _BATCH_ROWS and not waiting:
            yield X, Y, layout
            continue
        waiting.append(np.hstack([X, Y]))  # A copy, since a reader may reuse its buffer.
        count += len(X)
        if count >= _BATCH_ROWS:
            yield _gathered(waiting, layout)
            waiting, count = [], 0
    if count:
        yield _gathered(waiting, layout)


def _gathered(parts: list[Array], layout: Layout) -> tuple[Array, Array, Layout]:
    table = np.vstack(parts)
    return table[:, : layout.n_inputs], table[:, layout.n_inputs :], layout


def _as_samples(
    X: Any, y: Any, n_inputs: int | None, n_outputs: int | None, name: str = "X"
) -> tuple[Array, Array, bool]:
    """Inputs (n, d) and targets (n, m), and whether `y` had no axis for its outputs."""
    inputs, targets = as_data(X, name), as_data(y, "y")
    size, shape, batch = inputs.shape[:1], targets.shape, name == "X"
    if batch and n_inputs in (None, 1) and inputs.ndim == 1 and targets.shape[:1] == size:
        inputs = inputs[:, None]  # To `fit`, as many values as targets are a batch of one input.
    elif inputs.shape[1:] == (1,) and n_inputs in (None, *size) and not batch:
        one_for_each = inputs.shape[0] == 1 or targets.shape[:1] == size
        # A column is one sample, unless it can be a batch of one input.
        inputs = inputs[:, 0] if is_casadi(X) or not one_for_each else inputs
    rows, single = as_rows(inputs, n_inputs, name)
    flat = targets.ndim < (1 if single else 2)
    if single and targets.ndim < 3 and targets.size in targets.shape:
        targets = targets.reshape(1, -1)
    elif len(rows) == 1 and targets.ndim == 1 and targets.size > 1 and targets.size == n_outputs:
        targets, flat = targets[None], False
    elif targets.ndim < 2:
        targets = targets.reshape(-1, 1)
    if targets.ndim != 2 or len(targets) != len(rows) or targets.shape[1] == 0:
        raise ValueError(
            f"y has shape {shape}, but {name} holds {len(rows)} samples; "
            f"give y as ({len(rows)},), or as ({len(rows)}, m) for m outputs"
        )
    if targets.shape[1] != (n_outputs or targets.shape[1]):
        raise ValueError(
            f"y has shape {shape}, which is {targets.shape[1]} values for each sample, "
            f"but the model has {n_outputs} outputs; give one value for each output, "
            "or build the model with n_outputs=..."
        )
    require_usable(targets, "y")
    return rows, targets, flat


def _labels(value: Any, shape: tuple[int, ...]) -> list[str] | None:
    """The column names of a DataFrame, or those of a labelled row, for data of this shape."""
    if type(value) in (list, tuple) and value and not np.isscalar(value[0]):
        return _labels(value[0], (1, shape[1]))
    names = getattr(value, "columns", None)
    names = None if callable(names) else names  # As on a `casadi.DM`.
    if names is None and shape[0] == 1 < shape[1]:
        names = value.index if type(value).__name__ == "Series" else getattr(value, "_fields", None)
        names = names if names is not None and len(names) == shape[1] else None
    return None if names is None else [str(name) for name in names]


def _in_order(value: Any, known: list[str] | None, name: str) -> Any:
    """`value` with its labelled columns in the order in which the model first saw them."""
    if known is None or type(value) is np.ndarray:
        return value
    names = _labels(value, (1, len(known)))
    if names is not None and type(value) in (list, tuple):
        return [_in_order(row, known, name) for row in value]
    if names is None or names == known:
        return value
    if sorted(names) != sorted(known) or len(set(known)) < len(known):
        raise ValueError(
            f"{name} has the columns {names}, but the model learned from {known}; "
            "select those columns, or pass a plain array in that order"
        )
    return as_data(value, name)[..., [names.index(label) for label in known]]
