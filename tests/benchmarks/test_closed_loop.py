import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks import closed_loop
from benchmarks.loop import WARM_UP, simulate
from benchmarks.plants import PLANTS


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_the_true_model_steps_as_the_plant_does_and_the_wrong_one_does_not(plant):
    x, u = plant.x0 + 0.05, plant.input_bounds.mean(axis=0)

    def step(model):
        def rhs(t, state):
            values = np.zeros(model.n_tvp), list(plant.parameters.values())
            return model._rhs_fun(state, u, [], *values, []).full().ravel()

        if plant.discrete:
            return rhs(0, x)
        return solve_ivp(rhs, (0, plant.t_step), x, rtol=1e-10, atol=1e-10).y[:, -1]

    np.testing.assert_allclose(plant.step(x, u), step(plant.model(true=True)), rtol=1e-4, atol=1e-6)
    assert np.abs(plant.step(x, u) - step(plant.model())).max() > 1e-3


def test_a_run_counts_violations_and_failed_steps():
    class Heater:
        solver_stats, moves = {"success": True}, iter([np.nan, 2.0, *[1.0] * WARM_UP])

        def make_step(self, x):
            return np.array([[next(self.moves)]])

    oven = PLANTS["oven"]
    run = simulate(oven, Heater(), steps=WARM_UP + 3, seed=0, clock=time.process_time)
    assert run.failures == 3, "NaN, an input out of bounds, and an exception"
    assert WARM_UP - 5 < run.violations < WARM_UP + 3


def test_backing_off_keeps_a_noisy_state_inside():
    oven = replace(PLANTS["oven"], horizon=3)
    plain, careful = (
        simulate(oven, oven.mpc(true=True, back_off=sigmas), steps=40, seed=0, clock=time.time)
        for sigmas in (0, 4)
    )
    assert plain.violations > careful.violations == 0


def test_the_command_prints_each_table(capsys):
    closed_loop.main(
        ["--plants", "cart", "--steps", "90", "--controllers", "trig-mpc", "offset-free"]
    )
    printed = capsys.readouterr().out
    assert printed.count("###") == 5
    assert "Error" not in printed
