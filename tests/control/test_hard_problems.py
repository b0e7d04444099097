"""Problems whose minimum is a vertex, or lies in a flat valley."""

from dataclasses import replace

import casadi as ca
import do_mpc
import numpy as np

import trig_mpc as tm
from benchmarks.plants import PLANTS


def efficiency(power):
    return 0.8 - 0.1 * power


def heating(true):
    """A room kept above 20 °C at the least cost, with a price that swings."""
    model = do_mpc.model.Model("discrete")
    room, power = model.set_variable("_x", "room"), model.set_variable("_u", "power")
    price = model.set_variable("_tvp", "price")
    model.set_rhs("room", room + 0.06 * (5 - room) + power * (efficiency(power) if true else 1))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=24, t_step=1.0)
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(mterm=ca.SX(0), lterm=price * power)
    mpc.set_rterm(power=0.0)
    mpc.bounds["lower", "_x", "room"], mpc.bounds["upper", "_x", "room"] = 20, 24
    mpc.bounds["lower", "_u", "power"], mpc.bounds["upper", "_u", "power"] = 0, 3
    template = mpc.get_tvp_template()

    def prices(t):
        template.master = ca.DM(1 + 0.5 * np.sin(0.26 * (t + np.arange(25))))
        return template

    mpc.set_tvp_fun(prices)
    mpc.setup()
    mpc.x0 = np.array([21.0])
    mpc.set_initial_guess()
    return mpc


def powers(controller, steps=170):
    room, chosen = np.array([[21.0]]), []
    for _ in range(steps):
        power = controller.make_step(room)
        room = room + 0.06 * (5 - room) + power * efficiency(power)
        chosen.append(power.item())
    return np.array(chosen)


def test_a_linear_cost_follows_the_curve_of_a_learned_actuator():
    ours, best = powers(tm.LearningMPC(heating(true=False))), powers(heating(true=True))
    np.testing.assert_allclose(ours[-48:], best[-48:], atol=0.05)


def test_a_flat_valley_stays_with_the_fast_solver():
    """Two inputs serve one reference, so the cost says next to nothing about the temperature."""
    plant = replace(PLANTS["reactor"], cost=lambda v: (v.b - v.target_b) ** 2, move_penalty=1e-5)
    controller, x = tm.LearningMPC(plant.mpc()), plant.x0
    misses = []
    for k in range(150):
        x = plant.step(x, controller.make_step(x).ravel())
        misses.append(x[1] - plant.reference(np.array([k + 1]))[0, 0])
    solvers = [step.solver for step in controller.history]
    assert "proximal" in solvers
    assert solvers.count("ipopt") <= 3
    assert np.abs(misses[80:]).max() < 0.005
