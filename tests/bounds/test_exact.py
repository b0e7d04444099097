"""The kernel and the exact errors, against quadrature, dense solves and Monte Carlo."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from trig_mpc import bounds

GRID = (np.arange(400) + 0.5) / 400


def test_a_kernel_with_equal_pairs_is_a_sum_of_cosines_of_the_difference(rng, waves):
    harmonics, lambdas = np.array([[1, 0], [2, -1], [0, 3]]), np.array([3.0, 1.0, 0.2])
    a, b = rng.random((4, 2)), rng.random((5, 2))
    found = bounds.kernel_matrix(
        waves(a, harmonics), waves(b, harmonics), spectrum=np.tile(lambdas, 2)
    )
    assert_allclose(found, 2 * np.cos(2 * np.pi * (a[:, None] - b) @ harmonics.T) @ lambdas)


@pytest.mark.parametrize("constant", [False, True])
def test_kernel_bound_covers_the_kernel_and_is_reached(rng, waves, constant):
    features = np.column_stack([waves(GRID, [1, 2, 5]), np.ones((400, int(constant)))])
    spectrum = rng.uniform(0.1, 3, features.shape[1])
    largest = bounds.kernel_matrix(features, features, spectrum=spectrum).max()
    assert np.sqrt(largest) <= bounds.kernel_bound(spectrum)
    spectrum[:3] = spectrum[3:6]
    largest = bounds.kernel_matrix(features, features, spectrum=spectrum).max()
    assert bounds.kernel_bound(spectrum) == pytest.approx(np.sqrt(largest))


def test_limit_and_effective_dimension_match_the_discretised_integral_operator(rng, waves):
    features, spectrum = waves(GRID, [1, 3]), rng.uniform(0.1, 2, 4)
    operator = features * spectrum @ features.T / len(GRID)
    smoother = np.linalg.solve(operator + 0.3 * np.eye(len(GRID)), operator)
    coefficients = rng.normal(size=4)
    function = features @ coefficients + np.cos(14 * np.pi * GRID)
    limit = bounds.data_free_limit(0.3, coefficients=coefficients, spectrum=spectrum)
    assert_allclose(features @ limit, smoother @ function, atol=1e-10)
    assert bounds.effective_dimension(0.3, spectrum=spectrum) == pytest.approx(np.trace(smoother))


def test_exact_errors_match_adaptive_quadrature(rng, waves):
    def function(x):
        return np.abs(x - 0.3) + x**3

    def distance(first, second):
        return np.sqrt(quad(lambda x: (first(x) - second(x)) ** 2, 0, 1, points=[0.3])[0])

    def series(weights):
        return lambda x: (waves([x], [1, 2]) @ weights).item()

    split = bounds.project(function, lambda x: waves(x, [1, 2]), domain=[(0, 1)])
    known = {"coefficients": split.coefficients, "spectrum": [1.0, 0.5, 2.0, 0.1]}
    weights = rng.normal(size=4)
    estimate, limit = series(weights), series(bounds.data_free_limit(0.2, **known))
    expected = [distance(estimate, limit), distance(limit, function), distance(estimate, function)]
    assert_allclose(bounds.exact_errors(weights, 0.2, tail=split.tail, **known), expected, 1e-6)
    assert split.signal == pytest.approx(distance(function, lambda x: 0.0))


def test_project_takes_several_inputs_and_resolves_a_tiny_tail(waves):
    harmonics, coefficients = [[1, 0, 2], [0, 1, -1]], np.array([1.0, -2.0, 0.5, 3.0])
    split = bounds.project(
        lambda x: waves(x, harmonics) @ coefficients + 1e-10,
        lambda x: waves(x, harmonics),
        domain=[(-0.5, 0.5)] * 3,
    )
    assert_allclose(split.coefficients, coefficients)
    assert split.tail == pytest.approx(1e-10, rel=1e-3)


def test_project_refuses_what_it_cannot_do(waves):
    with pytest.raises(ValueError, match="not orthonormal"):
        bounds.project(np.sin, lambda x: waves(x, [1]), domain=[(0, 0.7)])
    with pytest.raises(ValueError, match="limit"):
        bounds.project(np.sin, np.sin, domain=[(0, 1)] * 3, points=1000)


@pytest.mark.parametrize(("n_samples", "gamma"), [(15, 0.3), (15, 0.0), (4, 0.1), (4, 0.0)])
def test_mean_squared_error_matches_monte_carlo(rng, waves, n_samples, gamma):
    x, spectrum, coefficients = rng.random(n_samples), rng.uniform(0.2, 2, 6), rng.normal(size=6)
    features, residual = waves(x, [1, 2, 4]), 2 * np.cos(6 * np.pi * x)
    y = (features @ coefficients + residual)[:, None] + 0.7 * rng.normal(size=(n_samples, 40_000))
    matrix = features.T @ features + n_samples * max(gamma, 1e-9) * np.diag(1 / spectrum)
    weights = np.linalg.solve(matrix, features.T @ y)
    found = bounds.mean_squared_error(
        gamma,
        features=features,
        coefficients=coefficients,
        spectrum=spectrum,
        noise=0.7,
        residual=residual,
    )
    assert found == pytest.approx(((weights.T - coefficients) ** 2).sum(axis=1).mean(), rel=0.015)
