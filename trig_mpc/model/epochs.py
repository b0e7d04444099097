"""Further confidence sets from recent samples alone, which are narrow where a plant dwells.

The β of all the data pays for every direction that they ever explored. An *epoch* takes the set at
its start as a weak prior, and pays only for the directions explored since.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._arrays import Array
from ..bounds.confidence import confidence_square, misfit_energy, mixture_energy
from .posterior import Posterior

# κ: the weight of an epoch's prior, relative to the data that it came from.
_PRIOR_WEIGHT = 0.03
# Epochs start after 32, 128 and 512 single samples, and then after every 1024. Two are kept.
_FIRST, _GROWTH, _LONGEST_GAP, _KEPT = 32, 4, 1024, 2
# The share of an epoch's δ that bounds the product of noise and misfit.
_MISFIT_SHARE = 0.1

Ellipsoids = tuple[list[Array], Array]


@dataclass
class Epoch:
    """Each output's ridge solution on the samples since a start, centred on the weights then.

    Attributes:
        root: (m,) β at the start.
        log_det: (m,) the sum of log(1 + leverage) since.
        delta: The chance that one output's bound ever fails.
        count: The number of samples since.
    """

    solutions: list[Posterior]
    root: Array
    log_det: Array
    delta: float
    count: int = 0

    def ellipsoids(self, noise: Array, misfit: Array) -> Ellipsoids:
        """As `Certificate.ellipsoids`."""
        costs = np.array([solution.cost for solution in self.solutions])
        spare = self.delta * _MISFIT_SHARE
        energy = mixture_energy(costs, self.log_det, noise=noise, delta=self.delta - spare)
        energy = misfit_energy(energy, self.count, noise=noise, misfit=misfit, delta=spare)
        square = confidence_square(energy, costs, alpha=_PRIOR_WEIGHT, norm=self.root)
        return [solution.table for solution in self.solutions], np.sqrt(square)


@dataclass
class Epochs:
    """The running epochs. They start at fixed counts, so the data can't pick a lucky one."""

    running: list[Epoch] = field(default_factory=list)
    count: int = 0
    started: int = 0
    next_start: int = _FIRST

    def learn(self, features: Array, y: Sequence[float]) -> bool:
        """Learn one sample, (E,) and (m,). Returns whether `start` must follow."""
        for epoch in self.running:
            epoch.count += 1
            for i, solution in enumerate(epoch.solutions):
                root, prediction, leverage = solution.project(features)
                solution.absorb(root, y[i] - prediction, leverage)
                epoch.log_det[i] += math.log1p(leverage)
        self.count += 1
        return self.count == self.next_start

    def start(self, solutions: list[Posterior], root: Array, delta: float) -> None:
        """Begin an epoch from the present solutions and their β. All epochs share `delta`."""
        self.started += 1
        self.next_start = min(_GROWTH * self.count, self.count + _LONGEST_GAP)
        widened = [replace(p, table=p.table.copy("F"), cost=0.0) for p in solutions]
        for solution in widened:
            solution.table[:, :-1] /= math.sqrt(_PRIOR_WEIGHT)
        share = delta / (self.started * (self.started + 1))
        self.running = [*self.running, Epoch(widened, root, np.zeros(len(root)), share)][-_KEPT:]
