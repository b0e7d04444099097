"""The margins of a plan: how much room each limit has, and what takes it."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._arrays import Array
from ..tubes.margins import Margins, shown_slack, span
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

_MOST_BARS = 6


def plot_margins(
    margins: Margins | Any, limit: int | str | None = None, *, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """The limits with the least room, one limit by stage, and what takes the room.

    In the first axes, each bar is the distance from the plan to a limit, at the stage where the
    tube takes the largest share of it. A bar past 100% is a margin that gave way.

    Args:
        margins: A `Margins`, a result of `tighten`, or a `LearningMPC` for its last step's.
        limit: The one to show by stage, by name or index. By default that with the least room.
        axes: Three, one for each part.

    Returns:
        The three axes.
    """
    margins = getattr(margins, "margins", margins)
    if not isinstance(margins, Margins):
        margins = recorded_steps(margins)[-1].margins
    if not margins.names:
        raise ValueError("there are no margins to plot, since the problem has no limits")
    if not np.isfinite(margins.tightening).all() or np.isnan(margins.slack).any():
        raise ValueError("there are no margins to plot: no plan or no finite tube was found")
    shares = _shares_taken(margins)
    order = np.argsort(-shares.max(axis=0), kind="stable")
    chosen = order[0] if limit is None else position(limit, margins.names, "limit")
    if axes is None:
        axes = list(plt.subplot_mosaic("AA;BC", figsize=(8, 5.5), layout="constrained")[1].values())
    axes = one_for_each(axes, 3)
    _draw_limits(axes[0], margins, shares, order[:_MOST_BARS][::-1])
    _draw_stages(axes[1], margins, chosen)
    _draw_causes(axes[2], margins)
    return axes


def _shares_taken(margins: Margins) -> Array:
    """(N + 1, L) the tightening over the distance to the limit, up to 2; −1 with no limit."""
    room = margins.tightening + margins.slack
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.nan_to_num(margins.tightening / np.maximum(room, 0), nan=0.0)
    return np.where(np.isfinite(room), np.minimum(shares, 2.0), -1)


def _draw_limits(ax: Axes, margins: Margins, shares: Array, shown: Any) -> None:
    stages, rows = shares.argmax(axis=0)[shown], np.arange(len(shown))
    used, slacks = 100 * shares[stages, shown], shown_slack(margins.slack, margins.tightening)
    ax.barh(rows, used, color=SECOND, label="tightening")
    ax.barh(rows, np.maximum(100 - used, 0), left=used, color=MAIN, alpha=0.25, label="slack")
    ax.axvline(100, color=LIMIT, linestyle="--", linewidth=1)
    for row, stage, limit in zip(rows, stages, shown, strict=True):
        tightening, slack = margins.tightening[stage, limit], slacks[stage, limit]
        note = f"stage {stage}: tightening {tightening:.3g}, slack {slack:.3g}"
        ax.annotate(note, (98, row), ha="right", va="center", fontsize="small")
    ax.set_yticks(rows, [text(margins.names[limit]) for limit in shown])
    ax.set_xlabel("share of the distance from the plan to the limit, %")
    ax.set_xlim(0, max(used.max(), 100) + 2)
    legend(ax)


def _draw_stages(ax: Axes, margins: Margins, limit: int) -> None:
    stages = np.flatnonzero(np.isfinite(margins.slack[:, limit]))
    tightening, slack = margins.tightening[stages, limit], margins.slack[stages, limit]
    ax.fill_between(stages, tightening, color=SECOND, linewidth=0, label="tightening")
    ax.plot(stages, tightening + slack, ".-", color=MAIN, label="plan")
    ax.axhline(0, color=LIMIT, linestyle="--", linewidth=1, label="limit")
    # A plan that also goes far from the limit would squash the margin to a line.
    if 0 < (top := 4 * max(tightening.max(), (tightening + slack).min())) < ax.get_ylim()[1]:
        ax.set_ylim(min(0, (tightening + slack).min()) - top / 20, top)
    ax.set(xlabel="stage", ylabel=text(f"distance to {margins.names[limit]}"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)


def _draw_causes(ax: Axes, margins: Margins) -> None:
    causes, headroom = margins.attribution, margins.headroom
    if causes is None or headroom is None:
        ax.set_axis_off()
        return
    names = sorted(causes.noise, key=lambda name: causes.noise[name] + causes.model_error[name])
    names = names[-_MOST_BARS:]
    error, noise = (
        100 * np.array([part[n] for n in names]) for part in (causes.model_error, causes.noise)
    )
    rows = np.arange(len(names))
    ax.barh(rows, error, color=SECOND, label=f"model error (survives ×{headroom.model_error:.3g})")
    ax.barh(rows, noise, left=error, color=QUIET, label=f"noise (survives ×{headroom.noise:.3g})")
    ax.set_yticks(rows, list(map(text, names)))
    ax.set_xlim(0, 100)
    where = ", ".join(f"{name} {span(*ends)}" for name, ends in causes.region.items())
    advice = textwrap.wrap(f"data help most at {where}" if where else "", 44, max_lines=3)
    ax.set_xlabel(text("\n".join(["share of the room taken, %", *advice])))
    legend(ax, columns=1)
