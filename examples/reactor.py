"""A cooled reactor whose kinetics and heat transfer differ from the controller's model.

The target asks for more product than the temperature limit allows. Saves reactor.png.
"""

import warnings

import casadi as ca
import numpy as np

import trig_mpc as tm

warnings.filterwarnings("ignore", module="do_mpc|casadi")  # their notices of optional parts
import do_mpc  # noqa: E402

T_STEP, HORIZON, STEPS, HOTTEST = 0.05, 15, 300, 335  # minutes and kelvin


def reactor(activation, transfer):
    model = do_mpc.model.Model("continuous")
    reactant, temperature = model.set_variable("_x", "reactant"), model.set_variable("_x", "T")
    coolant = model.set_variable("_u", "coolant")
    model.set_variable("_tvp", "target")
    rate = ca.exp(activation * (1 / 350 - 1 / temperature)) * reactant
    model.set_rhs("reactant", 1 - reactant - rate)
    model.set_rhs("T", 350 - temperature + 209 * rate + transfer * (coolant - temperature))
    model.setup()
    return model


def make_mpc(model):
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = HORIZON, T_STEP
    mpc.settings.supress_ipopt_output()
    error = 1e3 * (model.x["reactant"] - model.tvp["target"]) ** 2
    mpc.set_objective(error, error)
    mpc.set_rterm(coolant=10)
    mpc.bounds["upper", "_x", "T"] = HOTTEST
    mpc.bounds["lower", "_u", "coolant"], mpc.bounds["upper", "_u", "coolant"] = 270, 330
    mpc.scaling["_x", "T"] = mpc.scaling["_u", "coolant"] = 100
    preview = mpc.get_tvp_template()

    def tvp_fun(t):
        preview.master = ca.DM(0.83 + 0.08 * np.sin(1.2 * (t + T_STEP * np.arange(HORIZON + 1))))
        return preview

    mpc.set_tvp_fun(tvp_fun)
    mpc.setup()
    mpc.x0, mpc.u0 = np.array([0.85, 326]), 300
    mpc.set_initial_guess()
    return mpc


def run(name, controller):
    simulator = do_mpc.simulator.Simulator(reactor(activation=8200, transfer=1.9))
    simulator.settings.t_step = T_STEP
    simulator.set_tvp_fun(lambda t: simulator.get_tvp_template())
    simulator.setup()
    simulator.x0 = x = np.array([0.85, 326])
    for _ in range(STEPS):
        x = simulator.make_step(controller.make_step(x))
    data = controller.data
    error = np.sqrt(np.mean((data["_x", "reactant"] - data["_tvp", "target"])[80:] ** 2))
    over = (data["_x", "T"] > HOTTEST + 1e-6).sum()
    print(f"{name:<9} tracking error {error:.4f} mol/l, {over} steps above {HOTTEST} K")


wrong = reactor(activation=8750, transfer=2.1)
controller = tm.LearningMPC(make_mpc(wrong))
run("do-mpc", make_mpc(wrong))
run("trig-mpc", controller)

axes = tm.plotting.plot_run(controller, references={"reactant": "target"})
axes[0].figure.savefig("reactor.png", dpi=110)
print("Saved reactor.png")
