"""A car that understeers and meets air drag, with an `nl_cons` that keeps its nose in the lane.

`inputs` and `outputs` say where the error lies, so that less data are needed. Saves vehicle.png.
"""

import warnings

import casadi as ca
import matplotlib.pyplot as plt
import numpy as np

import trig_mpc as tm

warnings.filterwarnings("ignore", module="do_mpc|casadi")  # their notices of optional parts
import do_mpc  # noqa: E402

T_STEP, HORIZON, STEPS, LANE = 0.05, 25, 300, 1.6


def drive(x, u, true):
    """The next offset, heading and speed, for a steering angle and a throttle."""
    yaw_rate, acceleration = x[2] * np.tan(u[0]) / 2.7, u[1]
    if true:
        yaw_rate, acceleration = yaw_rate / (1 + (x[2] / 18) ** 2), u[1] - 0.004 * x[2] ** 2
    return [
        x[0] + T_STEP * x[2] * np.sin(x[1]),
        x[1] + T_STEP * yaw_rate,
        x[2] + T_STEP * acceleration,
    ]


def nose(x):
    return x[0] + 3.5 * np.sin(x[1])


def make_mpc():
    model, states = do_mpc.model.Model("discrete"), ["offset", "heading", "speed"]
    x = [model.set_variable("_x", name) for name in states]
    u = [model.set_variable("_u", name) for name in ("steering", "throttle")]
    line, pace = (model.set_variable("_tvp", name) for name in ("line", "pace"))
    for name, following in zip(states, drive(x, u, true=False), strict=True):
        model.set_rhs(name, following)
    model.setup()

    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = HORIZON, T_STEP
    mpc.settings.supress_ipopt_output()
    error = (x[0] - line) ** 2 + 0.2 * (x[2] - pace) ** 2
    mpc.set_objective(error, error)
    mpc.set_rterm(steering=20, throttle=0.05)
    mpc.set_nl_cons("nose", nose(x), ub=LANE, soft_constraint=True, penalty_term_cons=1e3)
    mpc.bounds["lower", "_u", "steering"], mpc.bounds["upper", "_u", "steering"] = -0.3, 0.3
    mpc.bounds["lower", "_u", "throttle"], mpc.bounds["upper", "_u", "throttle"] = -5, 4
    preview = mpc.get_tvp_template()

    def tvp_fun(t):
        t = t + T_STEP * np.arange(HORIZON + 1)
        preview.master = ca.vec(ca.DM([0.2 + 1.5 * np.sin(1.3 * t), 14 + 3 * np.sin(0.7 * t)]))
        return preview

    mpc.set_tvp_fun(tvp_fun)
    mpc.setup()
    mpc.x0 = np.array([0, 0, 14])
    mpc.set_initial_guess()
    return mpc


def run(name, controller):
    x = np.array([0, 0, 14])
    for _ in range(STEPS):
        x = np.array(drive(x, controller.make_step(x).ravel(), true=True))
    states, targets = controller.data["_x"], controller.data["_tvp"]
    line, pace = np.sqrt(np.mean((states[:, [0, 2]] - targets)[80:] ** 2, axis=0))
    over = (nose(states.T) > LANE + 1e-6).sum()
    print(f"{name:<9} errors {line:.3f} m and {pace:.3f} m/s, {over} steps out of the lane")


controller = tm.LearningMPC(
    make_mpc(), inputs={"speed": (8, 20), "steering": (-0.3, 0.3)}, outputs=["heading", "speed"]
)
run("do-mpc", make_mpc())
run("trig-mpc", controller)

figure, panels = plt.subplot_mosaic("AB;CC;DE", figsize=(10, 8), layout="constrained")
axes = list(panels.values())
tm.plotting.plot_run(controller, "offset", references={"offset": "line"}, axes=axes[0])
tm.plotting.plot_function(controller, "speed", "speed", ax=axes[1])
tm.plotting.plot_margins(controller, axes=axes[2:])
figure.savefig("vehicle.png", dpi=110)
print("Saved vehicle.png")
