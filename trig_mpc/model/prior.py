"""The prior of a tuned output.

Inputs are scaled to [−1, 1] and the target to unit variance. The function is the sum of

- a linear term for each input;
- harmonics of each input alone, with a Matérn-5/2 spectrum, for sharp effects such as friction;
- a cloud of frequencies in all inputs at once, with a Gaussian spectrum, for smooth couplings.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Array

# A term that is off keeps this variance, over noise/N, so that the evidence can call it back.
OFF = 0.03
# Tolls keep chance fits off. A term pays the first, in nats, for each e-fold by which its variance
# passes noise/N, and the second as well until it is `_SURE` times that.
TOLL, ENTRY, _SURE = 0.05, 0.45, 200.0
LOG_LENGTH = 0.3


class Prior(NamedTuple):
    """Views of θ (4d + 2,), whose entries are all logarithms.

    Attributes:
        rates: (d,) the spread of the cloud's frequencies along each input: 1 / length scale.
        linear: (d,) variance of each linear term.
        harmonic: (d,) variance of each input's harmonics together.
        lengths: (d,) their length scales.
        cloud: The cloud's variance.
        noise: The noise's variance.
    """

    rates: Array
    linear: Array
    harmonic: Array
    lengths: Array
    cloud: float
    noise: float

    @classmethod
    def of(cls, theta: Array) -> "Prior":
        return cls._make([*theta[:-2].reshape(4, -1), *theta[-2:].tolist()])

    @property
    def has_cloud(self) -> bool:
        """Whether the cloud bends the function enough to show through the noise."""
        return self.cloud + 4 * min(self.rates.max(), 0.0) > self.noise - 3

    def harmonics(self) -> tuple[Array, Array]:
        """(d, H) the variance of each input's harmonics, and its log's slope in `lengths`."""
        steps = np.arange(1, n_harmonics(len(self.lengths)) + 1) * (np.pi / 2)
        stretch = 1 + np.exp(2 * self.lengths)[:, None] * (steps * steps / 5)
        density = 1 / (stretch * stretch * stretch)
        density /= density.sum(axis=1, keepdims=True)
        slopes = 6 / stretch
        slopes -= np.vecdot(density, slopes)[:, None]
        return density * np.exp(self.harmonic)[:, None], slopes


def n_harmonics(n_inputs: int) -> int:
    return min(max(48 // n_inputs, 10), 32)


def pack(
    d: int, rates: float, linear: float, harmonic: float, lengths: float, *rest: float
) -> Array:
    """A θ that treats all d inputs alike."""
    return np.repeat([rates, linear, harmonic, lengths, *rest], [d, d, d, d, 1, 1])


def initial(likely: np.ndarray, rough: bool = False) -> Array:
    """A θ to start from, in which each of the `likely` (d,) inputs matters a little."""
    d, share = len(likely), -math.log(max(likely.sum(), 1))
    if rough:
        theta = pack(d, 1.0 + share / 2, share - 1, share - 1, -1.5, -1.0, -3.0)
    else:
        theta = pack(d, share / 2 - 1.2, share, share - 0.5, 0.0, 0.0, -4.0)
    theta[: 3 * d].reshape(3, d)[:, ~likely] = [[-4.0], [-9.0], [-12.0]]
    return theta


def reheated(theta: Array, likely: np.ndarray, least_rate: float = -4.0) -> Array:
    """An earlier optimum, lifted off the flats from which no gradient would lead back."""
    d, noise = len(theta) // 4, theta[-1]
    theta = np.maximum(theta, pack(d, least_rate, noise, -np.inf, -np.inf, -np.inf, -np.inf))
    if not Prior.of(theta).has_cloud:
        theta[:d], theta[-2] = initial(likely)[:d], -1.0
    prior = Prior.of(theta)
    # What the cloud does along one input, that input's harmonics may do with fewer features.
    bends = prior.cloud + 4 * np.minimum(prior.rates, 0.0)
    np.maximum(prior.harmonic, np.minimum(bends - 4, 0.0), out=prior.harmonic)
    return theta


def plain(Z: Array, y: Array, likely: np.ndarray) -> Array:
    """The θ of a linear fit on the `likely` inputs, with all waves off."""
    n, d = Z.shape
    centred = (Z - Z.mean(axis=0)) * likely
    weights = np.linalg.solve(centred.T @ centred + 0.01 * np.eye(d), y @ centred)
    noise = math.log(np.var(y - centred @ weights) * n / max(n - likely.sum() - 1, 0.2 * n) + 1e-9)
    theta = pack(d, -1.0, 0.0, -np.inf, LOG_LENGTH, -np.inf, noise)
    theta[d : 2 * d] = np.log(weights * weights / 2 + 1e-30)
    return theta


def toll(log_seen: Array, entries: Array, tolls: Array | float) -> tuple[float, Array, Array]:
    """What terms cost, and its first two derivatives in each one's log of variance·N/noise.

    A term pays `tolls` nats for each e-fold, and `entries` more while it may yet be chance.
    """
    seen = np.exp(log_seen)
    on, sure = seen / (1 + seen), seen / (_SURE + seen)
    value = (entries + tolls).dot(np.log1p(seen)) - entries.dot(np.log1p(seen / _SURE))
    return float(value), (entries + tolls) * on - entries * sure, (entries + tolls) * on * (1 - on)
