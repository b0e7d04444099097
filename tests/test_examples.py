"""Runs each example in an empty folder, and checks the claim that it makes."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
plt.switch_backend("agg")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, and returns the numbers on the first line that has a given text."""
    monkeypatch.chdir(tmp_path)

    def run_example(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert plt.imread(f"{name}.png").std() > 0
        lines = capsys.readouterr().out.splitlines()

        def numbers(text):
            after = next(line for line in lines if text in line).split(text)[1]
            return [float(found) for found in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", after)]

        return numbers

    yield run_example
    plt.close("all")


def test_every_example_is_tested():
    assert all(f"test_{path.stem}" in globals() for path in EXAMPLES.glob("*.py"))


def test_quickstart(run):
    numbers = run("quickstart")
    stock, ours, true = (numbers(text) for text in ("wrong model", "trig-mpc", "true model"))
    assert ours[0] - true[0] < 0.15 * (stock[0] - true[0])
    assert ours[1] < stock[1] / 2


def test_reactor(run):
    stock, ours = map(run("reactor"), ["do-mpc", "trig-mpc"])
    assert ours[0] < 0.7 * stock[0]
    assert ours[1] <= 15 < stock[1]


def test_vehicle(run):
    stock, ours = map(run("vehicle"), ["do-mpc", "trig-mpc"])
    assert ours[1] < 0.2 * stock[1]
    assert ours[2] <= 15 < stock[2]


def test_learned_term(run):
    first, later = run("learned_term")("tracking error")
    assert later < first / 10


def test_margins_from_bounds(run):
    numbers = run("margins_from_bounds")
    (some,), (many,) = numbers("100 samples: certified"), numbers("1000 samples: certified")
    assert 0 < many < some < 0.1


def test_online_learning(run):
    numbers = run("online_learning")
    assert numbers("error of the friction")[0] < 0.05
    assert 92 < numbers("inside the radius")[0] < 98


def test_drifting_plant(run):
    numbers = run("drifting_plant")
    worn, clogged, *_ = numbers("forgetting")
    assert max(worn, clogged) < 0.02
    assert any(2500 <= sample < 2600 for sample in numbers("defaults")[2:])


@pytest.fixture
def log():
    rng, level = np.random.default_rng(0), [1.0]
    pump = np.repeat(rng.uniform(0.3, 1, 60), 5).round(3)
    for flow in pump[:-1]:
        level.append(level[-1] + flow - 0.4 * np.sqrt(level[-1]) + 0.01 * rng.normal())
    return pd.DataFrame({"note": "ok", "pump": pump, "level in $": np.round(level, 4)})


def test_measured_log(run, log):
    log.to_csv("log.csv", index=False)
    numbers = run("measured_log", "log.csv", "--output", "level in $", "--inputs", "pump")
    assert numbers("of the prediction")[0] < 0.02 < numbers("'no change'")[0]
    assert numbers("95% radius")[0] > 88


@pytest.fixture(scope="module")
def read():
    return runpy.run_path(str(EXAMPLES / "measured_log.py"))["read"]


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        ({"sep": "\t", "lineterminator": "\r\n"}, {}),
        ({"encoding": "utf-8-sig", "quoting": 1}, {}),
        ({"sep": ";", "decimal": ","}, {"decimal": ","}),
        ({"encoding": "utf-16"}, {"encoding": "utf-16"}),
    ],
)
def test_logs_as_spreadsheets_save_them(read, log, tmp_path, saved, options):
    log.iloc[:, ::-1].to_csv(tmp_path / "log.csv", index=False, **saved)
    names = ["level in $", "pump"]
    np.testing.assert_allclose(read(tmp_path / "log.csv", names, **options), log[names])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("pump", "valve"), "must name 'pump' once"),
        (lambda text: text.replace("note", "pump"), "must name 'pump' once"),
        (lambda text: text + "ok,n/a,1\n", "'pump' holds 'n/a' in data row 301"),
        (lambda text: text + "Total,150,500\n", "is a summary"),
        (lambda text: text.replace(",", ";").replace(".", ","), "--decimal"),
        (lambda text: text[:60], "at least 25"),
        (lambda text: "", "Can't read"),
    ],
)
def test_a_bad_log_gets_a_message(read, log, tmp_path, edit, message):
    (tmp_path / "log.csv").write_text(edit(log.to_csv(index=False, lineterminator="\n")))
    with pytest.raises(SystemExit, match=message):
        read(tmp_path / "log.csv", ["pump"])
