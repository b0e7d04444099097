"""What every kind of model does with the data that users really pass."""

import pickle

import casadi as ca
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import trig_mpc as tm

DOMAIN = [(-1, 1), (-1, 1)]
KINDS = {
    "default": {},
    "domain": {"domain": [(-1, 1), None], "n_features": 41},
    "basis": {"basis": tm.TrigBasis.for_domain(DOMAIN, 31)},
    "forgetting": {"forgetting": 0.98, "gamma": "gcv"},
    "window": {"window": 50, "gamma": 1e-5},
}
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (70, 2))
y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.01 * RNG.standard_normal(70)
Y = np.column_stack([y, np.zeros(70), X[:, 0] ** 2])


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def model(request):
    return tm.TrigRidge(**request.param)


def test_before_any_data(model):
    np.testing.assert_array_equal(model.predict(X), np.zeros(70))
    assert np.isposinf(model.radius(X)).all()
    assert not model.jacobian(X).any()
    assert (model.n_samples, model.last_update) == (0, None)


@pytest.mark.parametrize("targets", [y, y[:, None], Y], ids=["flat", "column", "three"])
@pytest.mark.parametrize("verb", ["fit", "update"])
def test_results_take_the_shape_of_y(model, targets, verb):
    getattr(model, verb)(X, targets)
    each = targets.shape[1:]
    assert model.predict(X).shape == model.radius(X).shape == targets.shape
    assert np.shape(model.predict(X[0])) == np.shape(model.radius(X[0])) == each
    assert np.shape(model.gamma) == each
    assert model.jacobian(X).shape == (70, *each, 2)
    assert model.predict(X[:0]).shape == (0, *each)
    np.testing.assert_allclose(model.basis(3 * X) @ model.weights, model.predict(3 * X), atol=1e-9)
    np.testing.assert_allclose(model.predict(X[3]), model.predict(X)[3], atol=1e-9)
    np.testing.assert_allclose(model.radius(X[3]), model.radius(X)[3], rtol=1e-6)
    assert np.abs(model.predict(X) - targets)[-30:].max() < 0.1
    assert "n_samples=70" in repr(model)


def test_linearize_matches_predict_inside_and_outside_the_data(model):
    model.update(X, Y)
    points, steps = np.vstack([X[:5], 1.6 * X[:5], 9 * X[:5]]), 1e-5 * np.eye(2)
    slopes = [(model.predict(points + h) - model.predict(points - h)) / 2e-5 for h in steps]
    local = model.linearize(points)
    np.testing.assert_allclose(local.jacobian, np.stack(slopes, axis=-1), atol=1e-6)
    np.testing.assert_allclose(local.value, model.predict(points), atol=1e-12)
    np.testing.assert_allclose(local.radius, model.radius(points))
    assert model.linearize(points, spread=False).radius is None


@pytest.mark.parametrize(
    "convert", [list, np.float32, np.int64, ca.DM, pd.Series, lambda v: np.array(v)[:, None]]
)
def test_a_sample_may_come_in_any_form(convert):
    plain, other = (tm.TrigRidge(basis=KINDS["basis"]["basis"]).update(X, Y) for _ in range(2))
    plain.update(np.array([1.0, 0.0]), np.array([2.0, 0.0, 1.0]))
    other.update(convert([1, 0]), convert([2, 0, 1]))
    np.testing.assert_allclose(other.predict(convert([1, 0])), plain.predict([1.0, 0.0]))


def test_several_values_are_a_batch_for_one_input():
    model = tm.TrigRidge().fit(X[:, 0], 2 * X[:, 0])
    np.testing.assert_allclose(model.predict([0.1, 0.2, 0.3]), [0.2, 0.4, 0.6], atol=1e-4)
    assert model.update(0.5, 1.0).predict(0.25) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("verb", ["fit", "update"])
def test_degenerate_data_work(verb):
    one = getattr(tm.TrigRidge(), verb)(X[:1], [3.0])
    np.testing.assert_allclose(one.predict(X), 3.0)
    assert np.isfinite(one.radius(X)).all()
    flat = getattr(tm.TrigRidge(), verb)(X, np.full(70, 7.0))
    np.testing.assert_allclose(flat.predict(5 * X), 7.0)
    assert (flat.radius(X) > 0).all() and (flat.radius(X) < 1e-9).all()
    still = getattr(tm.TrigRidge(), verb)(np.ones((70, 2)), y)
    np.testing.assert_allclose(still.predict(X), y.mean(), atol=0.02)


@pytest.mark.parametrize("verb", ["fit", "update"])
def test_units_and_a_constant_input_do_not_matter(verb):
    def units(X):
        return np.column_stack([1e6 + X[:, 0], 1e-6 * X[:, 1], np.full(len(X), 4.0)])

    model, points = getattr(tm.TrigRidge(), verb)(units(X), 1e3 + 1e-4 * y), 0.9 * X[:, ::-1]
    expected = np.sin(2 * points[:, 0]) + points[:, 1]
    np.testing.assert_allclose(1e4 * (model.predict(units(points)) - 1e3), expected, atol=0.03)


def test_columns_are_matched_by_name():
    inputs, targets = pd.DataFrame(X, columns=["p", "v"]), pd.DataFrame(Y, columns=list("abc"))
    model, twin = (tm.TrigRidge(basis=KINDS["basis"]["basis"]).fit(inputs, targets) for _ in "12")
    model.update(inputs[["v", "p"]].iloc[0], targets[list("cab")].iloc[0])
    twin.update(X[0], Y[0])
    np.testing.assert_allclose(model.predict(inputs[["v", "p"]]), twin.predict(X))
    assert (model.input_names, model.output_names) == (["p", "v"], list("abc"))
    with pytest.raises(ValueError, match=r"columns \['p', 'w'\]"):
        model.predict(inputs.rename(columns={"v": "w"}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("column", [ca.DM, lambda v: np.reshape(v, (-1, 1))])
@pytest.mark.parametrize("targets", [y, Y])
def test_a_column_is_one_sample_even_as_the_first(column, targets):
    model, twin = tm.TrigRidge(), tm.TrigRidge().update(X[:9], targets[:9])
    for x, target in zip(X[:9], targets, strict=False):
        model.update(column(x), column(target))
    np.testing.assert_allclose(model.predict(X).ravel(), twin.predict(X).ravel())


@pytest.mark.filterwarnings("error")
def test_a_batch_may_be_casadi_numbers_one_sample_or_none():
    expected = tm.TrigRidge().fit(X, Y).predict(X)
    np.testing.assert_allclose(tm.TrigRidge().fit(ca.DM(X), ca.DM(Y)).predict(X), expected)
    model = tm.TrigRidge().fit_chunks([([], []), (X, Y)]).update([], np.zeros((0, 3)))
    np.testing.assert_allclose(model.predict(X), expected)
    assert tm.TrigRidge().fit([0.5], [1.0]).predict([0.1, 0.2]).tolist() == [1.0, 1.0]


def test_labelled_rows_are_matched_by_name():
    inputs = pd.DataFrame(X, columns=["p", "v"])
    model, swapped = tm.TrigRidge().fit(inputs, y), inputs[["v", "p"]]
    tuples = list(swapped.itertuples(index=False))
    assert model.predict(tuples[3]) == pytest.approx(model.predict(X[3]))
    for rows in tuples, [row for _, row in swapped.iterrows()]:
        np.testing.assert_allclose(model.predict(rows), model.predict(X))


def test_a_new_fit_keeps_the_order_that_an_export_relies_on():
    inputs, targets = pd.DataFrame(X, columns=["p", "v"]), pd.DataFrame(Y, columns=list("abc"))
    model = tm.TrigRidge(DOMAIN).fit(inputs, targets)
    exported, expected = model.to_casadi(), model.predict(X[0])
    model.fit(inputs[["v", "p"]], targets[list("cab")])
    np.testing.assert_allclose(exported(X[0], model.parameters).full().ravel(), expected, atol=1e-6)


def test_a_tube_with_values_for_each_output_sets_their_number():
    basis = KINDS["basis"]["basis"]
    model = tm.TrigRidge(basis=basis, tube=tm.Certified(noise=0.1, norm=[1.0, 3.0]))
    prior = np.sqrt(basis(X[0]) ** 2 @ basis.spectrum)
    np.testing.assert_allclose(model.radius(X[0], noise=False), [prior, 3 * prior])
    assert model.to_casadi().size_out(0) == (2, 1)


def spoiled(array, value):
    return np.where(np.arange(len(array)).reshape(-1, *[1] * (array.ndim - 1)) == 41, value, array)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.update([np.nan, 0.0], 1.0), ValueError, "x holds nan"),
        (lambda m: m.update(X[0], np.inf), ValueError, "y holds inf"),
        (lambda m: m.update(X, spoiled(y, np.nan)), ValueError, "y holds nan in row 41"),
        (lambda m: m.fit(spoiled(X, np.inf), y), ValueError, "X holds inf in row 41"),
        (lambda m: m.fit(X, spoiled(y, 1e200)), ValueError, "limit .* row 41"),
        (lambda m: m.fit_chunks([(X, y), (X, spoiled(y, np.nan))]), ValueError, "chunk 1.*row 41"),
        (lambda m: m.fit(X, np.ma.masked_equal(y, y[41])), ValueError, "y holds nan in row 41"),
        (lambda m: m.fit([*X[:41].tolist(), [1.0]], y[:42]), ValueError, "X has shape .* row 41"),
        (lambda m: m.fit(spoiled(X.astype(object), "n/a"), y), TypeError, "X, .* row 41"),
        (lambda m: m.fit(X, pd.Series(spoiled(y, pd.NA))), TypeError, "y, .* row 41"),
        (lambda m: m.predict(ca.SX.sym("x", 2)), TypeError, "to_casadi"),
        (lambda m: m.save(3), TypeError, "path must"),
        (lambda m: m.fit_chunks(5), TypeError, "pairs"),
        (lambda m: m.fit_chunks([X]), TypeError, "pairs"),
        (lambda m: m.fit(X[:0], y[:0]), ValueError, "no samples"),
        (lambda m: m.update([1.0, 2.0, 3.0], 1.0), ValueError, "takes 2 inputs"),
        (lambda m: m.update(X, y[:-1]), ValueError, "y has shape"),
        (lambda m: m.update(X[0], [1.0, 2.0]), ValueError, "1 outputs"),
        (lambda m: m.update(["a", "b"], 1.0), TypeError, "real numbers"),
        (lambda m: m.predict([np.nan, 0.0]), ValueError, "X holds nan"),
        (lambda m: m.radius(X, noise=False), ValueError, "Certified"),
    ],
)
def test_bad_data_are_refused_and_change_nothing(call, error, message):
    model = tm.TrigRidge().update(X[:8], y[:8])
    before = model.predict(X), model.radius(X)
    with pytest.raises(error, match=message):
        call(model)
    np.testing.assert_array_equal((model.predict(X), model.radius(X)), before)
    assert model.n_samples == 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain": []}, "domain"),
        ({"domain": [(0, np.nan)]}, "domain holds nan"),
        ({"domain": [(2, 1)]}, "domain is empty"),
        ({"domain": [(0, 1)] * 1000}, "inputs .* limit"),
        ({"domain": [(0, 1)], "basis": KINDS["basis"]["basis"]}, "domain has 1"),
        ({"basis": "fourier"}, "basis"),
        ({"n_features": 10**7}, "n_features .* limit"),
        ({"n_features": 12.5}, "n_features"),
        ({"n_outputs": 10**6}, "n_outputs .* limit"),
        ({"basis": tm.TrigBasis.periodic(1, range(1, 2000), 1), "n_outputs": 99}, "limit"),
        ({"forgetting": 1.01}, "forgetting"),
        ({"forgetting": 0}, "forgetting"),
        ({"window": 0}, "window"),
        ({"gamma": "best"}, "gamma"),
        ({"tube": 0.05}, "tube"),
        ({"tube": tm.Calibrated(floor=[1, 2]), "n_outputs": 3}, "floor"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tm.TrigRidge(**settings)


def test_the_callers_arrays_are_neither_kept_nor_changed(model):
    twin, x, target = pickle.loads(pickle.dumps(model)), np.empty(2), np.empty(3)
    for x[:], target[:] in zip(X, Y, strict=True):
        model.update(x, target)
        model.weights[:] = 0
    np.testing.assert_array_equal(model.predict(X), twin.update(X, Y).predict(X))


def test_blas_threads_change_no_result_and_are_restored():
    with threadpool_limits(2):
        before = threadpool_info()
        threaded = tm.TrigRidge().update(X, Y).predict(X)
        assert threadpool_info() == before
    with threadpool_limits(1):
        np.testing.assert_array_equal(tm.TrigRidge().update(X, Y).predict(X), threaded)
