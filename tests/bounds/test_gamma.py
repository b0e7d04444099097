"""The γ rules, against dense formulas, on degenerate data, and inside a model."""

import logging

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import trig_mpc as tm
from benchmarks.bounds import fitted, streamed
from benchmarks.paper import experiments, problems
from trig_mpc import bounds
from trig_mpc.model.gamma import PaperGamma, as_rule

NAMES = ["bound", "paper-a", "paper-b", "gcv"]
RULES = [
    *NAMES,
    0.1,
    tm.BoundGamma(noise=0.1),
    tm.BoundGamma(signal=2),
    tm.BoundGamma(noise=0.1, tail=0),
    tm.BoundGamma(noise=0, tail=0, signal=2),
    PaperGamma("a", signal=2, tail=1),
    PaperGamma("b", noise=0.1, peak=1),
]
ALPHAS = np.geomspace(1e-2, 1e2, 400)


@pytest.fixture
def problem(rng):
    return problems.table_1(rng, pairs=6, kept=4, n_samples=30, snr=5, decay=1.0)


def alpha_of(rule, problem):
    return problem.gamma_by(as_rule(rule)) * len(problem.y)


@pytest.mark.parametrize(
    ("stated", "variance"),
    [
        ({}, lambda alpha, likeliest, trace: likeliest),
        ({"noise": 0.01}, lambda alpha, likeliest, trace: likeliest),
        ({"noise": 2.0}, lambda alpha, likeliest, trace: 4.0),
        ({"noise": 0.3, "tail": 0.4}, lambda alpha, likeliest, trace: 0.25),
        ({"signal": 3.0}, lambda alpha, likeliest, trace: alpha * 9 / trace),
    ],
)
def test_the_bound_rule_takes_what_is_not_stated_from_the_evidence(problem, stated, variance):
    features, y = problem.basis(problem.x), problem.y

    def log_density(alpha):
        shape = features * problem.spectrum @ features.T / alpha + np.eye(len(y))
        likeliest = y @ np.linalg.solve(shape, y) / len(y)
        scale = variance(alpha, likeliest, problem.spectrum.sum())
        return multivariate_normal(cov=scale * shape).logpdf(y)

    expected = max(ALPHAS, key=log_density)
    assert alpha_of(tm.BoundGamma(**stated), problem) == pytest.approx(expected, rel=0.015)


def test_the_bound_rule_with_everything_stated_is_its_formula(problem):
    model = fitted(problem, tm.BoundGamma(noise=0.5, signal=5, tail=3))
    assert model.gamma == pytest.approx(9.25 * problem.spectrum.sum() / (30 * 16))


def test_gcv_minimises_the_dense_score(problem):
    features = problem.basis(problem.x)

    def score(alpha):
        leftover = np.linalg.inv(np.eye(30) + features * problem.spectrum @ features.T / alpha)
        return np.sum((leftover @ problem.y) ** 2) / np.trace(leftover) ** 2

    assert alpha_of("gcv", problem) == pytest.approx(min(ALPHAS, key=score), rel=0.015)


def test_the_papers_rules_estimate_what_they_are_not_told(rng):
    problem = problems.table_1(rng, pairs=1, kept=1, n_samples=20_000)
    known = problem.for_paper(0.05)
    expected = {
        "a": bounds.gamma_a(inside=problem.inside, **known),
        "b": bounds.gamma_b(peak=problem.peak, **known),
    }
    for variant, gamma in expected.items():
        told = PaperGamma(variant, peak=problem.peak, **problem.norms)
        assert fitted(problem, told).gamma == pytest.approx(gamma)
        assert fitted(problem, f"paper-{variant}").gamma == pytest.approx(gamma, rel=0.02)


def test_paper_a_says_when_it_does_not_exist(problem, caplog):
    with caplog.at_level(logging.WARNING):
        assert alpha_of("paper-a", problem) == alpha_of("paper-b", problem)
    assert "needs at least" in caplog.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gamma", RULES, ids=str)
def test_every_rule_copes_with_degenerate_data(rng, waves, gamma):
    features = waves(rng.random(50), [1, 2, 3, 4])
    clean = features @ rng.normal(size=8)
    cases = [
        (features[:1], clean[:1]),
        (features[:5], clean[:5]),
        (features, clean),
        (features, 0 * clean),
        (0 * features, clean),
        (features[[0] * 50], clean),
        (features, 1e-100 * clean),
        (features, 1e100 * clean),
    ]
    for rows, y in cases:
        for spectrum in (np.ones(8), np.geomspace(1, 1e-20, 8)):
            for n_samples in (len(y), 1.5):
                alpha = as_rule(gamma).alpha(bounds.data_factor(rows, y), n_samples, spectrum)
                assert 0 < alpha < np.inf


@pytest.mark.parametrize("name", ["bound", "gcv"])
def test_the_fit_depends_on_neither_the_targets_units_nor_the_spectrums_scale(problem, name):
    factor = bounds.data_factor(problem.basis(problem.x), 1e-7 * problem.y)
    scaled = as_rule(name).alpha(factor, 30, 1e5 * problem.spectrum)
    assert scaled == pytest.approx(1e5 * alpha_of(name, problem), rel=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_every_named_rule_runs_online(rng, name):
    problem = problems.table_1(rng, pairs=4, kept=3, n_samples=200)
    model = tm.TrigRidge(basis=problem.basis, gamma=name)
    for x, y in zip(problem.x, problem.y, strict=True):
        model.update(x, y)
    assert model.gamma == pytest.approx(fitted(problem, name).gamma, rel=0.3)
    assert model.weights == pytest.approx(fitted(problem, float(model.gamma)).weights)


@pytest.mark.parametrize("learn", [fitted, streamed])
def test_the_default_gamma_is_within_five_percent_of_the_best(rng, learn):
    found, best = 0.0, 0.0
    for _ in range(40):
        problem = problems.table_1(rng, pairs=10, n_samples=100)
        found += np.linalg.norm(learn(problem).weights - problem.coefficients)
        best += problem.overall_errors(experiments.GAMMAS).min()
    assert found <= 1.05 * best


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: as_rule("best"), ValueError, "unknown rule 'best'.*'gcv'"),
        (lambda: as_rule(0), ValueError, "gamma must be positive"),
        (lambda: as_rule(np.nan), ValueError, "gamma must be positive"),
        (lambda: as_rule(None), TypeError, "gamma must be a positive number"),
        (lambda: as_rule(True), TypeError, "gamma must be a positive number"),
        (lambda: tm.BoundGamma(noise=-1), ValueError, "noise"),
        (lambda: tm.BoundGamma(signal=1, tail=2), ValueError, "tail included"),
        (lambda: PaperGamma("c"), ValueError, "variant"),
        (lambda: PaperGamma(delta=1), ValueError, "delta"),
    ],
)
def test_a_bad_rule_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
