"""One closed-loop run of a controller on a plant, and the figures taken from it."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trig_mpc._arrays import Array

from .plants import Plant

WARM_UP = 80  # steps left out of the cost and the coverage
TOLERANCE = 1e-6  # a smaller excess over a limit is no violation
NEAR = 0.05  # a step is near a limit within this share of the range that the run covers
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


@dataclass
class Run:
    """What a run measured. Times are in seconds."""

    cost: float
    excess: Array  # (steps, n_limits)
    step_times: Array
    failures: int  # steps that raised, or whose input was not finite or out of bounds
    statuses: Counter[str]
    solvers: Counter[str]
    setup_time: float = np.nan
    wrap_time: float = np.nan
    coverage: Array = field(default_factory=lambda: np.empty(0))  # by stage, from stage 1

    @property
    def violations(self) -> int:
        """The number of steps that ended over a limit, or with a plant that had diverged."""
        return int((~(self.excess <= TOLERANCE).all(axis=1)).sum())

    @property
    def near(self) -> int:
        """The number of steps that ended near or over a limit."""
        return int((self.excess > -NEAR * np.ptp(self.excess, axis=0)).any(axis=1).sum())


def simulate(
    plant: Plant, controller: Any, *, steps: int, seed: int, clock: Callable[[], float]
) -> Run:
    """Close the loop. Every controller meets the same noise for a seed."""
    rng = np.random.default_rng(seed)
    noise = plant.noise * rng.standard_normal((steps, len(plant.states)))
    low, high = plant.input_bounds
    x, u = np.tile(plant.x0, (steps + 1, 1)), np.zeros((steps, len(low)))
    times, failures, records = np.zeros(steps), 0, []
    statuses, solvers = Counter[str](), Counter[str]()
    for k in range(steps):
        measured, start = x[k, :, None].copy(), clock()
        try:
            move = controller.make_step(measured)
            times[k] = clock() - start
            statuses[_status(controller)] += 1
            solvers[controller.last.solver if hasattr(controller, "last") else "ipopt"] += 1
            if hasattr(controller, "last") and k >= WARM_UP:
                records.append(controller.last)
        except Exception as error:  # counted and shown as a failed step; the last input is held
            move, times[k] = np.full(len(low), np.nan), np.nan  # a quick failure is no speed-up
            statuses[f"{type(error).__name__}: {error}"[:80]] += 1
        move = np.ravel(move)
        u[k] = np.clip(np.where(np.isfinite(move), move, u[k - 1]), low, high)
        failures += not np.allclose(move, u[k], rtol=0, atol=TOLERANCE)
        x[k + 1] = plant.step(x[k], u[k]) + noise[k]
    cost = float(plant.stage_costs(x[:-1], u)[WARM_UP:].sum())
    run = Run(cost, plant.excess(x[1:]), times, failures, statuses, solvers)
    run.coverage = tube_coverage(plant, records, rng) if records else np.full(plant.horizon, np.nan)
    return run


def tube_coverage(plant: Plant, records: list[Any], rng: np.random.Generator) -> Array:
    """The share of plans whose tube holds every true state at each stage, (N,).

    The true plant follows each plan under the tube's own feedback, with fresh noise.
    """
    states, inputs = np.stack([r.plan.x for r in records]), np.stack([r.plan.u for r in records])
    widths, gains = np.stack([r.tube.x for r in records]), np.stack([r.tube.gains for r in records])
    x, shares = states[:, 0], []
    for k in range(plant.horizon):
        u = inputs[:, k] + np.einsum("tij,tj->ti", gains[:, k], x - states[:, k])
        x = plant.step(x, np.clip(u, *plant.input_bounds))
        x += plant.noise * rng.standard_normal(x.shape)
        shares.append((np.abs(x - states[:, k + 1]) <= widths[:, k + 1]).all(axis=1).mean())
    return np.array(shares)


def _status(controller: Any) -> str:
    if hasattr(controller, "last"):
        return str(controller.last.status)
    return "solved" if controller.solver_stats["success"] else "unsolved"
