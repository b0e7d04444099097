"""One run of each of the paper's experiments. Each returns its measurements by name.

"As printed" means with the C_K of (6) as it is printed, which the paper's figures rest on.
"""

import numpy as np

import trig_mpc as tm
from trig_mpc import bounds

from . import problems

EPSILONS = np.arange(1, 20) / 20
GAMMAS = np.geomspace(1e-6, 1e4, 501)


def excess(bound, true):
    """The paper's score."""
    return (bound - true) / true


def printed_c_k(problem):
    return bounds.kernel_bound(problem.spectrum) / np.sqrt(2)


def figure_1_gamma(problem, delta):
    """The least γ that Smale and Zhou allow, at which Fig. 1 compares the bounds."""
    return bounds.smale_zhou_gamma(c_k=printed_c_k(problem), n_samples=len(problem.y), delta=delta)


def printed_gamma_b(problem, delta):
    return bounds.gamma_b(peak=problem.peak, **problem.for_paper(delta, printed=True))


def figure_1(rng, delta=0.1):
    problem = problems.figure_1(rng)
    gamma = figure_1_gamma(problem, delta)
    true = problem.errors(gamma)
    max_target = problem.supremum + np.sqrt(3) * problem.noise
    shared = {"c_k": printed_c_k(problem), "delta": delta}
    sized = {**shared, "n_samples": len(problem.y)}
    known = {"spectrum": problem.spectrum, "noise": problem.noise}
    found = {
        "as printed": bounds.sample_error(gamma, **problem.for_paper(delta, printed=True)),
        "corrected": bounds.sample_error(gamma, **problem.for_paper(delta)),
        "Smale–Zhou": bounds.smale_zhou_error(gamma, max_target=max_target, **sized),
        "Lin–Guo–Zhou": bounds.lin_guo_zhou_error(
            gamma, approximation=true.approximation, **known, **sized
        ),
        "fixed γ": bounds.fixed_gamma_sample_error(gamma, **problem.for_sharp(delta)),
        "any γ": bounds.any_gamma_sample_error(gamma, **problem.for_sharp(delta)),
    }
    return {
        **{name: excess(bound, true.sample) for name, bound in found.items()},
        "threshold": bounds.smale_zhou_threshold(gamma, signal=problem.signal, **known, **shared),
        "M": max_target,
    }


def table_1(rng, delta=0.5):
    problem = problems.table_1(rng)
    gamma = printed_gamma_b(problem, delta)
    true = problem.errors(gamma)
    known = {"spectrum": problem.spectrum, "tail": problem.tail}
    needed = bounds.gamma_a_samples(
        spectrum=problem.spectrum,
        signal=problem.signal,
        noise=problem.noise,
        inside=problem.inside,
        delta=delta,
    )
    default = problem.gamma_by(tm.BoundGamma())
    path = problem.overall_errors(GAMMAS)
    return {
        "γ_a samples": needed / problems.PRINTED_SAMPLES,
        "γ_a exists": needed <= len(problem.y) * problems.PRINTED_SAMPLES,
        "γ_b": gamma,
        "default γ": default,
        "best γ": GAMMAS[path.argmin()],
        "signal": problem.signal,
        "sample": true.sample,
        "as printed": bounds.sample_error(gamma, **problem.for_paper(delta, printed=True)),
        "corrected": bounds.sample_error(gamma, **problem.for_paper(delta)),
        "fixed γ": bounds.fixed_gamma_sample_error(gamma, **problem.for_sharp(delta)),
        "any γ": bounds.any_gamma_sample_error(gamma, **problem.for_sharp(delta)),
        "approximation": true.approximation,
        "1(a)": bounds.approximation_error(gamma, signal=problem.inside, **known),
        "1(b)": bounds.approximation_error_b(gamma, peak=problem.peak, **known),
    }


def figure_2(rng, delta=0.1):
    """Each measurement has one entry for each of `EPSILONS`, and is a natural logarithm."""
    problem = problems.figure_2(rng)
    scores = [_at_epsilon(problem, epsilon, delta) for epsilon in EPSILONS]
    return {name: [score[name] for score in scores] for name in scores[0]}


def _at_epsilon(problem, epsilon, delta):
    gamma = bounds.wang_zhou_gamma(epsilon, n_samples=len(problem.y))
    true = problem.errors(gamma).sample
    log_ratio = bounds.wang_zhou_log_error(
        epsilon,
        c_k=printed_c_k(problem),
        spectrum=problem.spectrum,
        n_samples=len(problem.y),
        signal=problem.signal,
        moment_scale=max(problem.noise, problem.supremum),
        delta=delta,
    ) - np.log(true)
    printed = bounds.sample_error(gamma, **problem.for_paper(delta, printed=True))
    sharp = bounds.fixed_gamma_sample_error(gamma, **problem.for_sharp(delta))
    return {
        "Wang–Zhou": log_ratio + np.log1p(-np.exp(-log_ratio)),
        "as printed": np.log(excess(printed, true)),
        "fixed γ": np.log(excess(sharp, true)),
    }


def figure_4(rng, delta=0.5):
    """The overall error under each choice of γ."""
    problem = problems.figure_4(rng)
    draws = bounds.gibbs_gamma(problem.factor, len(problem.y), problem.spectrum, seed=rng)
    chosen = {
        "γ_b": printed_gamma_b(problem, delta),
        "Gibbs": draws.mean(),
        "default": problem.gamma_by(tm.BoundGamma()),
        "default, told the norms": problem.gamma_by(tm.BoundGamma(**problem.norms)),
    }
    unregularised = bounds.estimator_matrix(
        0.0, features=problem.basis(problem.x), spectrum=problem.spectrum
    )
    errors = {name: problem.errors(gamma).overall for name, gamma in chosen.items()}
    errors["γ = 0"] = problem.errors(0.0, unregularised @ problem.y).overall
    return {**errors, "best": min(problem.overall_errors(GAMMAS).min(), *errors.values())}
