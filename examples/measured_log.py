"""Learn online from a measured CSV log: predict each row, with a radius, before learning it.

    python examples/measured_log.py tanks.csv --output level --inputs pump

The model predicts the output's next change from the last few values of the output and inputs.
Rows must be in order of time, and evenly spaced.
"""

import argparse
import csv
import sys
from itertools import islice
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm import trange

import trig_mpc as tm

LAGS, LEAST_ROWS, LARGEST = 3, 25, 1e99


def read(path, names, decimal=".", skip_rows=0, encoding="utf-8-sig"):
    """The columns `names` of the log as numbers, (rows, len(names))."""
    try:
        with open(path, encoding=encoding) as file:
            top = next(islice(file, skip_rows, None), "").strip()
        # Left to guess the separator of a single column, pandas would pick a letter.
        separator = "\t" if top == names[0] else None
        log = pd.read_csv(
            path, sep=separator, engine="python", header=None, dtype=str, keep_default_na=False,
            skipinitialspace=True, skiprows=skip_rows, encoding=encoding,
        )  # fmt: skip
    except (OSError, ValueError, LookupError, csv.Error) as error:
        sys.exit(f"Can't read the log: {error}. Check the path, --skip-rows and --encoding.")
    log = log.fillna("").map(str.strip)
    log = log[(log != "").any(axis=1)]
    header, rows = log.iloc[:1].to_numpy().ravel().tolist(), log.iloc[1:]
    if header and header[0] not in names:
        header[0] = header[0].removeprefix("#").strip()  # As `numpy.savetxt` writes it.
    for name in names:
        if header.count(name) != 1:
            sys.exit(f"The header {header} must name {name!r} once. Check it, and --skip-rows.")
    if len(rows) < LEAST_ROWS:
        sys.exit(f"The log has {len(rows)} rows, and at least {LEAST_ROWS} are needed.")
    if rows.iloc[-1].str.fullmatch(r"(?i)(grand )?(totals?|sum|mean|average):?").any():
        sys.exit(f"The last row, {rows.iloc[-1].tolist()}, is a summary. Remove it from the log.")
    cells = rows.iloc[:, [header.index(name) for name in names]]
    # Swapping the marks turns a point into a comma, so that 1.234,5 is refused, not misread.
    swap = str.maketrans(decimal + ".", "." + decimal)
    numbers = cells.map(lambda cell: cell.translate(swap)).apply(pd.to_numeric, errors="coerce")
    numbers = numbers.to_numpy(float)
    for row, column in np.argwhere(~(np.abs(numbers) < LARGEST)):
        sys.exit(
            f"Column {names[column]!r} holds {cells.iat[row, column]!r} in data row {row + 1}, "
            "which is no finite number. Repair that cell, or give --decimal."
        )
    return numbers


def predict_then_learn(columns):
    """Each row's output as predicted from the rows before it, and the radius. NaN at first."""
    model, (predicted, radius) = tm.TrigRidge(), np.full((2, len(columns)), np.nan)
    for k in trange(LAGS, len(columns), leave=False):
        past, last = columns[k - LAGS : k].ravel(), columns[k - 1, 0]
        predicted[k], radius[k] = last + model.predict(past), model.radius(past)
        model.update(past, columns[k, 0] - last)
    return predicted, radius


def show(name, measured, predicted, radius, path):
    errors, rows, half = measured - predicted, np.arange(len(measured)) + 1, len(measured) // 2
    print(f"Over the second half of {len(rows)} rows:")
    print(f"  RMSE of the prediction   {np.sqrt(np.mean(errors[half:] ** 2)):.3g}")
    print(f"  RMSE of 'no change'      {np.sqrt(np.mean(np.diff(measured)[half - 1 :] ** 2)):.3g}")
    print(f"  inside the 95% radius    {np.mean(np.abs(errors[half:]) <= radius[half:]):.1%}")

    figure, (top, bottom) = plt.subplots(2, figsize=(8, 5.5), layout="constrained")
    end = slice(-min(150, half), None)
    top.fill_between(rows[end], (predicted - radius)[end], (predicted + radius)[end], alpha=0.3)
    top.plot(rows[end], predicted[end], label="predicted, with its radius")
    top.plot(rows[end], measured[end], "k.", markersize=3, label="measured")
    top.set_ylabel(name, parse_math=False)
    top.legend()
    tm.plotting.plot_errors(errors[LAGS:], radius[LAGS:], t=rows[LAGS:], name=name, ax=bottom)
    bottom.set_xlabel("row")
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="the log, with a header row that names its columns")
    parser.add_argument("--output", required=True, help="the column to predict")
    parser.add_argument("--inputs", nargs="*", default=[], help="the columns that drive it")
    parser.add_argument("--decimal", default=".", choices=[".", ","], help="the decimal mark")
    parser.add_argument("--skip-rows", type=int, default=0, help="lines above the header")
    parser.add_argument("--encoding", default="utf-8-sig")
    parser.add_argument("--plot", default="measured_log.png", help="where to save the picture")
    args = parser.parse_args()
    if not Path(args.plot).parent.is_dir():
        parser.error(f"--plot is in the folder {Path(args.plot).parent}, which doesn't exist")
    names = [args.output, *args.inputs]
    columns = read(args.path, names, args.decimal, args.skip_rows, args.encoding)
    show(args.output, columns[:, 0], *predict_then_learn(columns), args.plot)
