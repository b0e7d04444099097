"""Retuning a default model: a job that runs a slice at a time beside the model in use."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Indices
from .basis import TrigBasis
from .prior import OFF, Prior
from .search import Problem, Search
from .store import Samples

# The box is kept while the data span between these shares of its width.
_LEAST_SPAN, _MOST_SPAN = 0.6, 1.15
# A feature is left out while N times its variance is below this.
_VISIBLE = 3 * OFF


@dataclass
class Box:
    """The region on which the waves are laid out: (d,) centers and half-widths."""

    center: Array
    half: Array

    def around(self, X: Array, margin: float) -> "Box":
        """This box, changed for the inputs whose data have left it or fill little of it."""
        low, high = X.min(axis=0), X.max(axis=0)
        reach = np.maximum(high - self.center, self.center - low)
        fits = (reach <= _MOST_SPAN * self.half) & (high - low >= 2 * _LEAST_SPAN * self.half)
        keep = fits | ~varies(X)
        center = np.where(fits, self.center, (low + high) / 2)
        return Box(center, np.where(keep, self.half, (1 + margin) * (high - low) / 2))

    def basis(self, lattice: Indices, spectrum: Array) -> TrigBasis:
        inputs = np.arange(len(self.half))
        return TrigBasis(lattice, 4 * self.half, self.center, spectrum, True, inputs, saturate=True)


def varies(values: Array) -> np.ndarray:
    """Which columns differ by more than rounding."""
    low, high = values.min(axis=0), values.max(axis=0)
    return high - low > np.maximum(1e-13 * np.maximum(-low, high), 1e-140)


def mean_and_spread(samples: Samples) -> tuple[Array, Array]:
    """(m,) weighted mean and standard deviation of the targets; exact for constant ones."""
    shares = samples.weights / samples.weights.sum()
    mean = samples.Y[-1] + shares @ (samples.Y - samples.Y[-1])
    return mean, np.sqrt(shares @ (samples.Y - mean) ** 2) * varies(samples.Y)


@dataclass
class Tuning:
    """The search for each output's prior, on a snapshot of the store.

    Attributes:
        priors: Each output's prior, or None for one that is constant.
        queue: The outputs still to search, each with the prior to start from. An output may be
            listed several times, and keeps its best result.
        losses: (m,) the best loss that each output has reached.
        effort: The rounds of a search, and the steps in each.
    """

    samples: Samples
    box: Box
    narrowness: Array
    n_frequencies: int
    priors: list[Prior | None]
    queue: list[tuple[int, Prior]]
    losses: Array
    effort: tuple[int, int]
    search: Search | None = None

    def advance(self) -> float:
        """Do the next piece of work. Returns its rough cost in microseconds."""
        output, start = self.queue[0]
        if self.search is None:
            self.search = Search(self._problem(output), start, *self.effort)
        cost = self.search.advance()
        if self.search.done:
            if self.search.loss < self.losses[output]:
                self.priors[output], self.losses[output] = self.search.prior, self.search.loss
            self.queue, self.search = self.queue[1:], None
        return cost

    def _problem(self, output: int) -> Problem:
        samples = self.samples
        y = samples.Y[:, output : output + 1]
        mean, spread = mean_and_spread(Samples(samples.X, y, samples.weights, samples.times))
        Z = (samples.X - self.box.center) / self.box.half
        scaled = ((y - mean) / spread)[:, 0]
        return Problem(Z, scaled, samples.weights, self.narrowness, self.n_frequencies)

    def wishes(self, output: int) -> Indices:
        """The frequencies that an output would use, best first."""
        prior, usable = self.priors[output], np.isfinite(self.narrowness)
        if prior is None:
            return np.zeros((0, len(usable)), dtype=np.intp)
        count = min(self.n_frequencies, 6 + len(self.samples))
        return prior.frequencies(count, _VISIBLE / self.samples.weights.sum(), usable)

    def variances(self, output: int, lattice: Indices) -> Array:
        """(E,) an output's prior over noise variance, on the box's basis with this lattice."""
        prior, d = self.priors[output], lattice.shape[1]
        variances = np.zeros(d + len(lattice))
        if prior is not None:
            variances = np.exp(prior.log_variances(lattice)[0])
            variances[variances < _VISIBLE / self.samples.weights.sum()] = 0.0
        linear, waves = variances[:d], variances[d:]
        return np.concatenate([waves, waves, [4 * (1 + variances.sum())], linear])


def shared_lattice(wishes: list[Indices], count: int) -> Indices:
    """At most `count` frequencies, taken from the outputs' ranked wishes in turn."""
    votes: dict[tuple[int, ...], float] = {}
    for wish in wishes:
        for rank, point in enumerate(map(tuple, wish.tolist())):
            votes[point] = votes.get(point, 0.0) + 1 / (rank + 2) ** 2
    best = sorted(votes, key=votes.__getitem__, reverse=True)[:count]
    return np.array(best, dtype=np.intp).reshape(len(best), wishes[0].shape[1])
