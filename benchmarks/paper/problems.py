"""Random regression problems whose true function is known: the paper's, and variations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import trig_mpc as tm
from trig_mpc import bounds

# Each has mean zero and variance one. A spike comes about once in ten data sets, which is the
# hardest case for a bound that knows only the variance.
NOISES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n) * np.sqrt(3),
    "Student-t(3)": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
    "rare spikes": lambda rng, n: (
        rng.choice([-1, 1], n) * (rng.random(n) < 1 / (11 * n)) * np.sqrt(11 * n)
    ),
}

# The most that n draws can be in size, for the noises that are bounded.
NOISE_LIMITS = {"uniform": lambda n: np.sqrt(3), "rare spikes": lambda n: np.sqrt(11 * n)}

# The printed (6) is the true C_K over √2. Theorem 1 holds C_K³/√N, so its printed form, and what
# follows from it, equals the true one at 8 times the samples.
PRINTED_SAMPLES = 8


@dataclass(frozen=True)
class Problem:
    """Samples of f = `whole(x) @ whole_coefficients`, to be fitted in `basis`."""

    basis: tm.TrigBasis
    coefficients: np.ndarray
    tail: float
    noise: float
    x: np.ndarray
    y: np.ndarray
    period: float
    whole: tm.TrigBasis
    whole_coefficients: np.ndarray

    @property
    def spectrum(self):
        return self.basis.spectrum

    @property
    def inside(self):
        return np.linalg.norm(self.coefficients)

    @property
    def peak(self):
        return np.abs(self.coefficients).max()

    @property
    def signal(self):
        return np.hypot(self.inside, self.tail)

    @property
    def norms(self):
        """What a user states about the function and the noise."""
        return {"signal": self.signal, "noise": self.noise, "tail": self.tail}

    @cached_property
    def supremum(self):
        """sup |f|, on a fine grid."""
        grid = np.linspace(0, self.period, 2048)[:, None]
        return np.abs(self.whole(grid) @ self.whole_coefficients).max()

    @cached_property
    def factor(self):
        return bounds.data_factor(self.basis(self.x), self.y)

    @cached_property
    def _moments(self):
        return self.factor.T @ self.factor / len(self.y)

    @property
    def correlation(self):
        return self._moments[:-1, -1]

    def for_paper(self, delta, *, printed=False):
        """The arguments of Theorem 1, with the true C_K or the printed one."""
        return {
            "spectrum": self.spectrum,
            "n_samples": len(self.y) * (PRINTED_SAMPLES if printed else 1),
            "signal": self.signal,
            "noise": self.noise,
            "delta": delta,
        }

    def for_sharp(self, delta):
        """The arguments of the bounds that use the design."""
        return {**self.for_paper(delta), "tail": self.tail, "gram": self._moments[:-1, :-1]}

    def gamma_by(self, rule):
        return rule.alpha(self.factor, len(self.y), self.spectrum) / len(self.y)

    def errors(self, gamma, weights=None):
        """The true errors of `weights`, by default those of the estimator at this γ."""
        if weights is None:
            weights = bounds.ridge_weights(self.factor, len(self.y) * gamma, self.spectrum)
        return bounds.exact_errors(
            weights, gamma, coefficients=self.coefficients, spectrum=self.spectrum, tail=self.tail
        )

    def overall_errors(self, gammas):
        """The true overall error at each of many γ."""
        root = np.sqrt(self.spectrum)
        values, vectors = np.linalg.eigh(self._moments[:-1, :-1] * np.outer(root, root))
        rotated = (root * self.correlation) @ vectors / (values + gammas[:, None])
        distances = np.linalg.norm(rotated @ vectors.T * root - self.coefficients, axis=1)
        return np.hypot(self.tail, distances)


def draw(rng, *, period, pool, pairs, kept, variance, n_samples, snr, noise="Gaussian", decay=0.0):
    """A function of `pairs` harmonics out of 1..`pool`, of which the basis has `kept`.

    The k-th of them has coefficients of variance `variance` / k**`decay`, which is also its λ.
    `snr` is the function's variance over the noise's.
    """
    harmonics = rng.choice(pool, pairs, replace=False) + 1
    variances = np.tile(variance / np.arange(1, pairs + 1) ** decay, (2, 1))
    truth = rng.normal(size=(2, pairs)) * np.sqrt(variances)
    whole = tm.TrigBasis.periodic(period, harmonics, variances.ravel())
    deviation = np.linalg.norm(truth) / np.sqrt(snr)
    x = rng.uniform(-period / 2, period / 2, (n_samples, 1))
    return Problem(
        basis=tm.TrigBasis.periodic(period, harmonics[:kept], variances[:, :kept].ravel()),
        coefficients=truth[:, :kept].ravel(),
        tail=np.linalg.norm(truth[:, kept:]),
        noise=deviation,
        x=x,
        y=whole(x) @ truth.ravel() + deviation * NOISES[noise](rng, n_samples),
        period=period,
        whole=whole,
        whole_coefficients=truth.ravel(),
    )


def figure_1(rng, **changes):
    """Section VI-A."""
    stated = {"period": 2500, "pool": 30, "pairs": 20, "kept": 10, "snr": 150, "noise": "uniform"}
    drawn = {"variance": rng.uniform(0, 5), "n_samples": rng.integers(100, 1001)}
    return draw(rng, **stated | drawn | changes)


def table_1(rng, **changes):
    """Section VI-C. With `pairs=10` the function has no tail."""
    stated = {"period": 1e6, "pool": 100, "pairs": 30, "kept": 10, "snr": 50, "n_samples": 2500}
    return draw(rng, variance=1.0, **stated | changes)


def figure_2(rng):
    """Appendix F."""
    n_samples = rng.choice(np.arange(300, 6991, 15))
    return figure_1(rng, variance=10.0, n_samples=n_samples, noise="Gaussian")


def figure_4(rng):
    """Appendix H: fewer samples than features."""
    kept = rng.integers(5, 51)
    n_samples = rng.integers(5, kept + 1)
    return draw(
        rng, period=50, pool=80, pairs=50, kept=kept, variance=10.0, n_samples=n_samples, snr=100
    )
