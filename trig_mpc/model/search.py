"""Maximising one output's evidence over the prior, in small steps that can be paused."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._arrays import Array, Indices
from ..bounds.evidence import scoring
from .basis import TrigBasis
from .prior import OFF, Prior, limits

_ROWS = 512
_LONGEST_STEP = 2.5
_TOLERANCE = 0.15
# Left to itself the evidence picks large weights that cancel on the data and explode off them.
# So the waves' variance is held near this multiple of what a linear fit leaves unexplained,
_WAVE_CAP = 4.0
# and each linear term's near this multiple of the targets' variance.
_LINEAR_CAP = 4.0
_CAP_STIFFNESS = 1.0
TOLL = 0.5
FLOOR = 9.0


@dataclass
class Problem:
    """One output's tuning data.

    Attributes:
        Z: (n, d) inputs, scaled to [−1, 1].
        y: (n,) targets, with zero mean and unit variance.
        weights: (n,) the samples' weights.
        narrowness: (d,) log of how many times each input's domain is wider than its data;
            infinite for an input that never varied.
        n_frequencies: The most frequencies that the basis has room for.
    """

    Z: Array
    y: Array
    weights: Array
    narrowness: Array
    n_frequencies: int

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def usable(self) -> np.ndarray:
        return np.isfinite(self.narrowness)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        return limits(self.total, self.usable)

    @cached_property
    def tolls(self) -> Array:
        # A slope found over a sliver of the domain does the most harm if it is chance.
        return np.tile(TOLL * (1 + 0.3 * np.minimum(self.narrowness, 8.0)), 2)

    @property
    def least_noise(self) -> float:
        """A floor on the noise variance: few noise-free samples can be fitted by anything."""
        return max(math.exp(-FLOOR) * (40 / self.total) ** 2, 1e-9)


@dataclass
class Search:
    """Fisher scoring of the evidence over a pool of frequencies, which is drawn anew each round.

    Attributes:
        prior: The best prior so far.
        rounds: How many more pools may be drawn.
        patience: The most steps on one pool.
        pool: (F, d) the frequencies in use, or None between rounds.
        moments: Sums of products of [1, waves, linear terms, y] over the first `cursor` samples.
            Once complete they are centred, and ordered [linear terms, sines, cosines, y].
        linear_misfit: The variance that a linear fit leaves.
        loss: The penalised −log evidence of `prior` on this pool.
        step: The change of θ to try next.
    """

    problem: Problem
    prior: Prior
    rounds: int
    patience: int
    pool: Indices | None = None
    moments: Array | None = None
    cursor: int = 0
    linear_misfit: float = 1.0
    loss: float = math.inf
    first_loss: float = math.inf
    step: Array | None = None
    steps: int = 0

    @property
    def done(self) -> bool:
        return self.rounds == 0

    def advance(self) -> float:
        """Do the next piece of work. Returns its rough cost in microseconds."""
        if self.pool is None:
            return self._draw_pool()
        if self.cursor < len(self.problem.y):
            return self._accumulate(self.pool)
        return self._score(self.pool)

    def _draw_pool(self) -> float:
        problem = self.problem
        self.prior = Prior(np.clip(self.prior.theta, *problem.limits))
        count = min(problem.n_frequencies, 6 + len(problem.y) // 2)
        likely = self.prior.frequencies(count, OFF / problem.total, problem.usable).tolist()
        # Every input keeps its lowest harmonics on trial, or one that is off could never return.
        axes = np.eye(len(problem.usable), dtype=np.intp)[problem.usable]
        trials = np.vstack([axes, 2 * axes]).tolist()[: problem.n_frequencies]
        pool = likely + [point for point in trials if point not in likely]
        self.pool = np.array(pool, dtype=np.intp).reshape(len(pool), len(problem.usable))
        self.moments, self.cursor, self.steps = None, 0, 0
        self.loss, self.step = math.inf, None
        return 250.0

    def _accumulate(self, pool: Indices) -> float:
        problem, part = self.problem, slice(self.cursor, self.cursor + _ROWS)
        d, waves = pool.shape[1], 2 * len(pool)
        basis = TrigBasis(
            pool, np.full(d, 4.0), np.zeros(d), np.ones(waves + 1 + d), True, np.arange(d)
        )
        rows = np.empty((len(problem.y[part]), waves + d + 2), order="F")
        basis.evaluate(problem.Z[part], out=rows[:, :-1])
        rows[:, -1] = problem.y[part]
        rows *= np.sqrt(problem.weights[part])[:, None]
        moments = blas.dgemm(1.0, rows, rows, trans_a=1)
        self.moments = moments if self.moments is None else self.moments + moments
        self.cursor += len(rows)
        if self.cursor == len(problem.y):
            self._center(self.moments, waves, d)
        return 150 + rows.size * (0.008 + rows.shape[1] / 15e3)

    def _center(self, moments: Array, waves: int, d: int) -> None:
        """Fit the constant with a flat prior, and see how well linear terms alone do."""
        order = np.r_[waves + 1 : waves + 1 + d, :waves, -1]
        sums = moments[waves, order]
        centred = moments[order][:, order] - np.outer(sums, sums / moments[waves, waves])
        centred[-1, -1] += self.problem.total * self.problem.least_noise
        self.moments = np.asfortranarray(centred)
        linear = np.r_[:d, -1]
        fit = scoring(centred[linear][:, linear], self.problem.total, np.full(d, 1e5))
        self.linear_misfit = fit.variance

    def _score(self, pool: Indices) -> float:
        low, high = self.problem.limits
        trial = self.prior
        if self.step is not None:
            trial = Prior(np.minimum(np.maximum(trial.theta + self.step, low), high))
        loss, gradient, curvature = self._objective(trial, pool)
        self.steps += 1
        promise = math.inf
        if loss < self.loss:
            self.first_loss = loss if self.step is None else self.first_loss
            self.prior, self.loss = trial, loss
            stuck = np.where(gradient > 0, trial.theta <= low, trial.theta >= high)
            self.step = _newton_step(np.where(stuck, 0.0, gradient), curvature, stuck)
            promise = -float(gradient @ self.step)
        elif self.step is not None:
            self.step = self.step / 3
        if self.step is None or promise < _TOLERANCE or self.steps >= self.patience:
            settled = not self.first_loss - self.loss > 2.0
            self.rounds, self.pool = 0 if settled else self.rounds - 1, None
        return 220 + (2 * len(pool) + pool.shape[1]) ** 2 / 55

    def _objective(self, prior: Prior, pool: Indices) -> tuple[float, Array, Array]:
        """The penalised −log evidence, its gradient in θ, and a positive stand-in Hessian."""
        assert self.moments is not None
        n, d = max(self.problem.total - 1, 1.0), pool.shape[1]
        logs, jacobian = prior.log_variances(pool)
        jacobian = np.concatenate([jacobian, jacobian[d:]])
        fit = scoring(self.moments, n, np.exp(np.concatenate([logs, logs[d:]])))
        if not math.isfinite(fit.loss):
            return math.inf, prior.theta, prior.theta
        freedom, energy = fit.freedom @ jacobian, fit.energy @ jacobian
        information = jacobian.T @ blas.dsymm(1.0, fit.coupling, jacobian, lower=1)
        curvature = (information - freedom[:, None] * (freedom / max(n, fit.freedom.sum()))) / 2
        loss, gradient, diagonal = prior.penalty(self.problem.total, self.problem.tolls)
        loss, gradient = loss + fit.loss, gradient + (freedom - energy) / 2

        caps = np.log([_LINEAR_CAP / fit.variance, _WAVE_CAP * self.linear_misfit / fit.variance])
        excess = np.maximum(prior.parts[:2] - caps[:, None], 0.0).ravel()
        if excess.any():
            loss += _CAP_STIFFNESS * float(excess @ excess) / 2
            gradient[: 2 * d] += _CAP_STIFFNESS * excess
            gradient -= _CAP_STIFFNESS * excess.sum() * energy / n
            diagonal[: 2 * d] += _CAP_STIFFNESS * (excess > 0)
        curvature.ravel()[:: len(diagonal) + 1] += diagonal
        return loss, gradient, curvature


def _newton_step(gradient: Array, curvature: Array, stuck: np.ndarray) -> Array:
    """A descent step. Damping each entry by its own gradient bounds it without turning it."""
    damping = np.abs(gradient) / _LONGEST_STEP + 1e-3 + 1e9 * stuck
    _, step, failed = lapack.dposv(curvature + np.diag(damping), -gradient)
    if failed:
        step = -gradient / (np.abs(curvature.diagonal()) + damping)
    return np.minimum(np.maximum(step, -2 * _LONGEST_STEP), 2 * _LONGEST_STEP)
