"""A small cart, whose do-mpc controller can be built in every way that do-mpc offers."""

import casadi as ca
import do_mpc
import numpy as np

STEP, HORIZON, TOP_SPEED, MOST_FORCE = 0.1, 12, 0.8, 3.0


def reference(t):
    return 1.5 * np.tanh(2 * np.sin(0.9 * t))


def drag(p, v):
    return -0.9 * v * np.abs(v) - 0.5 * np.sin(1.5 * p)


def no_error(p, v):
    return 0.0


def plant(x, u, error=drag, discrete=True):
    """The true next state."""
    x, u = np.ravel(x), np.ravel(u)[0]

    def rate(x):
        return np.array([x[1], u - 0.2 * x[1] + error(*x)])

    if discrete:
        return x + STEP * rate(x)
    h = STEP / 4
    for _ in range(4):
        a = rate(x)
        b = rate(x + h / 2 * a)
        c = rate(x + h / 2 * b)
        x = x + h / 6 * (a + 2 * b + 2 * c + rate(x + h * c))
    return x


def cart(
    kind="discrete",
    symbols="SX",
    *,
    algebraic=False,
    vector=False,
    integer=False,
    scenarios=None,
    gust=None,
    limit="bounds",
    target=reference,
    settings=(),
    before=None,
    custom=None,
):
    """The controller, set up. `before` edits it ahead of `prepare_nlp`, and `custom` after."""
    model = do_mpc.model.Model(kind, symbols)
    if vector:
        q = model.set_variable("_x", "q", (2, 1))
        p, v = q[0], q[1]
    else:
        p, v = model.set_variable("_x", "p"), model.set_variable("_x", "v")
    force = model.set_variable("_u", "u", input_type_integer=integer)
    model.set_variable("_tvp", "ref")
    if gust:
        model.set_variable("_tvp", "wind")
    if scenarios:
        force = force * model.set_variable("_p", "gain")
    net = force - 0.2 * v
    if algebraic:
        z = model.set_variable("_z", "net")
        model.set_alg("balance", z + 0.1 * z**3 - net - 0.1 * net**3)
        net = z
    model.set_expression("energy", v**2 / 2)
    rates = ca.vertcat(v, net)
    right = rates if kind == "continuous" else ca.vertcat(p, v) + STEP * rates
    for name, row in [("q", right)] if vector else [("p", right[0]), ("v", right[1])]:
        model.set_rhs(name, row)
    model.setup()

    mpc = do_mpc.controller.MPC(model)
    if not integer:
        mpc.settings.supress_ipopt_output()
    mpc.set_param(**{"n_horizon": HORIZON, "t_step": STEP, **dict(settings)})
    p, v = ca.vertsplit(model.x.cat)
    cost = (p - model.tvp["ref"]) ** 2 + 0.02 * v**2
    mpc.set_objective(lterm=cost + 0.002 * model.u["u"] ** 2, mterm=cost)
    mpc.set_rterm(u=0.005)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -MOST_FORCE, MOST_FORCE
    if limit == "bounds":
        name, top = ("q", np.array([np.inf, TOP_SPEED])) if vector else ("v", TOP_SPEED)
        mpc.bounds["lower", "_x", name], mpc.bounds["upper", "_x", name] = -top, top
    elif limit:
        soft = {"soft_constraint": limit == "soft", "penalty_term_cons": 100}
        mpc.set_nl_cons("speed", v**2, TOP_SPEED**2, **soft)
    if scenarios:
        mpc.set_uncertainty_values(gain=scenarios)
    mpc.set_tvp_fun(_preview(mpc, [target, gust] if gust else [target]))
    if before:
        before(mpc)
    mpc.prepare_nlp()
    if custom:
        custom(mpc)
    mpc.create_nlp()
    mpc.set_initial_guess()
    return mpc


def _preview(mpc, signals):
    template, ahead = mpc.get_tvp_template(), STEP * np.arange(mpc.settings.n_horizon + 1)

    def tvp_fun(t):
        times = np.ravel(t)[0] + ahead
        template.master = ca.DM(np.column_stack([f(times) for f in signals]).ravel())
        return template

    return tvp_fun


def run(controller, steps, x=(0.0, 0.0), error=drag, noise=0.0, seed=0):
    """Close the loop. Returns the states (steps + 1, 2) and inputs (steps, 1)."""
    rng, discrete = np.random.default_rng(seed), controller.model.model_type == "discrete"
    states, inputs = [np.array(x, dtype=float)], []
    for _ in range(steps):
        inputs.append(controller.make_step(states[-1][:, None]).ravel())
        following = plant(states[-1], inputs[-1], error, discrete)
        states.append(following + noise * np.array([0.0, rng.standard_normal()]))
    return np.array(states), np.array(inputs)


def prediction_errors(controller, states):
    """How far each plan's next state was from the real one."""
    planned = np.array([step.plan.x[1] for step in controller.history])
    return np.abs(planned[-len(states) + 1 :] - states[1:]).max(axis=1)


def is_safe(u):
    return bool(np.isfinite(u).all() and (np.abs(u) <= MOST_FORCE).all())
