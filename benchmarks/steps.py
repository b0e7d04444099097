"""The delay from measurement to input, and the step time of a controller that has run for long.

python -m benchmarks.steps --long 100000
"""

import argparse
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from tqdm import trange

import trig_mpc as tm

from .loop import TOLERANCE
from .plants import PLANTS, Plant
from .tables import print_table

STEPS = 300


def delays(plant: Plant) -> list[Any]:
    """Median ms of stock's step, ours, and our feedback call, taking turns in one loop."""
    stock, whole, split = plant.mpc(), tm.LearningMPC(plant.mpc()), tm.LearningMPC(plant.mpc())
    calls, rng = [stock.make_step, whole.make_step, split.feedback], np.random.default_rng(0)
    states, times = [plant.x0] * 3, np.zeros((STEPS, 3))
    for k in range(STEPS):
        noise = plant.noise * rng.standard_normal(len(plant.x0))
        for i, call in enumerate(calls):
            if call == split.feedback:
                split.prepare()
            start = perf_counter()
            u = call(states[i][:, None])
            times[k, i] = perf_counter() - start
            states[i] = plant.step(states[i], u.ravel()) + noise
    medians = 1e3 * np.median(times, axis=0)
    return [plant.name, *medians, medians[0] / medians[2]]


class Late:
    """A reference that rests at its mean until `start`, and then moves."""

    def __init__(self, wave: Any, start: int) -> None:
        self._wave, self._start = wave, start

    def __call__(self, step: Any, shift: int = 0) -> Any:
        return self._wave(np.maximum(step - self._start, 0), shift)


def long_rest(plant: Plant, rest: int) -> list[Any]:
    """Step times early and late in a rest, then the violations of the move that follows.

    The early ones are a second controller's, which takes turns with the first near the end.
    """
    late = replace(plant, references={n: Late(w, rest) for n, w in plant.references.items()})
    controllers, rng = [tm.LearningMPC(late.mpc()) for _ in range(2)], np.random.default_rng(0)
    states, times, moving = [plant.x0] * 2, np.zeros((rest + STEPS, 2)), []
    for k in trange(rest + STEPS, desc=plant.name, disable=None, leave=False):
        for i in range(2 if rest - 1250 <= k < rest else 1):
            start = perf_counter()
            u = controllers[i].make_step(states[i]).ravel()
            times[k, i] = perf_counter() - start
            states[i] = plant.step(states[i], u) + plant.noise * rng.standard_normal(len(plant.x0))
        if k >= rest:
            moving.append(states[0])
    last, early = 1e3 * np.median(times[rest - 500 : rest], axis=0)
    over = (plant.excess(np.array(moving)) > TOLERANCE).any(axis=1).mean()
    failed = controllers[0].counts[tm.Status.SOLVER_FAILED]
    return [plant.name, early, last, last / early, f"{over:.1%}", failed]


def main(argv: list[str] | None = None) -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", type=int, default=100_000, help="steps at the set point")
    options = parser.parse_args(argv)
    if options.long < 2000:
        parser.error("--long must be at least 2000")
    rows = [delays(PLANTS[name]) for name in ("cart", "drive", "reactor", "chain")]
    header = ["plant", "stock", "make_step", "feedback", "stock / feedback"]
    print_table("Median delay from measurement to input, ms", header, rows)
    header = ["plant", "step 1,000, ms", f"step {options.long:,}, ms", "ratio"]
    rows = [long_rest(PLANTS[name], options.long) for name in ("oven", "pendulum")]
    print_table("A long rest, then a move", [*header, "over a limit", "failed"], rows)


if __name__ == "__main__":
    main()
