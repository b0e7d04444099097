import copy
import pickle
from dataclasses import replace

import casadi as ca
import do_mpc
import numpy as np
import pytest

import trig_mpc as tm
from benchmarks.certified import tube_exits
from benchmarks.certified_plants import CART, INVERTED, PENDULUM


def fitted(rig=CART, reference=None, **assumptions):
    rng = np.random.default_rng(0)
    return rig.controller(rig.mpc(reference=reference), **assumptions).fit(*rig.log(rng)), rng


def run(rig, controller, rng, steps, x=(0.0, 0.0)):
    states = [np.array(x)]
    for _ in range(steps):
        states.append(rig.step(states[-1], controller.make_step(states[-1]), rng))
    return np.array(states)


def share_certified(controller):
    return np.mean([step.certified for step in controller.history])


@pytest.mark.parametrize(
    "rig", [CART, CART.worst(2, 1), PENDULUM.worst(0, 1), INVERTED], ids=lambda r: r.name
)
def test_it_rides_the_limit_with_a_certificate(rig):
    controller, rng = fitted(rig)
    x = run(rig, controller, rng, 80)
    assert share_certified(controller) >= 0.9
    assert (np.abs(x) <= rig.limits[:2]).all()
    assert x[-20:, 0].min() > rig.limits[0] - 0.03
    assert np.mean(tube_exits(rig, controller, rng)) <= 0.13
    step = controller.last
    assert step.certified and not step.reason and step.status == "ok"
    assert step.plan.x[0] == pytest.approx(x[-2]) and step.plan.u[0] == pytest.approx(step.u[0])
    assert step.margins.slack.min() >= 0
    assert "This plan survives" in controller.report()


def test_corners_of_the_terminal_set_keep_the_limits_and_return():
    controller, rng = fitted(PENDULUM)
    run(PENDULUM, controller, rng, 25)
    plan, tube = controller.last.plan, controller.last.tube
    end = tube.terminal
    assert (np.abs(plan.x[-1] - end.x) + tube.x[-1] <= end.box).all()
    for corner in [(1, 1), (1, -1), (-1, 1), (-1, -1)] * 3:
        x = end.x + end.box * corner
        for _ in range(end.steps):
            u = end.u + end.gain @ (x - end.x)
            assert (np.abs(np.append(x, u)) <= PENDULUM.limits).all()
            x = PENDULUM.step(x, u, rng)
        assert (np.abs(x - end.x) <= end.box).all()


def test_moving_unreachable_reference_does_not_stall_it():
    controller, rng = fitted(PENDULUM, lambda t: 3.0 if t < 2.5 else -3.0)
    x = run(PENDULUM, controller, rng, 55)
    assert share_certified(controller) >= 0.9
    assert 0.77 < x[24, 0] <= 0.8 and -0.8 <= x[-1, 0] < -0.77


def test_it_controls_from_no_data_and_earns_its_certificate():
    controller, rng = CART.controller(), np.random.default_rng(0)
    run(CART, controller, rng, 50)
    assert controller.history[0].reason == "nothing has been learned yet"
    assert not controller.history[0].certified and controller.last.certified


def test_backup_follows_the_last_certified_plan_into_its_terminal_set(monkeypatch):
    controller, rng = fitted()
    x = run(CART, controller, rng, 3)[-1]
    last = controller.last
    monkeypatch.setattr(
        "trig_mpc.control.certified_solver.SteadySolver.solve", lambda *a, **k: None
    )
    u = controller.make_step(x)
    assert u[0] == pytest.approx(last.plan.u[1] + last.tube.gains[1] @ (x - last.plan.x[1]))
    states = run(CART, controller, rng, 60, CART.step(x, u, rng))
    for step in controller.history[3:]:
        assert (
            step.status == "backup" and not step.certified and "following the plan" in step.reason
        )
    assert (np.abs(states) <= CART.limits[:2]).all()
    assert states[-1, 0] == pytest.approx(last.tube.terminal.x[0], abs=0.02)

    controller.bounds["upper", "_x", "p"] = 0.5
    controller.make_step(states[-1])
    assert controller.last.status != "backup" and controller.last.tube.terminal is None


def test_no_backup_from_outside_its_tube(monkeypatch):
    controller, rng = fitted()
    x = run(CART, controller, rng, 3)[-1]
    monkeypatch.setattr(
        "trig_mpc.control.certified_solver.SteadySolver.solve", lambda *a, **k: None
    )
    controller.learning = False
    controller.make_step(x - [0, 0.2])
    assert controller.last.status != "backup" and not controller.last.certified


def test_a_wrong_solution_is_never_certified(monkeypatch):
    """The check doesn't trust the solver: here it ignores all margins."""
    from trig_mpc.control.certified_solver import SteadySolver

    solve = SteadySolver.solve
    monkeypatch.setattr(SteadySolver, "solve", lambda s, g, p, m, **k: solve(s, g, p, 0 * m, **k))
    controller, rng = fitted()
    run(CART, controller, rng, 40)
    assert any("crosses a limit" in step.reason for step in controller.history)
    for step in filter(lambda step: step.certified, controller.history):
        assert (np.abs(step.plan.x) + step.tube.x <= CART.limits[:2]).all()
        assert (np.abs(step.plan.u) + step.tube.u <= CART.limits[2]).all()


def test_a_changed_plant_ends_the_certificate_and_control_goes_on():
    controller, rng = fitted()
    x = run(CART, controller, rng, 20)[-1]
    x = run(replace(CART, noise=0.1), controller, rng, 10, x)
    assert "contradict" in controller.last.reason and not controller.last.certified
    assert np.abs(x[-1, 0] - 1) < 0.3


@pytest.mark.parametrize("spike", [5.0, 1e3])
def test_a_spike_ends_the_certificate_but_does_not_spoil_the_fallback(spike):
    controller, rng = fitted(PENDULUM)
    x = run(PENDULUM, controller, rng, 20)[-1]
    x = PENDULUM.step(x, controller.make_step(x + np.array([0, spike])), rng)
    assert tm.Status.OUTLIER in controller.last.events
    x = run(PENDULUM, controller, rng, 20, x)
    assert np.abs(x[-5:, 0] - 0.79).max() < 0.02
    assert not any(step.certified for step in controller.history[20:])
    assert "outlier" in controller.last.reason
    controller.fit(*PENDULUM.log(rng)).reset()
    controller.make_step([0, 0])
    assert controller.last.certified


def test_noise_within_the_assumptions_is_no_outlier_even_at_rest():
    learner = fitted()[0].learner
    mpc = CART.mpc(reference=lambda t: 0.0)
    controller = tm.LearningMPC(mpc, inputs=["v"], outputs=["v"], learner=learner)
    controller.make_step([0, 0])
    controller.make_step(controller.last.plan.x[1] + [0, 3 * CART.noise])
    assert controller.last.certified, controller.last.reason


def test_a_plan_that_rides_its_calibrated_margin_has_a_headroom_of_one():
    controller, rng = tm.LearningMPC(CART.mpc(reference=lambda t: 2.0)), np.random.default_rng(0)
    run(CART, controller, rng, 80)
    steps = [step for step in controller.history[40:] if step.status == "ok"]
    assert len(steps) > 20
    assert [step.margins.headroom.noise for step in steps] == pytest.approx(
        [1] * len(steps), abs=0.02
    )


def test_states_that_are_not_learned_must_be_as_exact_as_stated():
    x, u = CART.log(np.random.default_rng(0))
    x[100:, 0] += 1e-3
    strict, lenient = CART.controller().fit(x, u), CART.controller(unlearned=1.1e-3).fit(x, u)
    for controller in (strict, lenient):
        controller.make_step([0, 0])
    assert not strict.last.certified and "p isn't learned" in strict.last.reason
    assert lenient.last.certified and lenient.last.tube.x[1, 0] >= 1.1e-3
    lenient.make_step(lenient.last.plan.x[1] + [0.01, 0])
    assert "p isn't learned" in lenient.last.reason
    lenient.reset()
    lenient.make_step([0, 0])
    assert not lenient.last.certified


def test_frozen_learner_still_notices_that_the_assumptions_fail():
    controller, rng = fitted()
    controller.learning = False
    x = run(CART, controller, rng, 5)[-1]
    assert controller.last.certified
    controller.make_step(x + np.array([0, -0.3]))
    assert not controller.last.certified and "missed" in controller.last.reason


def test_a_missing_reading_is_not_certified():
    controller, rng = fitted()
    x = run(CART, controller, rng, 3)[-1]
    u = controller.make_step([np.nan, np.nan])
    assert not controller.last.certified and "wasn't measured" in controller.last.reason
    run(CART, controller, rng, 3, CART.step(x, u, rng))
    assert controller.last.certified


def test_feedback_checks_the_measured_state_and_copies_go_on_alike():
    controller, rng = fitted()
    x = run(CART, controller, rng, 3)[-1]
    twins = copy.deepcopy(controller), copy.deepcopy(controller)
    assert np.array_equal(twins[0].make_step(x), twins[1].make_step(x))
    controller.prepare()
    controller.feedback(x)
    assert controller.last.certified and controller.last.plan.x[0] == pytest.approx(x)
    assert (
        pickle.loads(pickle.dumps(controller.last)).margins.headroom
        == controller.last.margins.headroom
    )


def test_local_assumptions_hold_it_inside_the_domain():
    rig = replace(CART, limits=(1.0, 0.5, 5.0))
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (1000, 1))
    controller = rig.controller(CART.mpc(), local=True)
    controller.learner.fit(
        x, rig.basis(x) @ rig.weights + 0.01 * np.random.default_rng(1).normal(size=1000)
    )
    states = run(rig, controller, np.random.default_rng(0), 40)
    assert 0.3 < np.abs(states[:, 1]).max() <= 0.5
    assert share_certified(controller) > 0.8
    controller.fit(*CART.log(np.random.default_rng(0))).make_step(states[-1])
    assert "outside the basis's domain" in controller.last.reason


@pytest.mark.parametrize("beforehand", [True, False])
def test_a_learner_that_was_taught_outside_the_domain_gives_no_certificate(beforehand):
    controller, rng = CART.controller(local=True), np.random.default_rng(0)
    X = rng.uniform(-2, 2, (300, 1))
    controller.learner.fit(X, CART.basis(X) @ CART.weights + CART.noise * rng.normal(size=300))
    x = run(CART, controller, rng, 2)[-1]
    assert controller.last.certified
    learner, stray = controller.learner, [1.5 * CART.limits[1]]
    learner.update(stray, CART.basis(stray) @ CART.weights)
    assert not learner.tube_state.contradiction
    if beforehand:
        controller = tm.LearningMPC(CART.mpc(), inputs=["v"], outputs=["v"], learner=learner)
    controller.make_step(x)
    assert not controller.last.certified and "a sample lies outside" in controller.last.reason
    rest = np.zeros((3, 2)), np.zeros(2)
    limits = tm.tighten(learner, *rest, dynamics=lambda x, u: x, inputs=[1], outputs=[1])
    assert not limits.certified and "a sample lies outside" in limits.reason


def scalar_controller(configure):
    """x⁺ = x + u + spare, with no mismatch, on its way to a limit at 1."""
    model = do_mpc.model.Model("continuous")
    x = model.set_variable("_x", "x")
    model.set_rhs("x", model.set_variable("_u", "u") + model.set_variable("_u", "spare"))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = 8, 1.0
    mpc.set_objective(lterm=(x - 2) ** 2, mterm=(x - 2) ** 2)
    mpc.set_rterm(u=0.01, spare=0.01)
    mpc.bounds["upper", "_x", "x"] = 1.0
    configure(mpc)
    mpc.setup()
    tube, rng = tm.Certified(noise=0.002, norm=0.05), np.random.default_rng(0)
    learner = tm.TrigRidge(basis=tm.TrigBasis.for_domain([(-2, 2)], 8, 4.0), tube=tube)
    learner.fit(rng.uniform(-2, 2, (200, 1)), 0.002 * rng.normal(size=200))
    return tm.LearningMPC(mpc, inputs=["x"], learner=learner)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_input_between_equal_bounds_is_left_out_of_the_feedback():
    def switch_off(mpc):
        mpc.bounds["lower", "_u", "spare"] = mpc.bounds["upper", "_u", "spare"] = 0.1

    controller, x = scalar_controller(switch_off), 0.0
    for _ in range(6):
        x += controller.make_step([x]).sum()
        assert controller.last.certified and controller.last.u[1] == 0.1
    assert 0.97 < x < 1 and not controller.last.tube.gains[:, 1].any()


def test_the_first_input_is_checked_against_rows_at_collocation_points(monkeypatch):
    from trig_mpc.control.certified_solver import SteadySolver

    def limit_the_sum(mpc):
        mpc.settings.nl_cons_check_colloc_points = True
        mpc.set_nl_cons("sum", mpc.model.u["u"] + mpc.model.u["spare"], ub=0.3)

    controller, solve = scalar_controller(limit_the_sum), SteadySolver.solve

    def overshoot(solver, *arguments, **options):
        solution = solve(solver, *arguments, **options)
        solution.values[solver._layout.inputs[0]] += 0.002
        return solution

    monkeypatch.setattr(SteadySolver, "solve", overshoot)
    u = controller.make_step([-1.0])
    assert controller.last.certified and u.sum() <= 0.3


def tank(symbols="SX", algebraic=False, leak=None, configure=None, integer=False):
    """A continuous model with scaling, a measured disturbance and a nonlinear limit."""
    model = do_mpc.model.Model("continuous", symbols)
    level, flow = model.set_variable("_x", "level"), model.set_variable("_x", "flow")
    u = model.set_variable("_u", "u", input_type_integer=integer)
    drain = model.set_variable("_p", "drain")
    model.set_variable("_tvp", "demand")
    outflow = drain * ca.sqrt(level) if leak is None else leak(level)
    if algebraic:
        z = model.set_variable("_z", "z")
        model.set_alg("z", z + 0.1 * z**3 - outflow)
        outflow = z
    model.set_rhs("level", flow / 100 - outflow)
    model.set_rhs("flow", 2 * (100 * u - flow))
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = 10, 0.25
    if not integer:
        mpc.settings.supress_ipopt_output()
    level, flow = model.x["level"], model.x["flow"]
    mpc.set_objective(lterm=(level - 3) ** 2, mterm=(level - 3) ** 2)
    mpc.set_rterm(u=0.01)
    mpc.scaling["_x", "flow"] = 100
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = 0, 2
    mpc.set_nl_cons("load", level**2 + (flow / 100) ** 2, ub=4.5)
    mpc.set_uncertainty_values(drain=[0.5])
    template = mpc.get_tvp_template()
    template["_tvp", :, "demand"] = 0.3
    mpc.set_tvp_fun(lambda t: template)
    if configure:
        configure(mpc)
    if not mpc.flags["setup"]:
        mpc.setup()
    mpc.x0 = np.array([1.0, 50.0])
    mpc.set_initial_guess()
    return mpc


TANK_BASIS = tm.TrigBasis.for_domain([(0, 3), (0, 1)], 24, [3, 2])
TANK_NOISE = np.array([0.002, 0.3])


def tank_controller(mpc):
    learner = tm.TrigRidge(basis=TANK_BASIS, tube=tm.Certified(noise=TANK_NOISE, norm=[0.05, 3.0]))
    return tm.LearningMPC(mpc, inputs=["level", "demand"], learner=learner)


@pytest.mark.parametrize(("symbols", "algebraic"), [("SX", False), ("MX", True)])
def test_continuous_model_with_two_outputs_and_a_nonlinear_limit(symbols, algebraic):
    from trig_mpc.control.dynamics import Dynamics
    from trig_mpc.control.problem import Problem

    mpc, rng = tank(symbols, algebraic), np.random.default_rng(0)
    controller, dynamics = tank_controller(mpc), Dynamics(Problem(mpc))
    weights = np.outer(TANK_BASIS.spectrum * TANK_BASIS([2.0, 0.3]), [0.02, -1.0])

    def extra(Z):
        return TANK_BASIS(Z) @ weights + TANK_NOISE * rng.normal(size=(len(Z), 1))

    def step(x, u):
        point = np.concatenate([x, np.ravel(u), [0.3, 0.5]])
        known = dynamics.step(point, dynamics.guess(x, np.full(mpc.model.n_z, 0.5)))[0]
        return known + extra(point[None, [0, 3]])[0]

    Z = rng.uniform([0.5, 0], [2.5, 0.6], (500, 2))
    controller.learner.fit(Z, extra(Z))
    x, loads = np.array([1.0, 50.0]), []
    for _ in range(40):
        x = step(x, controller.make_step(x))
        loads.append(x[0] ** 2 + (x[1] / 100) ** 2)
    assert share_certified(controller) >= 0.9
    assert 4.3 < loads[-1] <= max(loads) <= 4.5
    first = next(step for step in controller.history if step.certified)
    x, shares = first.plan.x[0], []
    for k, gain in enumerate(first.tube.gains):
        x = step(x, first.plan.u[k] + gain @ (x - first.plan.x[k]))
        shares.append(np.abs(x - first.plan.x[k + 1]) / first.tube.x[k + 1])
    assert 0.1 < np.max(shares) <= 1


def scenarios(mpc):
    mpc.settings.n_robust = 1
    mpc.set_uncertainty_values(drain=[0.5, 0.6])


def custom(mpc):
    mpc.prepare_nlp()
    mpc.nlp_cons.append(mpc.opt_x["_u", 0, 0] - mpc.opt_x["_u", 1, 0])
    mpc.nlp_cons_lb.append(np.zeros(1))
    mpc.nlp_cons_ub.append(np.ones(1))
    mpc.create_nlp()


TABLE = ca.interpolant("table", "linear", [[0.0, 1.0, 4.0]], [0.0, 0.5, 1.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"configure": scenarios}, "several scenarios"),
        ({"configure": custom}, "prepare_nlp"),
        ({"integer": True}, "integer inputs"),
        ({"symbols": "MX", "leak": TABLE}, "can't be certified"),
    ],
)
def test_what_has_no_proof_is_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        tank_controller(tank(**options))


def test_calibrated_margins_have_headroom_and_attribution():
    rng = np.random.default_rng(0)
    controller = tm.LearningMPC(CART.mpc(reference=lambda t: 0.5), inputs=["v"], outputs=["v"])
    run(CART, controller.fit(*CART.log(rng)), rng, 30)
    margins = controller.last.margins
    assert 3 < margins.headroom.noise < 200
    assert margins.attribution.noise["v"] + margins.attribution.model_error["v"] > 0.99


def test_a_step_without_time_follows_the_backup():
    rng, tube = np.random.default_rng(0), tm.Certified(noise=CART.noise, norm=CART.norm)
    options = {"inputs": ["v"], "outputs": ["v"], "time_budget": 1e-6}
    controller = tm.LearningMPC(
        CART.mpc(), learner=tm.TrigRidge(basis=CART.basis, tube=tube), **options
    )
    run(CART, controller.fit(*CART.log(rng)), rng, 3)
    assert controller.history[0].certified
    assert controller.last.status == "backup" and "time budget" in controller.last.reason


def test_no_tube_means_no_certificate():
    learner = fitted()[0].learner
    controller = tm.LearningMPC(CART.mpc(), inputs=["v"], outputs=["v"], learner=learner, tube=None)
    controller.make_step([0, 0])
    assert controller.last.tube is None and not controller.last.certified
