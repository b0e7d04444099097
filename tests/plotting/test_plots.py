import do_mpc
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import trig_mpc as tm
from trig_mpc import plotting
from trig_mpc.tubes.margins import Margins

plt.switch_backend("agg")
PRICE = r"$\frac in $"  # Matplotlib can't draw this as a formula


@pytest.fixture(autouse=True)
def draws_cleanly():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def new_controller(**options):
    model = do_mpc.model.Model("discrete")
    q, u = model.set_variable("_x", "q", 2), model.set_variable("_u", PRICE)
    goal = model.set_variable("_tvp", "goal")
    model.set_rhs("q", 0.8 * q + np.array([0.1, 0.2]) * u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.settings.n_horizon, mpc.settings.t_step = 5, 0.5
    mpc.settings.supress_ipopt_output()
    mpc.set_objective((q[1] - goal) ** 2, (q[1] - goal) ** 2)
    mpc.set_rterm(**{PRICE: 0.01})
    mpc.bounds["upper", "_x", "q"] = [50, 1]
    mpc.bounds["upper", "_u", PRICE] = 3
    preview = mpc.get_tvp_template()
    preview["_tvp", :, "goal"] = 1.2
    mpc.set_tvp_fun(lambda t: preview)
    mpc.setup()
    mpc.set_initial_guess()
    return tm.LearningMPC(mpc, **options)


def run(controller, steps):
    rng, states = np.random.default_rng(0), [np.zeros(2)]
    for _ in range(steps):
        u = controller.make_step(states[-1]).item()
        states.append(0.75 * states[-1] + np.array([0.1, 0.2]) * u + 0.01 * rng.normal(size=2))
    return np.array(states[:-1])


@pytest.fixture(scope="module")
def finished():
    controller = new_controller()
    return controller, run(controller, 40)


def line(ax, label):
    (found,) = [drawn for drawn in ax.lines if drawn.get_label().startswith(label)]
    return np.array(found.get_xdata()), np.array(found.get_ydata())


def test_run_shows_states_limits_reference_and_tube(finished):
    controller, states = finished
    axes = plotting.plot_run(controller, references={"q[1]": "goal"})
    assert [ax.get_ylabel() for ax in axes] == ["q[0]", "q[1]", r"\$\frac in \$"]
    np.testing.assert_allclose(line(axes[1], "run"), [0.5 * np.arange(40), states[:, 1]])
    assert (line(axes[1], "reference")[1] == 1.2).all()
    assert [line(ax, "limit")[1][0] for ax in axes] == [50, 1, 3]
    assert axes[0].get_ylim()[1] < 2, "a far limit must not squash the run"
    last = controller.last
    top = axes[1].collections[-1].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((last.plan.x + last.tube.x)[:, 1].max())


def test_only_the_latest_episode_is_drawn_and_a_tube_is_optional():
    controller = new_controller(tube=None, history=12)
    run(controller, 10)
    controller.reset()
    states, ax = run(controller, 4), plt.subplots()[1]
    assert plotting.plot_run(controller, "q[0]", axes=ax) == [ax]
    np.testing.assert_allclose(line(ax, "run")[1], states[:, 0])
    assert not ax.collections
    assert len(line(plotting.plot_errors(controller), "error")[0]) == 3
    assert not plotting.plot_margins(controller)[2].axison


def test_errors_mark_the_misses():
    ax = plotting.plot_errors([0.1, -3, 0, 0.5], [np.inf, 1, 1, 1], t=[2, 4, 6, 8], name=PRICE)
    np.testing.assert_allclose(line(ax, "outside (25.0%)"), [[4], [3]])
    np.testing.assert_allclose(line(ax, "error"), [[2, 6, 8], [0.1, 0, 0.5]])
    assert plotting.plot_errors([0, 0], [0, 0]).get_yscale() == "linear"


def test_a_controllers_errors_are_those_of_its_plans(finished):
    controller, states = finished
    ax = plotting.plot_errors(controller, name="q[1]")
    drawn = np.hstack([line(ax, "error"), line(ax, "outside")])
    predicted = [step.plan.x[1, 1] for step in controller.history[:-1]]
    np.testing.assert_allclose(drawn[1, drawn[0].argsort()], np.abs(states[1:, 1] - predicted))


def test_function_is_a_slice_with_the_data_moved_onto_it():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 2)), columns=["a", PRICE])
    y = pd.DataFrame({"level": X["a"], "flow": np.sin(2 * X[PRICE]) + 3 * X["a"]})
    ax = plotting.plot_function(tm.TrigRidge().fit(X, y), PRICE, "flow", at=[0.5, 0])
    assert ax.get_ylabel() == "flow"
    assert "a = 0.5" in ax.get_xlabel()
    for label in "data", "prediction":
        along, values = line(ax, label)
        inside = np.abs(along) < 0.9
        np.testing.assert_allclose(values[inside], np.sin(2 * along[inside]) + 1.5, atol=0.03)


def test_function_of_a_controller_has_its_names(finished):
    ax = plotting.plot_function(finished[0], "q[1]", "q[0]")
    assert ax.get_xlabel().startswith("q[1]")
    assert ax.get_ylabel().endswith("q[0]")


def test_tradeoff_agrees_with_refitting_on_fresh_noise():
    rng, basis = np.random.default_rng(0), tm.TrigBasis.periodic(1.0, [1, 2, 3, 4], 1.0)
    X = rng.random((400, 1))
    clean = np.sin(2 * np.pi * X[:, 0])
    ax = plotting.plot_tradeoff(
        tm.TrigRidge(basis=basis).fit(X, clean + 0.2 * rng.normal(size=400))
    )
    gammas, bias = line(ax, "bias")
    k, features = np.searchsorted(gammas, 0.3), basis(X)
    hat = features @ np.linalg.solve(
        features.T @ features + 400 * gammas[k] * np.eye(8), features.T
    )
    fits = (clean + 0.2 * rng.normal(size=(500, 400))) @ hat
    assert bias[k] == pytest.approx(np.mean((fits.mean(axis=0) - clean) ** 2), rel=0.15)
    assert line(ax, "variance")[1][k] == pytest.approx(fits.var(axis=0).mean(), rel=0.2)


def test_margins_put_the_tightest_limit_on_top():
    tightening, slack = np.array([[0, 0], [1, 3.0]]), np.array([[np.inf, 5], [3, -1.0]])
    bars, stages, _ = plotting.plot_margins(Margins((PRICE, "v <= 2"), tightening, slack))
    assert [bar.get_width() for bar in bars.containers[0]] == [25, 150]
    assert bars.get_yticklabels()[-1].get_text() == "v <= 2"
    np.testing.assert_allclose(line(stages, "plan"), [[0, 1], [5, 2]])


def test_margins_of_a_controller_say_what_takes_the_room(finished):
    causes = plotting.plot_margins(finished[0], "q[1] <= 1")[2]
    assert sum(bar.get_width() for bar in causes.patches) == pytest.approx(100)


def test_margins_of_tighten_are_drawn_unless_its_tube_is_infinite():
    X, rest = np.linspace(-1, 1, 200)[:, None], (np.zeros(6), np.zeros(5))
    basis, tube = tm.TrigBasis.for_domain([(-1, 1)], 8), tm.Certified(noise=0.01, norm=0.1)
    model = tm.TrigRidge(basis=basis, tube=tube).fit(X, 0 * X)
    options = {"dynamics": lambda x, u: x + u, "inputs": [0], "x_upper": 1}
    axes = plotting.plot_margins(tm.tighten(model, *rest, **options))
    assert axes[1].get_ylabel() == "distance to x[0] <= 1"
    with pytest.raises(ValueError, match="no finite tube"):
        plotting.plot_margins(tm.tighten(model, *rest, **options, gains=1e3))


def test_bad_calls_name_the_cause(finished):
    controller, model = finished[0], tm.TrigRidge().fit([[0.0], [1.0]], [0, 1])
    started = new_controller()
    started.make_step([0, 0])
    for call, message in [
        (lambda: plotting.plot_errors(started), "an error takes two"),
        (lambda: plotting.plot_run(controller, "p"), r"one of 'q\[0\]'"),
        (lambda: plotting.plot_run(controller, axes=plt.subplots()[1]), "needs 3"),
        (lambda: plotting.plot_run(new_controller()), "make_step first"),
        (lambda: plotting.plot_run(controller.mpc), "must be a LearningMPC"),
        (lambda: plotting.plot_function(tm.TrigRidge()), "no data"),
        (lambda: plotting.plot_function(model, names=["a"]), "then the 1 outputs"),
        (lambda: plotting.plot_function(model, at=[1, 2]), "at holds 2"),
        (lambda: plotting.plot_errors([1, 2], [1]), "hold 2, 1 and 2"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
