"""What a controller has done so far, as numbers and as text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .step import Status, Step


class Report(str):
    """Text that shows as it prints, in a notebook too."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Accuracy:
    """Per state (n_x,): the recent RMS one-step error of the model, without and with learning."""

    names: Sequence[str]
    before: Array
    after: Array


def report(
    steps: Sequence[Step], counts: Counter[Status], n_samples: int, accuracy: Accuracy
) -> Report:
    """A summary of the kept `steps`. `counts` covers all steps."""
    if not steps:
        return Report(f"LearningMPC: no steps yet, {n_samples} samples learned")
    times = 1e3 * np.array([step.timings["total"] for step in steps])
    lines = [
        f"LearningMPC: {len(steps)} steps kept, {n_samples} samples learned",
        f"  step time  median {np.median(times):.2f} ms, 99th percentile "
        f"{np.percentile(times, 99):.2f} ms, longest {times.max():.1f} ms",
        f"  solvers    {_tally(Counter(step.solver for step in steps))}",
        f"  status     {_tally(counts)}",
        f"  certified  {sum(step.certified for step in steps)} steps"
        + ("" if steps[-1].certified else f"; not the last: {steps[-1].reason}"),
        "",
    ]
    rows = [[*row] for row in zip(accuracy.names, accuracy.before, accuracy.after, strict=True)]
    lines += _table(["recent one-step error (RMS)", "model alone", "with learning"], rows)
    return Report("\n".join([*lines, "", str(steps[-1].margins)]))


def _tally(counts: Counter) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def _table(header: list[str], rows: list[list]) -> list[str]:
    cells = [header] + [[row[0], *(f"{value:.3g}" for value in row[1:])] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    ]
