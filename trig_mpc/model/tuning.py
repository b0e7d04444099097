"""Tuning one output: a job that runs a piece at a time, beside the model in use."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._arrays import Array
from .basis import TrigBasis
from .draft import VISIBLE, Draft, FeatureEvidence
from .estimator import Estimator
from .factor import Factor
from .kernel_evidence import KernelEvidence
from .newton import Descent
from .prior import Prior, initial, plain, reheated
from .settings import Settings
from .store import Samples, Store, representatives, varies

_LEAST_SAMPLES = 5
_ROWS = 192
# In a loop: the fewest and most samples in the kernel's evidence, and the steps from one start.
_SUBSET, _PATIENCE = (64, 128), 10
# For a batch: the samples and steps for each start, then for the best of them.
_BATCH_SUBSET, _BATCH_PATIENCE, _FINAL_SUBSET = 200, 20, 700
# Below this log variance of the noise, no other start can explain much more.
_CLEAN = -7.0


@dataclass
class Tuning:
    """Maximises the kernel's evidence, draws features, sums the store on them, and solves.

    Attributes:
        origin: (d,) the center that all of a model's bases share.
        box: (2, d) the middle and half-width of the stored inputs; 0 for one that never varied.
        mean: The stored targets' mean.
        spread: Their standard deviation.
        kernel: The evidence on a subset of the samples, or None for a constant output.
        descents: The searches still to run on the current evidence.
        best: The best of the finished searches of the kernel's evidence.
        successor: The estimator being built.
        cursor: The number of the first sample that it lacks.
        rival: The squared residuals, over the same samples, of the estimator in use.
    """

    settings: Settings
    output: int
    origin: Array
    box: Array
    mean: float
    spread: float
    kernel: KernelEvidence | None
    descents: list[Descent]
    patience: int
    stage: Literal["search", "draw", "sum", "adjust", "solve", "done"]
    wider: KernelEvidence | None = None
    best: Descent | None = None
    draft: Draft | None = None
    features: FeatureEvidence | None = None
    successor: Estimator | None = None
    alpha: float = 1.0
    cursor: float = 0.0
    rival: float = 0.0

    @classmethod
    def start(
        cls,
        settings: Settings,
        output: int,
        origin: Array,
        samples: Samples,
        theta: Array | None,
        effort: int,
    ) -> "Tuning":
        """Plan the job. `effort` is 0 to resume from `theta`, 1 to restart too, 2 for a batch."""
        samples = samples[samples.weights >= 0.02 * samples.weights.max()]
        X, y, shares = samples.X, samples.Y[:, output], samples.weights / samples.weights.sum()
        low, high = X.min(axis=0), X.max(axis=0)
        box = np.array([(low + high) / 2, np.where(varies(low, high), (high - low) / 2, 0.0)])
        mean = float(y[-1] + shares @ (y - y[-1]))
        spread = math.sqrt(shares @ (y - mean) ** 2) * bool(varies(y.min(), y.max()))
        job = cls(settings, output, origin, box, mean, spread, None, [], _PATIENCE, "draw")
        moving = box[1] > 0
        if not (spread and moving.any() and len(y) >= _LEAST_SAMPLES):
            return job
        Z = (X - box[0])[:, moving] / box[1, moving]
        widths = np.ptp(settings.domain, axis=1) if settings.domain is not None else 0 * low
        widths = np.where(np.isfinite(widths), widths, 0.0)[moving]
        narrowness = np.log(np.maximum(widths / (2 * box[1, moving]), 1.0))

        def evidence(size: int) -> KernelEvidence:
            rows = representatives(Z, samples.weights, size)
            total = max(float(samples.weights.sum()), len(rows))
            return KernelEvidence(Z[rows], (y[rows] - mean) / spread, narrowness, total)

        job.kernel = evidence(_BATCH_SUBSET if effort == 2 else int(np.clip(len(y) // 5, *_SUBSET)))
        job.wider = (
            evidence(_FINAL_SUBSET) if effort == 2 and len(y) > 1.2 * _BATCH_SUBSET else None
        )
        d = Z.shape[1]
        starts = [] if theta is None else [reheated(theta[job._entries])]
        starts += [initial(d)] * (theta is None or effort > 0)
        starts += [initial(d, rough=True)] * (effort > 0)
        starts += [plain(job.kernel.Z, job.kernel.y)]
        job.patience = _BATCH_PATIENCE if effort == 2 else _PATIENCE
        job.descents, job.stage = [Descent(start, job.patience) for start in starts], "search"
        return job

    @property
    def theta(self) -> Array | None:
        """The tuned θ over all inputs, to start the next job from."""
        if self.best is None:
            return None
        theta = initial(len(self.origin))
        theta[self._entries] = self.best.point
        return theta

    @property
    def _entries(self) -> np.ndarray:
        return np.append(np.tile(self.box[1] > 0, 4), [True, True])

    def advance(self, store: Store, current: Estimator) -> float:
        """Do the next piece of work. Returns its rough cost in microseconds."""
        if self.stage == "search":
            return self._search()
        if self.stage == "draw":
            return self._draw(store.n_outputs, store.age)
        if self.stage == "sum":
            return self._sum(store, current)
        return self._adjust() if self.stage == "adjust" and self._adjusts else self._solve()

    def run_until(self, stage: str, store: Store, current: Estimator) -> None:
        while self.stage != stage:
            self.advance(store, current)

    def _search(self) -> float:
        assert self.kernel is not None
        descent, (n, d) = self.descents[0], self.kernel.Z.shape
        descent.advance(self.kernel, *self.kernel.bounds(descent.point))
        if not descent.patience:
            if self.best is None or descent.loss < self.best.loss:
                self.best = descent
            self.descents = self.descents[1:]
            if self.best.point[-1] < _CLEAN and n > 20:
                self.descents = self.descents[:1] if len(self.descents) > 2 else []
            elif len(self.descents) == 1:
                self.descents[0].bar = self.best.loss + 5 + 3 * d
            if not self.descents and self.wider is not None:
                self.descents = [Descent(reheated(self.best.point, -2.5), _PATIENCE)]
                self.kernel, self.wider, self.best = self.wider, None, None
            self.stage = "search" if self.descents else "draw"
        return 200 + n * n * (0.015 + n / 1e4 + d / 500)

    def _draw(self, n_outputs: int, n_samples: float) -> float:
        d, self.stage = int(np.count_nonzero(self.box[1])), "sum"
        draft = Draft(np.zeros((0, d)), np.full(d, -np.inf), np.arange(d), np.zeros(d))
        if self.kernel is not None and self.best is not None:
            theta, subset = self.best.point, len(self.kernel.y)
            n_samples = max(n_samples, self.kernel.n_samples)
            freedom = self.kernel.freedom(theta) * math.sqrt(n_samples / subset)
            room = self.settings.n_frequencies(len(self.origin), n_outputs)
            draft = Draft.of(Prior.of(theta), room, freedom, n_samples, self._adjusts)
            self.draft = draft
        keep = draft.logs > math.log(VISIBLE / max(n_samples, 1.0))
        keep[: len(draft.frequencies)] = True
        self._lay_out(draft, draft.logs, keep | self._adjusts, None)
        return 200.0 + 10 * len(draft.frequencies)

    @property
    def _adjusts(self) -> bool:
        """Whether the store knows enough more than the subset to judge the variances again."""
        return self.kernel is not None and self.kernel.n_samples > 2.5 * len(self.kernel.y)

    def _lay_out(self, draft: Draft, logs: Array, keep: np.ndarray, factor: Factor | None) -> None:
        """Make the successor from the kept features of a draft, in the user's units."""
        moving, half = np.flatnonzero(self.box[1]), len(draft.frequencies)
        frequencies = np.zeros((half, len(self.origin)))
        frequencies[:, moving] = draft.frequencies / self.box[1, moving]
        linear, variances = moving[keep[half:]], np.exp(logs)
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
        assert self.successor is not None
        successor, size = self.successor, self.successor.basis.n_features
        rows = store.samples(self.cursor, min(max(_ROWS * 128**2 // size**2, 32), 1024))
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
        assert self.successor is not None and self.draft is not None and self.kernel is not None
        basis, factor = self.successor.basis, self.successor.factor
        if self.features is None:
            centred = self._centred(self.successor)
            moments = centred.T @ centred
            floor = math.exp(self.kernel.least_noise)
            moments[-1, -1] += 0.1 * factor.total * floor * self.spread**2
            self.features = FeatureEvidence(self.draft, moments, factor.total, self.kernel.tolls)
            self.descents = [Descent(np.zeros(3 * len(basis.linear) + 2), self.patience // 2 + 1)]
            return 100 + basis.n_features**2 / 80
        descent = self.descents[0]
        if descent.patience:
            descent.advance(self.features, *self.features.bounds(descent.point))
            return 150 + basis.n_features**2 / 35
        logs, half = self.features.logs(descent.point), len(self.draft.frequencies)
        keep = logs > math.log(0.3 * VISIBLE / factor.total)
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
        assert self.successor is not None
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
        factor = np.linalg.qr(self._centred(estimator), mode="r")
        return self.settings.rule.alpha(factor, estimator.n_samples, spectrum)
