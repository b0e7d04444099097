"""How often the L² bounds hold, how tight they are, and how good the default γ is."""

import argparse
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from tqdm import tqdm

import trig_mpc as tm
from trig_mpc import bounds

from .paper import experiments, problems
from .tables import print_table, spread

DELTA = 0.1


def misses(problem, gamma, delta=DELTA):
    """Whether each bound fails on this problem: at `gamma`, and at the default γ where allowed."""
    paper, sharp = problem.for_paper(delta), problem.for_sharp(delta)
    true, default = problem.errors(gamma), problem.gamma_by(tm.BoundGamma())
    adaptive = problem.errors(default)
    planned = {"spectrum": problem.spectrum, "delta": delta, "gamma": gamma, **problem.norms}
    pairs = {
        "Theorem 1": (bounds.sample_error(gamma, **paper), true.sample),
        "overall (26)": (bounds.overall_error(gamma, tail=problem.tail, **paper), true.overall),
        "sharp, fixed γ": (bounds.fixed_gamma_sample_error(gamma, **sharp), true.sample),
        "sharp, any γ": (bounds.any_gamma_sample_error(default, **sharp), adaptive.sample),
        "tightest overall": (
            bounds.tightest_overall_error(default, correlation=problem.correlation, **sharp),
            adaptive.overall,
        ),
        "planned": (bounds.planned_error(len(problem.y), **planned), true.overall),
    }
    return {name: bound < error for name, (bound, error) in pairs.items()}


def literature_misses(problem, gamma, noise, epsilon, delta=DELTA):
    """Likewise for the bounds that the paper compares with, where their assumptions hold."""
    n, true = len(problem.y), problem.errors(gamma)
    shared = {"c_k": bounds.kernel_bound(problem.spectrum), "n_samples": n, "delta": delta}
    known = {"spectrum": problem.spectrum, **shared}
    bound = bounds.lin_guo_zhou_error(
        gamma, noise=problem.noise, approximation=true.approximation, **known
    )
    missed, scale = {"Lin–Guo–Zhou": bound < true.sample}, None
    if noise in problems.NOISE_LIMITS:
        scale = problem.supremum + problem.noise * problems.NOISE_LIMITS[noise](n)
        least = bounds.smale_zhou_gamma(**shared)
        bound = bounds.smale_zhou_error(least, max_target=scale, **shared)
        missed["Smale–Zhou"] = bound < problem.errors(least).sample
    elif noise == "Gaussian":
        scale = max(problem.supremum, problem.noise)
    if scale and not problem.tail:
        true = problem.errors(bounds.wang_zhou_gamma(epsilon, n_samples=n))
        log = bounds.wang_zhou_log_error(
            epsilon, signal=problem.signal, moment_scale=scale, **known
        )
        missed["Wang–Zhou"] = log < np.log(max(true.sample, true.overall))
    return missed


def miss_rates(rng, n_runs, *, n_features, noise, decay):
    """The share of runs in which each bound fails, half of them with a tail."""
    kept, missed = n_features // 2, defaultdict(list)
    for run in range(n_runs):
        problem = problems.draw(
            rng,
            period=1.0,
            pool=40,
            pairs=kept + 2 * (run % 2),
            kept=kept,
            variance=1.0,
            n_samples=rng.choice([20, 100, 500], p=[0.2, 0.4, 0.4]),
            snr=10 ** rng.uniform(-1, 2),
            noise=noise,
            decay=decay,
        )
        gamma, epsilon = 10 ** rng.uniform(-4, 1), rng.uniform(0.05, 0.95)
        found = misses(problem, gamma) | literature_misses(problem, gamma, noise, epsilon)
        for name, miss in found.items():
            missed[name].append(miss)
    return {name: np.mean(values) for name, values in missed.items()}


def validity(rng, n_runs):
    rates = defaultdict(list)
    cases = list(product(problems.NOISES, [2, 6, 20, 60], [0.0, 3.0]))
    for noise, n_features, decay in tqdm(cases, desc="validity", leave=False):
        rates[noise].append(
            miss_rates(rng, n_runs, n_features=n_features, noise=noise, decay=decay)
        )

    def worst(found, name):
        return 100 * max(case[name] for case in found) if name in found[0] else "not covered"

    names = list(rates["uniform"][0])
    print_table(
        f"Failed runs at δ = {DELTA}, %: the worst of E = 2 to 60, flat and decaying spectra",
        ["noise", *names],
        [[noise, *(worst(found, name) for name in names)] for noise, found in rates.items()],
    )


def sample_error_pair(problem, gamma, delta):
    """Our bound on the sample error, and Theorem 1 as printed."""
    return (
        bounds.fixed_gamma_sample_error(gamma, **problem.for_sharp(delta)),
        bounds.sample_error(gamma, **problem.for_paper(delta, printed=True)),
    )


def figure_1_pair(rng, delta=0.1):
    problem = problems.figure_1(rng)
    return sample_error_pair(problem, experiments.figure_1_gamma(problem, delta), delta)


def table_1_pair(rng, delta=0.5):
    problem = problems.table_1(rng)
    return sample_error_pair(problem, experiments.printed_gamma_b(problem, delta), delta)


def overall_pair(rng, delta=0.5):
    """A default model's own bound, and the paper's, as printed, at γ_b."""
    problem = problems.table_1(rng, pairs=10)
    paper = bounds.overall_error(
        experiments.printed_gamma_b(problem, delta),
        tail=0.0,
        peak=problem.peak,
        **problem.for_paper(delta, printed=True),
    )
    return fitted(problem).l2_error_bound(delta=delta, **problem.norms), paper


def tightness(rng, n_runs):
    cases = {
        "sample error, Fig. 1": figure_1_pair,
        "sample error, Table I": table_1_pair,
        "overall error, Table I without its tail": overall_pair,
    }
    rows = []
    for name, pair in cases.items():
        ours, paper = np.transpose([pair(rng) for _ in range(n_runs)])
        rows.append([name, np.median(ours), np.median(paper), spread(paper / ours)])
    print_table("Median bounds", ["bound", "ours", "the paper's, as printed", "ratio"], rows)


def fitted(problem, gamma="bound"):
    return tm.TrigRidge(basis=problem.basis, gamma=gamma).fit(problem.x, problem.y)


def streamed(problem):
    model = tm.TrigRidge(basis=problem.basis)
    for x, y in zip(problem.x, problem.y, strict=True):
        model.update(x, y)
    return model


def excess_errors(runs, n_streamed):
    """Mean error above that of each run's best γ, in %. Only the first runs are streamed."""
    paths = np.array([problem.overall_errors(experiments.GAMMAS) for problem in runs])
    best = paths.min(axis=1)

    def excess(learn, n_runs=None):
        models = [(problem, learn(problem)) for problem in runs[:n_runs]]
        errors = [problem.errors(model.gamma, model.weights).overall for problem, model in models]
        return (errors - best[:n_runs]) / best[:n_runs].mean()

    def with_error(values):
        return f"{100 * values.mean():.2f} ± {100 * values.std() / np.sqrt(len(values)):.2f}"

    return [
        with_error(excess(fitted)),
        with_error(excess(streamed, n_streamed)),
        100 * (paths.mean(axis=0).min() / best.mean() - 1),
        *(100 * excess(partial(fitted, gamma=rule)).mean() for rule in ("gcv", "paper-b")),
    ]


def default_gamma(rng, n_runs):
    cases = {"Fig. 1": (problems.figure_1, n_runs), "Table I": (problems.table_1, n_runs // 2)}
    for (n_samples, share), snr in product([(100, 2), (2500, 0.5), (50_000, 0.1)], [1000, 50, 1]):
        make = partial(problems.table_1, pairs=10, n_samples=n_samples, snr=snr)
        cases[f"no tail, N = {n_samples:,}, SNR {snr}"] = (make, int(n_runs * share))
    rows = []
    for name, (make, count) in tqdm(cases.items(), desc="default γ", leave=False):
        runs = [make(rng) for _ in range(max(count, 2))]
        n_streamed = max(400 * n_runs // len(runs[0].y), n_runs // 40, 2)
        rows.append([name, *excess_errors(runs, n_streamed)])
    print_table(
        "Mean L² error above that of each run's best γ in hindsight, % ± standard error",
        ["set-up", "default, fit", "default, update", "best single γ", "gcv", "paper-b"],
        rows,
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bounds", description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="runs of a typical case")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    for part in (validity, tightness, default_gamma):
        part(np.random.default_rng(args.seed), args.runs)


if __name__ == "__main__":
    main()
