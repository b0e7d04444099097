"""What all plots share: colours, new axes, and the user's names."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

MAIN, SECOND, LIMIT, QUIET = "#0072b2", "#e69f00", "#d55e00", "#666666"


def axes_or_new(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        return plt.subplots(figsize=(7, 3.5), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax


def one_for_each(axes: Any, count: int) -> list[Axes]:
    """`axes` as a list of `count` of them."""
    listed = [axes_or_new(ax) for ax in np.ravel(axes)]
    if len(listed) != count:
        raise ValueError(f"axes holds {len(listed)}, but this plot needs {count}")
    return listed


def text(name: object) -> str:
    """`name` as a label that Matplotlib prints as it is, and doesn't read as a formula."""
    return str(name).replace("$", r"\$")


def legend(ax: Axes, columns: int = 6) -> None:
    """A legend above `ax`, where it hides no data."""
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize="small",
        borderaxespad=0.2, columnspacing=1.2, handlelength=1.6,
    )  # fmt: skip


def position(choice: Any, names: Sequence[str], argument: str) -> int:
    """The index of `choice`, which is one of `names` or an index already."""
    if isinstance(choice, Integral) and 0 <= int(choice) < len(names):
        return int(choice)
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    raise ValueError(
        f"{argument} is {choice!r}; give one of {', '.join(map(repr, names))}, "
        f"or an index below {len(names)}"
    )


def recorded_steps(controller: Any) -> list[Any]:
    """The steps in a controller's history, oldest first."""
    if not hasattr(controller, "history"):
        raise TypeError(f"controller must be a LearningMPC, not {type(controller).__name__}")
    steps = list(controller.history)
    if not steps:
        raise ValueError("controller has made no step to plot; call make_step first")
    # A reset restarts the clock, and only the latest episode has one time axis.
    restarts = [k for k in range(1, len(steps)) if steps[k].plan.t[0] <= steps[k - 1].plan.t[0]]
    return steps[max(restarts, default=0) :]
