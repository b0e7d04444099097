"""Monte Carlo runs of a controller against a simulator."""

import pickle
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from inspect import signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._arrays import Array
from ..bounds._checks import non_negative, probability
from ..bounds.confidence import binomial_interval, mean_interval
from ..tubes.margins import aligned
from .trial import Trial, TrialResult

MAX_RUNS = 1_000_000


class Rate(NamedTuple):
    """An observed share, and a confidence interval for the probability behind it."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """What `validate` found. Printing it gives a table.

    Attributes:
        names: (L,) the limits, such as `v <= 2`.
        violations: (runs, L) the number of steps at which each limit was broken.
        broken_steps: (runs,) the number of steps at which any was.
        excess: (runs, L) the furthest beyond each limit; negative where there was room.
        costs: (runs,) the sum of `lterm`; infinite for a run whose state blew up.
        certified_steps: (runs,) the number of steps with a certificate.
        delta: Each interval misses with at most this probability.
    """

    names: tuple[str, ...]
    violations: Array
    broken_steps: Array
    excess: Array
    costs: Array
    certified_steps: Array
    steps: int
    delta: float

    @property
    def run_rate(self) -> Rate:
        """The share of runs that broke any limit, with its exact binomial interval."""
        return self._of_runs(self.broken_steps)

    @property
    def limit_rates(self) -> dict[str, Rate]:
        """`run_rate` for each limit alone."""
        return dict(zip(self.names, map(self._of_runs, self.violations.T), strict=True))

    @property
    def step_rate(self) -> Rate:
        """The share of steps that broke any limit.

        Steps of one run aren't independent, so a binomial interval over steps would be too narrow.
        This one treats only the runs as independent.
        """
        share = float(self.broken_steps.mean() / self.steps)
        return Rate(share, *mean_interval(share, len(self.costs), self.delta))

    @property
    def cost(self) -> dict[str, float]:
        """The costs' `mean`, standard deviation `std`, `median`, `95th percentile` and `max`."""
        median, high = np.quantile(self.costs, [0.5, 0.95], method="inverted_cdf")
        finite = np.isfinite(self.costs).all()
        std = self.costs.std(ddof=len(self.costs) > 1) if finite else np.inf
        figures = self.costs.mean(), std, median, high, self.costs.max()
        names = "mean", "std", "median", "95th percentile", "max"
        return dict(zip(names, map(float, figures), strict=True))

    def _of_runs(self, counts: Array) -> Rate:
        count, runs = int(np.count_nonzero(counts)), len(counts)
        return Rate(count / runs, *map(float, binomial_interval(count, runs, self.delta)))

    def __repr__(self) -> str:
        rows = [["limit", "runs that broke it", "furthest beyond"]]
        for (name, rate), excess in zip(self.limit_rates.items(), self.excess.T, strict=True):
            rows.append([name, str(rate), f"{excess.max() + 0.0:.3g}"])
        lines = [
            f"{len(self.costs)} runs of {self.steps} steps; {100 - 100 * self.delta:g}% intervals",
            *aligned([*rows, ["any", str(self.run_rate), ""]]),
            f"Steps over a limit: {self.step_rate}",
            "Cost: " + ", ".join(f"{name} {value:.4g}" for name, value in self.cost.items()),
        ]
        if self.certified_steps.any():
            lines.append(f"Certified steps: {self.certified_steps.mean() / self.steps:.1%}")
        return "\n".join(line.rstrip() for line in lines)


def validate(
    make_controller: Callable[[np.random.Generator], Any],
    make_simulator: Callable[[np.random.Generator], Any],
    *,
    x0: Any,
    steps: int,
    runs: int = 100,
    noise: Any = 0.0,
    sensor_noise: Any = 0.0,
    seed: int = 0,
    delta: float = 0.05,
    tolerance: float = 1e-6,
    executor: Executor | None = None,
    progress: bool = True,
) -> Validation:
    """Run independent closed loops, and count how often they break the controller's own limits.

    The limits are its bounds and `nl_cons`, judged on the true state. Each run draws only from
    generators of its own, so a `seed` gives the same numbers on any executor, provided that the
    two functions use no other randomness and the controller has no `time_budget`.

    Args:
        make_controller: Takes a random generator, and returns a fresh `LearningMPC` or do-mpc MPC.
        make_simulator: Takes a random generator, and returns a fresh do-mpc `Simulator`, or a
            function from x (n_x,) and u (n_u,) to the next x. Draw uncertain parameters here.
        x0: (n_x,) the first state, or a function that draws one from a generator.
        steps: The length of each run.
        runs: How many, up to a million.
        noise: Standard deviation of the Gaussian noise added to the state after each step: one
            number, or one for each state.
        sensor_noise: The same, for noise that only the controller sees.
        seed: Fixes every run. More runs with the same seed begin with the same ones.
        delta: One minus the intervals' confidence.
        tolerance: How far beyond a limit counts as breaking it.
        executor: Runs them in parallel, such as a `ProcessPoolExecutor` or a Dask client's
            `get_executor()`. A process pool needs functions that it can pickle. Threads of one
            process take turns, since do-mpc isn't thread-safe.
        progress: Whether to show a bar on standard error.
    """
    for name, factory in ("make_controller", make_controller), ("make_simulator", make_simulator):
        try:
            signature(factory).bind("rng")
        except TypeError:
            raise TypeError(
                f"{name} must be a function of one argument, a random generator, that builds a "
                f"fresh one for each run; got {factory!r}"
            ) from None
    for name, count, least in ("steps", steps, 1), ("runs", runs, 1), ("seed", seed, 0):
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, got {count!r}")
    if runs > MAX_RUNS:
        raise ValueError(f"runs is {runs:,}, above the limit of {MAX_RUNS:,}; split it over seeds")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
    probability(delta)
    non_negative(tolerance=tolerance)

    trial = Trial(make_controller, make_simulator, x0, steps, noise, sensor_noise, seed, tolerance)
    results = _gather(trial, runs, executor, progress)
    if len({result.names for result in results}) > 1:
        raise ValueError("make_controller gave different limits in different runs; keep them fixed")
    violations, broken, excess, costs, certified = map(
        np.array, list(zip(*results, strict=True))[1:]
    )
    return Validation(results[0].names, violations, broken, excess, costs, certified, steps, delta)


def _gather(
    trial: Trial, runs: int, executor: Executor | None, progress: bool
) -> list[TrialResult]:
    bar = partial(tqdm, desc="validate", unit="run", disable=not progress, leave=False)
    if executor is None:
        return [trial.run(number) for number in bar(range(runs))]
    if isinstance(executor, ProcessPoolExecutor):
        _require_picklable(trial)
    futures = [executor.submit(trial.run, number) for number in range(runs)]
    try:
        return [future.result() for future in bar(futures)]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _require_picklable(trial: Trial) -> None:
    for name in ("make_controller", "make_simulator", "x0"):
        try:
            pickle.dumps(getattr(trial, name))
        except Exception as error:
            raise TypeError(
                f"{name} can't be sent to a process pool ({error}); define it with def at the "
                "top level of a module"
            ) from error
