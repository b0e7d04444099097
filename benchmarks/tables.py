"""Markdown tables, and the summaries that go into them."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print an aligned Markdown table under a heading. Floats get three significant digits."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def cell(value: object) -> str:
    """`value` as the text of a cell; `None` leaves it empty."""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}".rstrip(".")
    return "" if value is None else str(value)


def spread(values: ArrayLike) -> str:
    """The median of `values`, with their range if there are several: `1.02 (0.990 to 1.10)`."""
    array = np.asarray(values, dtype=float)
    median = cell(np.median(array))
    return median if array.size == 1 else f"{median} ({cell(array.min())} to {cell(array.max())})"


def geometric_mean(values: ArrayLike) -> float:
    """The mean that suits ratios."""
    return float(np.exp(np.mean(np.log(values))))
