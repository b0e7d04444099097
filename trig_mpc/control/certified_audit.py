"""The assumptions of a certificate that only the controller's samples can contradict."""

from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from ..tubes.enclosure import STRAY_SAMPLE, Encloser
from .mismatch import Mismatch


class Audit:
    """Checks the states that aren't learned, the domain, and samples that the learner won't see."""

    def __init__(self, names: Sequence[str], mismatch: Mismatch, encloser: Encloser) -> None:
        self._names, self._learner, self._encloser = names, mismatch.learner, encloser
        self._unseen = self._expected = 0

    def doubt(self, points: Array, targets: Array, *, learned: bool) -> str:
        """What speaks against them in samples of x⁺ − F (n, n_x); "" for nothing."""
        self._expected += learned * len(points)
        errors, allowed = np.abs(targets).max(axis=0), self._encloser.unlearned
        for state in np.flatnonzero((errors > allowed) & (allowed > 0)).tolist():
            return (
                f"{self._names[state]} isn't learned, yet it missed its equation by "
                f"{errors[state]:.3g}, where {allowed[state]:.3g} is allowed; bound that error "
                "with Certified(unlearned=...), or add it to outputs with a small norm of its own"
            )
        if self._encloser.covers(points):
            return "" if learned or not self._learner.n_samples else self._surprise(points, targets)
        return STRAY_SAMPLE if learned else ""

    def doubt_of_learner(self) -> str:
        """What speaks against them in samples that the learner got from elsewhere."""
        count, expected = self._learner.n_samples, self._expected
        self._expected = count
        return "" if count == expected or self._encloser.covers_stored() else STRAY_SAMPLE

    def _surprise(self, points: Array, targets: Array) -> str:
        learner, outputs = self._learner, self._encloser.outputs
        self._unseen += len(points)
        X, shape = points[:, self._encloser.inputs], (len(points), len(outputs))
        errors = np.abs(targets[:, outputs] - learner.predict(X).reshape(shape))
        allowed = learner.radius(X, noise=False).reshape(shape)
        allowed = allowed + learner.tube_state.largest_noise(self._unseen)
        for row, output in np.argwhere(errors > allowed):
            return (
                f"{self._names[outputs[output]]} missed its prediction by "
                f"{errors[row, output]:.3g}, where the assumptions allow {allowed[row, output]:.3g}"
                "; look for a faulty sensor or a changed plant, and fit again"
            )
        return ""
