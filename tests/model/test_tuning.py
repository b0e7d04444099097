"""A model with no basis: accuracy from a cold start, new regions, glitches and changes."""

import logging

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import trig_mpc as tm
from trig_mpc.bounds.evidence import data_factor, evidence, scoring
from trig_mpc.model.kernel_evidence import KernelEvidence
from trig_mpc.model.prior import initial

NOISE = 0.02


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 0] * X[:, 1]


def data(count, n_inputs=2, seed=0, noise=NOISE):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, n_inputs))
    return X, truth(X) + noise * rng.standard_normal(count)


def stream(model, X, y):
    return [model.update(*sample).last_update for sample in zip(X, y, strict=True)]


def error(model, function=truth, shift=0.0):
    X = data(500, model.n_inputs, seed=9)[0] + shift
    return np.sqrt(np.mean((model.predict(X) - function(X)) ** 2, axis=0))


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_two_inputs_of_six_that_matter(seed):
    X, y = data(200, 6, seed)
    for model in tm.TrigRidge().update(X, y), tm.TrigRidge().fit(X, y):
        assert error(model) < NOISE
        assert np.abs(model.jacobian(X)[:, 2:]).mean() < 0.01


def test_each_output_is_tuned_on_its_own():
    def outputs(X):
        return np.column_stack([truth(X), np.cos(2 * X[:, 2]), 0 * X[:, 0], 0 * X[:, 0]])

    X, _ = data(200, 3)
    Y = outputs(X) + [0.3, 0, 1, 0] * np.random.default_rng(1).standard_normal((200, 4))
    model = tm.TrigRidge().update(X, Y)
    assert (error(model, outputs) <= [0.15, 1e-4, 0.2, 0]).all()
    assert tm.TrigRidge(n_features=40).update(X, Y).basis.n_features <= 40


def test_collinear_inputs_give_no_wild_slopes():
    time, model = np.arange(150), tm.TrigRidge([(-10, 10)] * 3)
    path = np.sin(time / 15)
    X = path[:, None] + 1e-4 * np.random.default_rng(0).standard_normal((150, 3))
    y = np.tanh(2 * path) + 1e-3 * np.random.default_rng(1).standard_normal(150)
    slopes = [model.update(x, target).jacobian(x) for x, target in zip(X, y, strict=True)]
    assert np.abs(slopes).max() < 10
    assert np.abs(model.predict(10 * X)).max() < 30


def test_tuning_is_spread_out_and_then_rare():
    tuning = [update.tuning for update in stream(tm.TrigRidge(), *data(2000))]
    assert 0 < np.mean(tuning[:400]) < 0.3
    assert np.mean(tuning[400:]) < 0.05


def test_a_new_region_is_learned_long_after_and_the_old_one_kept():
    model = tm.TrigRidge().fit(*data(100_000))
    X = data(600, seed=1)[0] + [2.5, 0]
    stream(model, X, truth(X) + NOISE * np.random.default_rng(2).standard_normal(600))
    assert error(model, shift=[2.5, 0]) < NOISE
    assert error(model) < NOISE / 2
    assert model.n_changes == 0
    assert len(model.samples[0]) <= 2048


def test_a_long_rest_does_not_push_the_visited_region_out_of_the_store():
    X, y = data(12_000)
    X[300:] = 0.2 + 1e-3 * X[300:]
    y[300:] = truth(X[300:]) + NOISE * np.random.default_rng(1).standard_normal(len(X) - 300)
    model = tm.TrigRidge()
    stream(model, X, y)
    assert (np.abs(model.samples[0] - 0.2).max(axis=1) > 0.01).sum() > 280
    assert error(model) < NOISE / 2


def test_jumps_into_new_regions_without_noise_are_learned():
    levels = np.repeat([0.0, 0.5, -1.0, 2.0, 0.2, -2.5], 60)
    x = np.convolve(levels, 0.3 * 0.7 ** np.arange(40))[: len(levels)]
    X = np.column_stack([x, np.gradient(x)])
    model = tm.TrigRidge()
    stream(model, X, truth(X))
    assert model.n_changes == 0
    assert np.isin(x[np.abs(X[:, 1]) > 1e-3], model.samples[0][:, 0]).all()
    assert np.abs(model.predict(X) - truth(X)).max() < 0.01


@pytest.mark.parametrize("size", [1.0, 1e6])
@pytest.mark.parametrize("in_state", [False, True])
def test_a_glitch_neither_spoils_the_fit_nor_counts_as_a_change(size, in_state):
    X, y = data(400)
    y[300] += size
    if in_state:
        X[301, 0], y[301] = X[301, 0] + size, y[301] - size
    model = tm.TrigRidge()
    updates = stream(model, X[:330], y[:330])
    assert updates[300].glitch and updates[300].missed
    assert error(model) < NOISE / 2
    assert np.median(model.radius(X[:50])) < 5 * NOISE
    assert model.n_changes == 0


@pytest.mark.parametrize("size", [2.0, 1e6])
@pytest.mark.parametrize(
    ("settings", "row"), [({}, 0), ({"forgetting": 0.999}, 0), ({"window": 350}, 200)], ids=str
)
def test_fit_leaves_a_glitch_out(size, settings, row):
    X, y = data(400)
    y[row] += size
    model = tm.TrigRidge(**settings).fit(X, y)
    assert error(model) < NOISE / 2
    assert np.median(model.radius(X)) < 3 * NOISE


def test_fit_leaves_an_error_code_out_of_a_long_log():
    X, y = data(120_000)
    y[[777, 9000]], X[5000, 1], X[9000] = 9999.0, -9999.0, 9999.0
    assert error(tm.TrigRidge().fit(X, y)) < NOISE / 10


@pytest.mark.parametrize(
    ("rows", "size"), [([0], 1e6), ([5], 4.0), ([10], 100.0), ([200, 201, 202], 1e4)], ids=str
)
def test_a_glitch_that_got_in_is_unlearned(rows, size):
    X, y = data(500)
    y[rows] += size
    model = tm.TrigRidge()
    stream(model, X, y)
    assert error(model) < NOISE / 2
    assert np.median(model.radius(X)) < 4 * NOISE
    assert (model.n_changes, model.n_effective) == (0, 500 - len(rows))


@pytest.mark.parametrize("verb", ["fit", "update"])
def test_a_glitch_in_an_input_does_not_spoil_the_fit(verb):
    X, y = data(256)
    X[100, 0] = 1e6
    assert error(getattr(tm.TrigRidge(), verb)(X, y)) < NOISE / 2


@pytest.mark.parametrize("size", [2.0, 1e4])
def test_a_spike_is_dropped_with_its_echoes_in_lagged_inputs(size):
    def lagged(z):
        return np.column_stack([z[2:-1], z[1:-2], z[:-3], u[2:-1]]), np.diff(z)[2:]

    rng = np.random.default_rng(0)
    u, z = np.repeat(rng.uniform(-1, 1, 40), 10), 0.01 * rng.standard_normal(400)
    for k in range(2, 399):
        z[k + 1] += 1.2 * z[k] - 0.7 * z[k - 1] + 0.2 * z[k - 2] + 0.3 * np.tanh(2 * u[k])
    model, (X, y) = tm.TrigRidge(), lagged(z)
    updates = stream(model, *lagged(z + size * (np.arange(400) == 300)))
    assert [k for k, update in enumerate(updates) if update.glitch] == [297, 298, 299, 300]
    assert np.std([update.error for update in updates[301:]]) < 0.015
    assert np.std(model.predict(X) - y) < 0.011


def test_a_wall_that_was_touched_once_is_no_glitch():
    X, y = data(300)
    X[150:153], y[150:153] = [[1.05, 0], [1.1, 0], [1.07, 0]], [20.0, 40.0, 28.0]
    model = tm.TrigRidge()
    stream(model, X, y)
    assert np.isin(y[150:153], model.samples[1]).all()


@pytest.mark.parametrize("change", [lambda X: 0.1 + 0 * X[:, 0], lambda X: np.cos(4 * X[:, 1])])
def test_it_recovers_from_a_sudden_change(change, caplog):
    X, y = data(3300)
    y[3000:] += change(X[3000:])
    model = tm.TrigRidge().fit(X[:3000], y[:3000])
    before = model.radius(X[0])
    with caplog.at_level(logging.WARNING, "trig_mpc"):
        stream(model, X[3000:3006], y[3000:3006])
        assert model.radius(X[0]) > 1.5 * before
        updates = stream(model, X[3006:], y[3006:])
    assert model.n_changes == sum(update.change for update in updates) == 1
    assert "has changed since sample 300" in caplog.text
    assert error(model, lambda X: truth(X) + change(X)) < NOISE
    assert model.radius(X[0]) < 1.6 * before


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", [lambda X: 0.4 + 0 * X[:, 0], lambda X: 0.3 * truth(X)])
def test_a_change_is_noticed_on_a_path_that_never_repeats(seed, change):
    rng = np.random.default_rng(seed)
    X = np.sin(np.arange(1400)[:, None] * rng.uniform(0.03, 0.15, 4) + rng.uniform(0, 6, 4))
    y = truth(X) + NOISE * rng.standard_normal(1400)
    y[1000:] += change(X[1000:])
    model = tm.TrigRidge()
    errors = [update.error[0] for update in stream(model, X, y)]
    assert model.n_changes == 1
    assert np.std(errors[1300:]) < 2 * np.std(errors[800:1000])


@pytest.mark.parametrize("seed", range(3))
def test_a_wall_at_the_edge_of_the_data_is_no_change(seed):
    time, noise = np.arange(1200), 0.01 * np.random.default_rng(seed).standard_normal(1200)
    X = np.column_stack([time / 550 - 1 + 0.1 * np.sin(time / 10), np.sin(time / 70 + seed)])
    y = truth(X) + 10 * np.maximum(X[:, 0] - 0.7, 0) + noise
    model = tm.TrigRidge()
    stream(model, X, y)
    assert model.n_changes == 0
    assert np.std((model.predict(X) - y)[:700]) < 2 * NOISE


@pytest.mark.parametrize("seed", range(8))
def test_the_first_samples_of_a_far_region_are_no_evidence_of_a_change(seed):
    model = tm.TrigRidge().fit(*data(1000, 3, seed))
    X = data(200, 3, seed + 10)[0] + [3, 0, 6]
    model.update(X, np.sin(3 * X[:, 0]) + X[:, 2])
    assert model.n_changes == 0
    assert error(model) < 2 * NOISE


def test_heavy_tails_are_no_change():
    X, _ = data(3000)
    model = tm.TrigRidge()
    stream(model, X, truth(X) + NOISE * np.random.default_rng(0).standard_t(3, 3000))
    assert model.n_changes == 0


@pytest.mark.parametrize("settings", [{"forgetting": 0.98}, {"window": 100}], ids=str)
def test_forgetting_and_windows_follow_slow_drift(settings):
    X, y = data(1500)
    model = tm.TrigRidge(**settings)
    stream(model, X, y + np.linspace(-0.3, 0, 1500))
    assert error(model) < 1.5 * NOISE


def test_chunks_that_reach_new_regions_are_all_learned():
    X, y = data(120_000)
    order = np.argsort(X[:, 0])
    model = tm.TrigRidge().fit_chunks((X[rows], y[rows]) for rows in np.split(order, 12))
    assert error(model) < NOISE / 3
    assert model.n_samples == 120_000


def test_the_kernels_evidence_has_the_gradient_that_it_reports():
    Z, y = data(25, 3)
    likely = np.ones(3, bool)
    loss, theta = (
        KernelEvidence(Z, y, np.ones(3), 25.0, likely),
        initial(likely) + np.linspace(-1, 1, 14),
    )
    differences = approx_fprime(theta, lambda point: loss(point)[0], 1e-6)
    np.testing.assert_allclose(loss(theta)[1], differences, atol=1e-4)


def test_scoring_agrees_with_the_evidence():
    X, y = data(40, 5)
    factor, prior = data_factor(X, y), np.linspace(0.5, 3, 5)
    quick, exact = scoring(factor.T @ factor, 40, prior), evidence(factor, 40, prior)
    np.testing.assert_allclose(quick.gradient, exact.gradient)
    assert quick.loss + 20 * (1 + np.log(2 * np.pi)) == pytest.approx(exact.loss)


@pytest.mark.parametrize("batch", [True, False])
def test_lags_of_a_finely_sampled_signal_are_fitted_as_well_as_by_least_squares(batch):
    time = np.arange(1500)
    signal = np.sin(0.011 * time) + 0.5 * np.sin(0.023 * time + 1)
    signal += 1e-7 * np.random.default_rng(0).standard_normal(len(time))
    X, y = np.lib.stride_tricks.sliding_window_view(signal[:-1], 4), signal[4:]
    model = tm.TrigRidge()
    model.fit(X[:1000], y[:1000]) if batch else stream(model, X[:1000], y[:1000])
    best = X[1000:] @ np.linalg.lstsq(X[:1000], y[:1000])[0]
    assert np.std(model.predict(X[1000:]) - y[1000:]) < 1.2 * np.std(best - y[1000:])


def test_likely_inputs_win_over_others_that_merely_moved_with_them():
    (X, y), (elsewhere, _) = data(60), data(300, 8, seed=1)
    echoes = np.tile(X, 3) + 0.002 * np.random.default_rng(2).standard_normal((60, 6))
    hinted, blind = (
        tm.TrigRidge(likely=likely).fit(np.hstack([X, echoes]), y).predict(elsewhere)
        for likely in (np.arange(8) < 2, None)
    )
    assert np.std(hinted - truth(elsewhere)) < 3 * NOISE < np.std(blind - truth(elsewhere))


def test_an_unlikely_input_is_still_found():
    model, (X, _) = tm.TrigRidge(likely=np.arange(8) != 1).fit(*data(400, 8)), data(300, 8, seed=1)
    assert np.std(model.predict(X) - truth(X)) < NOISE


@pytest.mark.parametrize("likely", [[1, 2], [True] * 3, [[True, False]] * 3, "x"])
def test_likely_of_another_shape_is_refused(likely):
    with pytest.raises((ValueError, TypeError), match="likely"):
        tm.TrigRidge([(0, 1)] * 2, n_outputs=2, likely=likely)
