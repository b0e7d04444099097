"""The time of each public call, on a small and on a large input."""

import argparse
import copy
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import trig_mpc as tm
from trig_mpc import bounds, plotting

from .loop import CLOCKS
from .plants import PLANTS, Plant
from .plants.plant import do_mpc
from .tables import print_table, spread

Calls = dict[str, Callable[[], object]]
BUDGET = 0.15  # seconds of repeats for each call


@dataclass(frozen=True)
class Size:
    """How big the inputs are."""

    inputs: int
    outputs: int
    features: int
    rows: int
    plant: Plant
    steps: int

    def __str__(self) -> str:
        return (
            f"{self.rows:,} rows, {self.inputs} inputs, {self.outputs} outputs, {self.features} "
            f"features; {len(self.plant.states)} states, horizon {self.plant.horizon}, "
            f"{self.steps} steps"
        )


SMALL = Size(2, 1, 24, 70, replace(PLANTS["pendulum"], horizon=8), 30)
LARGE = Size(7, 3, 300, 50_000, replace(PLANTS["drone"], horizon=45), 300)


def learner_calls(size: Size, folder: Path) -> Calls:
    """The basis, the model, its storage and its exports."""
    rng, domain = np.random.default_rng(1), [(-1, 1)] * size.inputs
    X = rng.uniform(-1, 1, (size.rows, size.inputs))
    y = np.sin(X @ rng.normal(size=(size.inputs, size.outputs)))
    y += 0.05 * rng.normal(size=y.shape)
    basis = tm.TrigBasis.for_domain(domain, size.features)
    model = tm.TrigRidge(n_features=size.features).fit(X, y)
    plain, path = tm.TrigRidge(basis=basis).fit(X, y), folder / "model.npz"
    certified = tm.TrigRidge(basis=basis, tube=tm.Certified(noise=0.05, norm=1e3)).fit(X, y)
    exported, parameters = model.to_casadi(), model.parameters
    model.save(path)

    def one_row(call: Callable[[int], object]) -> Callable[[], object]:
        rows = iter(rng.integers(size.rows, size=100_000).tolist())
        return lambda: call(next(rows))

    def updates(learner: tm.TrigRidge) -> Callable[[], object]:
        learner = copy.deepcopy(learner)
        return one_row(lambda k: learner.update(X[k], y[k]))

    return {
        "TrigBasis.for_domain": lambda: tm.TrigBasis.for_domain(domain, size.features),
        "basis(X)": lambda: basis(X),
        "fit": lambda: tm.TrigRidge(n_features=size.features).fit(X, y),
        "fit, given basis": lambda: tm.TrigRidge(basis=basis).fit(X, y),
        "fit, certified": lambda: tm.TrigRidge(basis=basis, tube=certified.tube).fit(X, y),
        "fit_chunks, 10 chunks": lambda: tm.TrigRidge(basis=basis).fit_chunks(
            zip(np.split(X, 10), np.split(y, 10), strict=True), progress=False
        ),
        "update, one row": updates(model),
        "update, one row, given basis": updates(plain),
        "update, one row, certified": updates(certified),
        "predict, one row": one_row(lambda k: model.predict(X[k])),
        "predict, one row as a list": one_row(lambda k: model.predict(X[k].tolist())),
        "radius, one row": one_row(lambda k: model.radius(X[k])),
        "jacobian, one row": one_row(lambda k: model.jacobian(X[k])),
        "linearize, 20 rows": lambda: model.linearize(X[:20]),
        "predict": lambda: model.predict(X),
        "radius": lambda: model.radius(X),
        "jacobian": lambda: model.jacobian(X),
        "merge": lambda: plain.merge(plain),
        "save": lambda: model.save(path),
        "load": lambda: tm.TrigRidge.load(path),
        "to_casadi": model.to_casadi,
        "radius_to_casadi": model.radius_to_casadi,
        "parameters": lambda: model.parameters,
        "exported function, one row": lambda: exported(X[0], parameters),
        "Certified.from_smoothness": lambda: tm.Certified.from_smoothness(
            basis, amplitude=1, wavelength=8, noise=0.05
        ),
        "Certified.from_simulator": lambda: tm.Certified.from_simulator(
            basis, lambda X: np.sin(X.sum(axis=1)), noise=0.05
        ),
        "plot_function": partial(_drawn, plotting.plot_function, model),
        "plot_tradeoff": partial(_drawn, plotting.plot_tradeoff, model),
        "plot_errors": partial(_drawn, plotting.plot_errors, y[:, 0], np.ones(size.rows)),
    }


def bound_calls(size: Size, folder: Path) -> Calls:
    """The bounds that take data or search; the others are a few lines of arithmetic."""
    rng = np.random.default_rng(2)
    basis = tm.TrigBasis.periodic(1.0, np.arange(1, size.features // 2 + 1), 1.0)
    X, spectrum = rng.random((size.rows, 1)), basis.spectrum
    y = np.sin(2 * np.pi * X[:, 0]) + 0.1 * rng.normal(size=size.rows)
    model, features = tm.TrigRidge(basis=basis).fit(X, y), basis(X)
    factor, known = bounds.data_factor(features, y), {"signal": 1, "noise": 0.1, "tail": 0.01}
    return {
        "l2_error_bound": lambda: model.l2_error_bound(**known),
        "bounds.samples_needed": lambda: bounds.samples_needed(
            0.05, spectrum=spectrum, delta=0.05, **known
        ),
        "bounds.data_factor": lambda: bounds.data_factor(features, y),
        "bounds.negative_log_evidence": lambda: bounds.negative_log_evidence(
            factor, size.rows, spectrum
        ),
        "bounds.mean_squared_error": lambda: bounds.mean_squared_error(
            0.01, features=features, coefficients=model.weights, spectrum=spectrum, noise=0.1
        ),
        "bounds.project": lambda: bounds.project(np.sin, basis, domain=[(0, 1)]),
    }


def controller_calls(size: Size, folder: Path) -> Calls:
    """The controller, margins and validation."""
    plant, mpc = size.plant, size.plant.mpc()
    controller, state = tm.LearningMPC(mpc), plant.x0

    def step(call: Callable[..., np.ndarray]) -> None:
        state[:] = plant.step(state, call(state.copy()).ravel())

    for _ in range(size.steps):
        step(controller.make_step)
    x, u = controller.data["_x"], controller.data["_u"][:-1]
    fresh, plan, known = tm.LearningMPC(mpc), controller.last.plan, plant.one_step_map(true=False)
    low, high = plant.input_bounds

    def tighten() -> object:
        return tm.tighten(
            controller.learner, plan.x, plan.u, dynamics=known, u_lower=low, u_upper=high
        )

    def embed() -> None:
        model = do_mpc.model.Model("discrete")
        states = model.set_variable("_x", "x", x.shape[1])
        inputs = model.set_variable("_u", "u", u.shape[1])
        term = tm.LearnedTerm(model, controller.learner, [states, inputs])
        model.set_rhs("x", known(states, inputs) + term.value)
        model.setup()

    return {
        "LearningMPC": lambda: tm.LearningMPC(mpc),
        "controller.fit": lambda: fresh.fit(x, u),
        "report": controller.report,
        "data.prediction": lambda: controller.data.prediction(("_x", next(iter(plant.states)))),
        "save_results": lambda: controller.save_results(result_path=folder, overwrite=True),
        "plot_run": partial(_drawn, plotting.plot_run, controller),
        "plot_margins": partial(_drawn, plotting.plot_margins, controller),
        "tighten": tighten,
        "LearnedTerm and model.setup": embed,
        "make_step, plant": partial(step, controller.make_step),
        "prepare, feedback, plant": lambda: (controller.prepare(), step(controller.feedback)),
        "validate, 2 runs of 20 steps": lambda: tm.validate(
            lambda rng: tm.LearningMPC(mpc), lambda rng: plant.step,
            x0=plant.x0, steps=20, runs=2, progress=False,
        ),
    }  # fmt: skip


def _drawn(plot: Callable[..., object], *arguments: object) -> None:
    plot(*arguments)
    plt.savefig(io.BytesIO())
    plt.close()


def milliseconds(call: Callable[[], object], clock: Callable[[], float]) -> list[float]:
    """The times of as many calls as fit in the budget. A quick call's first time is dropped."""
    times, total = [], 0.0
    while total < BUDGET and len(times) < 500:
        start = clock()
        call()
        times.append(clock() - start)
        total += times[-1]
    return [1e3 * seconds for seconds in times[1:] or times]


def main(argv: list[str] | None = None) -> None:
    """Print one row for each call."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    clock = CLOCKS[parser.parse_args(argv).clock]
    plt.switch_backend("agg")
    rows: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for group in learner_calls, bound_calls, controller_calls:
            for size in SMALL, LARGE:
                for name, call in group(size, Path(folder)).items():
                    rows.setdefault(name, []).append(milliseconds(call, clock))
    print_table(
        "Each public call, in ms: the median, with the range",
        ["call", "small", "large", "large / small"],
        [
            [name, spread(a), spread(b), np.median(b) / np.median(a)]
            for name, (a, b) in rows.items()
        ],
    )
    print(f"\nSmall: {SMALL}.\nLarge: {LARGE}.")


if __name__ == "__main__":
    main()
