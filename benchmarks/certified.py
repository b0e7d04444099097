"""The certified radius and controller: validity, tightness, cost and speed."""

import argparse
import time
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import trig_mpc as tm
from trig_mpc._arrays import Array

from .certified_plants import RIGS, Rig
from .tables import print_table, spread

DELTA = 0.05
SCORED_STEPS, SETTLING_STEPS = 200, 40


def radius_run(seed: int, policy: str, steps: int = 90) -> tuple[bool, float]:
    """Whether a function of the full stated norm ever leaves the radius, anywhere on a grid, and
    the Abbasi-Yadkori bound at its best α over that radius, averaged along the path."""
    rng = np.random.default_rng(seed)
    n_inputs, noise = 1 + seed % 2, 10 ** rng.uniform(-2, -0.5)
    basis = tm.TrigBasis.for_domain([(-1, 1)] * n_inputs, 32)
    unit = rng.normal(size=basis.n_features)
    weights = np.sqrt(basis.spectrum) * unit / np.linalg.norm(unit)
    model = tm.TrigRidge(basis=basis, tube=tm.Certified(noise=noise, norm=1.0, delta=DELTA))
    grid = rng.uniform(-1, 1, (100, n_inputs))
    truth, x, path, ratios, left = basis(grid) @ weights, grid[0], [], [], False
    for step in range(steps):
        y = basis(x) @ weights + noise * rng.normal()
        model.update(x, y)
        path.append(x)
        error = np.abs(model.predict(grid) - truth)
        excess = error / model.radius(grid, noise=False)
        left |= excess.max() > 1 or bool(model.tube_state.contradiction)
        steered = np.clip(0.8 * x - 0.5 * y + 0.3 * np.sin(0.1 * step + np.arange(n_inputs)), -1, 1)
        x = (
            steered
            if policy == "feedback"
            else grid[(error if policy == "error" else excess).argmax()]
        )
        if step % 15 == 14:
            ratios.append(_abbasi_yadkori(basis, path, x, noise) / model.radius(x, noise=False))
    return left, float(np.mean(ratios))


def _abbasi_yadkori(basis: tm.TrigBasis, path: list[Array], x: Array, noise: float) -> float:
    scaled = basis(np.array(path)) * np.sqrt(basis.spectrum)
    eigenvalues, vectors = np.linalg.eigh(scaled.T @ scaled)
    alpha = noise**2 * np.logspace(-3, 4, 57)
    ratios = np.maximum(eigenvalues, 0) / alpha[:, None]
    leverage = 1 / (1 + ratios) @ (basis(x) * np.sqrt(basis.spectrum) @ vectors) ** 2 / alpha
    log_det = np.log1p(ratios).sum(axis=1)
    root = tm.bounds.abbasi_yadkori_root(log_det, alpha=alpha, noise=noise, norm=1.0, delta=DELTA)
    return float((root * np.sqrt(leverage)).min())


class Run(NamedTuple):
    """A closed-loop run: states after each step (T, 2), and each step's CPU seconds."""

    x: Array
    seconds: Array


def drive(rig: Rig, controller: Any, x: Array, seed: int, steps: range) -> Run:
    """Each step's noise depends on the seed and its number alone, so that peers share it."""
    states, seconds = [], []
    for step in steps:
        started = time.process_time()
        u = controller.make_step(x[:, None])
        seconds.append(time.process_time() - started)
        x = rig.step(x, u, np.random.default_rng([seed, step]))
        states.append(x)
    return Run(np.array(states), np.array(seconds))


def tube_exits(rig: Rig, controller: tm.LearningMPC, rng: np.random.Generator) -> list[bool]:
    """Follow some of the certified plans to their ends on the true plant: did each one leave?"""
    exits = []
    for step in [step for step in controller.history if step.certified][:200:10]:
        plan, tube, x, left = step.plan, step.tube, step.plan.x[0], False
        for k, gain in enumerate(tube.gains):
            x = rig.step(x, plan.u[k] + gain @ (x - plan.x[k]), rng)
            left |= (np.abs(x - plan.x[k + 1]) > tube.x[k + 1]).any()
        exits.append(left)
    return exits


def true_model_peer(rig: Rig, step: tm.Step) -> Any:
    """do-mpc on the true model, with each stage's limits tightened by this step's noise margins."""
    mpc, ones = rig.mpc(true=True), np.ones(step.tube.x[1:].shape)
    margins = step.tube.sources.what_if(ones, 0 * ones)
    for k in range(rig.horizon):
        # The next p is beyond the input's reach, so a limit on it could only make do-mpc fail.
        room = np.where([k == 1, False, False], np.inf, rig.limits - margins[k])
        mpc.ub_opt_x["_u", k, 0], mpc.lb_opt_x["_u", k, 0] = room[2], -room[2]
        if k:
            mpc.ub_opt_x["_x", k, 0, -1], mpc.lb_opt_x["_x", k, 0, -1] = room[:2], -room[:2]
    return mpc


def control_run(rig: Rig, seed: int, steps: int, *, compare: bool) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    controller = rig.controller().fit(*rig.log(rng))
    run = drive(rig, controller, np.zeros(2), seed, range(steps))
    result = {
        "certified": np.mean([step.certified for step in controller.history]),
        "violations": np.mean((np.abs(run.x) > rig.limits[:2]).any(axis=1)),
        "exits": np.mean(tube_exits(rig, controller, rng) or np.nan),
    }
    if compare:
        start = steps - SCORED_STEPS - SETTLING_STEPS
        peer = true_model_peer(rig, controller.history[-SCORED_STEPS // 2])
        true = drive(rig, peer, run.x[start - 1], seed, range(start, steps))
        result["cost"] = rig.cost(run.x[-SCORED_STEPS:]) / rig.cost(true.x[-SCORED_STEPS:])
        stock = drive(rig, rig.mpc(), np.zeros(2), seed, range(40))
        result["ms"], result["stock ms"] = (1e3 * np.median(r.seconds) for r in (run, stock))
    return result


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="runs of the radius, per policy")
    parser.add_argument("--seeds", type=int, default=10, help="closed-loop runs of each plant")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args(argv)

    rows = []
    for policy in ("feedback", "error", "error over radius") if options.runs else ():
        seeds = tqdm(range(options.runs), desc=policy, disable=None, leave=False)
        left, ratios = zip(*(radius_run(seed, policy) for seed in seeds), strict=True)
        rows.append([policy, f"{sum(left)} of {len(left)}", DELTA, spread(ratios)])
    header = ["inputs chosen by", "runs that left", "δ", "Abbasi-Yadkori over ours"]
    print_table("Certified radius", header, rows)

    rows = []
    for rig in tqdm(RIGS if options.seeds else (), desc="plants", disable=None, leave=False):
        seeds = range(options.seeds)
        runs = [control_run(rig, seed, options.steps, compare=True) for seed in seeds]
        worst = [rig.worst(derivative, sign) for sign in (1, -1) for derivative in (0, 2)]
        worst_runs = [control_run(bad, seed, 200, compare=False) for seed, bad in enumerate(worst)]
        for name, results in (rig.name, runs), (f"{rig.name}, worst g", worst_runs):
            columns = {key: np.array([run[key] for run in results]) for key in results[0]}
            row = [name, ", ".join(rig.inputs)]
            row += [
                spread(columns["certified"]),
                columns["violations"].mean(),
                columns["exits"].mean(),
            ]
            if "cost" in columns:
                row += [spread(columns[key]) for key in ("cost", "ms")]
                row.append(spread(columns["stock ms"] / columns["ms"]))
            rows.append(row + [None] * (8 - len(row)))
    header = ["plant", "inputs of g", "share certified", "steps over a limit", "plans left"]
    header += ["cost over the true model's", "median step, ms", "stock do-mpc's over ours"]
    print_table(f"Certified control, risk {DELTA} a plan", header, rows)


if __name__ == "__main__":
    main()
