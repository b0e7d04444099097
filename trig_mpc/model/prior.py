"""The prior of a tuned output, and its evidence on a few samples.

Inputs are scaled to [−1, 1] and the target to unit variance. The function is the sum of

- a linear term for each input;
- harmonics of each input alone, with a Matérn-5/2 spectrum, for sharp effects such as friction;
- a cloud of frequencies in all inputs at once, with a Gaussian spectrum, for smooth couplings.

On a few dozen samples the cloud's kernel is cheaper than its features, and lets the length
scales move freely. The frequencies are drawn afterwards.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._arrays import Array
from .basis import TrigBasis

# A term that is off keeps this variance, over noise/N, so that the evidence can call it back.
OFF = 0.03
# In nats for each e-fold by which a term's variance passes noise/N. It keeps chance fits off.
TOLL = 0.2
_LOG_LENGTH, _LENGTH_SPREAD = 0.3, 1.2
# The evidence alone would pick large weights that cancel on the data and explode off them.
_MOST_LINEAR, _MOST_HARMONIC, _MOST_CLOUD = 3.0, 2.0, 3.0
FLOOR = (-13.0, 3.0)
RATE_TOLL = 0.3
CLOUD_TOLL = 1.0
NARROW = 0.3
TIE = 0.0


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


def initial(d: int, rough: bool = False) -> Array:
    """A θ to start from, in which every input matters a little."""
    share = -math.log(d)
    if rough:
        return pack(d, 1.0 + share / 2, share - 1, share - 1, -1.5, -1.0, -3.0)
    return pack(d, -0.5 + share / 2, share, share - 3, 0.0, 0.0, -4.0)


def reheated(theta: Array) -> Array:
    """An earlier optimum, lifted off the flats from which no gradient would lead back."""
    d = len(theta) // 4
    return np.maximum(theta, pack(d, -4.0, -np.inf, -np.inf, -np.inf, theta[-1] - 2, -np.inf))


def toll(log_seen: Array, tolls: Array) -> tuple[float, Array, Array]:
    """Σ tolls·log(1 + seen), and its first two derivatives in each log of variance·N/noise."""
    seen = np.exp(log_seen)
    on = seen / (1 + seen)
    return float(tolls.dot(np.log1p(seen))), tolls * on, tolls * on * (1 - on)


@dataclass
class KernelEvidence:
    """The penalised −log evidence of θ.

    Attributes:
        Z: (n, d) scaled inputs.
        y: (n,) scaled targets.
        narrowness: (d,) log of how many times each input's domain is wider than its data.
        n_samples: N, the number of samples that these stand for.
    """

    Z: Array
    y: Array
    narrowness: Array
    n_samples: float

    @cached_property
    def tolls(self) -> Array:
        """(2d,) for the linear terms and harmonics. A slope over a sliver is the riskiest."""
        tolls = TOLL * (1 + NARROW * np.minimum(self.narrowness, 8.0))
        return np.concatenate([tolls, 2 * tolls])

    @cached_property
    def _columns(self) -> Array:
        """(n, (2H + 1)d) the harmonics' sines and cosines, each (d, H), then the inputs."""
        d = self.Z.shape[1]
        lattice = np.kron(np.eye(d, dtype=np.intp), np.arange(1, n_harmonics(d) + 1)[:, None])
        spectrum = np.ones(2 * len(lattice) + d)
        basis = TrigBasis(lattice, np.full(d, 4.0), np.zeros(d), spectrum, False, np.arange(d))
        return basis.evaluate(self.Z)

    def bounds(self, theta: Array) -> tuple[Array, Array, Array]:
        """The least and largest θ near this one, and the longest step."""
        n, d = self.Z.shape
        off = theta[-1] + math.log(OFF / n)
        # Few noise-free samples can be fitted by anything, so the least noise falls with N.
        floor = min(max(FLOOR[0] - FLOOR[1] * math.log(self.n_samples / 80), -19.0), -3.0)
        return (
            pack(d, -7.0, off, off, -3.0, off, floor),
            pack(d, 3.0, _MOST_LINEAR, _MOST_HARMONIC, 2.0, _MOST_CLOUD, 0.5),
            pack(d, 0.8, 2.5, 2.5, 1.0, 2.5, 2.5),
        )

    def __call__(self, theta: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient, and the average information, which costs no further O(n³)."""
        prior, (n, d) = Prior.of(theta), self.Z.shape
        scaled, cloud, features, slopes, root = self._factorised(prior)
        if root is None:
            return math.inf, theta, theta
        inverse_root = lapack.dtrtri(root, lower=1)[0]
        inverse, whitened = inverse_root.T.dot(inverse_root), inverse_root.dot(self.y)
        a, noise = whitened.dot(inverse_root), math.exp(prior.noise)

        # For each entry of θ: tr(K⁻¹·∂K), and the column ∂K·a.
        overlap, squares, pull = inverse * cloud, scaled * scaled, cloud.dot(a)[:, None]
        mass = overlap.sum(axis=1)
        mixed = cloud.dot(np.concatenate([scaled, squares], axis=1) * a[:, None])
        used = blas.dtrmm(1.0, inverse_root, features, lower=1)
        traces = np.concatenate([
            2 * (np.vecdot(overlap.dot(scaled), scaled, axis=0) - mass.dot(squares)),
            _by_term(np.vecdot(used, used, axis=0)[:, None], slopes)[:, 0],
            [mass.sum(), noise * inverse.trace()],
        ])  # fmt: skip
        moves = np.concatenate([
            2 * scaled * mixed[:, :d] - squares * pull - mixed[:, d:],
            _by_term((features * a.dot(features)).T, slopes).T,
            pull,
            noise * a[:, None],
        ], axis=1)  # fmt: skip
        loss = whitened.dot(whitened) / 2 + np.log(root.diagonal()).sum()
        spread = inverse_root.dot(moves)
        penalty, gradient, diagonal = self._penalty(theta, prior, n)
        curvature = spread.T.dot(spread) / 2 + np.diag(diagonal)
        return loss + penalty, gradient + (traces - a.dot(moves)) / 2, curvature

    def freedom(self, theta: Array) -> float:
        """The degrees of freedom that the fit takes."""
        root = self._factorised(Prior.of(theta))[-1]
        if root is None:
            return len(self.y)
        return len(self.y) - math.exp(theta[-1]) * float(
            (lapack.dtrtri(root, lower=1)[0] ** 2).sum()
        )

    def _factorised(self, prior: Prior) -> tuple[Array, Array, Array, Array, Array | None]:
        scaled = self.Z * np.exp(prior.rates)
        halves = np.vecdot(scaled, scaled) / 2 - prior.cloud / 2
        cloud = scaled.dot(scaled.T)
        cloud -= halves
        cloud -= halves[:, None]
        np.exp(np.maximum(cloud, -60.0, out=cloud), out=cloud)
        variances, slopes = prior.harmonics()
        halved = variances.ravel() / 2
        features = self._columns * np.sqrt(np.concatenate([halved, halved, np.exp(prior.linear)]))
        kernel = blas.dsyrk(1.0, features, 1.0, (cloud + 4.0).T, lower=1, overwrite_c=1)
        kernel.T.ravel()[:: len(kernel) + 1] += math.exp(prior.noise)
        root, failed = lapack.dpotrf(kernel, lower=1, overwrite_a=1)
        return scaled, cloud, features, slopes, None if failed else root

    def _penalty(self, theta: Array, prior: Prior, n: int) -> tuple[float, Array, Array]:
        d = len(prior.rates)
        gradient, diagonal = np.zeros((2, len(theta)))
        seen = theta[d : 3 * d] + (math.log(n) - prior.noise)
        value, gradient[d : 3 * d], diagonal[d : 3 * d] = toll(seen, self.tolls)
        gradient[-1] = -gradient.sum()
        lengths = (prior.lengths - _LOG_LENGTH) / _LENGTH_SPREAD
        gradient[3 * d : -2], diagonal[3 * d : -2] = lengths / _LENGTH_SPREAD, _LENGTH_SPREAD**-2
        # Without this, a cloud of high frequencies could stand in for the noise.
        gradient[:d] = diagonal[:d] = RATE_TOLL / TOLL * self.tolls[:d] * np.exp(prior.rates)
        # The cloud's toll is bounded: one that is plainly needed should be as large as it likes.
        seen_cloud = math.exp(prior.cloud - prior.noise)
        on = seen_cloud / (1 + seen_cloud)
        gradient[-2:] += CLOUD_TOLL * on * (1 - on) * np.array([1.0, -1.0])
        value += lengths.dot(lengths) / 2 + gradient[:d].sum() + CLOUD_TOLL * on
        return value, gradient, diagonal


def _by_term(values: Array, slopes: Array) -> Array:
    """Sum rows ((2H + 1)d, k), one for each column's log variance, into those of θ[d : 4d]."""
    d, size = len(slopes), slopes.size
    pairs = (values[:size] + values[size : 2 * size]).reshape(d, slopes.shape[1], -1)
    return np.concatenate([values[2 * size :], pairs.sum(axis=1), (slopes[:, None] @ pairs)[:, 0]])
