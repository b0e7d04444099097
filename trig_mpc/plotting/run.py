"""A controller's run, with its limits and tube."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._arrays import Array
from ..control.variables import labels
from ._common import (
    LIMIT,
    MAIN,
    QUIET,
    SECOND,
    legend,
    one_for_each,
    position,
    recorded_steps,
    text,
)


def plot_run(
    controller: Any,
    names: Sequence[str] | str | None = None,
    *,
    references: Mapping[str, str] | None = None,
    label: str = "run",
    axes: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """The latest episode with its limits and tube, and the last plan beyond it.

    Behind each state lies the tube that the step before drew for it.

    Args:
        controller: A `LearningMPC` that has made steps.
        names: The states and inputs to show, such as `["v", "q[0]"]`. By default all.
        references: For each of those names that has one, the `_tvp` that it should follow.
        label: The run's name in the legend.
        axes: One for each name.

    Returns:
        The axes, in the order of `names`.
    """
    steps, model = recorded_steps(controller), controller.model
    known = labels(model.x) + labels(model.u)
    names = known if names is None else [names] if isinstance(names, str) else names
    columns = [position(name, known, "a name") for name in names]
    targets = {
        position(name, known, "a key of references"): position(
            tvp, labels(model.tvp), "a reference"
        )
        for name, tvp in (references or {}).items()
    }
    if not columns:
        raise ValueError("names is empty; name a state or an input, or leave it out")
    if axes is None:
        size = 8, 1 + 1.6 * len(columns)
        axes = plt.subplots(len(columns), sharex=True, figsize=size, layout="constrained")[1]
    axes = one_for_each(axes, len(columns))
    t, data = np.array([step.plan.t[0] for step in steps]), controller.data
    values, tvp = np.hstack([data["_x"], data["_u"]])[-len(t) :], data["_tvp"][-len(t) :]
    limits = np.column_stack([_bounds(controller, side) for side in ("lower", "upper")])
    for ax, column in zip(axes, columns, strict=True):
        if column in targets:
            ax.plot(t, tvp[:, targets[column]], ":", color=QUIET, label="reference")
        style = "default" if column < model.n_x else "steps-post"
        ax.plot(t, values[:, column], color=MAIN, drawstyle=style, label=text(label))
        if column < model.n_x:
            _draw_state_tubes(ax, steps, column)
        else:
            _draw_input_plan(ax, steps[-1], column - model.n_x)
        _draw_limits(ax, limits[column])
        ax.set_ylabel(text(known[column]))
    legend(axes[0])
    axes[-1].set_xlabel("time")
    return axes


def _bounds(controller: Any, side: str) -> Array:
    parts = [
        controller.bounds[side, kind, name].full().ravel(order="F")
        for kind in ("_x", "_u")
        for name in controller.model[kind].keys()  # noqa: SIM118 - a structure is no mapping
    ]
    return np.concatenate(parts)


def _draw_state_tubes(ax: Axes, steps: list[Any], index: int) -> None:
    plan, tube = steps[-1].plan, steps[-1].tube
    ax.plot(plan.t, plan.x[:, index], color=SECOND, label="last plan")
    drawn = [step for step in steps if step.tube is not None]
    if drawn:
        rows = [(step.plan.t[1], step.plan.x[1, index], step.tube.x[1, index]) for step in drawn]
        _draw_band(ax, *np.transpose(rows), color=MAIN, label="tube")
    if tube is not None:
        _draw_band(ax, plan.t, plan.x[:, index], tube.x[:, index], color=SECOND)


def _draw_input_plan(ax: Axes, last: Any, index: int) -> None:
    ahead, planned = last.plan.t[:-1], last.plan.u[:, index]
    ax.step(ahead, planned, where="post", color=SECOND, label="last plan")
    if last.tube is not None:
        _draw_band(ax, ahead, planned, last.tube.u[:, index], color=SECOND, step="post")


def _draw_band(ax: Axes, t: Array, middle: Array, width: Array, **style: Any) -> None:
    """The first tubes can be far wider than the run, so a band leaves the view as it is."""
    view = ax.get_ylim()
    ax.fill_between(t, middle - width, middle + width, alpha=0.25, linewidth=0, **style)
    ax.set_ylim(view)


def _draw_limits(ax: Axes, limits: Array) -> None:
    """Limits within half the run's range widen the view; those further off stay out of it."""
    low, high = ax.get_ylim()
    span, finite = high - low, limits[np.isfinite(limits)]
    for count, limit in enumerate(finite):
        ax.axhline(limit, color=LIMIT, linestyle="--", lw=1, label=None if count else "limit")
    near = finite[(finite > low - span / 2) & (finite < high + span / 2)]
    ax.set_ylim(min([low, *(near - span / 20)]), max([high, *(near + span / 20)]))
