"""The evidence and the Gibbs sampler, against the dense Gaussian density of the targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from trig_mpc import bounds


@pytest.fixture(params=[4, 40], ids=["N < E", "N > E"])
def data(request, rng, waves):
    features, spectrum = waves(rng.random(request.param), [1, 2, 3, 5]), rng.uniform(0.2, 2, 8)
    y = features @ (rng.normal(size=8) * np.sqrt(spectrum)) + 0.3 * rng.normal(size=len(features))
    return features, y, spectrum


def log_density(features, y, prior, variance):
    covariance = features * prior @ features.T + variance * np.eye(len(y))
    return multivariate_normal(cov=covariance).logpdf(y)


def test_the_evidence_and_its_gradient_match_the_dense_density(data):
    features, y, prior = data
    found = bounds.negative_log_evidence(bounds.data_factor(features, y), len(y), prior, noise=0.5)

    def loss(logs):
        return -log_density(features, y, 0.25 * prior * np.exp(logs), 0.25)

    assert found.loss == pytest.approx(loss(0.0))
    slopes = [(loss(step) - loss(-step)) / 2e-5 for step in 1e-5 * np.eye(8)]
    assert_allclose(found.gradient, slopes, atol=1e-6)


def test_the_ridge_path_matches_dense_solves(data):
    features, y, spectrum = data
    factor = bounds.data_factor(features, y)
    path = bounds.RidgePath(factor, len(y), spectrum)
    for alpha in (1e-3, 0.7, 50.0):
        estimator = np.linalg.solve(features.T @ features + np.diag(alpha / spectrum), features.T)
        weights = estimator @ y
        residual = np.sum((y - features @ weights) ** 2)
        assert_allclose(bounds.ridge_weights(factor, alpha, spectrum), weights)
        assert path.residual(alpha) == pytest.approx(residual)
        assert path.cost(alpha) == pytest.approx(residual + alpha * np.sum(weights**2 / spectrum))
        assert path.degrees_of_freedom(alpha) == pytest.approx(np.trace(features @ estimator))
        dense = log_density(features, y, 0.2 * spectrum / alpha, 0.2)
        assert path.deviance(alpha, 0.2) == pytest.approx(-2 * dense)


@pytest.mark.parametrize("noise", [None, 0.3])
def test_gibbs_draws_follow_the_posterior_found_by_quadrature(rng, waves, noise):
    features, spectrum = waves(rng.random(14), [1, 2, 3]), rng.uniform(0.5, 2, 6)
    y = features @ rng.normal(size=6) + 0.3 * rng.normal(size=14)
    alphas = np.geomspace(1e-4, 1e2, 400)
    if noise is None:
        logs = [log_density(features, y, spectrum, alpha) for alpha in alphas]
    else:
        logs = [log_density(features, y, 0.09 * spectrum / a, 0.09) + np.log(a) for a in alphas]
    mass = np.exp(logs - np.max(logs))
    levels = [0.1, 0.5, 0.9]
    expected = np.interp(levels, (np.cumsum(mass) - mass / 2) / mass.sum(), alphas / 14)
    factor = bounds.data_factor(features, y)
    draws = bounds.gibbs_gamma(factor, 14, spectrum, noise=noise, n_draws=10_000, seed=1)
    assert_allclose(np.quantile(draws, levels), expected, rtol=0.05)


@pytest.mark.parametrize("noise", [None, 1.0])
def test_gibbs_stays_finite_without_any_signal_and_repeats_for_a_seed(waves, noise):
    factor = bounds.data_factor(waves([0.1, 0.4, 0.8], [1]), np.zeros(3))
    first, second = (bounds.gibbs_gamma(factor, 3, [1, 1], noise=noise, seed=2) for _ in range(2))
    assert np.isfinite(first).all() and (first > 0).all()
    assert_allclose(first, second, rtol=0)
