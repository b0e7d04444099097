"""`LearningMPC`'s calls: what they take, refuse, return and store."""

import copy
import pickle

import casadi as ca
import do_mpc
import matplotlib.figure
import numpy as np
import pytest

import trig_mpc as tm
from tests.control import rigs
from tests.control.rigs import cart, plant, run


@pytest.fixture(scope="module")
def mpc():
    return cart()


@pytest.fixture(scope="module")
def log():
    """An open-loop run of the true plant."""
    inputs = 2 * np.sin(0.17 * np.arange(200)) + np.random.default_rng(0).uniform(-1, 1, 200)
    states = [np.zeros(2)]
    for u in inputs:
        states.append(plant(states[-1], u - states[-1][0]))
    states = np.array(states)
    return states, (inputs - states[:-1, 0])[:, None]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"inputs": ["vel"]}, ValueError, r"inputs names 'vel'.*p, v \(states\); u \(inputs\)"),
        ({"outputs": ["u"]}, ValueError, "outputs names 'u'"),
        ({"inputs": []}, ValueError, "inputs is empty"),
        ({"inputs": ["v", "v"]}, ValueError, "'v' twice"),
        ({"inputs": [0]}, TypeError, "variable names"),
        ({"inputs": ca.SX.sym("v")}, TypeError, "variable names"),
        ({"inputs": {"v": (1, 1)}}, ValueError, r"inputs\['v'\].*low < high"),
        ({"inputs": {"v": (0, np.nan)}}, ValueError, "low < high"),
        ({"tube": 0.05}, TypeError, "tube must be"),
        ({"tube": tm.Certified(noise=0.1, norm=1.0)}, ValueError, "basis"),
        ({"learner": "ridge"}, TypeError, "learner must be a TrigRidge"),
        ({"learner": tm.TrigRidge([(0, 1)])}, ValueError, "learner has 1 inputs"),
        ({"learner": tm.TrigRidge(), "tube": tm.Calibrated(0.1)}, ValueError, "tube differs"),
        ({"time_budget": 0}, ValueError, "time_budget"),
        ({"history": 0}, ValueError, "history"),
        ({"history": 10**30}, ValueError, "history is above the limit"),
        ({"max_blind_steps": 1.5}, ValueError, "max_blind_steps"),
    ],
)
def test_bad_settings_are_named(mpc, settings, error, message):
    with pytest.raises(error, match=message):
        tm.LearningMPC(mpc, **settings)


def test_only_an_mpc_that_is_set_up_is_taken(mpc):
    with pytest.raises(TypeError, match="must be a do_mpc"):
        tm.LearningMPC(mpc.model)
    with pytest.raises(ValueError, match=r"call mpc\.setup"):
        tm.LearningMPC(do_mpc.controller.MPC(mpc.model))


def test_a_refused_step_changes_nothing(mpc):
    controller, twin = tm.LearningMPC(mpc), tm.LearningMPC(mpc)
    with pytest.raises(ValueError, match="first step"):
        controller.make_step([np.nan, 0])
    x = run(controller, 20)[0][-1]
    run(twin, 20)
    for bad in [([1, 2, 3],), (np.zeros((2, 2)),), ("ab",), (x, np.nan), (x, [1, 2])]:
        with pytest.raises((ValueError, TypeError), match=r"x0|u_applied"):
            controller.make_step(*bad)
    np.testing.assert_array_equal(run(controller, 5, x)[1], run(twin, 5, x)[1])


def test_every_ordinary_form_of_a_state_gives_the_same_input(mpc):
    forms = [[1, 0], (1.0, 0.0), np.array([[1], [0]]), np.array([[1, 0]], dtype=np.float32)]
    forms += [ca.DM([1, 0]), mpc.model.x(ca.DM([1, 0]))]
    inputs = np.array([tm.LearningMPC(mpc).make_step(x) for x in forms])
    assert inputs.shape == (6, 1, 1)
    assert np.ptp(inputs) == 0


def test_arrays_that_the_user_reuses_are_not_kept(mpc):
    controller, x = tm.LearningMPC(mpc), np.zeros(2)
    for _ in range(30):
        u = controller.make_step(x)
        x[:], u[:] = plant(x, u), np.nan
    states, inputs = run(tm.LearningMPC(mpc), 30)
    np.testing.assert_array_equal(controller.data["_x"], states[:-1])
    np.testing.assert_array_equal(controller.data["_u"], inputs)


def test_a_loop_written_for_do_mpc_runs_unchanged():
    results = []
    for controller in (cart(), tm.LearningMPC(cart(), tube=None)):
        controller.x0, controller.t0 = np.array([0.3, 0.1]), 2.0
        controller.u0["u"] = -2.0
        controller.set_initial_guess()
        controller.make_step(controller.x0)
        results.append([controller.t0[0], float(controller.u0["u"]), float(controller.x0["v"])])
        results[-1].append(float(controller.bounds["upper", "_x", "v"]))
    np.testing.assert_allclose(*results, atol=1e-5)


def test_last_describes_the_step(mpc):
    controller = tm.LearningMPC(mpc)
    states, inputs = run(controller, 60, noise=0.01)
    last, horizon = controller.last, rigs.HORIZON
    np.testing.assert_array_equal(last.plan.x[0], states[-2])
    np.testing.assert_allclose(last.plan.u[0], inputs[-1], atol=1e-9)
    np.testing.assert_allclose(last.plan.t, rigs.STEP * (59 + np.arange(horizon + 1)))
    assert (last.tube.x.shape, last.tube.gains.shape) == ((horizon + 1, 2), (horizon, 1, 2))
    assert 0.015 < last.tube.x[1, 1] < 0.06
    top = last.margins.names.index("v <= 0.8")
    room = rigs.TOP_SPEED - last.plan.x[:-1, 1] - last.margins.tightening[:-1, top]
    np.testing.assert_allclose(last.margins.slack[:-1, top], room)
    assert sum(last.timings.values()) == pytest.approx(2 * last.timings["total"])
    assert not last.certified
    assert "v <= 0.8" in controller.report()
    assert repr(controller) == "LearningMPC(p, v, u -> p, v; 59 samples, t=6)"


@pytest.mark.parametrize("outputs", [None, ["p"]])
def test_noise_at_an_active_limit_breaks_it_rarely_but_not_never(outputs):
    """States that are not learned get margins too, and no wider ones than δ asks for."""
    controller = tm.LearningMPC(cart(target=lambda t: 2 * t + 3), outputs=outputs, inputs=["v"])
    states, _ = run(controller, 900, error=rigs.no_error, noise=0.02)
    assert 0.005 < (states[100:, 1] > rigs.TOP_SPEED).mean() < 0.05
    assert states[100:, 1].mean() > rigs.TOP_SPEED - 2.6 * 0.02


def test_an_unmeasured_slow_disturbance_leaves_no_offset():
    controller, x, errors = tm.LearningMPC(cart(target=lambda t: 0 * t), inputs=["u"]), [0, 0], []
    for k in range(300):
        x = plant(x, controller.make_step(x), lambda p, v, k=k: np.sin(k / 40))
        errors.append(x[1] - controller.last.plan.x[1, 1])
    assert np.abs(errors[150:]).mean() < 0.15 * rigs.STEP


def test_learning_can_be_frozen(mpc):
    controller = tm.LearningMPC(mpc)
    states, _ = run(controller, 40)
    controller.learning, before = False, controller.learner.predict([0.2, 0.3, 0.0])
    states, _ = run(controller, 10, x=states[-1], error=rigs.no_error)
    np.testing.assert_array_equal(controller.learner.predict([0.2, 0.3, 0.0]), before)
    controller.learning = True
    run(controller, 3, x=states[-1])
    assert controller.learner.n_samples == 42


def test_reset_restarts_the_clock_and_learns_nothing_from_the_jump(mpc):
    controller = tm.LearningMPC(mpc)
    run(controller, 50)
    controller.reset(t0=1.0)
    controller.make_step([0.0, 0.0])
    assert (controller.last.plan.t[0], controller.learner.n_samples) == (1.0, 49)
    assert tm.Status.OUTLIER not in controller.last.events


def test_prepare_and_feedback_control_as_well_as_make_step(mpc):
    controller, x, states = tm.LearningMPC(mpc), np.zeros(2), []
    for _ in range(150):
        controller.prepare()
        states.append(x := plant(x, controller.feedback(x)))
    targets = rigs.reference(rigs.STEP * np.arange(81, 151))
    split, whole = np.array(states)[80:], run(tm.LearningMPC(mpc), 150)[0][81:]
    costs = [np.sum((path[:, 0] - targets) ** 2) for path in (split, whole)]
    assert costs[0] == pytest.approx(costs[1], rel=0.03)
    assert np.abs(split[:, 1]).max() < rigs.TOP_SPEED + 2e-3
    assert controller.learner.n_samples == 148


def test_fit_learns_the_error_from_a_log(mpc, log):
    states, inputs = log
    controller = tm.LearningMPC(mpc, inputs=["p", "v"], outputs=["v"]).fit(states, inputs)
    truth = rigs.STEP * rigs.drag(*states.T)
    np.testing.assert_allclose(controller.learner.predict(states)[:, 0], truth, atol=2e-3)
    assert rigs.prediction_errors(controller, run(controller, 8)[0]).max() < 2e-3
    assert controller.history[0].tube.x[1, 1] < 5e-3


def test_fit_takes_a_log_in_every_form(mpc, log):
    x, u = log
    data = do_mpc.data.Data(mpc.model)
    for k in range(201):
        data.update(_x=x[k], _u=u[min(k, 199)], _time=rigs.STEP * k)
    forms = [
        (x.tolist(), u.ravel()),
        (list(x[:, :, None]), list(u[:, :, None])),
        (data,),
        ([data],),
        ([x[:101], x[100:]], [u[:100], u[100:]]),
        ([(x[:51], u[:50]), (x[50:], u[50:])],),
        ([[x[:51], u[:50]], [x[50:], u[50:]]],),
        ((x[:101], x[100:]), (u[:100], u[100:])),
        ((x, u),),
    ]
    expected = tm.LearningMPC(mpc).fit(x, u).learner.predict([0.1, 0.2, 0.3])
    for form in forms:
        learner = tm.LearningMPC(mpc).fit(*form).learner
        np.testing.assert_array_equal(learner.predict([0.1, 0.2, 0.3]), expected)


def test_fit_takes_a_disturbance_for_each_run_or_from_a_simulators_log(log):
    (x, u), wind = log, np.cos(np.arange(201.0))
    mpc = cart(gust=np.zeros_like)
    tvp, data = np.column_stack([np.zeros(201), wind]), do_mpc.data.Data(mpc.model)
    for k in range(201):
        data.update(_x=x[k], _u=u[min(k, 199)], _tvp=tvp[k], _time=rigs.STEP * k)
    controller = tm.LearningMPC(mpc, inputs=["wind"], outputs=["v"])
    pairs = [(x[:51], u[:50]), (x[50:], u[50:])]
    for runs, given, expected in [
        (data, None, wind[:200]),
        (pairs, [tvp[:50], tvp[50:]], wind[:200]),
        (pairs, [0.0, 0.7], np.full(200, 0.7)),
    ]:
        stored = controller.fit(runs, tvp=given).learner.samples[0]
        np.testing.assert_array_equal(stored[:, 0], expected)


def test_fit_skips_the_restarts_and_gaps_in_recorded_data(mpc):
    source = tm.LearningMPC(mpc)
    run(source, 20)
    source.make_step([np.nan, np.nan])
    source.reset()
    run(source, 20, x=(1.0, -0.5))
    assert tm.LearningMPC(mpc).fit(source.data).learner.n_samples == 38


def test_a_bad_log_is_refused_whole(mpc, log):
    (x, u), controller = log, tm.LearningMPC(mpc, inputs=["v", "ref"])
    controller.fit(x[:31], u[:30], tvp=np.zeros(30))
    spoiled = x.copy()
    spoiled[17, 1] = np.nan
    for arguments, tvp, message in [
        ((x[:-1], u), 0, "x needs one more"),
        ((list(x[:-1]), list(u)), 0, "x needs one more"),
        (([x[:50], x[50:]], [u[:50], u[50:]]), 0, "x needs one more"),
        (([x, x], [u]), 0, "u must be a list of as many"),
        ((controller.data, u), 0, "has its own inputs"),
        ((x.T, u), 0, "x has shape"),
        ((spoiled, u), 0, "x holds nan in row 17"),
        ((x, u), None, "tvp is missing"),
        ((x, u), np.zeros(7), "tvp has 7 rows"),
        ((x[:1], u[:0]), 0, "no step"),
    ]:
        with pytest.raises(ValueError, match=message):
            controller.fit(*arguments, tvp=tvp)
    assert controller.learner.n_samples == 30


def test_a_trained_learner_is_used_from_the_first_step(mpc, log):
    states = log[0]
    learner = tm.TrigRidge().fit(states, rigs.STEP * rigs.drag(*states.T))
    controller = tm.LearningMPC(mpc, inputs=["p", "v"], outputs=["v"], learner=learner)
    assert rigs.prediction_errors(controller, run(controller, 8)[0]).max() < 2e-3
    assert controller.learner is learner


@pytest.mark.parametrize(
    "options", [{}, {"kind": "continuous", "algebraic": True}, {"symbols": "MX"}]
)
def test_a_loaded_or_copied_controller_goes_on_as_the_original(options, tmp_path):
    controller = tm.LearningMPC(cart(**options), inputs=["v", "p"], outputs=["v"])
    run(controller, 70, noise=0.01)
    controller.reset()
    controller.save(tmp_path / "learned.npz")
    loaded = tm.LearningMPC.load(tmp_path / "learned.npz", cart(**options))
    copied, expected = copy.deepcopy(controller), run(controller, 30, noise=0.01)[1]
    np.testing.assert_array_equal(run(copied, 30, noise=0.01)[1], expected)
    np.testing.assert_allclose(run(loaded, 30, noise=0.01)[1], expected, atol=1e-5)
    assert pickle.loads(pickle.dumps(controller.last)).margins.names == loaded.last.margins.names


def test_what_was_learned_against_another_model_is_refused(mpc, tmp_path):
    controller = tm.LearningMPC(mpc)
    run(controller, 10)
    controller.save(tmp_path / "learned.npz")
    controller.learner.save(tmp_path / "learner.npz")
    with pytest.raises(ValueError, match="another model"):
        tm.LearningMPC.load(tmp_path / "learned.npz", cart("continuous"))
    with pytest.raises(ValueError, match="a learner alone"):
        tm.LearningMPC.load(tmp_path / "learner.npz", mpc)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "continuous", "algebraic": True, "limit": "soft"},
        {"scenarios": [1.0, 0.9], "settings": {"n_robust": 1}},
    ],
)
def test_data_holds_what_do_mpc_would_have_stored(options, tmp_path):
    settings = options.get("settings", {}) | {"store_full_solution": True}
    stock, controller = (
        cart(**options | {"settings": settings}),
        tm.LearningMPC(cart(**options), tube=None),
    )
    x = np.zeros(2)
    for _ in range(6):
        stock.make_step(x)
        controller.make_step(x)
        x = controller.last.plan.x[1]
    controller.save_results(result_name="run", result_path=tmp_path)
    loaded = do_mpc.data.load_results(tmp_path / "run.pkl")["mpc"]
    assert type(loaded) is do_mpc.data.MPCData
    for data in (controller.data, loaded):
        for field in ["_time", "_x", "_u", "_z", "_tvp", "_p", "_aux", "success", "opt_p_num"]:
            np.testing.assert_allclose(data[field], stock.data[field], atol=1e-4)
        for name in [("_x", "v"), ("_u", "u"), ("_aux", "energy"), ("_tvp", "ref")]:
            np.testing.assert_allclose(
                data.prediction(name, 3), stock.data.prediction(name, 3), atol=1e-3
            )


def test_graphics_follow_a_running_controller_whose_history_is_capped(mpc):
    controller = tm.LearningMPC(mpc, history=8)
    graphics = do_mpc.graphics.Graphics(controller.data)
    graphics.add_line("_x", "v", matplotlib.figure.Figure().add_subplot())
    states = np.zeros((1, 2))
    for count in (3, 1, 6, 20):
        states = np.vstack([states[:-1], run(controller, count, x=states[-1])[0]])
        graphics.plot_results()
        graphics.plot_predictions()
        drawn = graphics.result_lines["_x", "v"][0].get_ydata()
        np.testing.assert_array_equal(np.ravel(drawn), states[-9:-1, 1])
        predicted = graphics.pred_lines["_x", "v"][0].get_ydata()
        np.testing.assert_allclose(predicted, controller.last.plan.x[:, 1], atol=1e-7)
    assert len(controller.history) == 8


def test_data_keeps_the_users_own_fields_and_pickles_as_do_mpcs(mpc):
    controller = tm.LearningMPC(mpc)
    controller.data.data_fields["price"] = 1
    states = run(controller, 3)[0]
    assert controller.data["price"].shape == (0, 1)
    controller.data.update(price=7.0)
    with pytest.raises(ValueError, match="_x is written by make_step"):
        controller.data.update(_x=np.zeros(2))
    loaded = pickle.loads(pickle.dumps(controller.data))
    assert loaded["price"].tolist() == [[7.0]]
    np.testing.assert_array_equal(loaded["_x"], states[:-1])
    twin = copy.deepcopy(controller)
    twin.make_step(states[-1])
    assert (len(twin.data["_x"]), len(controller.data["_x"])) == (4, 3)
    controller.reset_history()
    assert not len(controller.data["price"])


def test_save_results_takes_one_other_and_refuses_a_name_in_its_place(mpc, tmp_path):
    controller = tm.LearningMPC(mpc)
    with pytest.raises(TypeError, match="its name goes in result_name"):
        controller.save_results("run", result_path=tmp_path)
    controller.save_results(do_mpc.estimator.StateFeedback(mpc.model), "run", tmp_path)
    assert set(do_mpc.data.load_results(tmp_path / "run.pkl")) == {"mpc", "estimator"}


def test_an_empty_z0_can_be_handed_over_as_on_do_mpc(mpc):
    controller = tm.LearningMPC(mpc)
    controller.z0 = mpc.z0
    assert controller.z0.cat.numel() == 0
