import copy

import casadi as ca
import do_mpc
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import trig_mpc as tm

T_STEP, MASS = 0.2, 2.0


def drag(speed):
    return np.tanh(2 * speed) + 0.3 * speed**2


def new_learner():
    return tm.TrigRidge(domain=[(-2, 2)], n_features=16)


def train(learner, function=drag):
    speeds = np.linspace(-2, 2, 80)
    learner.fit(speeds[:, None], function(speeds))


def build(kind="discrete", symbols="SX", with_mass=False):
    model = do_mpc.model.Model(kind, symbols)
    speed, force = model.set_variable("_x", "speed"), model.set_variable("_u", "force")
    model.set_variable("_tvp", "target")
    mass = model.set_variable("_p", "mass") if with_mass else MASS
    term = tm.LearnedTerm(model, new_learner(), speed)
    rate = (force - term.value) / mass
    model.set_rhs("speed", speed + T_STEP * rate if kind == "discrete" else rate)
    model.set_meas("seen", speed)
    model.setup()
    return model, term


def true_step(kind, x, u):
    if kind == "discrete":
        return x + T_STEP * (u - drag(x)) / MASS
    return solve_ivp(lambda t, v: (u - drag(v)) / MASS, (0, T_STEP), x, rtol=1e-9).y[:, -1]


def new_mpc(model):
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = 3, T_STEP
    mpc.settings.supress_ipopt_output()
    error = (model.x["speed"] - model.tvp["target"]) ** 2
    mpc.set_objective(error, error)
    mpc.set_rterm(force=1e-6)
    preview = mpc.get_tvp_template()

    def tvp_fun(t):
        preview.master = ca.DM(1.5 * np.sin(t + T_STEP * np.arange(4)))
        return preview

    mpc.set_tvp_fun(tvp_fun)
    return mpc


def ready(term, component):
    component.settings.t_step = T_STEP
    if not component.flags["set_tvp_fun"]:
        template = component.get_tvp_template()
        component.set_tvp_fun(lambda t: template)
    term.connect(component)
    component.setup()
    component.set_initial_guess()
    return component


@pytest.mark.parametrize("symbols", ["SX", "MX"])
@pytest.mark.parametrize("kind", ["discrete", "continuous"])
def test_mpc_learns_the_term_from_a_cold_start(kind, symbols):
    model, term = build(kind, symbols)
    mpc, x = ready(term, new_mpc(model)), np.zeros(1)
    for _ in range(90):
        x = true_step(kind, x, mpc.make_step(x).ravel())
        term.learn(mpc, x)
    speeds, samples = (part[-30:, 0] for part in term.learner.samples)
    np.testing.assert_allclose(samples, drag(speeds), atol=1e-9 if kind == "discrete" else 0.01)
    # With no term, each step would miss its target by up to T_STEP * drag / MASS = 0.17.
    assert np.abs(mpc.data["_x"] - mpc.data["_tvp"])[-30:].max() < 0.01


def test_learn_uses_the_applied_input():
    model, term = build()
    mpc, x = ready(term, new_mpc(model)), np.array([0.7])
    mpc.make_step(x)
    term.learn(mpc, true_step("discrete", x, 0.25), u_applied=[0.25])
    assert term.learner.samples[1].item() == pytest.approx(drag(0.7))


def test_two_outputs_are_separated_and_an_idle_term_teaches_nothing():
    model = do_mpc.model.Model("discrete")
    model.set_variable("_x", "speed")
    other = model.set_variable("_x", "other")
    force = model.set_variable("_u", "force")
    model.set_variable("_tvp", "target")
    term = tm.LearnedTerm(model, tm.TrigRidge([(-2, 2)], n_outputs=2, n_features=8), [other])
    model.set_rhs("speed", force + term.value[0] + other * term.value[1])
    model.set_rhs("other", 1e3 * term.value[0])
    model.setup()
    mpc = ready(term, new_mpc(model))
    mpc.make_step(np.array([0.0, 0.0]))
    term.learn(mpc, [1, 1])
    assert term.learner.n_samples == 0
    u = mpc.make_step(np.array([0.0, 2.0])).item()
    term.learn(mpc, [u + 0.1 + 2 * 0.4, 100])
    np.testing.assert_allclose(term.learner.samples[1], [[0.1, 0.4]])


def test_simulator_and_estimators_follow_the_learner_with_no_rebuild():
    model, term = build()
    mhe = do_mpc.estimator.MHE(model)
    mhe.settings.n_horizon, mhe.settings.meas_from_data = 2, True
    mhe.settings.supress_ipopt_output()
    mhe.set_default_objective(np.eye(1), np.eye(1))
    mhe.bounds["lower", "_u", "force"] = mhe.bounds["upper", "_u", "force"] = 0.5
    simulator, ekf = do_mpc.simulator.Simulator(model), do_mpc.estimator.EKF(model)
    for component in simulator, ekf, mhe:
        ready(term, component)
    u = np.array([[0.5]])
    for function in drag, np.sin:
        train(term.learner, function)

        def step(x):
            return x + T_STEP * (0.5 - term.learner.predict(x)) / MASS

        simulator.x0 = ekf.x0 = np.ones((1, 1))
        assert simulator.make_step(u).item() == pytest.approx(step(1.0))
        assert step(1.0) == pytest.approx(1 + T_STEP * (0.5 - function(1.0)) / MASS, abs=5e-3)
        ignoring_measurement = ekf.make_step(
            np.zeros((1, 1)), u, np.zeros((1, 1)), 1e12 * np.eye(1)
        )
        assert ignoring_measurement.item() == pytest.approx(step(1.0))
        estimate = mhe.make_step(np.ones((1, 1))).item()
        assert estimate == pytest.approx(step(float(mhe.opt_x_num["_x", -2, -1])), abs=1e-7)


@pytest.mark.parametrize("connect_first", [True, False])
def test_other_parameters_are_kept_in_every_scenario(connect_first):
    model, term = build(with_mass=True)
    mpc = new_mpc(model)
    mpc.settings.n_robust = 1
    calls = [lambda: term.connect(mpc), lambda: mpc.set_uncertainty_values(mass=[2.0, 3.0])]
    for call in calls if connect_first else calls[::-1]:
        call()
    mpc.setup()
    mpc.set_initial_guess()
    train(term.learner)
    mpc.make_step(np.ones(1))
    force = float(mpc.opt_x_num["_u", 0, 0])
    for scenario, mass in enumerate([2.0, 3.0]):
        expected = 1 + T_STEP * (force - term.learner.predict(1.0)) / mass
        assert float(mpc.opt_x_num["_x", 1, scenario, -1]) == pytest.approx(expected)


def test_connect_does_not_zero_a_parameter_that_was_never_set():
    model, term = build(with_mass=True)
    with pytest.raises(Exception, match="not supplied a function to obtain the parameters"):
        ready(term, new_mpc(model))


def test_two_terms_share_a_model():
    model = do_mpc.model.Model("discrete")
    x = model.set_variable("_x", "x")
    first, second = (tm.LearnedTerm(model, new_learner(), x, name=name) for name in "ab")
    model.set_rhs("x", first.value + 10 * second.value)
    model.setup()
    simulator = do_mpc.simulator.Simulator(model)
    simulator.settings.t_step = 1
    first.connect(simulator)
    second.connect(simulator)
    simulator.setup()
    train(first.learner, np.cos)
    train(second.learner, np.exp)
    expected = first.learner.predict(0.0) + 10 * second.learner.predict(0.0)
    assert simulator.make_step().item() == pytest.approx(expected)


def test_learn_refuses_terms_that_share_an_equation():
    model = do_mpc.model.Model("discrete")
    speed, force = model.set_variable("_x", "speed"), model.set_variable("_u", "force")
    model.set_variable("_tvp", "target")
    first, second = (tm.LearnedTerm(model, new_learner(), speed, name=name) for name in "ab")
    model.set_rhs("speed", force + first.value + second.value)
    model.setup()
    mpc = new_mpc(model)
    first.connect(mpc)
    ready(second, mpc).make_step(np.zeros(1))
    with pytest.raises(ValueError, match="share an equation"):
        first.learn(mpc, [1.0])


def test_bad_construction_leaves_the_model_alone():
    model = do_mpc.model.Model("discrete")
    x = model.set_variable("_x", "x")
    for learner, inputs, message in [
        (new_learner(), [x, x], "2 values, but the learner takes 1"),
        (new_learner(), ["x"], "not names or numbers"),
        (tm.TrigRidge(), x, "domain"),
        (None, x, "learner must be a TrigRidge"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tm.LearnedTerm(model, learner, inputs)
    model.set_rhs("x", x)
    model.setup()
    assert model.n_p == 0
    with pytest.raises(ValueError, match=r"before model\.setup"):
        tm.LearnedTerm(model, new_learner(), x)


def test_bad_calls_are_refused():
    model, term = build()
    with pytest.raises(ValueError, match="another model"):
        term.connect(new_mpc(build()[0]))
    with pytest.raises(ValueError, match="p_est_list"):
        term.connect(do_mpc.estimator.MHE(model, ["learned"]))
    mpc = ready(term, new_mpc(model))
    with pytest.raises(ValueError, match="make_step first"):
        term.learn(mpc, [0.0])
    mpc.make_step(np.zeros(1))
    for x, message in ([np.nan], "x holds nan"), ([1, 2], "x holds 2 values"):
        with pytest.raises(ValueError, match=message):
            term.learn(mpc, x)
    assert term.learner.n_samples == 0


def test_a_deep_copy_follows_its_own_learner():
    model = do_mpc.model.Model("discrete")
    x = model.set_variable("_x", "x")
    model.set_variable("_u", "u")
    basis = tm.TrigBasis.periodic(1.0, [0], 1.0)
    term = tm.LearnedTerm(model, tm.TrigRidge(basis=basis, gamma=1e-9), x)
    model.set_rhs("x", term.value)
    model.setup()
    simulator = do_mpc.simulator.Simulator(model)
    simulator.settings.t_step = 1.0
    term.connect(simulator)
    simulator.setup()
    twin_term, twin = copy.deepcopy((term, simulator))
    term.learner.update([0.0], 2.0)
    twin_term.learner.update([0.0], 5.0)
    steps = [component.make_step(np.zeros((1, 1))).item() for component in (simulator, twin)]
    assert steps == pytest.approx([2, 5])
