"""With a given basis, the model is the batch ridge solution however the data arrive."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest

import trig_mpc as tm

BASIS = tm.TrigBasis.for_domain([(-1, 1)] * 2, 23)
SETTINGS = [
    {},
    {"gamma": 1e-3},
    {"gamma": "gcv"},
    {"forgetting": 0.95},
    {"forgetting": 0.95, "gamma": 1e-4},
    {"window": 40},
    {"window": 5, "gamma": 1e-3},
    {"window": 30, "forgetting": 0.9, "gamma": 1e-4},
]


def data(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, 2))
    Y = np.column_stack([np.sin(3 * X[:, 0]) + 5, X[:, 0] * X[:, 1]])
    return X, Y + [0.3, 0.01] * rng.standard_normal(Y.shape)


def stacked(model, X, output):
    """The rows [√W·Φ; √(Nγ/λ)] of the least-squares form of the problem, and √W."""
    X = X[-(model.window or len(X)) :]
    roots = np.sqrt(model.forgetting ** np.arange(len(X))[::-1])
    penalty = np.sqrt(roots @ roots * model.gamma[output] / model.basis.spectrum)
    return np.vstack([model.basis(X) * roots[:, None], np.diag(penalty)]), roots


def assert_exact(model, X, Y):
    for output in range(Y.shape[1]):
        rows, roots = stacked(model, X, output)
        targets = np.append(Y[-len(roots) :, output] * roots, np.zeros(rows.shape[1]))
        expected = np.linalg.lstsq(rows, targets)[0]
        np.testing.assert_allclose(model.weights[:, output], expected, atol=1e-7)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_exact_after_every_update(settings):
    (X, Y), model = data(150), tm.TrigRidge(basis=BASIS, **settings)
    for n in range(1, len(X) + 1):
        model.update(X[n - 1], Y[n - 1])
        assert_exact(model, X[:n], Y[:n])
    np.testing.assert_allclose(model.predict(X), BASIS(X) @ model.weights, atol=1e-12)
    rows, roots = stacked(model, X, 1)
    leverage = np.diag(BASIS(X[:9]) @ np.linalg.solve(rows.T @ rows, BASIS(X[:9]).T))
    np.testing.assert_allclose(model.linearize(X[:9]).leverage[:, 1], leverage, rtol=1e-6)
    assert model.n_effective == pytest.approx(roots @ roots)
    assert model.n_samples == len(X)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_exact_through_any_mix_of_batches_and_merges(settings):
    X, Y = data(1000)
    model = tm.TrigRidge(basis=BASIS, **settings).fit(X[:300], Y[:300])
    assert_exact(model.update(X[300:310], Y[300:310]), X[:310], Y[:310])
    assert_exact(model.update(X[310:900], Y[310:900]), X[:900], Y[:900])
    later = tm.TrigRidge(basis=BASIS, **settings).update(X[900:990], Y[900:990])
    merged = model.merge(later)
    assert_exact(merged, X[:990], Y[:990])
    assert_exact(merged.update(X[990:], Y[990:]), X, Y)
    assert_exact(model, X[:900], Y[:900])


def test_parts_fitted_on_an_executor_merge_into_the_whole_fit():
    X, Y = data(900)
    with ThreadPoolExecutor(3) as pool:
        fit = lambda rows: tm.TrigRidge(basis=BASIS).fit(X[rows], Y[rows])  # noqa: E731
        parts = list(pool.map(fit, np.split(np.arange(900), 3)))
    merged, whole = reduce(tm.TrigRidge.merge, parts, tm.TrigRidge(basis=BASIS)), fit(slice(None))
    np.testing.assert_allclose(merged.weights, whole.weights, atol=1e-9)
    np.testing.assert_allclose(merged.radius(X), whole.radius(X), rtol=1e-6)


@pytest.mark.parametrize("noisy", [True, False])
def test_a_long_batch_is_exact_whole_or_in_chunks(noisy):
    X, Y = data(70_000)
    Y = Y if noisy else BASIS(X)[:, :2] + 3.0
    assert_exact(tm.TrigRidge(basis=BASIS).fit(X, Y), X, Y)
    chunks = zip(np.array_split(X, 30), np.array_split(Y, 30), strict=True)
    assert_exact(tm.TrigRidge(basis=BASIS).fit_chunks(chunks), X, Y)


@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.99}, {"window": 200}], ids=str)
def test_a_long_rest_at_a_set_point_does_no_harm(settings):
    X, Y = data(12_000)
    X[200:-20], Y[200:-20] = X[0], Y[0] + 0.01 * (Y[200:-20] - 5)
    model = tm.TrigRidge(basis=BASIS, **settings)
    for x, y in zip(X, Y, strict=True):
        model.update(x, y)
    assert_exact(model, X, Y)
    assert (np.isfinite(model.radius(X[:200])) & (model.radius(X[:200]) > 0)).all()


def test_a_given_basis_learns_even_a_wild_sample():
    X, Y = data(200)
    Y[150] += 1e3
    model = tm.TrigRidge(basis=BASIS).update(X, Y)
    assert_exact(model, X, Y)
    assert model.basis is BASIS


def test_the_l2_bound_holds_and_is_refused_without_its_assumptions():
    rng, basis = np.random.default_rng(0), tm.TrigBasis.periodic(1, [1, 2, 3], 1.0)
    x, true = rng.random(2000), np.array([1.0, 0, 0.5, 0, -1, 0])
    model = tm.TrigRidge(basis=basis).fit(x, basis(x) @ true + 0.1 * rng.standard_normal(2000))
    stated = {"signal": 1.5, "noise": 0.1, "tail": 0.0}
    assert np.linalg.norm(model.weights - true) < model.l2_error_bound(**stated) < 0.1
    with pytest.raises(ValueError, match="orthonormal"):
        tm.TrigRidge().fit(x[:20], x[:20]).l2_error_bound(**stated)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (tm.TrigRidge(basis=tm.TrigBasis.for_domain([(-1, 2)] * 2, 23)), "different basis"),
        (tm.TrigRidge(basis=BASIS, forgetting=0.9), "different forgetting"),
        (tm.TrigRidge(), "tunes its own"),
        (tm.TrigRidge(basis=BASIS).update([0, 0], 1.0), "1 outputs"),
    ],
)
def test_unlike_models_are_not_merged(other, message):
    with pytest.raises(ValueError, match=message):
        tm.TrigRidge(basis=BASIS).fit(*data(10)).merge(other)
