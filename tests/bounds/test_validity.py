"""Every bound holds as often as it says, by simulation, and the sharp ones are sharp."""

import numpy as np
import pytest

import trig_mpc as tm
from benchmarks import bounds as benchmark
from benchmarks import paper
from benchmarks.paper import problems
from trig_mpc import bounds


@pytest.mark.parametrize("noise", problems.NOISES)
@pytest.mark.parametrize(
    ("n_features", "decay", "n_runs"), [(2, 0, 200), (12, 3, 50), (60, 0, 15), (60, 3, 15)]
)
def test_the_bounds_fail_no_more_often_than_delta(rng, noise, n_features, decay, n_runs):
    rates = benchmark.miss_rates(rng, n_runs, n_features=n_features, noise=noise, decay=decay)
    # The rate is estimated from few runs, so allow for two standard errors.
    assert max(rates.values()) <= benchmark.DELTA + 2 * np.sqrt(0.09 / n_runs)


def test_the_bounds_for_any_gamma_never_fail_on_their_event(rng):
    """With ε set to the correlation that occurred, nothing is left to chance or to slack."""
    closest = 0.0
    for _ in range(150):
        kept, n_samples = rng.integers(1, 5), rng.choice([3, 30, 300])
        problem = problems.table_1(
            rng, pairs=kept, kept=kept, n_samples=n_samples, snr=3, decay=rng.choice([0, 6])
        )
        known = problem.for_sharp(0.5)
        occurred = np.linalg.norm(problem.correlation - known["gram"] @ problem.coefficients)
        known["noise"] = occurred * np.sqrt(n_samples * 0.5 / (2 * kept))
        for gamma in 10 ** rng.uniform(-5, 2, 3):
            true = problem.errors(gamma)
            overall = bounds.tightest_overall_error(gamma, correlation=problem.correlation, **known)
            assert true.sample <= bounds.any_gamma_sample_error(gamma, **known) * (1 + 1e-9)
            assert true.overall <= overall * (1 + 1e-9)
            closest = max(closest, true.overall / overall)
    assert closest > 0.99


def test_the_correlation_radius_is_the_root_mean_square_over_root_delta(rng, waves):
    x = rng.random(4000 * 10)
    errors = 0.5 * rng.normal(size=len(x)) + 0.7 * waves(x, [5])[:, 0]
    correlations = (waves(x, [1, 2]) * errors[:, None]).reshape(4000, 10, 4).mean(axis=1)
    found = bounds.correlation_radius(n_features=4, n_samples=10, noise=0.5, tail=0.7, delta=0.25)
    assert found == pytest.approx(2 * np.sqrt((correlations**2).sum(axis=1).mean()), rel=0.02)


def test_theorem_1_needs_the_corrected_kernel_bound(rng):
    printed, corrected = [], []
    for _ in range(600):
        problem = problems.table_1(rng, pairs=1, kept=1, n_samples=50, snr=0.01)
        # Spikes in one data set of six, each just large enough to pass the printed bound.
        spikes = (rng.random(50) < 0.0036) * rng.choice([-1, 1], 50) * problem.noise / 0.0036**0.5
        features = problem.basis(problem.x)
        factor = bounds.data_factor(features, features @ problem.coefficients + spikes)
        true = problem.errors(50.0, bounds.ridge_weights(factor, 2500.0, problem.spectrum)).sample
        printed.append(true > bounds.sample_error(50.0, **problem.for_paper(0.1, printed=True)))
        corrected.append(true > bounds.sample_error(50.0, **problem.for_paper(0.1)))
    assert np.mean(corrected) <= 0.1 < np.mean(printed)


def test_the_bounds_from_the_literature_are_simulated_wherever_they_apply(rng):
    rates = {
        n: benchmark.miss_rates(rng, 2, n_features=2, noise=n, decay=0) for n in problems.NOISES
    }
    left_out = {noise: rates["uniform"].keys() - found.keys() for noise, found in rates.items()}
    assert {"Lin–Guo–Zhou", "Smale–Zhou", "Wang–Zhou"} <= rates["uniform"].keys()
    assert list(left_out.values()) == [{"Smale–Zhou"}, set(), {"Smale–Zhou", "Wang–Zhou"}, set()]


@pytest.mark.parametrize(
    ("pair", "factor"),
    [(benchmark.figure_1_pair, 5), (benchmark.table_1_pair, 5), (benchmark.overall_pair, 100)],
)
def test_our_bounds_are_tighter_than_the_printed_ones(rng, pair, factor):
    ours, printed = np.transpose([pair(rng) for _ in range(20)])
    assert np.median(printed / ours) >= factor


@pytest.mark.parametrize("decay", [0, 3])
@pytest.mark.parametrize("gamma", [None, 1e-4])
def test_the_planned_samples_are_the_least_that_suffice(rng, decay, gamma):
    spectrum = np.tile(np.arange(1.0, 4) ** -decay, 2)
    norms = {"signal": 2.0, "noise": 0.5, "tail": 0.0}
    known = {"spectrum": spectrum, "delta": 0.1, "gamma": gamma, **norms}
    needed = bounds.samples_needed(0.3, **known)
    assert bounds.planned_error(needed, **known) <= 0.3 < bounds.planned_error(needed - 1, **known)

    basis, reported = tm.TrigBasis.periodic(1.0, [1, 2, 3], spectrum), []
    for _ in range(20):
        x = rng.random((needed, 1))
        y = 2 * basis(x)[:, -1] + 0.5 * rng.normal(size=needed)
        model = tm.TrigRidge(basis=basis, gamma=gamma or tm.BoundGamma(**norms)).fit(x, y)
        reported.append(model.l2_error_bound(delta=0.1, **norms))
    assert np.median(reported) > 0.15 and np.quantile(reported, 0.9) <= 0.3


def test_the_planned_error_never_grows():
    known = {"spectrum": [1, 0.01] * 2, "signal": 2, "noise": 1, "tail": 0.1, "delta": 0.05}
    errors = [bounds.planned_error(n, **known) for n in np.geomspace(1, 1e12, 200)]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] == np.inf and errors[-1] == pytest.approx(0.1)
    with pytest.raises(ValueError, match="out of reach"):
        bounds.samples_needed(0.09, **known)


def test_one_command_reruns_the_papers_experiments(tmp_path, capsys):
    paper.main(["--runs", "3", "--out", str(tmp_path)])
    assert len(list(tmp_path.glob("*.png"))) == 4
    printed = capsys.readouterr().out
    assert printed.count("###") == 4 and "nan" not in printed
