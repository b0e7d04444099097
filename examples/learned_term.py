"""A learned term inside your own do-mpc model, for a plain MPC that is never rebuilt.

The term is the outflow of a tank whose outlet law is unknown. Saves learned_term.png.
"""

import warnings

import numpy as np
from scipy.integrate import solve_ivp

import trig_mpc as tm

warnings.filterwarnings("ignore", module="do_mpc|casadi")  # their notices of optional parts
import do_mpc  # noqa: E402

T_STEP, AREA = 1.0, 4.0


def true_outflow(level):
    return 0.5 * np.sqrt(level) + 0.15 * np.tanh(6 * (level - 1))  # a second outlet at 1 m


model = do_mpc.model.Model("continuous")
level, inflow = model.set_variable("_x", "level"), model.set_variable("_u", "inflow")
target = model.set_variable("_tvp", "target")
outflow = tm.LearnedTerm(model, tm.TrigRidge(domain=[(0, 2)], n_features=24), inputs=level)
model.set_rhs("level", (inflow - outflow.value) / AREA)
model.setup()

mpc = do_mpc.controller.MPC(model)
mpc.settings.n_horizon, mpc.settings.t_step = 8, T_STEP
mpc.settings.supress_ipopt_output()
mpc.set_objective((level - target) ** 2, (level - target) ** 2)
mpc.set_rterm(inflow=0.01)
mpc.bounds["lower", "_u", "inflow"], mpc.bounds["upper", "_u", "inflow"] = 0, 2
preview = mpc.get_tvp_template()


def tvp_fun(t):
    preview["_tvp", :, "target"] = list(1 + 0.6 * np.sin(0.12 * (t + T_STEP * np.arange(9))))
    return preview


mpc.set_tvp_fun(tvp_fun)
outflow.connect(mpc)
mpc.setup()
mpc.x0 = x = np.array([1.0])
mpc.set_initial_guess()

for _ in range(120):
    u = mpc.make_step(x).ravel()
    x = solve_ivp(lambda t, h, u=u: (u - true_outflow(h)) / AREA, (0, T_STEP), x).y[:, -1]
    outflow.learn(mpc, x)

errors, levels = np.abs(mpc.data["_x"] - mpc.data["_tvp"]), np.linspace(0.4, 1.6, 50)
misfit = np.abs(outflow.learner.predict(levels).ravel() - true_outflow(levels)).max()
print(
    f"largest tracking error: {errors[:20].max():.4f} m at first, {errors[-50:].max():.4f} m later"
)
print(f"largest error of the learned outflow: {misfit:.4f}")

ax = tm.plotting.plot_function(outflow.learner, names=["level", "outflow"])
ax.figure.savefig("learned_term.png", dpi=110)
print("Saved learned_term.png")
