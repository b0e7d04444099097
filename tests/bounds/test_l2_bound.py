"""A model's own L² error bound."""

import numpy as np
import pytest

import trig_mpc as tm
from benchmarks.bounds import fitted, streamed
from benchmarks.paper import problems
from trig_mpc import bounds

NORMS = {"signal": 2.0, "noise": 0.1, "tail": 0.0, "delta": 0.1}


@pytest.mark.parametrize("gamma", ["bound", "gcv", "paper-b", 1e-3, 10.0])
@pytest.mark.parametrize("n_samples", [5, 60, 1000])
def test_it_lies_between_the_true_error_and_the_papers_bound(rng, gamma, n_samples):
    problem = problems.table_1(rng, pairs=12, n_samples=n_samples, decay=2.0)
    model = fitted(problem, gamma)
    found = model.l2_error_bound(delta=0.1, **problem.norms)
    assert problem.errors(model.gamma, model.weights).overall <= found
    assert found <= bounds.any_gamma_overall_error(model.gamma, **problem.for_sharp(0.1)) + 1e-9
    assert found <= bounds.overall_error(model.gamma, tail=problem.tail, **problem.for_paper(0.1))


def test_it_counts_every_sample_of_a_stream(rng):
    problem = problems.table_1(rng, n_samples=203)
    model = streamed(problem)
    expected = bounds.tightest_overall_error(
        model.gamma, correlation=problem.correlation, **problem.for_sharp(0.1)
    )
    assert model.l2_error_bound(delta=0.1, **problem.norms) == pytest.approx(expected)


@pytest.mark.parametrize("n_samples", [45, 300, 20_000])
def test_it_covers_rounding_when_there_is_no_noise(rng, n_samples):
    for _ in range(5):
        problem = problems.table_1(rng, pairs=20, kept=20, n_samples=n_samples, snr=np.inf)
        model = fitted(problem)
        found = model.l2_error_bound(delta=0.5, **problem.norms)
        assert np.linalg.norm(model.weights - problem.coefficients) <= found < 1e-4


def test_a_loose_signal_costs_nothing_once_the_design_is_well_spread(rng):
    problem = problems.table_1(rng, pairs=10, decay=3.0)
    model, known = fitted(problem), {"noise": problem.noise, "tail": 0.0, "delta": 0.1}
    tight = model.l2_error_bound(signal=problem.signal, **known)
    assert model.l2_error_bound(signal=1e6, **known) == pytest.approx(tight)


def test_several_inputs_and_outputs_share_delta(rng, waves):
    harmonics = [[1, 0], [0, 1], [1, -2]]
    basis, x = tm.TrigBasis.periodic([1.0, 1.0], harmonics, 1.0), rng.random((500, 2))
    truth, noise = rng.normal(size=(6, 2)), np.array([0.01, 1.0])
    y = waves(x, harmonics) @ truth + noise * rng.normal(size=(500, 2))
    model = tm.TrigRidge(basis=basis).fit(x, y)
    found = model.l2_error_bound(signal=5.0, noise=noise, tail=0.0, delta=0.1)
    assert (np.linalg.norm(model.weights - truth, axis=0) <= found).all()
    alone = tm.TrigRidge(basis=basis).fit(x, y[:, 1])
    assert found[1] == pytest.approx(alone.l2_error_bound(signal=5, noise=1, tail=0, delta=0.05))


def test_a_window_counts_only_its_own_samples(rng):
    basis, x, y = tm.TrigBasis.periodic(1.0, [1, 2], 1.0), rng.random((300, 1)), rng.random(300)
    windowed = tm.TrigRidge(basis=basis, gamma=0.01, window=100).fit(x, y)
    recent = tm.TrigRidge(basis=basis, gamma=0.01).fit(x[-100:], y[-100:])
    assert windowed.l2_error_bound(**NORMS) == pytest.approx(recent.l2_error_bound(**NORMS))


def test_it_refuses_a_model_for_which_no_bound_holds(rng):
    basis, x, y = tm.TrigBasis.periodic(1.0, [1, 2], 1.0), rng.random((30, 1)), rng.random(30)
    refused = [
        (tm.TrigRidge([(0, 1)]).fit(x, y), "orthonormal"),
        (tm.TrigRidge(basis=tm.TrigBasis.for_domain([(0, 1)])).fit(x, y), "orthonormal"),
        (tm.TrigRidge(basis=basis, forgetting=0.99).fit(x, y), "forgetting"),
        (tm.TrigRidge(basis=basis), "needs data"),
    ]
    for model, reason in refused:
        with pytest.raises(ValueError, match=reason):
            model.l2_error_bound(**NORMS)


@pytest.mark.parametrize("bad", [{"delta": 1.5}, {"noise": -1}, {"signal": [1, 2]}])
def test_it_names_a_bad_argument(rng, bad):
    model = fitted(problems.table_1(rng, n_samples=30))
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.l2_error_bound(**NORMS | bad)
