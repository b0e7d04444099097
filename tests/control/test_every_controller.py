"""Whatever do-mpc can set up is wrapped faithfully, or refused."""

import casadi as ca
import do_mpc
import numpy as np
import pytest

import trig_mpc as tm
from tests.control import rigs
from tests.control.rigs import cart, run


def scaled(mpc):
    mpc.scaling["_x", "p"], mpc.scaling["_x", "v"], mpc.scaling["_u", "u"] = 20.0, 0.05, 4.0


def terminal(mpc):
    mpc.terminal_bounds["lower", "v"], mpc.terminal_bounds["upper", "v"] = -0.1, 0.1


def heavy_terminal_cost(mpc):
    mpc.set_objective(lterm=mpc.lterm, mterm=1e7 * mpc.model.x["v"] ** 2)


def heavy_penalty(mpc):
    # With this penalty, IPOPT's defaults stop up to 0.01 from the minimum.
    precise = {"nlp_scaling_method": "none", "tol": 1e-13, "bound_relax_factor": 0.0}
    mpc.settings.nlpsol_opts |= {f"ipopt.{name}": value for name, value in precise.items()}
    mpc.set_nl_cons("far", mpc.model.x["p"], 1.2, soft_constraint=True, penalty_term_cons=1e7)


def own_rterm(mpc):
    change = mpc.model.u["u"] - mpc.u_prev["u"]
    mpc.set_rterm(rterm=0.01 * change**2 + 0.002 * change**4)


def bounded_algebraic(mpc):
    mpc.bounds["lower", "_z", "net"], mpc.bounds["upper", "_z", "net"] = -1.5, 1.5
    mpc.scaling["_z", "net"] = 2.0


def rate_limit(mpc):
    previous = mpc.opt_p["_u_prev"]
    for k in range(rigs.HORIZON):
        mpc.nlp_cons.append(mpc.opt_x["_u", k, 0] - previous)
        mpc.nlp_cons_lb.append(np.array([-1.0]))
        mpc.nlp_cons_ub.append(np.array([1.0]))
        previous = mpc.opt_x["_u", k, 0]


def blocked_tail_and_extra_cost(mpc):
    mpc.nlp_cons.append(mpc.opt_x["_u", -1, 0] - mpc.opt_x["_u", -2, 0])
    mpc.nlp_cons_lb.append(np.zeros(1))
    mpc.nlp_cons_ub.append(np.zeros(1))
    mpc.nlp_obj += 0.3 * ca.sumsqr(mpc.opt_x["_x", 4, 0, -1])


ROBUST = {"scenarios": [1.0, 0.9, 1.1], "settings": {"n_robust": 1}}
CONTINUOUS = {"kind": "continuous"}
AT_POINTS = {"nl_cons_check_colloc_points": True}
VARIANTS = {
    "discrete": {},
    "continuous": CONTINUOUS,
    "discrete MX": {"symbols": "MX"},
    "continuous MX, algebraic": CONTINUOUS | {"symbols": "MX", "algebraic": True},
    "vector": CONTINUOUS | {"vector": True},
    "scaled": CONTINUOUS | {"before": scaled},
    "discrete algebraic": {"algebraic": True, "before": bounded_algebraic},
    "finite elements": CONTINUOUS | {"settings": {"collocation_ni": 3, "collocation_deg": 3}},
    "legendre": CONTINUOUS | {"settings": {"collocation_type": "legendre", "collocation_ni": 2}},
    "nodes only": CONTINUOUS | {"settings": {"cons_check_colloc_points": False}},
    "multi-stage": ROBUST,
    "multi-stage, deep": CONTINUOUS | {"scenarios": [1.0, 0.9], "settings": {"n_robust": 2}},
    "open loop": {"scenarios": [1.0, 0.95], "settings": {"n_robust": 1, "open_loop": True}},
    "parameter": {"scenarios": [1.0, 0.5]},
    "hard nl_cons": {"limit": "hard"},
    "soft nl_cons": {"limit": "soft"},
    "single slack": {"limit": "soft", "settings": {"nl_cons_single_slack": True}},
    "nl_cons at points": CONTINUOUS | {"limit": "hard", "settings": AT_POINTS},
    "terminal bounds": {"before": terminal},
    "heavy terminal cost": {"before": heavy_terminal_cost},
    "heavy penalty": {"before": heavy_penalty},
    "custom rterm": {"before": own_rterm},
    "custom inequalities": {"custom": rate_limit},
    "custom equality and cost": CONTINUOUS | {"custom": blocked_tail_and_extra_cost},
    "no limits": {"limit": None},
    "two stages": {"settings": {"n_horizon": 2}},
    "solver options": {"settings": {"nlpsol_opts": {"ipopt": {"print_level": 0, "tol": 1e-10}}}},
}
each_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def own_next_state(mpc):
    """A plant for which the controller's model is exactly right."""
    return mpc.opt_x_num_unscaled["_x", 1, 0, -1].full()


@each_variant
def test_inputs_match_stock_when_the_model_is_right(options):
    mpc, x = cart(**options), np.zeros((2, 1))
    controller = tm.LearningMPC(mpc, tube=None)
    for _ in range(25):
        ours, stock = controller.make_step(x), mpc.make_step(x)
        assert mpc.solver_stats["success"]
        np.testing.assert_allclose(ours, stock, atol=3e-4)
        x = controller.last.plan.x[1][:, None]
        np.testing.assert_allclose(x, own_next_state(mpc), atol=1e-4)


@each_variant
def test_learning_lowers_the_prediction_error_and_keeps_the_limit(options):
    controller, frozen = tm.LearningMPC(cart(**options)), tm.LearningMPC(cart(**options), tube=None)
    frozen.learning = False
    (states, inputs), (plain, _) = run(controller, 100), run(frozen, 40)
    learned = rigs.prediction_errors(controller, states)[60:].mean()
    assert learned < 0.2 * rigs.prediction_errors(frozen, plain).mean()
    assert rigs.is_safe(inputs)
    assert sum(step.solver in ("active-set", "piqp") for step in controller.history) >= 95
    if options.get("limit", True):
        assert (np.abs(states[:, 1]) > rigs.TOP_SPEED + 1e-6).mean() <= 0.05


@pytest.mark.parametrize("kind", ["discrete", "continuous"])
def test_margins_vanish_within_30_steps_when_the_model_is_right(kind):
    mpc, x = cart(kind), np.zeros((2, 1))
    controller = tm.LearningMPC(mpc)
    for step in range(60):
        mpc.u0 = controller.u0.cat
        ours, stock = controller.make_step(x), mpc.make_step(x)
        if step >= 30:
            np.testing.assert_allclose(ours, stock, atol=3e-4)
        x = controller.last.plan.x[1][:, None]


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("options", [{}, {"limit": "hard", "settings": AT_POINTS}])
def test_an_active_limit_is_reached_and_kept_for_either_sign_of_the_error(sign, options):
    """Collocation points follow the wrong model, and would hold the state back if not shifted."""
    controller = tm.LearningMPC(cart("continuous", target=lambda t: 2 * t + 3, **options))
    states, _ = run(controller, 90, error=lambda p, v: sign * (1.0 + 0.5 * v * v))
    assert states[60:, 1].max() <= rigs.TOP_SPEED + 1e-6
    assert states[60:, 1].mean() > rigs.TOP_SPEED - 2e-3


def test_integer_inputs_stay_whole_and_reach_their_bounds(capfd):
    def build():
        return cart(integer=True, limit=None, settings={"n_horizon": 4})

    controller = tm.LearningMPC(build())
    states, inputs = run(controller, 40, x=(-3.0, 0.0))
    assert np.array_equal(inputs, np.rint(inputs))
    assert inputs.max() == rigs.MOST_FORCE
    assert {step.solver for step in controller.history} == {"bonmin"}
    errors = np.abs(rigs.STEP * rigs.drag(*states[25:-1].T))
    assert rigs.prediction_errors(controller, states)[25:].mean() < 0.5 * errors.mean()
    assert capfd.readouterr().out == ""


def test_matrix_variables_are_named_and_learned_by_entry():
    model = do_mpc.model.Model("discrete")
    state, u = model.set_variable("_x", "M", (2, 2)), model.set_variable("_u", "U", (2, 2))
    model.set_rhs("M", 0.9 * state + u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=5, t_step=1.0)
    cost = ca.sumsqr(model.x["M"] - ca.DM([[1, 2], [3, 4]]))
    mpc.set_objective(lterm=cost, mterm=cost)
    mpc.set_rterm(U=5.0)
    mpc.setup()
    controller = tm.LearningMPC(mpc, inputs=["M"], outputs=["M[0,1]"])
    assert controller.input_names == ("M[0,0]", "M[1,0]", "M[0,1]", "M[1,1]")
    x = np.zeros(4)
    for _ in range(50):
        x = 0.9 * x + controller.make_step(x).ravel() + [0, 0, 0.3 * np.cos(x[1]), 0]
    np.testing.assert_allclose(x, [1, 3, 2, 4], atol=5e-3)


def test_a_table_lookup_in_an_mx_model_is_wrapped():
    grid = np.linspace(-3, 3, 13)
    table = ca.interpolant("spring", "bspline", [grid], np.tanh(grid))
    model = do_mpc.model.Model("continuous", "MX")
    x, u = model.set_variable("_x", "x"), model.set_variable("_u", "u")
    model.set_rhs("x", u - table(x))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=8, t_step=0.2)
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(lterm=(model.x["x"] - 1) ** 2, mterm=(model.x["x"] - 1) ** 2)
    mpc.set_rterm(u=0.1)
    mpc.setup()
    mpc.set_initial_guess()
    controller, state = tm.LearningMPC(mpc), np.zeros(1)
    for _ in range(5):
        np.testing.assert_allclose(controller.make_step(state), mpc.make_step(state), atol=1e-5)
        state = controller.last.plan.x[1]


def test_an_error_that_depends_on_a_measured_disturbance_is_learned():
    def wind(t):
        return np.sin(2.3 * t) + np.cos(3.7 * t)

    errors = {}
    for inputs in (["v", "wind"], ["v"]):
        controller, x, missed = tm.LearningMPC(cart(gust=wind), inputs=inputs), np.zeros(2), []
        for step in range(90):
            push = 0.6 * np.tanh(wind(step * rigs.STEP))
            x = rigs.plant(x, controller.make_step(x), lambda p, v, push=push: push)
            missed.append(np.abs(x - controller.last.plan.x[1]).max())
        errors[len(inputs)] = np.mean(missed[50:])
    assert errors[2] < 0.1 * errors[1]


def test_the_parameter_spread_is_not_counted_twice():
    """The plant is the strong scenario, so no scenario may become stronger than it."""
    controller = tm.LearningMPC(cart(scenarios=[1.0, 0.7, 1.3], settings={"n_robust": 1}))
    x = np.zeros(2)
    for _ in range(73):
        start, u = x, controller.make_step(x)
        x = rigs.plant(x, 1.3 * u, rigs.no_error)
    speeds = controller.data.prediction(("_x", "v"))[0, 1]
    gains = (speeds - rigs.plant(start, 0, rigs.no_error)[1]) / (rigs.STEP * u.item())
    np.testing.assert_allclose(gains, [1.3, 0.7, 1.3], atol=0.05)


@pytest.mark.parametrize("owner", ["controller", "mpc"])
def test_bounds_changed_while_running_hold(owner):
    mpc = cart(before=scaled)
    controller = tm.LearningMPC(mpc)
    states, _ = run(controller, 70)
    bounds = (controller if owner == "controller" else mpc).bounds
    bounds["upper", "_x", "v"], bounds["upper", "_u", "u"] = 0.4, 2.0
    bounds["lower", "_x", "p"] = -0.5
    states, inputs = run(controller, 140, x=states[-1])
    assert inputs.max() <= 2.0
    assert 0.38 < states[30:, 1].max() < 0.402
    assert -0.502 < states[30:, 0].min() < -0.45


def test_the_users_solver_options_reach_the_fallback(capfd):
    options = {"ipopt.print_level": 5, "ipopt.max_iter": 1}
    controller = tm.LearningMPC(cart(settings={"nlpsol_opts": options}))
    controller.make_step([0.0, 0.0])
    assert "Maximum Number of Iterations Exceeded" in capfd.readouterr().out


def test_an_mpc_that_was_not_silenced_prints_nothing(capfd):
    run(tm.LearningMPC(cart(settings={"nlpsol_opts": {}})), 15, x=(0.0, 2.0))
    assert capfd.readouterr() == ("", "")


def test_the_users_mpc_is_left_as_it_was():
    mpc = cart()
    options = dict(mpc.settings.nlpsol_opts)
    run(tm.LearningMPC(mpc), 20)
    assert mpc.settings.nlpsol_opts == options
    assert np.array_equal(run(mpc, 5)[1], run(cart(), 5)[1])


def test_changed_dynamics_rows_are_refused():
    def prepend(mpc):
        mpc.nlp_cons.insert(0, mpc.opt_x["_u", 0, 0])
        mpc.nlp_cons_lb.insert(0, np.array([-1.0]))
        mpc.nlp_cons_ub.insert(0, np.array([1.0]))

    with pytest.raises(ValueError, match="append custom constraints"):
        tm.LearningMPC(cart(custom=prepend))


def test_an_overridden_step_is_refused():
    mpc = cart()
    mpc.make_step = lambda x: 2 * type(mpc).make_step(mpc, x)
    with pytest.raises(ValueError, match="overrides make_step"):
        tm.LearningMPC(mpc)


def test_settings_changed_after_setup_are_refused():
    mpc = cart()
    mpc.settings.n_horizon = 5
    with pytest.raises(ValueError, match=r"before mpc\.setup"):
        tm.LearningMPC(mpc)
