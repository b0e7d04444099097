"""Turning a tuned prior into features, and adjusting their variances on all stored samples."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Array
from ..bounds.evidence import scoring
from .prior import OFF, Prior, toll

# A feature is left out while its variance is below this multiple of noise/N.
VISIBLE = 1.0
_TILT_SPREAD = 1.5
# The cloud is chosen from this many times as many draws as it has room for.
_OVERSAMPLING = 4


@dataclass
class Draft:
    """Candidate features of the scaled inputs.

    Attributes:
        frequencies: (F, d) angular frequencies.
        logs: (F + d,) log of variance over noise, for each frequency's sine and cosine and then
            for each linear term.
        groups: (F + d,) the term that each belongs to: j for input j's linear term, d + j for
            its harmonics, and 2d for the cloud.
        heights: (F + d,) how high each frequency is within its term, from about 0 up.
    """

    frequencies: Array
    logs: Array
    groups: np.ndarray
    heights: Array

    @classmethod
    def of(cls, prior: Prior, room: int, freedom: float, n_samples: float, trials: bool) -> "Draft":
        """At most `room` frequencies for a fit that takes about `freedom` degrees of freedom.

        With `trials`, terms that are off get a few features too, for more data to judge.
        """
        d, least = len(prior.rates), math.log(VISIBLE / n_samples)
        if trials and not prior.has_cloud:
            prior = prior._replace(
                rates=np.full(d, -math.log(d) / 4), cloud=prior.noise + least + 5
            )
        wanted = round(4 + 1.5 * freedom) if trials or prior.has_cloud else 0
        logs = np.log(prior.harmonics()[0] / 2) - prior.noise
        linear = prior.linear - prior.noise
        if trials:
            linear = np.maximum(linear, linear.max() - 3)
            logs[:, :3] = np.maximum(logs[:, :3], least + 1.5 - 0.5 * np.arange(3))
        best = np.argsort(-logs, axis=None, kind="stable")
        best = best[logs.ravel()[best] > least][: room - min(wanted, _cloud_room(prior, room))]
        axes, orders = np.divmod(best, logs.shape[1])
        cloud, masses = _cloud(np.exp(prior.rates), min(wanted, room - len(best)))
        harmonics = np.eye(d)[axes] * ((orders + 1) * (np.pi / 2))[:, None]
        shares = prior.cloud - prior.noise + np.log(masses / 2)
        sizes = np.sqrt(np.vecdot(cloud, cloud) / np.exp(2 * prior.rates).sum())
        return cls(
            np.vstack([harmonics, cloud]),
            np.concatenate([logs.ravel()[best], shares, linear]),
            np.concatenate([d + axes, np.full(len(cloud), 2 * d), np.arange(d)]),
            np.concatenate([np.log(orders + 1.0), sizes, np.zeros(d)]),
        )


def _cloud(rates: Array, count: int) -> tuple[Array, Array]:
    """At most `count` frequencies that stand for a Gaussian spectrum, and their shares of it.

    Plain draws crowd the middle, where the data can't tell neighbours apart. So they are taken
    greedily from a larger set, each likely but far from those before, and gather its mass.
    """
    if not count:
        return np.zeros((0, len(rates))), np.zeros(0)
    draws = _standard_draws(len(rates), _OVERSAMPLING * count)
    candidates, squares = draws * rates, rates * rates
    sizes = np.vecdot(candidates, candidates)
    likelihood = np.exp(-0.1 * (draws * draws) @ (squares / squares.max()))
    nearest, chosen, rows = np.full(len(draws), 8.0), [], []
    for _ in range(count):
        chosen.append(pick := int((nearest * likelihood).argmax()))
        rows.append(sizes + (sizes[pick] - 2 * np.abs(candidates.dot(candidates[pick]))))
        np.minimum(nearest, rows[-1], out=nearest)
    masses = np.bincount(np.argmin(rows, axis=0), minlength=count) / len(draws)
    return candidates[chosen][masses > 0], masses[masses > 0]


def _cloud_room(prior: Prior, room: int) -> int:
    """The frequencies that the cloud may claim ahead of the harmonics."""
    couples = np.sort(prior.rates)[-2:-1].sum() + (prior.cloud - prior.noise) / 2 > 0
    return round(room * (0.5 if couples and len(prior.rates) > 1 else 0.25))


def _standard_draws(n_inputs: int, count: int) -> Array:
    """(count, d) fixed draws from a normal law with a heavier tail, which sharp details need."""
    draws = np.random.RandomState(0).standard_normal((count, n_inputs + 1))  # A frozen stream.
    return draws[:, 1:] * np.exp(0.3 * draws[:, :1])


@dataclass
class FeatureEvidence:
    """The penalised −log evidence of changes to a draft's variances, at a cost independent of N.

    A change (3d + 2,) scales each term, and tilts the harmonics' and the cloud's spectra.

    Attributes:
        moments: Centred sums of products of [sines, cosines, linear terms, y].
        tolls: (2, 2d + 1) as for the kernel's evidence.
    """

    draft: Draft
    moments: Array
    n_samples: float
    tolls: Array

    @cached_property
    def _design(self) -> Array:
        """(F + d, 3d + 2) the slopes of the log variances in the change."""
        d = self.draft.frequencies.shape[1]
        members = np.eye(2 * d + 1)[self.draft.groups]
        return np.hstack([members, members[:, d:] * self.draft.heights[:, None]])

    @cached_property
    def _seen(self) -> Array:
        """(2d + 1,) each term's log of variance·N/noise before any change."""
        d = self.draft.frequencies.shape[1]
        sums = np.bincount(self.draft.groups, np.exp(self.draft.logs), 2 * d + 1)
        return np.log(sums * self.n_samples + 1e-30)

    def logs(self, change: Array) -> Array:
        return self.draft.logs + self._design @ change

    def bounds(self, change: Array) -> tuple[Array, Array, Array]:
        """The least and largest change, and the longest step."""
        tilts = np.full(len(change) - len(self._seen), 4.0)
        low = np.concatenate([np.minimum(math.log(OFF) - self._seen, 0.0), -tilts])
        high = np.concatenate([np.clip(12 - self._seen, 2.0, 12.0), tilts])
        return low, high, np.concatenate([np.full(len(self._seen), 2.5), tilts / 4])

    def __call__(self, change: Array) -> tuple[float, Array, Array]:
        half, terms, n = len(self.draft.frequencies), len(self._seen), self.n_samples
        logs, design = self.logs(change), np.vstack([self._design[:half], self._design])
        fit = scoring(self.moments, n, np.exp(np.concatenate([logs[:half], logs])))
        if fit is None:
            return math.inf, change, change
        value, slopes, bends = toll(self._seen + change[:terms], *self.tolls)
        tilts = change[terms:] / _TILT_SPREAD
        gradient = fit.gradient @ design + np.concatenate([slopes, tilts / _TILT_SPREAD])
        diagonal = np.concatenate([bends, np.full(len(tilts), _TILT_SPREAD**-2)])
        curvature = design.T @ fit.information @ design + np.diag(diagonal)
        return fit.loss + value + float(tilts @ tilts) / 2, gradient, curvature
