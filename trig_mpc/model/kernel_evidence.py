"""The evidence of a prior on a few dozen samples.

On so few, the cloud's kernel is cheaper than its features, and lets its rates move freely.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._arrays import Array
from .basis import TrigBasis
from .prior import ENTRY, LOG_LENGTH, OFF, TOLL, Prior, n_harmonics, pack, toll

# In nats for each radian of the cloud's rates, or a rough cloud could stand in for the noise.
_RATE_TOLL = 0.3
_LENGTH_SPREAD = 1.2
# The evidence alone would pick large weights that cancel on the data and explode off them.
_MOST_LINEAR, _MOST_HARMONIC, _MOST_CLOUD = 4.0, 2.0, 3.0


@dataclass
class KernelEvidence:
    """The penalised −log evidence of θ.

    Attributes:
        Z: (n, d) scaled inputs.
        y: (n,) scaled targets.
        narrowness: (d,) log of how many times each input's domain is wider than its data.
        n_samples: N, the number of samples that these stand for.
        likely: (d,) whether each input is expected to matter. The others' terms pay double.
    """

    Z: Array
    y: Array
    narrowness: Array
    n_samples: float
    likely: np.ndarray

    @cached_property
    def tolls(self) -> Array:
        """(2, 2d + 1) entry fees and tolls of the linear terms, the harmonics and the cloud."""
        # A slope found over a sliver of the domain does the most harm if it is chance.
        risks = 1 + 0.1 * np.minimum(self.narrowness, 10.0)
        own = risks * (2 - self.likely)
        risks = np.concatenate([own, 1.5 * own, [risks.min()]])
        return np.outer([ENTRY, TOLL], risks)

    @cached_property
    def _columns(self) -> Array:
        """(n, (2H + 1)d) the harmonics' sines and cosines, each (d, H), then the inputs."""
        d = self.Z.shape[1]
        lattice = np.kron(np.eye(d, dtype=np.intp), np.arange(1, n_harmonics(d) + 1)[:, None])
        spectrum = np.ones(2 * len(lattice) + d)
        basis = TrigBasis(lattice, np.full(d, 4.0), np.zeros(d), spectrum, False, np.arange(d))
        return basis.evaluate(self.Z)

    @cached_property
    def least_noise(self) -> float:
        """The least log variance of the noise: a few noise-free samples fit almost anything."""
        return min(max(-13 - 3 * math.log(self.n_samples / 80), -19.0), -3.0)

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array]:
        d = self.Z.shape[1]
        return (
            pack(d, -7.0, 0.0, 0.0, -3.0, 0.0, self.least_noise),
            pack(d, 3.0, _MOST_LINEAR, _MOST_HARMONIC, 2.0, _MOST_CLOUD, 0.5),
            pack(d, 0.8, 2.5, 2.5, 1.0, 2.5, 2.5),
        )

    @cached_property
    def _terms(self) -> np.ndarray:
        """Where θ holds the variances of the linear terms, the harmonics and the cloud."""
        d = self.Z.shape[1]
        return np.append(np.arange(d, 3 * d), 4 * d)

    def bounds(self, theta: Array) -> tuple[Array, Array, Array]:
        """The least and largest θ near this one, and the longest step."""
        low = self._bounds[0].copy()
        low[self._terms] = theta[-1] + math.log(OFF / len(self.y))
        return low, *self._bounds[1:]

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
            2 * (np.vecdot(overlap.dot(scaled).T, scaled.T) - mass.dot(squares)),
            _by_term(np.vecdot(used.T, used.T)[:, None], slopes)[:, 0],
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
        terms = self._terms
        seen = theta[terms] + (math.log(n) - prior.noise)
        value, gradient[terms], diagonal[terms] = toll(seen, *self.tolls)
        gradient[-1] = -gradient.sum()
        lengths = (prior.lengths - LOG_LENGTH) / _LENGTH_SPREAD
        gradient[3 * d : -2], diagonal[3 * d : -2] = lengths / _LENGTH_SPREAD, _LENGTH_SPREAD**-2
        # Without this, a cloud of high frequencies could stand in for the noise.
        gradient[:d] = diagonal[:d] = _RATE_TOLL / ENTRY * self.tolls[0, :d] * np.exp(prior.rates)
        value += lengths.dot(lengths) / 2 + gradient[:d].sum()
        return value, gradient, diagonal


def _by_term(values: Array, slopes: Array) -> Array:
    """Sum rows ((2H + 1)d, k), one for each column's log variance, into those of θ[d : 4d]."""
    d, size = len(slopes), slopes.size
    pairs = (values[:size] + values[size : 2 * size]).reshape(d, slopes.shape[1], -1)
    return np.concatenate([values[2 * size :], pairs.sum(axis=1), (slopes[:, None] @ pairs)[:, 0]])
