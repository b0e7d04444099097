"""What a controller has done so far, as text."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from ..tubes.margins import aligned
from .step import Status, Step


class Report(str):
    """Text that shows as it prints, in a notebook too."""

    def __repr__(self) -> str:
        return str(self)


def report(
    steps: Sequence[Step],
    counts: Counter[Status],
    n_samples: int,
    states: Sequence[str],
    errors: Sequence[tuple[Array, Array]],
) -> Report:
    """A summary of the kept `steps`. `errors` are recent ones, without and with learning."""
    if not steps:
        return Report(f"LearningMPC: no steps yet, {n_samples} samples learned")
    times, last = 1e3 * np.array([step.timings["total"] for step in steps]), steps[-1]
    lines = [
        f"LearningMPC: {len(steps)} steps kept, {n_samples} samples learned",
        f"  step time  median {np.median(times):.2f} ms, 99th percentile "
        f"{np.percentile(times, 99):.2f} ms, longest {times.max():.1f} ms",
        f"  solvers    {_tally(Counter(step.solver for step in steps))}",
        f"  status     {_tally(counts)}",
        f"  certified  {sum(step.certified for step in steps)} steps"
        + ("" if last.certified else f"; not the last: {last.reason}"),
    ]
    if errors:
        rms = np.sqrt(np.square(errors).mean(axis=0)).T
        rows = [[name, *(f"{e:.3g}" for e in pair)] for name, pair in zip(states, rms, strict=True)]
        header = [f"RMS error of the last {len(errors)} steps", "model alone", "with learning"]
        lines += ["", *aligned([header, *rows])]
    return Report("\n".join([*lines, "", str(last.margins)]))


def _tally(counts: Counter) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
