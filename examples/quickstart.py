"""One line makes a do-mpc controller learn its model's error, keep its limits, and step faster.

A cart follows a target that keeps crossing a wall at 1 m. The controller's model knows nothing
of the track's slope or of dry friction. Saves quickstart.png in the current folder.
"""

import time
import warnings

import casadi as ca
import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import trig_mpc as tm

warnings.filterwarnings("ignore", module="do_mpc|casadi")  # their notices of optional parts
import do_mpc  # noqa: E402

T_STEP, HORIZON, STEPS, WARM_UP, WALL = 0.1, 20, 400, 80, 1.0


def target(t):
    angle = 2 * np.pi * t / 7
    return 0.1 + 1.08 * np.tanh(1.5 * np.sin(angle) + 0.5 * np.sin(np.e * angle))


def stage_cost(position, force, target):
    return (position - target) ** 2 + 1e-4 * force**2


def cart(true):
    model = do_mpc.model.Model("continuous")
    position, speed = model.set_variable("_x", "position"), model.set_variable("_x", "speed")
    acceleration = model.set_variable("_u", "force") - position - 0.3 * speed
    if true:
        acceleration += 2 * ca.sin(3 * position) + 1.5 * position**2 - 0.8 * ca.tanh(3 * speed)
    model.set_variable("_tvp", "target")
    model.set_rhs("position", speed)
    model.set_rhs("speed", acceleration)
    model.setup()
    return model


def make_mpc(model):
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = HORIZON, T_STEP
    mpc.settings.supress_ipopt_output()
    position, goal = model.x["position"], model.tvp["target"]
    mpc.set_objective(stage_cost(position, 0, goal), stage_cost(position, model.u["force"], goal))
    mpc.set_rterm(force=1e-3)
    mpc.bounds["lower", "_x", "position"], mpc.bounds["upper", "_x", "position"] = -1.5, WALL
    mpc.bounds["lower", "_x", "speed"], mpc.bounds["upper", "_x", "speed"] = -3, 3
    mpc.bounds["lower", "_u", "force"], mpc.bounds["upper", "_u", "force"] = -8, 8
    preview = mpc.get_tvp_template()

    def tvp_fun(t):  # one assignment: filling the template stage by stage takes a millisecond
        preview.master = ca.DM(target(t + T_STEP * np.arange(HORIZON + 1)))
        return preview

    mpc.set_tvp_fun(tvp_fun)
    mpc.setup()
    mpc.set_initial_guess()
    return mpc


def run(name, controller):
    """Close the loop on the true cart. Returns its positions and a line of the table."""
    simulator = do_mpc.simulator.Simulator(cart(true=True))
    simulator.settings.t_step = T_STEP
    simulator.set_tvp_fun(lambda t: simulator.get_tvp_template())
    simulator.setup()
    x, seconds = np.zeros((2, 1)), []
    for _ in trange(STEPS, desc=name, leave=False):
        start = time.perf_counter()
        u = controller.make_step(x)
        seconds.append(time.perf_counter() - start)
        x = simulator.make_step(u)
    position, force = simulator.data["_x", "position"], simulator.data["_u"]
    cost = stage_cost(position, force, target(simulator.data["_time"]))[WARM_UP:].sum()
    over = (position > WALL + 1e-6).sum()
    return position, f"{name:<20}{cost:>8.3f}{over:>21}{1e3 * np.median(seconds):>12.2f} ms"


controller = tm.LearningMPC(make_mpc(cart(true=False)))  # the one line

stock, stock_line = run("do-mpc, wrong model", make_mpc(cart(true=False)))
_, our_line = run("trig-mpc", controller)
_, true_line = run("do-mpc, true model", make_mpc(cart(true=True)))
print(f"{STEPS} steps; the cost counts from step {WARM_UP}")
print(f"{'':<20}{'cost':>8}{'steps past the wall':>21}{'median step':>15}")
print(stock_line, our_line, true_line, "", controller.report(), sep="\n")

figure, panels = plt.subplot_mosaic("AA;BC;DD", figsize=(8, 6), layout="constrained")
axes = [panels[key] for key in "ABC"]
for ax in axes:
    ax.plot(T_STEP * np.arange(STEPS), stock, color="0.65", label="do-mpc, wrong model")
tm.plotting.plot_run(
    controller, ["position"] * 3, references={"position": "target"}, label="trig-mpc", axes=axes
)
panels["B"].set(xlim=(0, 3.2), ylim=(0.88, 1.08), ylabel="first time at the wall", xlabel="")
panels["C"].set(xlim=(35.6, 37.8), ylim=(0.94, 1.03), ylabel="last time", xlabel="")
tm.plotting.plot_errors(controller, name="speed", ax=panels["D"])
figure.savefig("quickstart.png", dpi=110)
print("\nSaved quickstart.png")
