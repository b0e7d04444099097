"""A plain do-mpc MPC with a `LearnedTerm`, from a cold start, on the main example's cart."""

import argparse
import time
from dataclasses import replace

import numpy as np

import trig_mpc as tm
from trig_mpc._arrays import Array

from .loop import WARM_UP, simulate
from .plants import PLANTS, Plant
from .plants.plant import do_mpc
from .tables import print_table, spread


class WiredMPC:
    """The cart's controller, with a learned force that depends on its position and speed."""

    def __init__(self, cart: Plant, n_features: int) -> None:
        model = do_mpc.model.Model("continuous")
        v = cart.variables(model)
        domain = [(state.low, state.high) for state in cart.states.values()]
        learner = tm.TrigRidge(domain, n_features=n_features)
        self.term = tm.LearnedTerm(model, learner, [v.position, v.speed])
        speed, acceleration = cart.rates(v, False)
        model.set_rhs("position", speed)
        model.set_rhs("speed", acceleration + self.term.value)
        model.setup()
        self.mpc = cart.configure(model)
        self.term.connect(self.mpc)
        self.mpc.setup()
        cart.start(self.mpc)

    def make_step(self, x: Array) -> Array:
        """Learn from the last move, and solve."""
        if self.mpc.t0 > 0:
            self.term.learn(self.mpc, x)
        u = self.mpc.make_step(x)
        self.solver_stats = self.mpc.solver_stats
        return u


def main(argv: list[str] | None = None) -> None:
    """Print the cost and the step time beside those of do-mpc with the true model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", type=int, default=[32, 128])
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args(argv)
    carts = [replace(PLANTS["cart"], shift=37 * seed) for seed in range(options.seeds)]

    def runs(build):
        settings = {"steps": options.steps, "seed": 0, "clock": time.process_time}
        return [simulate(cart, build(cart), **settings) for cart in carts]

    true, rows = runs(lambda cart: cart.mpc(true=True)), []
    for n_features in options.features:
        ours = runs(lambda cart, n=n_features: WiredMPC(cart, n))
        pairs = list(zip(ours, true, strict=True))
        rows.append([
            n_features,
            spread([a.cost / b.cost for a, b in pairs]),
            f"{sum(run.violations for run in ours) / (len(ours) * options.steps):.1%}",
            sum(run.statuses["unsolved"] for run in ours),
            spread([1e3 * np.median(run.step_times) for run in ours]),
            spread([np.median(a.step_times) / np.median(b.step_times) for a, b in pairs]),
        ])  # fmt: skip
    header = ["features", "cost / true model's", "over a limit", "unsolved", "median step, ms"]
    title = f"LearnedTerm in a plain MPC, with the cost counted after step {WARM_UP}"
    print_table(title, [*header, "step / true model's"], rows)


if __name__ == "__main__":
    main()
