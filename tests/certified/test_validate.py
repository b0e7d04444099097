import copy
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import do_mpc
import numpy as np
import pytest
from scipy import stats

import trig_mpc as tm
from tests.certified import loops
from tests.control import rigs


def validate(controller=loops.stock, simulator=loops.exact, **options):
    defaults = {"x0": [0.0], "steps": 4, "runs": 4, "progress": False}
    return tm.validate(controller, simulator, **(defaults | options))


def test_rates_and_costs_match_a_loop_that_can_be_solved_by_hand():
    result = validate(noise=0.1, steps=2, runs=60)
    assert result.names == ("x <= 1", "push <= 25")
    assert result.step_rate.low < 0.5 < result.step_rate.high < 0.8
    assert result.run_rate.low < 0.75 < result.run_rate.high
    exact = stats.binomtest(np.count_nonzero(result.violations[:, 0]), 60).proportion_ci()
    assert result.run_rate[1:] == pytest.approx(tuple(exact))
    assert result.limit_rates["push <= 25"].value == 0
    assert result.excess[:, 1] == pytest.approx(1 - 25, abs=1e-4)
    assert result.cost["mean"] == pytest.approx(4 + 1.01, abs=0.1)
    assert result.cost["std"] == pytest.approx(0.2, rel=0.3)
    assert "x <= 1" in str(result)


def test_certified_controller_keeps_the_limit_that_stock_breaks():
    options = {"noise": 0.02, "steps": 25, "runs": 3}
    assert validate(loops.stock, loops.biased, **options).step_rate.value > 0.9
    result = validate(loops.certified, loops.biased, **options)
    assert result.step_rate.value == 0
    assert (result.certified_steps == 25).all()


def test_limits_are_judged_on_the_true_state():
    result = validate(sensor_noise=0.1, steps=1, runs=30)
    assert 0.05 < result.excess[:, 0].std() < 0.15


def test_blow_up_breaks_every_limit():
    result = validate(simulator=lambda rng: lambda x, u: x + u if x < 0.5 else x * np.nan, runs=1)
    assert result.violations.tolist() == [[3, 3]]
    assert result.cost["mean"] == result.cost["std"] == np.inf


def start(rng):
    return rng.uniform(-1, 0, 1)


@contextmanager
def dask_executor():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client.get_executor()


@pytest.mark.parametrize(
    "executor",
    [
        lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
        lambda: ThreadPoolExecutor(3),
        dask_executor,
    ],
    ids=["processes", "threads", "dask"],
)
def test_same_numbers_on_any_executor(executor):
    arguments, options = (loops.certified, loops.simulator), {"noise": 0.02, "seed": 7}
    alone = validate(*arguments, **options)
    with executor() as pool:
        pooled = validate(*arguments, **options, executor=pool)
    assert np.array_equal(pooled.costs, alone.costs)
    assert np.array_equal(pooled.excess, alone.excess)
    assert len(set(alone.costs)) == 4


def test_threads_never_set_each_others_bounds():
    def interrupted(rng):
        mpc = loops.stock()
        bounds = mpc.bounds
        time.sleep(0.1)
        bounds["upper", "_x", "x"] = 0.5
        return mpc

    with ThreadPoolExecutor(3) as pool:
        result = validate(interrupted, steps=2, runs=3, executor=pool)
    assert result.names[0] == "x <= 0.5"
    assert result.costs == pytest.approx([2**2 + 1.5**2] * 3)


def test_runs_that_would_share_a_controller_or_a_simulator_are_refused():
    mpc, simulator = loops.stock(), loops.simulator(np.random.default_rng(0))
    with pytest.raises(ValueError, match="make_controller returned an object that an earlier"):
        validate(lambda rng: mpc)
    with pytest.raises(ValueError, match="make_simulator returned an object that an earlier"):
        validate(simulator=lambda rng: simulator)


def test_copies_of_one_mx_controller_are_independent_runs():
    controller = tm.LearningMPC(rigs.cart(symbols="MX", limit="hard"))
    result = validate(lambda rng: copy.deepcopy(controller), lambda rng: rigs.plant, x0=[0, 0])
    assert result.names[-1] == "speed <= 0.64"
    assert len(set(result.costs)) == 1 and not controller.history


def test_a_simulator_with_another_step_length_is_refused():
    def simulator(rng):
        model = do_mpc.model.Model("continuous")
        model.set_variable("_x", "x")
        model.set_rhs("x", model.set_variable("_u", "u"))
        model.setup()
        simulator = do_mpc.simulator.Simulator(model)
        simulator.settings.t_step = 0.5
        simulator.setup()
        return simulator

    with pytest.raises(ValueError, match=r"t_step of 0\.5, but the controller's is 1"):
        validate(simulator=simulator)


def test_a_process_pool_names_the_function_that_it_cannot_send():
    with ProcessPoolExecutor(1) as pool, pytest.raises(TypeError, match="make_simulator can't"):
        validate(simulator=lambda rng: np.add, executor=pool)


def test_seed_fixes_each_run():
    few, more, other = (validate(x0=start, **o) for o in ({"runs": 2}, {"runs": 3}, {"seed": 1}))
    assert np.array_equal(few.costs, more.costs[:2])
    assert not set(few.costs) & set(other.costs)


def test_progress_goes_to_standard_error(capsys):
    validate(runs=1, progress=True)
    printed = capsys.readouterr()
    assert "validate" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"runs": 0}, ValueError, "runs must be"),
        ({"steps": 2.5}, ValueError, "steps must be"),
        ({"runs": 10**9}, ValueError, "above the limit"),
        ({"x0": [0, 1]}, ValueError, "x0 has shape"),
        ({"noise": -1}, ValueError, "noise must be"),
        ({"executor": ThreadPoolExecutor}, TypeError, "executor must be"),
        ({"executor": 4}, TypeError, "executor must be"),
        ({"controller": loops.stock()}, TypeError, "make_controller must be a function"),
        ({"controller": lambda: None}, TypeError, "make_controller must be a function"),
        ({"controller": loops.simulator}, TypeError, "make_controller must return"),
        ({"simulator": lambda rng: None}, TypeError, "make_simulator must return"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        validate(**options)
