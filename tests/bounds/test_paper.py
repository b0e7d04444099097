"""The paper's bounds and those it compares with, against hand values and numerical optima."""

import math
from decimal import Decimal

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from trig_mpc import bounds

KNOWN = {"spectrum": [1.0, 0.5, 2.0, 0.7], "signal": 3.0, "noise": 0.4, "delta": 0.2}


def argmin(function):
    found = minimize_scalar(lambda t: function(np.exp(t)), bounds=(-12, 8), method="bounded")
    return np.exp(found.x)


def test_theorem_1_by_hand():
    # C_K = 4 and B_f² + B_σ² = 25, so the bound is 64/0.5 · √(25/(4·100·0.25)).
    known = {"spectrum": [4] * 4, "n_samples": 100, "signal": 3, "noise": 4, "delta": 0.25}
    assert bounds.sample_error(0.5, **known) == pytest.approx(64)


def test_proposition_1_covers_the_true_error_and_can_be_reached(rng):
    for _ in range(200):
        spectrum, a = 10 ** rng.uniform(-2, 1, 6), rng.normal(size=6)
        gamma, known = 10 ** rng.uniform(-3, 2), {"spectrum": spectrum, "tail": rng.random()}
        true = bounds.exact_errors(a, gamma, coefficients=a, **known).approximation
        assert true <= bounds.approximation_error(gamma, signal=np.linalg.norm(a), **known)
        assert true <= bounds.approximation_error_b(gamma, peak=np.abs(a).max(), **known)
    worst = np.eye(6)[spectrum.argmin()]
    true = bounds.exact_errors(worst, 0.1, coefficients=worst, spectrum=spectrum).approximation
    found = bounds.approximation_error(0.1, spectrum=spectrum, signal=1, tail=0)
    assert found == pytest.approx(true)


@pytest.mark.parametrize(
    ("rule", "norm"), [(bounds.gamma_a, {"inside": 2.0}), (bounds.gamma_b, {"peak": 1.5})]
)
def test_the_papers_gammas_minimise_the_overall_bound(rule, norm):
    known = {**KNOWN, **norm, "n_samples": 10**6}
    best = argmin(lambda gamma: bounds.overall_error(gamma, tail=0.5, **known))
    assert rule(**known) == pytest.approx(best, rel=1e-4)


def test_a_missing_gamma_a_names_the_samples_that_it_needs():
    needed = bounds.gamma_a_samples(inside=2.0, **KNOWN)
    assert bounds.gamma_a(n_samples=needed, inside=2.0, **KNOWN) > 0
    with pytest.raises(ValueError, match=f"at least {needed} samples"):
        bounds.gamma_a(n_samples=needed - 1, inside=2.0, **KNOWN)
    values = [
        bounds.overall_error(gamma, n_samples=needed - 1, tail=0.0, inside=2.0, **KNOWN)
        for gamma in np.geomspace(1e-3, 1e5, 50)
    ]
    assert (np.diff(values) < 0).all()


def test_the_default_gamma_minimises_the_mean_squared_error_on_an_even_design(rng, waves):
    features, a = waves(np.arange(50) / 50, [1, 2, 3]), rng.normal(size=6)
    known = {"spectrum": np.full(6, 0.3), "noise": 2.0}
    best = argmin(
        lambda g: bounds.mean_squared_error(g, features=features, coefficients=a, **known)
    )
    found = bounds.expected_error_gamma(n_samples=50, inside=np.linalg.norm(a), **known)
    assert found == pytest.approx(best, rel=1e-4)


def test_smale_zhou_meets_theorem_1_at_the_threshold_and_refuses_a_small_gamma():
    c_k = bounds.kernel_bound(KNOWN["spectrum"])
    shared = {"c_k": c_k, "n_samples": 400, "delta": KNOWN["delta"]}
    gamma = bounds.smale_zhou_gamma(**shared)
    assert gamma == pytest.approx(8 * 5.4 * math.log(20) / 20)
    threshold = bounds.smale_zhou_threshold(gamma, c_k=c_k, **KNOWN)
    found = bounds.smale_zhou_error(gamma, max_target=threshold, **shared)
    assert found == pytest.approx(bounds.sample_error(gamma, n_samples=400, **KNOWN))
    with pytest.raises(ValueError, match="gamma must be at least"):
        bounds.smale_zhou_error(0.99 * gamma, max_target=1.0, **shared)


@pytest.mark.parametrize(("p", "from_noise"), [(1, 1.5), (2, 3 / 8**0.5), (math.inf, 0.75)])
def test_lin_guo_zhou_by_hand(p, from_noise):
    # The effective dimension is 1 and Nγ = 16.
    found = bounds.lin_guo_zhou_error(
        1.0, c_k=2, spectrum=[1, 1], n_samples=16, noise=3, approximation=4, delta=0.5, p=p
    )
    assert found == pytest.approx(1126 * (1 + 1 / 256 + 1 / 16) * (from_noise + 2) * 2)


@pytest.mark.parametrize("s", [0.02, 0.3, 0.5, 0.9])
def test_lemma_2_is_sufficient_but_not_necessary(s):
    x = np.geomspace(1e-9, 1e60, 5000)
    assert (np.log1p(x) / x**s).max() < 0.99 * bounds.log_growth_constant(s)


@pytest.mark.parametrize("epsilon", [0.01, 0.5, 0.95])
def test_wang_zhou_in_logarithms_matches_the_product_in_decimals(epsilon):
    known = {"c_k": 2.0, "spectrum": [2.0, 2.0], "signal": 3.0, "moment_scale": 5.0}
    half = epsilon / 2
    s = half / (1 - half)
    c1 = 36 + 8 * (1 + 8**0.5) / 5 + 520 * 256 * (4 * (1 / s - 1) ** (1 - s) + 1)
    c3 = 171**0.5 + 3 * 2160**0.5 + 5
    c4 = 5 * 4 * (4 + 1 + 2 * 8**0.5 + 1) + c3
    c5 = 171 + 2 * (c1 + 25600) * c4**2 * (2 / (s + 1)) ** 2 + 9 * 2160
    factors = [
        (c5 / half**2, 1),
        (2 * (c1 + 25600), 2 / (half * (s + 1))),
        (1 + math.log(1 + 2 / (half * (s + 1))), 2 / (half * (s + 1)) + 2),
        (1000, epsilon - 1),
        (math.log(40), 4 / epsilon + 2),
    ]
    square = math.prod(Decimal(base) ** Decimal(power) for base, power in factors)
    found = bounds.wang_zhou_log_error(epsilon, n_samples=1000, delta=0.1, **known)
    assert found == pytest.approx(float(square.sqrt().ln()), rel=1e-10)
