"""Searching for one output's prior from several starts, one evaluation at a time."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .._arrays import Array
from .kernel_evidence import KernelEvidence
from .newton import Descent
from .prior import initial, plain, reheated
from .store import Samples, representatives

# In a loop: the fewest and most samples in the evidence, and the steps from one start.
_SUBSET, PATIENCE = (64, 112), 10
# For a batch: the samples and steps for each start, then the samples for the best of them.
_BATCH_SUBSET, _BATCH_PATIENCE, _FINAL_SUBSET = 160, 16, 640
# Below this log variance of the noise, no other start can explain much more.
_CLEAN = -7.0


class Effort(IntEnum):
    """Go on from the last prior; start afresh as well; or take the time that a batch allows."""

    RESUME, RESTART, BATCH = range(3)


@dataclass
class Search:
    """Descents of the kernel's evidence.

    Attributes:
        descents: Those still to run. The last starts from a linear fit.
        wider: Evidence on more samples, on which the best result is polished.
        best: The best finished descent.
    """

    kernel: KernelEvidence
    descents: list[Descent]
    wider: KernelEvidence | None = None
    best: Descent | None = None

    @classmethod
    def start(
        cls,
        scaled: Samples,
        narrowness: Array,
        likely: np.ndarray,
        theta: Array | None,
        effort: Effort,
    ) -> "Search":
        """Plan a search on scaled samples of one output, whose last prior was `theta`."""

        def evidence(size: int) -> KernelEvidence:
            subset = scaled[representatives(scaled.X, scaled.weights, size)]
            total = max(float(scaled.weights.sum()), len(subset))
            return KernelEvidence(subset.X, subset.Y[:, 0], narrowness, total, likely)

        batch, n = effort == Effort.BATCH, len(scaled)
        kernel = evidence(_BATCH_SUBSET if batch else int(np.clip(n // 5, *_SUBSET)))
        starts = [] if theta is None else [reheated(theta, likely)]
        starts += [initial(likely)] * (theta is None or effort > Effort.RESUME)
        starts += [initial(likely, rough=True)] * (effort > Effort.RESUME)
        starts += [plain(kernel.Z, kernel.y, likely)]
        descents = [Descent(start, _BATCH_PATIENCE if batch else PATIENCE) for start in starts]
        wider = evidence(_FINAL_SUBSET) if batch and n > 1.2 * _BATCH_SUBSET else None
        return cls(kernel, descents, wider)

    def advance(self) -> float:
        """Evaluate the evidence once. Returns the rough cost in microseconds."""
        descent, (n, d) = self.descents[0], self.kernel.Z.shape
        descent.advance(self.kernel, *self.kernel.bounds(descent.point))
        if not descent.patience:
            best = self.best if self.best and self.best.loss <= descent.loss else descent
            self.best, self.descents = best, self.descents[1:]
            if best.point[-1] < _CLEAN and n > 20:
                self.descents = self.descents[:1] if len(self.descents) > 2 else []
            elif len(self.descents) == 1:
                self.descents[0].bar = best.loss + 5 + 3 * d
            if not self.descents and self.wider is not None:
                start = reheated(best.point, self.kernel.likely, least_rate=-2.5)
                self.descents = [Descent(start, PATIENCE)]
                self.kernel, self.wider, self.best = self.wider, None, None
        return 200 + n * n * (0.015 + n / 1e4 + d / 500)
