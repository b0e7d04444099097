"""Pointwise confidence bounds that hold at all times, for inputs chosen by feedback.

They assume y = f(x) + w, where w is `noise`-sub-Gaussian given the past, and f is within `misfit`
of a function in the span whose ‖·‖_H is at most `norm`. `cost` is the least ridge objective J(α),
and `log_det` is log det(I + SΦᵀΦ/α). The proofs are in docs/guarantees.md. Arguments broadcast,
and the formulas that run in every control step check them only as `trig_mpc.bounds` exports them.
"""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from ._checks import probability

Numbers = Array | float


def mixture_energy(cost: Numbers, log_det: Numbers, *, noise: Numbers, delta: Numbers) -> Numbers:
    """R², a bound on the sum of the squared noise so far, with probability 1 − δ at all times.

    This is Σ [(y − ŷ)²/(1 + v) + σ² log(1 + v)] + 2σ² log(1/δ) for the ridge predictions of one α
    that was fixed before the data; `cost` and `log_det` belong to that α.
    """
    return cost + noise**2 * (log_det - 2 * np.log(delta))


def misfit_energy(
    energy: Numbers, n_samples: float, *, noise: Numbers, misfit: Numbers, delta: Numbers
) -> Numbers:
    """A bound on the sum of the squares of noise plus misfit, from one on the noise alone.

    The cross term is at most ε√N·R, and as a martingale it is also of order εσ√N. The second
    bound is the one that spends `delta`.
    """
    wander = noise * np.sqrt((n_samples + 1) * np.log((n_samples + 1) / delta**2))
    cross = misfit * np.minimum(np.sqrt(n_samples * energy), wander)
    return energy + 2 * cross + n_samples * misfit**2


def confidence_square(energy: Numbers, cost: Numbers, *, alpha: Numbers, norm: Numbers) -> Numbers:
    """β², where |f(x) − f̂_α(x)| ≤ β√v(x) + misfit for every x and α at once.

    It is negative where no function of this norm explains the data.
    """
    return energy + alpha * norm**2 - cost


def abbasi_yadkori_root(
    log_det: Numbers, *, alpha: Numbers, noise: Numbers, norm: Numbers, delta: float
) -> Numbers:
    """The β of the self-normalised bound, for one α fixed before the data and no misfit."""
    return noise * np.sqrt(log_det - 2 * np.log(delta)) + np.sqrt(alpha) * norm


def noise_energy_limit(n_samples: float, *, noise: Numbers, delta: float) -> Numbers:
    """The most that N squared noise terms add up to, with probability 1 − δ at all times.

    Chernoff's bound with E exp(s·w²/2σ²) ≤ (1 − s)^(−1/2), at the best of eight fixed s.
    """
    s = np.array([0.9, 0.7, 0.5, 0.3, 0.15, 0.07, 0.03, 0.01])
    return noise**2 * ((2 * np.log(len(s) / delta) - n_samples * np.log1p(-s)) / s).min()


def deviations(delta: Numbers, n_quantities: float = 1) -> Numbers:
    """How many σ hold this many sub-Gaussian quantities, on both sides, with probability 1 − δ."""
    return np.sqrt(2 * np.log(2 * n_quantities / delta))


def binomial_interval(count: ArrayLike, trials: int, delta: float = 0.05) -> tuple[Array, Array]:
    """The exact (Clopper–Pearson) interval for a probability, from independent trials."""
    from scipy.special import betaincinv

    probability(delta)
    count = np.asarray(count)
    if trials < 1 or not np.all((count >= 0) & (count <= trials)):
        raise ValueError(f"count must lie between 0 and trials ≥ 1, got {count} of {trials}")
    low = np.where(count == 0, 0.0, betaincinv(count, trials - count + 1, delta / 2))
    high = np.where(count == trials, 1.0, betaincinv(count + 1, trials - count, 1 - delta / 2))
    return low, high


def mean_interval(mean: float, trials: int, delta: float = 0.05) -> tuple[float, float]:
    """An interval for the expectation of independent numbers in [0, 1], from their `mean`.

    Hoeffding's bound in its relative-entropy form: valid for any distribution and any `trials`.
    """
    from scipy.optimize import bisect
    from scipy.special import rel_entr

    probability(delta)
    if trials < 1 or not 0 <= mean <= 1:
        raise ValueError(
            f"mean must lie in [0, 1] and trials be 1 or more, got {mean} and {trials}"
        )

    def excess(p: float) -> float:
        return trials * (rel_entr(mean, p) + rel_entr(1 - mean, 1 - p)) - np.log(2 / delta)

    low, high = (mean if mean == end else bisect(excess, mean, end) for end in (0.0, 1.0))
    return low, high
