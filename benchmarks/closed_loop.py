"""Cost, violations and step time of trig-mpc and its peers in closed loop, with default settings.

python -m benchmarks.closed_loop --plants cart oven --seeds 3
"""

import argparse
import hashlib
import inspect
import pickle
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

import trig_mpc as tm

from .loop import CLOCKS, WARM_UP, Run, simulate
from .peers import GaussianProcessMPC, OffsetFreeMPC
from .plants import PLANTS, Plant
from .tables import cell, geometric_mean, print_table, spread

OURS = "trig-mpc"
PEERS = {"offset-free": OffsetFreeMPC, "gp": GaussianProcessMPC}
BACK_OFFS = np.arange(15) / 4  # in deviations of the process noise


@dataclass
class Trial:
    """The runs of one plant under one seed, each made when first asked for."""

    plant: Plant
    seed: int
    options: argparse.Namespace
    runs: dict[tuple[str, float], Run] = field(default_factory=dict)

    def run(self, name: str, back_off: float = 0.0) -> Run:
        """The run of the controller `name`."""
        if (name, back_off) not in self.runs:
            cached = self.options.cache and name != OURS
            self.runs[name, back_off] = (self._load if cached else self._measure)(name, back_off)
        return self.runs[name, back_off]

    def back_off(self, name: str) -> float:
        """The least back-off at which the true model breaks limits as rarely as `name` does."""
        if name in ("stock", "true") or not self.plant.noise.any():
            return 0.0
        allowed = self.run(name).violations
        index = bisect_left(
            BACK_OFFS[:-1], True, key=lambda step: self.run("true", step).violations <= allowed
        )
        return float(BACK_OFFS[index])

    def cost_ratio(self, name: str) -> float:
        """The cost of `name` over that of the true model with the matching back-off."""
        return self.run(name).cost / self.run("true", self.back_off(name)).cost

    def _measure(self, name: str, back_off: float) -> Run:
        plant, clock = self.plant, CLOCKS[self.options.clock]
        setup_time = wrap_time = np.nan
        if name in PEERS:
            controller = PEERS[name](plant)
        else:
            controller = plant.configure(plant.model(true=name == "true"), back_off)
            start = clock()
            controller.setup()
            setup_time = clock() - start
            plant.start(controller)
        if name == OURS:
            wrap, start = tm.LearningMPC, clock()
            controller = wrap(controller)
            wrap_time = clock() - start
        run = simulate(plant, controller, steps=self.options.steps, seed=self.seed, clock=clock)
        return replace(run, setup_time=setup_time, wrap_time=wrap_time)

    def _load(self, name: str, back_off: float) -> Run:
        sources = [self.plant.rates, Plant, PEERS.get(name, Plant)]
        text = "".join(Path(inspect.getfile(item)).read_text(encoding="utf-8") for item in sources)
        version = hashlib.sha256(text.encode()).hexdigest()[:8]
        key = self.plant.name, name, back_off, self.seed, self.options.steps, self.options.clock
        path = self.options.cache / f"{'_'.join(map(str, key))}_{version}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(self._measure(name, back_off)))
        return pickle.loads(path.read_bytes())


Trials = dict[str, list[Trial]]  # by plant, one for each seed


def print_quality(trials: Trials, names: list[str]) -> None:
    """Cost and violations of every controller."""
    rows, ratios = [], {name: [] for name in names}
    for plant, seeds in trials.items():
        for name in names:
            runs, costs = [t.run(name) for t in seeds], [t.cost_ratio(name) for t in seeds]
            over, near = sum(r.violations for r in runs), sum(r.near for r in runs)
            steps, back_offs = sum(len(r.excess) for r in runs), [t.back_off(name) for t in seeds]
            ratios[name] += costs
            rows.append([
                plant, name, spread(costs), spread(back_offs) if any(back_offs) else None,
                f"{over / steps:.1%}", f"{over} of {near}", sum(r.failures for r in runs),
                _tally(r.statuses for r in runs),
            ])  # fmt: skip
    rows += [["geometric mean", name, geometric_mean(ratios[name]), *[None] * 5] for name in names]
    header = ["plant", "controller", "cost / true model's", "its back-off, σ", "over a limit"]
    header += ["among those near", "failed", "statuses"]
    print_table(f"Control, with the cost counted after step {WARM_UP}", header, rows)


def print_losses(trials: Trials, names: list[str]) -> None:
    """The plants on which a peer with no true model has the lower cost ratio."""
    rows = []
    for plant, seeds in trials.items():
        costs = {name: geometric_mean([t.cost_ratio(name) for t in seeds]) for name in names}
        over = {name: sum(t.run(name).violations for t in seeds) for name in names}
        rows += [
            [plant, name, costs[name], costs[OURS], over[name], over[OURS]]
            for name in names
            if name != "true" and costs[name] < costs[OURS]
        ]
    header = ["plant", "peer", "its cost ratio", "ours", "its violations", "ours"]
    print_table(f"Where {OURS} loses", header, rows)


def print_coverage(trials: Trials) -> None:
    """How often the tube of trig-mpc holds the true trajectory."""
    rows = []
    for plant, seeds in trials.items():
        shares = np.mean([t.run(OURS).coverage for t in seeds], axis=0)
        rows.append([plant, len(shares), *(f"{share:.1%}" for share in shares[[0, 4, -1]])])
    header = ["plant", "N", "stage 1", "stage 5", "stage N"]
    print_table("Share of tubes that hold all true states", header, rows)


def print_speed(trials: Trials, name: str) -> None:
    """Step times of `name` beside stock do-mpc's."""
    rows, gains = [], []
    for plant, seeds in trials.items():
        ours, stock = (np.array([_step_ms(t.run(n)) for t in seeds]) for n in (name, "stock"))
        gains.extend(stock / ours)
        row = [plant, f"{len(seeds[0].plant.states)}, {seeds[0].plant.horizon}"]
        for mine, theirs in zip(ours.T, stock.T, strict=True):
            row += [f"{cell(np.median(mine))} / {cell(np.median(theirs))}", spread(theirs / mine)]
        run = seeds[0].run(name)
        wrapping = f"{cell(run.wrap_time)} / {cell(run.setup_time)}" if name == OURS else None
        rows.append([*row, wrapping, _tally(t.run(name).solvers for t in seeds)])
    means = [item for gain in np.transpose(gains) for item in (None, geometric_mean(gain))]
    rows.append(["geometric mean", None, *means, None, None])
    header = ["plant", "states, N", "median, ms", "speed-up", "mean, ms", "speed-up"]
    header += ["99th percentile, ms", "speed-up", "wrapping / setup(), s", "solvers"]
    print_table(f"Step time: {name} / stock do-mpc", header, rows)


def _tally(counters: Iterable[Counter[str]]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sum(counters, Counter()).most_common())


def _step_ms(run: Run) -> list[float]:
    times = 1e3 * run.step_times
    return [np.median(times), times.mean(), np.percentile(times, 99)]


def parse(argv: list[str] | None) -> argparse.Namespace:
    """The command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument(
        "--controllers", nargs="+", choices=["stock", "true", OURS, *PEERS], default=["stock", OURS]
    )
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=1, help="how many; each moves the references")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    parser.add_argument("--cache", type=Path, help="your own folder, to reuse the peers' runs")
    options = parser.parse_args(argv)
    if options.steps <= WARM_UP or options.seeds < 1:
        parser.error(f"--steps must exceed the warm-up of {WARM_UP}, and --seeds be at least 1")
    return options


def main(argv: list[str] | None = None) -> None:
    """Run the chosen controllers on the chosen plants, and print the tables."""
    options = parse(argv)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    trials = {
        name: [Trial(replace(PLANTS[name], shift=37 * seed), seed, options) for seed in seeds]
        for name in options.plants
    }
    for trial in tqdm([t for group in trials.values() for t in group], disable=None, leave=False):
        for name in options.controllers:
            trial.cost_ratio(name)
    print_quality(trials, options.controllers)
    if OURS in options.controllers:
        print_losses(trials, options.controllers)
        print_coverage(trials)
    for name in options.controllers:
        if name not in ("stock", "true"):
            print_speed(trials, name)
    if options.cache:
        print("\nThe peers' runs came through the cache, so their times may be from another run.")


if __name__ == "__main__":
    main()
