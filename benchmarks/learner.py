"""Speed, memory and endurance of the learner, beside river and scikit-learn."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import trig_mpc as tm
from trig_mpc._arrays import Array

from .tables import print_table, spread

DOMAIN = [(-1, 1)] * 3
NOISE = 0.05
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
Clock = Callable[[], float]


def truth(X: Array) -> Array:
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


def samples(count: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, 3))
    return X, truth(X) + NOISE * rng.standard_normal(count)


def seconds(clock: Clock, work: Callable[..., Any], *arguments: Any) -> float:
    start = clock()
    work(*arguments)
    return clock() - start


def stream_ours(model: tm.TrigRidge, X: Array, y: Array) -> None:
    for x, target in zip(X, y.tolist(), strict=True):
        model.predict(x)
        model.update(x, target)


def stream_river(basis: tm.TrigBasis, X: Array, y: Array) -> None:
    from river.linear_model import BayesianLinearRegression

    model = BayesianLinearRegression()
    for x, target in zip(X, y.tolist(), strict=True):
        features = dict(enumerate(basis.at(x).tolist()))
        model.predict_one(features)
        model.learn_one(features, target)


def updates(clock: Clock) -> None:
    rows = []
    for size, count in (32, 5000), (128, 5000), (512, 5000):
        basis, (X, y) = tm.TrigBasis.for_domain(DOMAIN, size), samples(count)
        stream_river(basis, X[:5], y[:5])
        ours, peer = 1e6 / count * np.transpose([
            [seconds(clock, stream_ours, tm.TrigRidge(basis=basis), X, y),
             seconds(clock, stream_river, basis, X, y)]
            for _ in range(3)
        ])  # fmt: skip
        rows.append([size, f"{count:,}", spread(ours), spread(peer), spread(peer / ours)])
    header = ["features", "samples", "TrigRidge, µs", "river, µs", "speed-up"]
    print_table("Mean predict + update from a cold start, features included", header, rows)


def slowest(_: Clock) -> None:
    rows = []
    for outputs in 1, 4:
        (X, y), times = samples(10_000), []
        Y = np.column_stack(
            [np.roll(y - truth(X), i) + truth(np.roll(X, i, 1)) for i in range(outputs)]
        )
        for _run in range(3):
            model = tm.TrigRidge()
            times.append(
                [seconds(time.thread_time, model.update, *s) for s in zip(X, Y, strict=True)]
            )
        ms = 1e3 * np.array(times)
        rows.append([outputs, spread(np.median(ms, 1)), spread(ms.mean(1)), spread(ms.max(1))])
    header = ["outputs", "median, ms", "mean, ms", "slowest, ms"]
    print_table("CPU time of 10,000 updates under the defaults, tuning included", header, rows)


def fits(clock: Clock) -> None:
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    (X, y), (tests, _) = samples(10**6), samples(2000, 1)
    models = {
        "RBFSampler + Ridge": lambda: make_pipeline(RBFSampler(n_components=128), Ridge(1e-3)),
        "TrigRidge(basis=...)": lambda: tm.TrigRidge(basis=tm.TrigBasis.for_domain(DOMAIN)),
        "TrigRidge()": tm.TrigRidge,
    }
    rows, peer = [], None
    for name, make in models.items():
        half, whole = (
            np.array([seconds(clock, make().fit, X[:n], y[:n]) for _ in range(2)])
            for n in (len(y) // 2, len(y))
        )
        tracemalloc.start()
        model = make().fit(X, y)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        peer = peer or np.median(whole)
        error = np.std(model.predict(tests) - truth(tests))
        rows.append([name, spread(half), spread(whole), spread(peer / whole), megabytes, error])
    header = ["model", "500,000 rows, s", "10⁶ rows, s", "speed-up", "peak MB", "error"]
    print_table("fit with 3 inputs and at most 128 features", header, rows)


def endurance(clock: Clock, count: int = 10**6) -> None:
    basis, (X, y), (tests, _) = tm.TrigBasis.for_domain(DOMAIN, 32), samples(count), samples(50, 1)
    resting = np.arange(count) % 100_000 >= 2000
    y[resting] += truth(X[:1]) - truth(X[resting])
    X[resting] = X[0]
    rows = []
    for forgetting in 1.0, 0.99:
        model = tm.TrigRidge(basis=basis, forgetting=forgetting)
        tenths = zip(np.split(X, 10), np.split(y, 10), strict=True)
        times = 1e7 / count * np.array([seconds(clock, stream_ours, model, *t) for t in tenths])
        roots = np.sqrt(forgetting ** np.arange(count - 1.0, -1, -1))
        factor = np.diag(np.append(np.sqrt(model.gamma * roots @ roots / basis.spectrum), 0.0))
        for part in np.array_split(np.flatnonzero(roots > 1e-50), 50):
            block = np.column_stack([basis(X[part]), y[part]]) * roots[part, None]
            factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
        weights = np.linalg.solve(factor[:-1, :-1], factor[:-1, -1])
        gap = np.abs(model.predict(tests) - basis(tests) @ weights).max()
        rows.append([forgetting, gap, spread(model.radius(tests)), times[1], times[-1]])
    header = ["forgetting", "gap to batch", "radii", "second tenth, µs", "last tenth, µs"]
    print_table(f"{count:,} updates, 98% of them at one set point", header, rows)


def recovery(_: Clock) -> None:
    changes = {
        "offset of 3σ": lambda X: np.full(len(X), 3 * NOISE),
        "gain 1.5": lambda X: 0.5 * truth(X),
        "new term": lambda X: np.cos(4 * X[:, 1]),
    }
    rows = []
    for name, change in changes.items():
        ratios, delays = [], []
        for seed in range(3):
            (X, y), model = samples(2400, seed), tm.TrigRidge()
            y[2000:] += change(X[2000:])
            seen = [model.update(*sample).last_update for sample in zip(X, y, strict=True)]
            errors = np.array([update.error[0] for update in seen])
            ratios.append(
                np.sqrt(np.mean(errors[2250:2350] ** 2) / np.mean(errors[1500:2000] ** 2))
            )
            delays.append(
                next((k - 2000 for k, update in enumerate(seen) if update.change), np.inf)
            )
        rows.append([name, spread(delays), spread(ratios)])
    header = ["change", "samples until noticed", "error 300 samples on / before"]
    print_table("A sudden change after 2,000 samples, under the defaults", header, rows)


def queries(clock: Clock) -> None:
    X, y = samples(10**6)
    model = tm.TrigRidge().fit(X[:5000], y[:5000])
    exported, rows = model.to_casadi(), []
    calls = {
        "predict": model.predict,
        "radius": model.radius,
        "jacobian": model.jacobian,
        "to_casadi()": partial(lambda p, X: exported(X.T, p), model.parameters),
    }
    for name, call in calls.items():
        single = [1e6 * seconds(clock, call, x) for x in X[:2000]]
        bulk = sum(
            seconds(clock, call, part) for part in np.split(X, 1 if "(" not in name else 100)
        )
        rows.append([name, float(np.median(single)), bulk])
    title = f"Queries of a tuned model with {model.basis.n_features} features"
    print_table(title, ["call", "one row, µs", "10⁶ rows, s"], rows)


PARTS = {part.__name__: part for part in (updates, slowest, fits, endurance, recovery, queries)}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    options = parser.parse_args(argv)
    for name in options.parts:
        PARTS[name](CLOCKS[options.clock])


if __name__ == "__main__":
    main()
