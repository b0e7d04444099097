"""Rerun the paper's experiments as it states them, and draw its figures with our bounds added."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from ..tables import cell, print_table
from . import experiments, figures


def repeat(experiment, n_runs, seed):
    """Each measurement of `experiment`, as an array over seeded runs."""
    rng = np.random.default_rng(seed)
    runs = [experiment(rng) for _ in trange(n_runs, desc=experiment.__name__, leave=False)]
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def _mean(values):
    return f"{cell(np.mean(values))} ± {cell(np.std(values))}"


def _figure_1_rows(runs):
    return [
        ("Theorem 1, as printed", "21.44 ± 4.09", _mean(runs["as printed"])),
        ("Theorem 1, corrected", None, _mean(runs["corrected"])),
        ("Smale–Zhou", "440 ± 99", _mean(runs["Smale–Zhou"])),
        ("Lin–Guo–Zhou", "3.40e6 ± 3.32e6", _mean(runs["Lin–Guo–Zhou"])),
        ("sharp, fixed γ", None, _mean(runs["fixed γ"])),
        ("sharp, any γ", None, _mean(runs["any γ"])),
        ("threshold (21)", "3.50 ± 2.02", _mean(runs["threshold"])),
        ("true M", "39.0 ± 14.7", _mean(runs["M"])),
    ]


def _table_1_rows(runs):
    exists = runs["γ_a exists"]
    return [
        ("γ_a", "7.77 ± 0.21", f"exists in {exists.sum()} of {len(exists)} runs"),
        ("samples that γ_a needs", None, _mean(runs["γ_a samples"])),
        ("approximation error at γ_a", "9.31 ± 0.08", f"at most ‖f‖, {_mean(runs['signal'])}"),
        ("γ_b", "0.231 ± 0.023", _mean(runs["γ_b"])),
        ("sample error at γ_b", "0.387 ± 0.076", _mean(runs["sample"])),
        ("its bound: Theorem 1, as printed", "14.04 ± 1.94", _mean(runs["as printed"])),
        ("its bound: sharp, fixed γ", None, _mean(runs["fixed γ"])),
        ("approximation error at γ_b", "7.35 ± 0.58", _mean(runs["approximation"])),
        ("its bound: Proposition 1(b)", "20.41 ± 2.19", _mean(runs["1(b)"])),
        ("best γ, median", "0.1, the edge of the grid", np.median(runs["best γ"])),
        ("default γ, median", None, np.median(runs["default γ"])),
    ]


def _figure_2_rows(runs):
    last = {name: figures.log_mean(logs)[-1] for name, logs in runs.items()}
    return [
        ("Theorem 1, as printed", "6.24", last["as printed"]),
        ("Wang–Zhou", "21.96", last["Wang–Zhou"]),
        ("sharp, fixed γ", None, last["fixed γ"]),
    ]


def _figure_4_rows(runs):
    def gain(name):
        return 100 * np.median(1 - runs[name] / runs["γ = 0"])

    others = ["γ_b", "default", "default, told the norms", "best"]
    return [("Gibbs", "25.0", gain("Gibbs")), *((name, None, gain(name)) for name in others)]


_EXPERIMENTS = [
    ("Fig. 1: (bound − true) / true", experiments.figure_1, _figure_1_rows, figures.figure_1),
    ("Table I and Fig. 3", experiments.table_1, _table_1_rows, figures.figure_3),
    ("Fig. 2: ln of mean, ε = 0.95", experiments.figure_2, _figure_2_rows, figures.figure_2),
    ("Fig. 4: median gain over γ = 0, %", experiments.figure_4, _figure_4_rows, figures.figure_4),
]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="runs of each experiment")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results"), help="folder for the figures")
    args = parser.parse_args(argv)
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    args.out.mkdir(parents=True, exist_ok=True)
    for title, experiment, rows, draw in _EXPERIMENTS:
        runs = repeat(experiment, args.runs, args.seed)
        print_table(title, ["quantity", "printed", "measured"], rows(runs))
        draw(runs).savefig(args.out / f"paper-{draw.__name__.replace('_', '-')}.png", dpi=100)
    print(f"\nThe figures are in {args.out}")
