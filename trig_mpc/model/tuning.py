"""Tuning one output: a job that runs a piece at a time, beside the model in use."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .._arrays import Array
from ..bounds.evidence import triangle
from .basis import TrigBasis
from .draft import VISIBLE, Draft, FeatureEvidence
from .estimator import Estimator
from .factor import Factor
from .newton import Descent
from .prior import Prior, initial
from .search import PATIENCE, Effort, Search
from .settings import Settings
from .store import Samples, Store, varies
from .trend import close_trend

_LEAST_SAMPLES = 5
_ROWS = 128


@dataclass
class Tuning:
    """Searches for a prior, draws features, sums the store on them, adjusts, and solves.

    Attributes:
        origin: (d,) the center that all of a model's bases share.
        box: (2, d) the middle and half-width of the stored inputs; 0 for one that never varied.
        mean: The stored targets' mean.
        spread: About their standard deviation; 0 for a constant output.
        search: None where there is nothing to search for.
        adjustment: The descent of `features`, the evidence on all stored samples.
        successor: The estimator being built.
        alpha: Its tuned α.
        cursor: The number of the first sample that it lacks.
        rival: The squared residuals, over the same samples, of the estimator in use.
        trend: The slopes, in the scaled inputs, of a linear fit that was taken off before tuning.
        remainder: The share of `spread` that it left.
    """

    settings: Settings
    output: int
    origin: Array
    box: Array
    mean: float
    spread: float
    successor: Estimator
    stage: Literal["search", "draw", "sum", "adjust", "solve", "done"]
    search: Search | None = None
    draft: Draft | None = None
    features: FeatureEvidence | None = None
    adjustment: Descent | None = None
    alpha: float = 1.0
    cursor: float = 0.0
    rival: float = 0.0
    trend: Array | None = None
    remainder: float = 1.0

    @classmethod
    def start(
        cls,
        settings: Settings,
        output: int,
        origin: Array,
        samples: Samples,
        theta: Array | None,
        effort: Effort,
    ) -> "Tuning":
        """Plan the job for one output of the stored samples, whose last prior was `theta`."""
        if not (heavy := samples.weights >= 0.02 * samples.weights.max()).all():
            samples = samples[heavy]
        X, y = np.asfortranarray(samples.X), samples.Y[:, output]
        low, high, shares = X.min(axis=0), X.max(axis=0), samples.weights / samples.weights.sum()
        box = np.array([(low + high) / 2, np.where(varies(low, high), (high - low) / 2, 0.0)])
        mean = float(y[-1] + shares @ (y - y[-1]))
        # After a long rest the standard deviation says little about the function's size.
        spread = max(math.sqrt(shares @ (y - mean) ** 2), float(np.ptp(y)) / 6)
        if not varies(y.min(), y.max()) or np.abs(y - mean).max() <= settings.resolution(output):
            spread = 0.0
        constant = Estimator.constant(mean, origin, output)
        job = cls(
            settings, output, origin, box, mean, spread, constant, "draw" if spread else "done"
        )
        moving = box[1] > 0
        if spread and moving.any() and len(y) >= _LEAST_SAMPLES:
            widths = np.ptp(settings.domain, axis=1) if settings.domain is not None else 0 * low
            widths = np.where(np.isfinite(widths), widths, 0.0)[moving]
            narrowness = np.log(np.maximum(widths / (2 * box[1, moving]), 1.0))
            Z, y = (X - box[0])[:, moving] / box[1, moving], (y - mean) / spread
            if close := close_trend(Z, y, samples.weights):
                job.trend, y, job.remainder = close
            scaled = replace(samples, X=Z, Y=y[:, None] / job.remainder)
            likely = settings.likely_inputs(output, len(origin))[moving]
            theta = None if theta is None else theta[job._entries]
            job.search = Search.start(scaled, narrowness, likely, theta, effort)
            job.stage = "search"
        return job

    @property
    def theta(self) -> Array | None:
        """The tuned θ over all inputs, to start the next job from."""
        if self.search is None or self.search.best is None:
            return None
        theta = initial(np.ones(len(self.origin), bool))
        theta[self._entries] = self.search.best.point
        return theta

    @property
    def _entries(self) -> np.ndarray:
        return np.append(np.tile(self.box[1] > 0, 4), [True, True])

    def advance(self, store: Store, current: Estimator) -> float:
        """Do the next piece of work. Returns its rough cost in microseconds."""
        if self.stage == "search" and self.search is not None:
            cost = self.search.advance()
            self.stage = "search" if self.search.descents else "draw"
            return cost
        if self.stage == "draw":
            return self._draw(store.n_outputs, store.age)
        if self.stage == "sum":
            return self._sum(store, current)
        return self._adjust() if self.stage == "adjust" and self._adjusts else self._solve()

    def run_until(self, stage: str, store: Store, current: Estimator) -> None:
        """Work on until this stage is next, or the job is done."""
        while self.stage not in (stage, "done"):
            self.advance(store, current)

    def _draw(self, n_outputs: int, n_samples: float) -> float:
        d, self.stage = int(np.count_nonzero(self.box[1])), "sum"
        draft = Draft(np.zeros((0, d)), np.full(d, -np.inf), np.arange(d), np.zeros(d))
        if self.search is not None and self.search.best is not None:
            theta, kernel = self.search.best.point, self.search.kernel
            n_samples = max(n_samples, kernel.n_samples)
            freedom = kernel.freedom(theta) * math.sqrt(n_samples / len(kernel.y))
            room = self.settings.n_frequencies(len(self.origin), n_outputs)
            draft = self.draft = Draft.of(Prior.of(theta), room, freedom, n_samples, self._adjusts)
        keep = draft.logs > math.log(VISIBLE / max(n_samples, 1.0))
        keep[: len(draft.frequencies)] = True
        self._lay_out(draft, draft.logs, keep | (self._adjusts or self.trend is not None), None)
        return 300.0 + 14 * len(draft.frequencies)

    @property
    def _adjusts(self) -> bool:
        """Whether the store knows enough more than the subset to judge the variances again."""
        if self.search is None:
            return False
        return self.search.kernel.n_samples > 2.5 * len(self.search.kernel.y)

    def _lay_out(self, draft: Draft, logs: Array, keep: np.ndarray, factor: Factor | None) -> None:
        """Make the successor from the kept features of a draft, in the user's units."""
        moving, half = np.flatnonzero(self.box[1]), len(draft.frequencies)
        frequencies = np.zeros((half, len(self.origin)))
        frequencies[:, moving] = draft.frequencies / self.box[1, moving]
        variances = np.exp(logs)
        if self.trend is not None and (theta := self.theta) is not None:
            variances[half:] += (self.trend / self.remainder) ** 2 * math.exp(-theta[-1])
        linear = moving[keep[half:]]
        waves, slopes = variances[:half][keep[:half]], variances[half:][keep[half:]]
        total = 1e-3 + 2 * waves.sum() + slopes.sum()
        # The origin may lie far from the data, so the constant's prior must be as good as flat.
        shifts = (self.box[0] - self.origin)[linear] / self.box[1, linear]
        constant = 10 * (1 + total + slopes @ shifts**2)
        spectrum = (
            np.concatenate([waves, waves, [constant], slopes / self.box[1, linear] ** 2]) / total
        )
        basis = TrigBasis.tuned(frequencies[keep[:half]], self.origin, spectrum, linear)
        factor = factor or Factor.empty(basis.n_features, 1, self.settings.forgetting)
        gamma, self.alpha = self.settings.fixed_gamma, 1 / total
        self.successor = Estimator(basis, factor, np.array([self.mean]), gamma, self.output)

    def _sum(self, store: Store, current: Estimator) -> float:
        """Add the next stored rows to the factor, whose weights are as of the last row added."""
        successor, size = self.successor, self.successor.basis.n_features
        rows = store.samples(self.cursor, min(max(_ROWS * 128**2 // size**2, 32), 512))
        end = float(rows.times[-1] + 1)
        successor.factor.decay(end - self.cursor)
        successor.factor.extend(successor.basis, rows.X, successor.targets(rows.Y), rows.weights)
        cost = len(rows) * size * (0.015 + size / 7e3)
        if store.thinned:
            fading = self.settings.forgetting ** (end - self.cursor)
            self.rival = fading * self.rival + current.squared_residuals(rows)
            cost += len(rows) * current.basis.n_features * 0.015
        self.cursor = end
        if end == store.count:
            self.stage = "adjust"
        return 120 + cost

    def _adjust(self) -> float:
        assert self.draft is not None and self.search is not None
        basis, factor = self.successor.basis, self.successor.factor
        if self.features is None or self.adjustment is None:
            centred = self._centred(self.successor)
            if self.trend is not None:
                centred[:, -1] -= centred[:, basis.n_waves : -1] @ (self.spread * self.trend)
            moments = centred.T @ centred
            floor = math.exp(self.search.kernel.least_noise)
            moments[-1, -1] += 0.1 * factor.total * floor * (self.spread * self.remainder) ** 2
            self.features = FeatureEvidence(
                self.draft, moments, factor.total, self.search.kernel.tolls
            )
            self.adjustment = Descent(np.zeros(3 * len(basis.linear) + 2), PATIENCE // 2 + 2)
            return 100 + basis.n_features**2 / 80
        descent = self.adjustment
        if descent.patience:
            descent.advance(self.features, *self.features.bounds(descent.point))
            return 150 + basis.n_features**2 / 35
        logs, half = self.features.logs(descent.point), len(self.draft.frequencies)
        keep = logs > math.log(0.3 * VISIBLE / factor.total)
        keep[half:] |= self.trend is not None
        columns = np.concatenate([keep[:half], keep[:half], [True], keep[half:], [True]])
        self._lay_out(self.draft, logs, keep, factor.restricted(columns))
        self.stage = "solve"
        return 200 + basis.n_features**2 / 50

    def _centred(self, estimator: Estimator) -> Array:
        """A factor of [waves, linear terms of the scaled inputs, y], less their means."""
        basis, matrix = estimator.basis, estimator.factor.matrix()
        ones, rest = matrix[:, basis.n_waves], np.delete(matrix, basis.n_waves, axis=1)
        rest -= np.outer(ones, ones @ rest / (ones @ ones))
        rest[:, basis.n_waves : -1] /= self.box[1, basis.linear]
        return rest

    def _solve(self) -> float:
        self.successor.solve(0, self.chosen_alpha(self.successor))
        self.stage = "done"
        return 100 + self.successor.basis.n_features**2 / 40

    def chosen_alpha(self, estimator: Estimator) -> float:
        """The tuned α, which maximises the evidence, or that of the user's rule."""
        basis = estimator.basis
        if self.settings.default_rule or self.settings.fixed_gamma or basis.n_features == 1:
            return self.alpha
        spectrum = np.delete(basis.spectrum, basis.n_waves)
        spectrum[basis.n_waves :] *= self.box[1, basis.linear] ** 2
        factor = triangle(self._centred(estimator))
        return self.settings.rule.alpha(factor, estimator.n_samples, spectrum)
