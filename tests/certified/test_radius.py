import copy

import numpy as np
import pytest
from scipy import stats

import trig_mpc as tm
from benchmarks.certified import radius_run

BASIS = tm.TrigBasis.for_domain([(-1, 1)], 16)
GRID = np.linspace(-1, 1, 201)[:, None]


def function(rng, norm=1.0):
    direction = rng.normal(size=BASIS.n_features)
    weights = norm * np.sqrt(BASIS.spectrum) * direction / np.linalg.norm(direction)
    return lambda X: BASIS(X) @ weights


def data(seed=0, n=200, noise=0.1, norm=1.0):
    rng = np.random.default_rng(seed)
    f, X = function(rng, norm), rng.uniform(-1, 1, (n, 1))
    return f, X, f(X) + noise * rng.normal(size=n)


def model(gamma="bound", **assumptions):
    tube = tm.Certified(**({"noise": 0.1, "norm": 1.0} | assumptions))
    return tm.TrigRidge(basis=BASIS, gamma=gamma, tube=tube)


def dense_radius(X, y, alpha, prior, share):
    """The theorem's radius, from sequential predictions and dense solves."""
    features, energy = BASIS(X), 2 * 0.1**2 * np.log(1 / (0.95 * 0.05 * share))
    for t, row in enumerate(features):
        inverse = np.linalg.inv(features[:t].T @ features[:t] + np.diag(prior / BASIS.spectrum))
        leverage, error = row @ inverse @ row, y[t] - row @ inverse @ features[:t].T @ y[:t]
        energy += error**2 / (1 + leverage) + 0.1**2 * np.log1p(leverage)
    inverse = np.linalg.inv(features.T @ features + np.diag(alpha / BASIS.spectrum))
    weights = inverse @ features.T @ y
    cost = np.sum((y - features @ weights) ** 2) + alpha * np.sum(weights**2 / BASIS.spectrum)
    return np.sqrt((energy + alpha - cost) * np.sum(BASIS(GRID) @ inverse * BASIS(GRID), axis=1))


@pytest.mark.parametrize("gamma", ["bound", "gcv", 1e-3])
@pytest.mark.parametrize("online", [False, True])
def test_radius_is_the_theorems(gamma, online):
    _, X, y = data(n=60)
    fitted = model(gamma).update(X, y) if online else model(gamma).fit(X, y)
    rivals = [(0.08, 0.5), (0.4, 0.4), (3.0, 0.1)]
    radii = [dense_radius(X, y, 60 * fitted.gamma, *rival) for rival in rivals]
    matches = [np.allclose(fitted.radius(GRID, noise=False), radius, rtol=1e-7) for radius in radii]
    assert any(matches) if online else matches[np.argmin([radius[0] for radius in radii])]


@pytest.mark.parametrize("policy", ["feedback", "error over radius"])
def test_function_stays_inside_and_radius_beats_the_self_normalised_bound(policy):
    left, ratios = zip(*(radius_run(seed, policy, steps=45) for seed in range(40)), strict=True)
    assert sum(left) <= stats.binom.ppf(0.99, 40, 0.05)
    assert np.median(ratios) > 1.1


def test_misfit_covers_a_function_outside_the_span():
    rng = np.random.default_rng(1)
    f, X = function(rng), rng.uniform(-1, 1, (20_000, 1))

    def rough(X):
        return f(X) + 0.05 * np.sign(np.sin(25 * X[:, 0]))

    y = rough(X) + 0.1 * rng.normal(size=len(X))
    for misfit in (0.05, 0.0):
        fitted = model(misfit=misfit).fit(X, y)
        radius = fitted.radius(GRID, noise=False)
        covers = (np.abs(fitted.predict(GRID) - rough(GRID)) <= radius) & (radius < 0.4)
        assert covers.all() == (misfit > 0)


def test_each_output_has_its_own_assumptions_and_half_of_delta():
    _, X, y = data()
    both = model(noise=[0.1, 10.0], norm=[1.0, 100.0]).fit(X, np.column_stack([y, 100 * y]))
    alone = model(delta=0.025).fit(X, y).radius(GRID, noise=False)
    assert both.radius(GRID, noise=False) == pytest.approx(np.outer(alone, [1, 100]))


def test_radius_with_noise_holds_the_next_measurement():
    f, X, y = data()
    fitted, rng = model().fit(X, y), np.random.default_rng(5)
    errors = f(GRID) + 0.1 * rng.normal(size=(50, len(GRID))) - fitted.predict(GRID)
    assert np.mean(np.abs(errors) > fitted.radius(GRID)) < 0.05
    assert np.mean(np.abs(errors) > fitted.radius(GRID, noise=False)) > 0.1


@pytest.mark.parametrize("gamma", ["bound", 0.01])
def test_before_data_the_radius_is_that_of_the_norm(gamma):
    expected = 2.0 * np.sqrt(BASIS(GRID) ** 2 @ BASIS.spectrum)
    assert model(gamma, norm=2.0).radius(GRID, noise=False) == pytest.approx(expected)


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("truth", [{"noise": 0.15}, {"norm": 10.0}])
def test_understated_assumptions_end_the_certificate(truth, online, caplog):
    _, X, y = data(n=250, **truth)
    fitted = model().update(X, y) if online else model().fit(X, y)
    assert "contradict noise=0.1, norm=1" in fitted.tube_state.contradiction
    assert np.isinf(fitted.radius(GRID)).all()
    assert "No certificate" in caplog.text
    assert np.isfinite(fitted.fit(*data()[1:]).radius(GRID)).all()


def test_one_wild_sample_ends_the_certificate_after_any_amount_of_data():
    f, X, y = data(n=20_000)
    fitted = model().fit(X, y).update(X[0], f(X[0]) + 0.4)
    assert not fitted.tube_state.contradiction
    assert "sample 20002" in fitted.update(X[0], f(X[0]) + 1.2).tube_state.contradiction


def test_true_assumptions_are_rarely_rejected():
    rejected = [model().fit(*data(seed, 500)[1:]).tube_state.contradiction for seed in range(100)]
    assert sum(map(bool, rejected)) <= 1


def test_merge_save_and_export_keep_the_radius(tmp_path):
    _, X, y = data()
    whole = model().fit(X, y)
    merged = model().fit(X[:80], y[:80]).merge(model().fit(X[80:], y[80:]))
    assert merged.radius(GRID) == pytest.approx(whole.radius(GRID))
    exported = whole.radius_to_casadi()(GRID[3], whole.radius_parameters)
    assert float(exported) == pytest.approx(whole.radius(GRID[3]))
    whole.update(X[:40], y[:40]).save(tmp_path / "model.npz")
    twins = whole, copy.deepcopy(whole), tm.TrigRidge.load(tmp_path / "model.npz")
    radii = [twin.update(X[:50], y[:50]).radius(GRID) for twin in twins]
    assert np.array_equal(radii[0], radii[1]) and np.array_equal(radii[0], radii[2])


def test_merging_does_not_clear_a_contradiction():
    f, X, y = data(n=20_000)
    spoiled = model().fit(X, y).update(X[0], f(X[0]) + 1.2)
    sound = model().fit(X[:50], y[:50])
    assert spoiled.merge(sound).tube_state.contradiction
    assert sound.merge(spoiled).tube_state.contradiction


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": [(-1, 1)]}, "fixed before the data"),
        ({"basis": BASIS, "forgetting": 0.99}, "forgetting"),
        ({"basis": BASIS, "window": 100}, "window"),
        ({"basis": BASIS, "n_outputs": 3}, "noise has 2 entries"),
    ],
)
def test_models_without_a_proof_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tm.TrigRidge(**options, tube=tm.Certified(noise=[0.1, 0.1], norm=1.0))


def test_a_tuned_basis_is_refused():
    tuned = tm.TrigRidge().fit(*data()[1:]).basis
    with pytest.raises(ValueError, match="tuned"):
        tm.TrigRidge(basis=tuned, tube=tm.Certified(noise=0.1, norm=1.0))


@pytest.mark.parametrize(
    "bad",
    [
        {"norm": None},
        {"noise": None},
        {"noise": 0},
        {"norm": np.inf},
        {"misfit": -1},
        {"delta": 1},
        {"risk": 2},
    ],
)
def test_bad_assumptions_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        tm.Certified(**({"noise": 0.1, "norm": 1.0} | bad))


def covered(basis, tube, f, rng):
    """The largest share of the radius that the error takes, and the median radius."""
    X, fresh = rng.uniform(-1, 1, (2, 3000, basis.n_inputs))
    y = f(X) + tube.noise * rng.normal(size=len(X))
    fitted = tm.TrigRidge(basis=basis, tube=tube).fit(X, y)
    radius = fitted.radius(fresh, noise=False)
    return (np.abs(fitted.predict(fresh) - f(fresh)) / radius).max(), np.median(radius)


def test_assumptions_from_a_simulator_cover_cases_in_between():
    basis, rng = tm.TrigBasis.for_domain([(-1, 1)] * 2, 64), np.random.default_rng(0)
    cases = [lambda X: np.tanh(2 * X[:, 0]) * X[:, 1], lambda X: X[:, 1] * np.abs(X[:, 1])]
    tube = tm.Certified.from_simulator(basis, cases, noise=0.02)
    share, radius = covered(basis, tube, lambda X: 0.3 * cases[0](X) + 0.7 * cases[1](X), rng)
    assert share < 1
    assert radius < 0.25


def test_simulator_recovers_the_norm_of_a_function_in_the_span():
    def f(X):
        return 3 * BASIS(X)[:, 0] * np.sqrt(BASIS.spectrum[0])

    tube = tm.Certified.from_simulator(BASIS, f, noise=0.01, safety=1.0)
    assert 2 < tube.norm[0] <= 3.001
    assert tube.misfit[0] < 1e-3


def test_assumptions_from_smoothness_cover_frequencies_off_the_lattice():
    basis, rng = tm.TrigBasis.for_domain([(-1, 1)], 32), np.random.default_rng(0)
    tube = tm.Certified.from_smoothness(basis, amplitude=0.5, wavelength=1.1, noise=0.02)
    for frequency in (0.3, 2.2, 2 * np.pi / 1.1):
        share, radius = covered(
            basis, tube, lambda X, w=frequency: 0.5 * np.sin(w * X[:, 0] + 1), rng
        )
        assert share < 1
        assert radius < 0.03


def test_bad_simulators_are_named():
    with pytest.raises(ValueError, match="must return"):
        tm.Certified.from_simulator(BASIS, lambda X: 1.0, noise=0.1)
    with pytest.raises(TypeError, match="mismatch must be a function"):
        tm.Certified.from_simulator(BASIS, np.ones(3), noise=0.1)


def test_binomial_interval_is_scipys_exact_one():
    for count in (0, 3, 40):
        exact = stats.binomtest(count, 40).proportion_ci(0.9)
        assert tm.bounds.binomial_interval(count, 40, 0.1) == pytest.approx(tuple(exact))


def test_mean_interval_is_a_little_wider_than_the_binomial_one():
    (low, high), exact = tm.bounds.mean_interval(0.1, 100), tm.bounds.binomial_interval(10, 100)
    assert 0.7 * exact[0] < low < exact[0] < exact[1] < high < 1.2 * exact[1]
    assert tm.bounds.mean_interval(0.0, 100) == pytest.approx((0, 1 - 0.025**0.01))


def dwelling(seed, steps, **options):
    """A model that has seen the whole domain, and then dwells near a point that feedback picks."""
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=BASIS.n_features)
    weights = np.sqrt(BASIS.spectrum) * direction / np.linalg.norm(direction)
    X = rng.uniform(-1, 1, (100, 1))
    y = BASIS(X) @ weights + 0.01 * rng.normal(size=100)
    fitted, X, y = model(noise=0.01, **options).fit(X, y), list(X), list(y)
    for _ in range(steps):
        X.append(np.array([0.3 + 0.5 * (y[-1] - BASIS(X[-1]) @ weights)]))
        y.append(BASIS(X[-1]) @ weights + 0.01 * rng.normal())
        fitted.update(X[-1], y[-1])
    return fitted, weights, np.array(X), np.array(y)


@pytest.mark.parametrize("gamma", ["bound", 1e-5])
def test_epoch_is_the_theorems_and_narrower_where_the_plant_dwells(gamma):
    start, (fitted, _, X, y) = dwelling(0, 32, gamma=gamma)[0], dwelling(0, 120, gamma=gamma)
    (first,), (root,) = start.tube_state.ellipsoids(start.estimator)
    prior, features = 0.03 * np.linalg.inv(first[:, :-1] @ first[:, :-1].T), BASIS(X[132:])
    precision = prior + features.T @ features
    log_det = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(prior)[1]
    square = 0.01**2 * (log_det - 2 * np.log(0.9 * 0.05 * 0.05 / 2)) + 0.03 * root**2
    (((table,), (beta,)),) = fitted.tube_state.recent_ellipsoids()
    assert beta**2 == pytest.approx(square)
    assert table[:, -1] == pytest.approx(
        np.linalg.solve(precision, prior @ first[:, -1] + features.T @ y[132:])
    )
    width = beta * np.linalg.norm(BASIS([0.3]) @ table[:, :-1])
    assert width == pytest.approx(
        np.sqrt(square * BASIS([0.3]) @ np.linalg.solve(precision, BASIS([0.3])))
    )
    assert width < 0.7 * fitted.radius([0.3], noise=False)


def test_all_confidence_sets_hold_the_true_weights():
    outside = 0
    for seed in range(20):
        fitted, weights, *_ = dwelling(seed, 170)
        sets = [
            fitted.tube_state.ellipsoids(fitted.estimator),
            *fitted.tube_state.recent_ellipsoids(),
        ]
        assert len(sets) == 3
        outside += any(
            np.linalg.norm(np.linalg.solve(table[:, :-1], weights - table[:, -1])) > beta
            for (table,), (beta,) in sets
        )
    assert outside <= 1
