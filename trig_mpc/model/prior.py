"""The family of spectra that a default model chooses from, and how much it trusts each.

Inputs are scaled to [−1, 1], and every variance is relative to the noise variance. The
parameters θ are logarithms: each input's linear variance, each input's wave variance, each
input's length scale, and one strength for interactions. A frequency's variance is a product of
Matérn-5/2 densities over the inputs that it involves, so an input is switched off by one number.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Array, Indices
from .lattice import best_frequencies

_HARMONICS = 48
_SQUARES = (np.arange(1, _HARMONICS + 1) * np.pi / 2) ** 2 / 5
# An input that is off keeps this variance times N, so that the evidence can still call it back.
OFF = 0.03
_LOG_LENGTH, _LENGTH_SPREAD = 0.3, 1.2
_MIXING, _MIXING_SPREAD = -1.5, 2.0


@dataclass(frozen=True, eq=False)
class Prior:
    """One output's θ, of shape (3d + 1,)."""

    theta: Array

    @classmethod
    def initial(cls, n_inputs: int, lengthscale: float = 1.0) -> "Prior":
        """Every input matters a little, and mostly through its linear term."""
        share = -math.log(n_inputs)
        parts = [2.0 + share, 1.0 + share, math.log(lengthscale), _MIXING]
        return cls(np.repeat(parts, [n_inputs, n_inputs, n_inputs, 1]))

    @cached_property
    def parts(self) -> Array:
        """(3, d) the logarithms of the linear variances, wave variances and length scales."""
        return self.theta[:-1].reshape(3, -1)

    @cached_property
    def _tables(self) -> tuple[Array, Array, float, Array]:
        """Each harmonic's score and its slope in log length, the score's base and its slopes."""
        _, waves, lengths = self.parts
        stretch = 1 + np.exp(2 * lengths)[:, None] * _SQUARES
        density = 1 / (stretch * stretch * stretch)
        density /= density.sum(axis=1, keepdims=True)
        scores, slopes = np.zeros((2, len(waves), _HARMONICS + 1))
        variances = np.exp(waves)
        total = variances.sum()
        base = math.log(total) - self.theta[-1]
        scores[:, 1:] = np.log(density) + (waves - base)[:, None]
        inverse = 6 / stretch
        slopes[:, 1:] = inverse - np.vecdot(density, inverse)[:, None]
        return scores, slopes, base, variances / total

    def frequencies(self, count: int, least: float, usable: np.ndarray) -> Indices:
        """At most `count` frequencies over the usable inputs, whose variance passes `least`."""
        scores, _, base, _ = self._tables
        # An interaction comes with each of its sign patterns, which share its variance.
        scores = np.where(usable[:, None], scores - math.log(2), -np.inf)
        scores[:, 0] = 0.0
        return best_frequencies(scores, count, math.log(least) - base)

    def log_variances(self, lattice: Indices) -> tuple[Array, Array]:
        """Log variances (d + F,) of the linear terms and the frequencies, and their θ-Jacobian."""
        scores, slopes, base, shares = self._tables
        d = len(shares)
        entries = np.abs(lattice) + np.arange(d) * (_HARMONICS + 1)
        involved = lattice != 0
        order = involved.sum(axis=1)
        jacobian = np.zeros((d + len(lattice), 3 * d + 1))
        jacobian[:d, :d] = np.eye(d)
        jacobian[d:, d : 2 * d] = involved - (order - 1)[:, None] * shares
        jacobian[d:, 2 * d : -1] = slopes.take(entries)
        jacobian[d:, -1] = order - 1
        waves = scores.take(entries).sum(axis=1) + base - order * math.log(2)
        return np.concatenate([self.parts[0], waves]), jacobian

    def penalty(self, n_samples: float, tolls: Array) -> tuple[float, Array, Array]:
        """−log p(θ), its gradient and its curvature's diagonal.

        Args:
            n_samples: N.
            tolls: (2d,) what each linear and wave variance costs, in nats for each e-fold by which
                it passes the least that N samples can see. It keeps chance fits switched off.
        """
        d = len(tolls) // 2
        seen = np.exp(self.theta[: 2 * d]) * n_samples
        on = seen / (1 + seen)
        lengths = (self.parts[2] - _LOG_LENGTH) / _LENGTH_SPREAD
        mixing = (self.theta[-1] - _MIXING) / _MIXING_SPREAD
        value = tolls @ np.log1p(seen) + (lengths @ lengths + mixing**2) / 2
        gradient = [tolls * on, lengths / _LENGTH_SPREAD, [mixing / _MIXING_SPREAD]]
        curvature = [tolls * on * (1 - on), [_LENGTH_SPREAD**-2] * d, [_MIXING_SPREAD**-2]]
        return float(value), np.concatenate(gradient), np.concatenate(curvature)

    def stretched(self, ratios: Array) -> "Prior":
        """The same beliefs, after each input's half-width has grown by `ratios` (d,)."""
        logs = np.clip(np.log(ratios), -1.0, 1.0)
        return Prior(self.theta + np.concatenate([0 * logs, 0 * logs, -0.5 * logs, [0.0]]))


def limits(n_samples: float, usable: np.ndarray) -> tuple[Array, Array]:
    """The least and the largest θ. Inputs that never varied are held off."""
    d, off = len(usable), math.log(OFF / n_samples)
    most = np.where(usable, math.log(1e12 / n_samples), off)
    low = np.repeat([off, math.log(0.04), -9.0], [2 * d, d, 1])
    return low, np.concatenate([most, most, np.full(d, math.log(8.0)), [6.0]])
