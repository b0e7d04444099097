"""One-step prediction on four measured logs, against an exact GP and an online linear model."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

import trig_mpc as tm
from trig_mpc._arrays import Array

from .tables import geometric_mean, print_table

Rows = tuple[Array, Array]


def lagged(y: Array, *columns: tuple[Array, tuple[int, ...]]) -> Rows:
    """Inputs made of each signal at its lags, and the target y[k + 1] − y[k]."""
    steps = np.arange(max(max(lags) for _, lags in columns), len(y) - 1)
    X = np.column_stack([signal[steps - lag] for signal, lags in columns for lag in lags])
    return X, y[steps + 1] - y[steps]


def tanks(folder: Path) -> tuple[Rows, Rows]:
    log = pd.read_csv(folder / "cascaded_tanks.csv")

    def rows(part: str) -> Rows:
        y, u = log[f"y{part}"].to_numpy(), log[f"u{part}"].to_numpy()
        return lagged(y, (y, (0, 1, 2)), (u, (0, 1)))

    return rows("Est"), rows("Val")


def disc(folder: Path) -> tuple[Rows, Rows]:
    def rows(part: Array) -> Rows:
        u, angle = part.T
        return lagged(angle, (angle, (0, 1, 2)), (u, (0, 1, 2)))

    log = np.loadtxt(folder / "unbalanced_disc.csv", delimiter=",")
    return rows(log[:28_000]), rows(log[28_000:])


def emps(folder: Path) -> tuple[Rows, Rows]:
    def rows(name: str) -> Rows:
        log = loadmat(folder / f"emps_{name}.mat")
        position, force = log["qm"].ravel()[::5], log["vir"].ravel()[::5]
        speed = np.diff(position) / 0.005
        return lagged(speed, (position[1:], (0,)), (speed, (0,)), (force[1:], (0, 1)))

    return rows("train"), rows("test")


def tclab(folder: Path) -> tuple[Rows, Rows]:
    def rows(name: str, stride: int) -> Rows:
        q1, q2, t1, t2 = pd.read_csv(folder / f"tclab_{name}.csv").to_numpy()[::stride, 1:5].T
        return lagged(t1, (t1, (0, 1)), (t2, (0,)), (q1, (0, 2, 5)), (q2, (0,)))

    return rows("train", 3), rows("test", 1)


class Log(NamedTuple):
    """A problem, and the RMSE recorded for scikit-learn's exact GP, which `--gp` measures anew."""

    read: Callable[[Path], tuple[Rows, Rows]]
    recorded_gp: float


LOGS = {
    "tanks": Log(tanks, 0.0617),
    "disc": Log(disc, 0.00363),
    "EMPS": Log(emps, 0.000200),
    "TCLab": Log(tclab, 0.143),
}


def trig_ridge(train: Rows, test: Rows) -> tuple[Array, float, int]:
    """Test errors of a default model, the coverage of its radius, and the changes it reported."""
    model = tm.TrigRidge().fit(*train)
    errors, radii = np.empty((2, len(test[1])))
    for step, (x, y) in enumerate(zip(*test, strict=True)):
        errors[step], radii[step] = y - model.predict(x), model.radius(x)
        model.update(x, y)
    return errors, float(np.mean(np.abs(errors) <= radii)), model.n_changes


def online_linear(train: Rows, test: Rows) -> Array:
    """Test errors of affine least squares, refitted after each row."""
    seen, rows = (np.column_stack([np.ones(len(y)), X, y]) for X, y in (train, test))
    factor, errors = np.linalg.qr(seen, mode="r"), np.empty(len(rows))
    for step, row in enumerate(rows):
        errors[step] = row[-1] - row[:-1] @ np.linalg.lstsq(factor[:, :-1], factor[:, -1])[0]
        factor = np.linalg.qr(np.vstack([factor, row]), mode="r")
    return errors


def exact_gp(train: Rows, test: Rows) -> Array:
    """Test errors of the best of four kernels by evidence, tuned on 800 rows and given 4,000."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, y = train
    mean, spread, lengths = X.mean(axis=0), X.std(axis=0), np.ones(X.shape[1])

    def fitted(kernel: kernels.Kernel, size: int, **options: None) -> GaussianProcessRegressor:
        rows = np.random.default_rng(0).permutation(len(y))[:size]
        gp = GaussianProcessRegressor(kernel, normalize_y=True, **options)
        return gp.fit((X[rows] - mean) / spread, y[rows])

    smooth = [1.0 * kernels.RBF(lengths), 1.0 * kernels.Matern(lengths, nu=2.5)]
    choices = smooth + [kernel + 1.0 * kernels.DotProduct() for kernel in smooth]
    tuned = [fitted(kernel + kernels.WhiteKernel(0.1), 800) for kernel in choices]
    best = max(tuned, key=lambda gp: gp.log_marginal_likelihood_value_)
    return test[1] - fitted(best.kernel_, 4000, optimizer=None).predict((test[0] - mean) / spread)


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the logs")
    parser.add_argument("--gp", action="store_true", help="refit the GP, which takes many minutes")
    options = parser.parse_args(argv)
    table, ratios = [], []
    for name, log in LOGS.items():
        train, test = log.read(options.data)
        start = time.process_time()
        errors, coverage, changes = trig_ridge(train, test)
        seconds = time.process_time() - start
        gp = rms(exact_gp(train, test)) if options.gp else log.recorded_gp
        linear = rms(online_linear(train, test))
        ratios.append(rms(errors) / min(gp, linear))
        table.append(
            [name, rms(errors), gp, linear, ratios[-1], f"{coverage:.1%}", changes, seconds]
        )
    table.append(["geometric mean", "", "", "", geometric_mean(ratios), "", "", ""])
    gp_label = "exact GP" if options.gp else "exact GP (recorded)"
    header = ["log", "RMSE", gp_label, "online linear", "ratio", "coverage", "changes", "CPU s"]
    print_table("One-step error on measured logs, over the better peer's", header, table)


if __name__ == "__main__":
    main()
