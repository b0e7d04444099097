import numpy as np
import pytest

import trig_mpc as tm

RNG = np.random.default_rng(0)
ERRORS = {
    "gaussian": RNG.standard_normal((8000, 1)),
    "cauchy": RNG.standard_cauchy((8000, 1)),
    "bursts": RNG.standard_normal((8000, 1)) * 10.0 ** (np.arange(8000) // 200 % 3)[:, None],
    "five outputs": RNG.standard_normal((8000, 5)) * np.logspace(-6, 6, 5),
}


@pytest.mark.parametrize("errors", ERRORS.values(), ids=ERRORS)
@pytest.mark.parametrize("delta", [0.05, 0.2])
def test_the_share_of_misses_is_delta_whatever_the_errors(errors, delta):
    state, outside = tm.Calibrated(delta).start(errors.shape[1]), []
    for error in errors:
        outside.append((np.abs(error) > state.radius()).any())
        assert state.observe(error.tolist()) == outside[-1]
    assert np.mean(outside) < delta + 0.01
    # Only q's lower limit can make it smaller, as when a few huge errors dominate the scale.
    assert np.mean(outside) > delta - 0.01 or state.quantile < 1.5 * state.least_quantile


def test_a_long_calm_does_not_wind_the_radius_down():
    state = tm.Calibrated().start(1)
    for _ in range(10_000):
        state.observe([0.0])
    assert sum(state.observe(error.tolist()) for error in ERRORS["gaussian"][:500]) < 40


def test_with_no_mismatch_the_radius_falls_to_its_floor():
    model = tm.TrigRidge(tube=tm.Calibrated(floor=[1e-8, 1e-6]))
    X = np.random.default_rng(1).random((20, 3))
    model.update(X, [0, 1e-10] * np.random.default_rng(2).standard_normal((20, 2)))
    np.testing.assert_array_equal(model.radius(5 * X), np.tile([1e-8, 1e-6], (20, 1)))


@pytest.mark.parametrize("basis", [None, tm.TrigBasis.for_domain([(0, 1)] * 2, 41)])
def test_fit_leaves_the_radius_calibrated_and_wider_off_the_data(basis):
    rng = np.random.default_rng(3)
    X = rng.random((5000, 2))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + 0.03 * rng.standard_t(4, 5000)
    model = tm.TrigRidge(basis=basis).fit(X[:1000], y[:1000])
    inside = np.abs(y - model.predict(X)) <= model.radius(X)
    assert inside[1000:].mean() == pytest.approx(0.95, abs=0.02)
    assert model.radius([1.6, 1.6]) > 3 * model.radius([0.5, 0.5])


@pytest.mark.parametrize("settings", [{"delta": 0}, {"delta": 1}, {"floor": -1}, {"floor": []}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        tm.Calibrated(**settings)


def test_a_fit_of_one_sample_has_a_radius_as_large_as_that_sample():
    assert 1.0 < tm.TrigRidge().fit([[0, 0]], [1.0]).radius([0.5, 1]) < np.inf
