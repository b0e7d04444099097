"""One output's ridge solution, kept current by rank-one updates between exact solves."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import ddot, dgemm, dgemv, dger

from .._arrays import Array
from .._threads import one_thread
from ..bounds.evidence import posterior_factor

# Past this `wear`, it is time for an exact solve. It allows 8,000 updates, or fewer downdates.
MAX_WEAR, _WEAR_OF_UPDATE = 12.0, 0.0015
# BLAS threads its rank-one update from 90 features on, but not a small matrix product.
_MOST_FOR_GEMM = 200


@dataclass
class Posterior:
    """Weights w and a square root L of V⁻¹, where V = ΦᵀΦ + αS⁻¹.

    Forgetting shrinks the whole of V, which is the same as giving each new sample more weight.
    So L stays as it is and `boost` grows, and the α in force is `alpha / boost`.

    Attributes:
        table: (E, E + 1) the columns of L, then w, so that one product gives Lᵀφ and φᵀw.
        spectrum: (E,) the λ of each feature.
        mean: (E,) the prior mean of the weights.
        alpha: α at the last solve.
        cost: The least value of the ridge objective, J(α), times `boost`.
        boost: The weight of the newest sample, relative to the newest at the last solve.
        wear: A measure of the rounding errors built up: each downdate adds the logarithm of how
            much it may amplify them.
    """

    table: Array
    spectrum: Array
    mean: Array
    alpha: float
    cost: float
    boost: float = 1.0
    wear: float = 0.0

    @classmethod
    def solve(cls, factor: Array, alpha: float, spectrum: Array, mean: Array) -> "Posterior":
        """The exact solution, from a factor (E + 1, E + 1) of [Φ y], which it overwrites."""
        factor[:, -1] -= factor[:, :-1] @ mean
        prior = spectrum / alpha
        with one_thread:
            root = posterior_factor(factor, prior)
            # With −1 in the corner, the inverse's last column is the solution.
            cost, root[-1, -1] = root[-1, -1] ** 2, -1.0
            inverse = lapack.dtrtri(root, overwrite_c=1)[0]
        table = np.multiply(inverse[:-1], np.sqrt(prior)[:, None], order="F")
        table[:, -1] += mean
        return cls(table, spectrum, mean, float(alpha), float(cost))

    @property
    def worn(self) -> bool:
        """Whether it is time for an exact solve."""
        return self.wear > MAX_WEAR

    def project(self, features: Array) -> tuple[Array, float, float]:
        """Lᵀφ (with a zero appended), the prediction and the leverage, for features (E,)."""
        root = dgemv(1.0, self.table, features, 0.0, None, 0, 1, 0, 1, 1)
        prediction, root[-1] = root.item(-1), 0.0
        return root, prediction, ddot(root, root) * self.boost

    def absorb(self, root: Array, error: float, leverage: float, weight: float = 1.0) -> None:
        """Potter's update for a sample, given what `project` returned. It overwrites `root`.

        `weight` is relative to the newest sample so far. A negative one removes a sample.
        """
        spread = 1 + weight * leverage
        if weight < 0:
            self.wear -= math.log(max(spread, 1e-300))
            if self.worn:
                return
        gain = weight * self.boost / spread
        shrink = gain / (1 + 1 / math.sqrt(spread))
        direction = dgemv(1.0, self.table, root)
        root[-1] = -error * gain / shrink
        if len(root) <= _MOST_FOR_GEMM:
            dgemm(-shrink, direction, root[None], 1.0, self.table, 0, 0, 1)
        else:
            with one_thread:
                dger(-shrink, direction, root, 1, 1, self.table, 1, 1, 1)
        self.cost += gain * error * error
        self.wear += _WEAR_OF_UPDATE

    def weights(self, alpha: float | None = None) -> Array:
        """(E,) the weights for an α near the one in force, or for that one."""
        if alpha is None:
            return self.table[:, -1]
        return self.mean + self._shifted((self.table[:, -1] - self.mean)[:, None], alpha)[:, 0]

    def least_cost(self, alpha: float | None = None) -> float:
        """J(α), for an α near the one in force, or for that one."""
        if alpha is None:
            return self.cost / self.boost
        overlap = (self.weights() - self.mean) / self.spectrum @ (self.weights(alpha) - self.mean)
        return self.cost / self.boost + (alpha - self.alpha / self.boost) * float(overlap)

    def leverage(self, features: Array, alpha: float | None = None) -> Array:
        """(n,) φᵀV⁻¹φ for features (n, E), for an α near the one in force, or for that one."""
        roots = features.dot(self.table)[:, :-1]
        if alpha is None:
            return np.vecdot(roots, roots) * self.boost
        solved = self._shifted(self.boost * self.table[:, :-1].dot(roots.T), alpha)
        return np.vecdot(features, solved.T)

    def root(self, alpha: float | None = None) -> Array:
        """(E, E) an L with LLᵀ = V⁻¹, for an α near the one in force, or for that one."""
        root = self.table[:, :-1] * math.sqrt(self.boost)
        if alpha is None:
            return root
        change = (alpha - self.alpha / self.boost) * (root.T / self.spectrum) @ root
        return np.linalg.solve(np.linalg.cholesky(np.eye(len(root)) + change), root.T).T

    def drift(self, alpha: float) -> float:
        """How far `alpha` is from the α in force, relative to that."""
        return alpha * self.boost / self.alpha - 1

    def _shifted(self, solved: Array, alpha: float) -> Array:
        """Turn V⁻¹b into (V + ΔS⁻¹)⁻¹b, where Δ is the change in α, by the Neumann series.

        Since V ⪰ αS⁻¹, each term is at most Δ/α times the one before.
        """
        drift = self.drift(alpha)
        if abs(drift) < 1e-15:
            return solved
        root, penalty = self.table[:, :-1], (-drift * self.alpha / self.spectrum)[:, None]
        total, term = solved.copy(), solved
        for _ in range(math.ceil(math.log(1e-13) / math.log(abs(drift))) - 1):
            term = root.dot(root.T.dot(penalty * term))
            total += term
        return total
