"""Each fault leaves a finite input within bounds, a status that names it, and a sound model."""

import copy
from dataclasses import replace

import casadi as ca
import do_mpc
import numpy as np
import pytest

import trig_mpc as tm
from benchmarks.plants import PLANTS
from tests.control import rigs
from tests.control.rigs import cart, is_safe, plant, run
from trig_mpc import Status

KINDS = ["discrete", "continuous"]


@pytest.fixture(scope="module")
def _trained():
    controllers = {kind: tm.LearningMPC(cart(kind)) for kind in KINDS}
    return {kind: (c, run(c, 150, noise=1e-3)[0]) for kind, c in controllers.items()}


@pytest.fixture(params=KINDS)
def trained(request, _trained):
    """A controller that knows its plant, and the states that it has seen."""
    return copy.deepcopy(_trained[request.param])


def learned(controller, states):
    """The learned term along the earlier path."""
    points = np.column_stack([states[20:150], controller.data["_u"][20:150]])
    return controller.learner.predict(points)


def assert_unspoiled(controller, states, before, x):
    after, inputs = run(controller, 40, x=x, noise=1e-3, seed=1)
    assert is_safe(inputs)
    assert np.abs(learned(controller, states) - before).max() < 0.05 * np.abs(before).max()
    assert rigs.prediction_errors(controller, after)[-15:].max() < 0.01
    assert controller.last.tube.x[1, 1] < 0.02
    assert controller.learner.n_changes == 0


def step(controller, x, reading=None, **options):
    u = controller.make_step(x if reading is None else reading, **options)
    assert is_safe(u)
    return plant(x, u, discrete=controller.model.model_type == "discrete")


@pytest.mark.parametrize("spike", [(0, 1.5), (-4, 0), (1e3, 1e3), (1e12, 0), (0, -1e200)])
def test_a_sensor_spike(trained, spike, capfd):
    controller, states = trained
    before = learned(controller, states)
    x = step(controller, states[-1], states[-1] + spike)
    assert {Status.OUTLIER, Status.NO_READING} & {*controller.last.events}
    assert_unspoiled(controller, states, before, x)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("steps", [2, 6])
def test_a_sensor_that_sticks_at_a_wrong_value(trained, steps):
    controller, states = trained
    before, x, count = learned(controller, states), states[-1], controller.learner.n_samples
    for _ in range(steps):
        x = step(controller, x, [9.0, 0.5])
        assert controller.last.status is Status.OUTLIER
    assert controller.learner.n_samples == count
    assert_unspoiled(controller, states, before, x)


def test_a_new_episode_without_reset(trained):
    controller, states = trained
    before = learned(controller, states)
    x = step(controller, np.array([-states[-1, 0], -0.5]))
    assert Status.OUTLIER in controller.last.events
    assert_unspoiled(controller, states, before, x)


@pytest.mark.parametrize("gap", [(np.nan, np.nan), (0.0, np.inf)])
def test_missing_readings_follow_the_plan_and_then_raise(trained, gap):
    controller, states = trained
    before, x, planned = learned(controller, states), states[-1], controller.last.plan.u
    for k in range(1, 6):
        x = step(controller, x, x + gap)
        assert controller.last.status is Status.NO_READING
        assert controller.last.u.item() == pytest.approx(planned[k].item(), abs=0.3)
    time, count = controller.t0.copy(), controller.learner.n_samples
    with pytest.raises(ValueError, match="after 5 such steps"):
        controller.make_step(x + gap)
    assert (controller.t0, controller.learner.n_samples) == (time, count)
    assert_unspoiled(controller, states, before, x)


def test_a_saturated_actuator_is_learned_as_it_was_applied():
    controller, x, applied, log = tm.LearningMPC(cart()), np.zeros(2), None, []
    for _ in range(120):
        applied = np.clip(controller.make_step(x, u_applied=applied), -0.8, 0.8)
        log.append([*x, applied.item()])
        x = plant(x, applied)
    log = np.array(log)
    assert controller.counts[Status.INPUT_DIFFERED] > 10
    np.testing.assert_array_equal(controller.data["_u"][:-1, 0], log[:-1, 2])
    truth = rigs.STEP * rigs.drag(log[:, 0], log[:, 1])
    np.testing.assert_allclose(controller.learner.predict(log)[:, 1], truth, atol=3e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", ["bounds", "hard"])
def test_a_state_outside_its_limits_is_steered_back_as_fast_as_it_can_be(kind, limit):
    controller = tm.LearningMPC(cart(kind, limit=limit, target=lambda t: 5 + t))
    states, inputs = run(controller, 12, x=(0.0, 2.0), error=lambda p, v: 0.3 * np.cos(v))
    assert controller.history[0].status is Status.OUTSIDE_LIMITS
    np.testing.assert_allclose(inputs[states[1:, 1] > rigs.TOP_SPEED], -rigs.MOST_FORCE, atol=1e-5)
    planned = np.array([step.plan.x[1] for step in controller.history])
    np.testing.assert_allclose(planned, states[1:], atol=0.04)
    assert states[5:, 1].max() <= rigs.TOP_SPEED
    assert not controller.counts[Status.SOLVER_FAILED]


def test_margins_give_way_before_a_limit_does():
    """The two limits leave less room than the noise needs, and a plan can still keep them."""

    def narrow(mpc):
        mpc.bounds["upper", "_x", "p"] = 0.0

    controller = tm.LearningMPC(cart(target=lambda t: 1 + 0 * t, before=narrow))
    run(controller, 30, x=(-0.5, 0.0), noise=0.03)
    controller.reset()
    # Only full braking stops this cart in time.
    controller.make_step([-0.115, 0.68])
    assert controller.last.status is Status.MARGINS_RELAXED
    assert controller.last.plan.x[:, 0].max() <= 1e-7
    assert controller.last.margins.slack.min() < 0


def breakable(mpc):
    """The cost is NaN while the reference is above 100."""
    v, ref = mpc.model.x["v"], mpc.model.tvp["ref"]
    cost = (mpc.model.x["p"] - ref) ** 2 + 0.02 * v**2 * ca.sqrt(100 - ref) / 10
    mpc.set_objective(lterm=cost, mterm=cost)


@pytest.mark.parametrize("tube", [tm.Calibrated(), None])
def test_a_failed_solve_follows_the_last_plan(tube, capfd):
    broken = []
    mpc = cart(before=breakable, target=lambda t: rigs.reference(t) + 1000 * len(broken))
    controller = tm.LearningMPC(mpc, tube=tube)
    x, planned = run(controller, 100)[0][-1], controller.last.plan
    broken.append(True)
    for k in range(1, 20):
        x = step(controller, x)
        assert (controller.last.status, controller.last.solver) == (Status.SOLVER_FAILED, "none")
        if k < rigs.HORIZON:
            np.testing.assert_allclose(x, planned.x[k + 1], atol=0.02)
    broken.clear()
    run(controller, 10, x=x)
    assert controller.last.solver == "active-set"
    assert not controller.data["success"][100:119].any()
    assert capfd.readouterr() == ("", "")


def test_a_failed_first_solve_holds_the_initial_input_within_its_bounds():
    mpc = cart(before=breakable, target=lambda t: 1000 + 0 * t)
    mpc.u0 = 7.0
    controller = tm.LearningMPC(mpc)
    assert controller.make_step([0.0, 0.0]).item() == rigs.MOST_FORCE
    assert controller.last.status is Status.SOLVER_FAILED
    assert "solver_failed" in controller.report()


def test_a_step_past_its_budget_follows_the_last_plan():
    controller = tm.LearningMPC(cart(), time_budget=1e-6)
    _, inputs = run(controller, 30, error=rigs.no_error)
    first, second = controller.history[:2]
    assert (first.solver, second.status) == ("ipopt", Status.TIMED_OUT)
    np.testing.assert_allclose(inputs[: rigs.HORIZON], first.plan.u, atol=1e-6)
    assert is_safe(inputs)


def test_a_generous_budget_changes_nothing():
    plain, timed = (run(tm.LearningMPC(cart(), time_budget=t), 30)[1] for t in (None, 60.0))
    np.testing.assert_array_equal(plain, timed)


def test_a_sudden_change_is_noticed_and_learned(trained):
    def changed(p, v):
        return 1.0 + 0.8 * np.cos(2 * p) - 1.5 * v

    controller, states = trained
    after, inputs = run(controller, 250, x=states[-1], error=changed, noise=1e-3)
    assert is_safe(inputs)
    assert controller.counts[Status.PLANT_CHANGED] >= 1
    assert np.median(rigs.prediction_errors(controller, after)[-80:]) < 2e-3
    assert (np.abs(after[:, 1]) > rigs.TOP_SPEED + 1e-6).mean() <= 0.05


@pytest.mark.parametrize("name", ["pendulum", "tanks"])
def test_a_weakened_actuator_is_noticed_though_feedback_leaves_the_old_path(name):
    rig = replace(PLANTS[name], shift=37)
    controller, x = tm.LearningMPC(rig.mpc()), rig.x0
    for k in range(320):
        if k == 250:
            assert not controller.counts[Status.PLANT_CHANGED]
        x = rig.step(x, controller.make_step(x=x).ravel() * (1.0 if k < 250 else 0.8))
    assert controller.counts[Status.PLANT_CHANGED]


def test_a_budget_that_is_never_met_still_gets_a_new_plan_when_the_last_is_used_up():
    rig = PLANTS["tanks"]
    controller, x = tm.LearningMPC(rig.mpc(), tube=None, time_budget=1e-9), rig.x0
    for _ in range(3 * rig.horizon):
        x = rig.step(x, controller.make_step(x).ravel())
    solved = [k for k, done in enumerate(controller.history) if done.solver != "none"]
    assert solved == [0, rig.horizon, 2 * rig.horizon]


def test_a_move_after_a_long_rest():
    def target(t):
        return np.where(t < 250, 0.5, rigs.reference(t))

    controller = tm.LearningMPC(cart(target=target), history=300)
    states, inputs = run(controller, 2700)
    assert is_safe(inputs)
    assert (np.abs(states[2500:, 1]) > rigs.TOP_SPEED + 1e-6).mean() <= 0.05
    assert np.median(rigs.prediction_errors(controller, states[-81:])) < 1e-3


def test_a_saddle_is_left_for_a_minimum():
    """As the weight changes sign, u = 0 turns from a minimum into a maximum."""
    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x"), model.set_variable("_u", "u")
    weight = model.set_variable("_tvp", "weight")
    model.set_rhs("x", 0.5 * x + u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=3, t_step=1.0)
    mpc.set_objective(lterm=u**4 + weight * u**2 + 1e-3 * u, mterm=0 * x)
    mpc.set_rterm(u=0.0)
    template = mpc.get_tvp_template()

    def tvp_fun(t):
        template["_tvp", :, "weight"] = 2.0 if t < 3 else -2.0
        return template

    mpc.set_tvp_fun(tvp_fun)
    mpc.setup()
    controller, state = tm.LearningMPC(mpc, tube=None), np.zeros(1)
    for _ in range(4):
        state = 0.5 * state + controller.make_step(state).ravel()
    assert abs(controller.last.u.item()) == pytest.approx(1.0, abs=1e-2)
