"""Learn online from a measured CSV log: predict each row, with a radius, before learning it.

    python examples/measured_log.py tanks.csv --output level --inputs pump

The model predicts the output's next change from the last few values of the output and inputs.
Rows must be in order of time, and evenly spaced.
"""

import argparse
import csv

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm import trange

import trig_mpc as tm

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("path", help="the log, with a header row that names its columns")
parser.add_argument("--output", required=True, help="the column to predict")
parser.add_argument("--inputs", nargs="*", default=[], help="the columns that drive it")
parser.add_argument("--lags", type=int, default=3, choices=range(1, 11), metavar="1..10")
parser.add_argument("--decimal", default=".", help="the decimal mark")
parser.add_argument("--skip-rows", type=int, default=0, help="lines above the header")
parser.add_argument("--encoding", default="utf-8-sig")
parser.add_argument("--plot", default="measured_log.png", help="where to save the picture")
options = parser.parse_args()


def read(names):
    """The columns `names` of the log as numbers, (rows, len(names))."""
    try:
        log = pd.read_csv(
            options.path, sep=None, engine="python", header=None, dtype=str, skipinitialspace=True,
            skiprows=options.skip_rows, encoding=options.encoding, keep_default_na=False,
        )  # fmt: skip
    except (OSError, ValueError, LookupError, csv.Error) as error:
        parser.error(f"can't read the log: {error}. Check the path, --skip-rows and --encoding")
    log = log.fillna("").map(str.strip)
    log = log[(log != "").any(axis=1)]
    header, rows = log.iloc[:1].to_numpy().ravel().tolist(), log.iloc[1:]
    for name in names:
        if header.count(name) != 1:
            parser.error(f"need one column {name!r}, but the header is {header}; see --skip-rows")
    cells = rows.iloc[:, [header.index(name) for name in names]]
    swap_marks = str.maketrans(options.decimal + ".", "." + options.decimal)
    numbers = cells.map(lambda cell: cell.translate(swap_marks)).apply(
        pd.to_numeric, errors="coerce"
    )
    numbers = numbers.to_numpy(float)
    for row, column in np.argwhere(~np.isfinite(numbers))[:1]:
        parser.error(
            f"column {names[column]!r} holds {cells.iat[row, column]!r} in data row {row + 1}, "
            "which is no finite number; repair that cell, or give --decimal"
        )
    if len(numbers) < options.lags + 20:
        parser.error(f"the log has {len(numbers)} rows; at least {options.lags + 20} are needed")
    return numbers


columns, lags = read([options.output, *options.inputs]), options.lags
X = np.hstack([columns[lags - 1 - lag : -1 - lag] for lag in range(lags)])
before, after = columns[lags - 1 : -1, 0], columns[lags:, 0]

model = tm.TrigRidge()
model.update(X[0], after[0] - before[0])
predicted, radius = np.full((2, len(X)), np.nan)
for k in trange(1, len(X), leave=False):
    predicted[k], radius[k] = before[k] + model.predict(X[k]), model.radius(X[k])
    model.update(X[k], after[k] - before[k])

late, errors = slice(len(X) // 2, None), after - predicted
print(f"Over the second half of {len(columns)} rows:")
print(f"  RMSE of the prediction   {np.sqrt(np.mean(errors[late] ** 2)):.3g}")
print(f"  RMSE of 'no change'      {np.sqrt(np.mean((after - before)[late] ** 2)):.3g}")
print(f"  inside the 95% radius    {np.mean(np.abs(errors[late]) <= radius[late]):.1%}")

figure, (top, bottom) = plt.subplots(2, figsize=(8, 5.5), layout="constrained")
rows, end = np.arange(lags, len(columns)) + 1, slice(-min(150, len(X) // 2), None)
top.fill_between(rows[end], (predicted - radius)[end], (predicted + radius)[end], alpha=0.3)
top.plot(rows[end], predicted[end], label="predicted, with its radius")
top.plot(rows[end], after[end], "k.", markersize=3, label="measured")
top.set_ylabel(options.output, parse_math=False)
top.legend()
tm.plotting.plot_errors(errors[1:], radius[1:], t=rows[1:], name=options.output, ax=bottom)
bottom.set_xlabel("row")
figure.savefig(options.plot, dpi=110)
print(f"Saved {options.plot}")
