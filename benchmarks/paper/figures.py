"""The paper's four figures, with this library's bounds added."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logsumexp

from .experiments import EPSILONS, excess

_SCORE = "(bound − true) / true"
_LABELS = {
    "as printed": "Theorem 1,\nas printed",
    "corrected": "Theorem 1,\ncorrected",
    "fixed γ": "sharp,\nfixed γ",
    "any γ": "sharp,\nany γ",
    "1(a)": "Prop. 1(a)",
    "1(b)": "Prop. 1(b)",
    "default, told the norms": "default,\ntold the norms",
}
_OURS = {"fixed γ", "any γ", "default", "default, told the norms"}


def log_mean(logs):
    """The logarithm of the mean over runs, from logarithms."""
    return logsumexp(logs, axis=0) - np.log(len(logs))


def _canvas(title, *widths):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    for ax in axes:
        ax.grid(axis="y", alpha=0.3)
    return figure, axes


def _boxes(ax, columns, **settings):
    drawn = ax.boxplot(
        list(columns.values()),
        patch_artist=True,
        medianprops={"color": "black"},
        flierprops={"markersize": 2},
    )
    for name, box in zip(columns, drawn["boxes"], strict=True):
        box.set_facecolor("tab:orange" if name in _OURS else "lightsteelblue")
    ax.set_xticks(range(1, len(columns) + 1), [_LABELS.get(name, name) for name in columns])
    ax.set(**settings)


def figure_1(runs):
    figure, (ax,) = _canvas("Fig. 1: sample-error bounds at Smale and Zhou's least γ", 1)
    names = ["Lin–Guo–Zhou", "Smale–Zhou", "corrected", "as printed", "fixed γ", "any γ"]
    _boxes(ax, {name: runs[name] for name in names}, yscale="log", ylabel=_SCORE)
    return figure


def figure_2(runs):
    figure, (left, right) = _canvas("Fig. 2: sample-error bounds at γ = N^(ε − 1)", 1, 1)
    for name, color in zip(runs, ["tab:gray", "tab:blue", "tab:orange"], strict=True):
        label = _LABELS.get(name, name).replace("\n", " ")
        left.plot(EPSILONS, log_mean(runs[name]), ".-", color=color, label=label)
    left.set(xlabel="ε", ylabel=f"ln of mean {_SCORE}", yscale="log")
    left.legend(fontsize="small")
    last = {name: logs[:, -1] for name, logs in runs.items()}
    _boxes(right, last, ylabel=f"ln of {_SCORE}, ε = 0.95")
    return figure


def figure_3(runs):
    figure, axes = _canvas("Fig. 3: the bounds of Table I, at γ_b", 2, 1)
    panels = {
        "sample": ["corrected", "as printed", "fixed γ", "any γ"],
        "approximation": ["1(b)", "1(a)"],
    }
    for ax, (error, names) in zip(axes, panels.items(), strict=True):
        scores = {name: excess(runs[name], runs[error]) for name in names}
        _boxes(ax, scores, yscale="log", ylabel=_SCORE, title=f"{error} error")
    return figure


def figure_4(runs):
    figure, (ax,) = _canvas("Fig. 4: choices of γ with fewer samples than features", 1)
    names = ["γ = 0", "γ_b", "Gibbs", "default", "default, told the norms"]
    scores = {name: 100 * excess(runs[name], runs["best"]) for name in names}
    _boxes(ax, scores, ylabel="error above the best γ's (%)")
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(bottom=-0.05)
    return figure
