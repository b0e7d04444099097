"""Closed loops that worker processes can import."""

import casadi as ca
import do_mpc
import numpy as np

import trig_mpc as tm


def scalar_model(leak=0.0):
    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x"), model.set_variable("_u", "u")
    model.set_rhs("x", x + u + leak * ca.cos(x))
    model.setup()
    return model


def stock(rng=None):
    """It puts the next x on its limit, so it breaks the limit whenever the noise is positive."""
    model = scalar_model()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = 3, 1.0
    mpc.settings.supress_ipopt_output()
    cost = (model.x["x"] - 2) ** 2
    mpc.set_objective(lterm=cost, mterm=cost)
    mpc.set_rterm(u=1e-6)
    mpc.bounds["upper", "_x", "x"] = 1.0
    mpc.set_nl_cons("push", model.u["u"] ** 2, ub=25.0)
    mpc.setup()
    return mpc


def certified(rng):
    tube = tm.Certified(noise=0.02, norm=0.3)
    learner = tm.TrigRidge(basis=tm.TrigBasis.for_domain([(-2, 2)], 8, 4.0), tube=tube)
    X = rng.uniform(-2, 2, (200, 1))
    learner.fit(X, 0.05 + 0.02 * rng.normal(size=200))
    return tm.LearningMPC(stock(), inputs=["x"], learner=learner)


def exact(rng):
    return np.add


def biased(rng):
    return lambda x, u: x + u + 0.05


def simulator(rng):
    simulator = do_mpc.simulator.Simulator(scalar_model(rng.uniform(0, 0.1)))
    simulator.settings.t_step = 1.0
    simulator.setup()
    return simulator
