"""Cost when the error is no clean function of the state: noisy sensors, estimators, and drift.

python -m benchmarks.imperfect --plants cart tanks --cases readings drift
"""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

import trig_mpc as tm

from .estimators import Ekf, Mhe, Readings
from .loop import TOLERANCE, WARM_UP
from .plants import PLANTS, Plant, Wave
from .tables import print_table

STEPS = 400


@dataclass(frozen=True)
class Case:
    """Sensor noise as a share of each state's range, and drift as a share of each input's."""

    estimator: type[Readings] = Readings
    sensor: float = 0.0
    drift: float = 0.0
    resting: bool = False


CASES = {
    "readings": Case(sensor=0.005),
    "noisier": Case(sensor=0.02),
    "ekf": Case(Ekf, sensor=0.01),
    "mhe": Case(Mhe, sensor=0.01),
    "drift": Case(drift=0.2),
    "drift-at-rest": Case(drift=0.2, sensor=0.001, resting=True),
}


def close_loop(plant: Plant, controller: Any, case: Case, ranges: Any, seed: int) -> Any:
    """The true states (STEPS, n_x) and inputs, up to a runaway. The drift adds to the input."""
    rng, (state_range, input_range) = np.random.default_rng(seed), ranges
    sensor = case.sensor * state_range
    estimator, x, seen = case.estimator(plant, sensor), plant.x0, plant.x0
    drift = Wave(0.0, case.drift, 270)(np.arange(STEPS))[:, None] * input_range
    states, inputs = [], []
    for k in range(STEPS):
        u = controller.make_step(seen[:, None].copy()).ravel()
        states.append(x)
        inputs.append(u)
        x = plant.step(x, u + drift[k]) + plant.noise * rng.standard_normal(len(x))
        if not np.abs(x).max() < 1e6:
            break
        seen = estimator(x + sensor * rng.standard_normal(len(x)), u)
    return np.array(states), np.array(inputs)


def ranges_of(plant: Plant) -> tuple[np.ndarray, ...]:
    """How far the states and inputs move under the true model, with perfect sensors."""
    run = close_loop(plant, plant.mpc(true=True), Case(), (0.0, np.zeros(1)), 0)
    return tuple(np.ptp(values[WARM_UP:], axis=0) for values in run)


def for_case(plant: Plant, case: Case) -> Plant:
    """The plant, with constant references if the case is at rest."""
    still = {name: replace(wave, swing=0.0) for name, wave in plant.references.items()}
    return replace(plant, references=still) if case.resting else plant


def score(plant: Plant, controller: Any, case: Case, ranges: Any, seed: int) -> tuple[float, float]:
    """The cost after the warm-up, and the share of steps over a limit."""
    states, inputs = close_loop(plant, controller, case, ranges, seed)
    if len(states) < STEPS:
        return np.inf, 1.0
    over = (plant.excess(states) > TOLERANCE).any(axis=1).mean()
    return float(plant.stage_costs(states, inputs)[WARM_UP:].sum()), float(over)


def main(argv: list[str] | None = None) -> None:
    """Print our cost beside stock's and the true model's, which see the same kind of state."""
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["cart", "pendulum", "hydraulic", "tanks"]
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=default)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(argv), []
    for name in tqdm(options.plants, disable=None, leave=False):
        moving = replace(PLANTS[name], shift=37 * options.seed)
        ranges = ranges_of(moving)
        for label in options.cases:
            plant = for_case(moving, case := CASES[label])
            controllers = plant.mpc(), tm.LearningMPC(plant.mpc()), plant.mpc(true=True)
            results = [score(plant, c, case, ranges, options.seed) for c in controllers]
            (stock, ours, true), over = zip(*results, strict=True)
            gap = f"{(stock - ours) / (stock - true):.0%}" if stock > 1.1 * true else None
            shares = " / ".join(f"{share:.1%}" for share in over)
            rows.append([name, label, ours / stock, ours / true, gap, shares])
    header = ["plant", "case", "cost / stock's", "cost / true model's", "gap recovered"]
    print_table("Noisy sensors and drift", [*header, "over a limit: stock / ours / true"], rows)


if __name__ == "__main__":
    main()
