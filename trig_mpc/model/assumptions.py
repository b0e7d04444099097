"""`norm` and `misfit` from what a user knows: a simulator, or a bound on smoothness.

Both assumptions are convex, so numbers that cover some functions cover their weighted averages.
"""

from typing import Any

import numpy as np
from scipy.stats import qmc

from .._arrays import Array, as_floats, require_finite
from ..bounds._checks import positive
from ..bounds.confidence import confidence_square, misfit_energy, mixture_energy
from .basis import TrigBasis
from .certified import domain_reach
from .inputs import one_or_each

_POINTS = 8192
_FREQUENCIES = 128
# The ridge penalties that trade norm for misfit, relative to the largest eigenvalue.
_PENALTIES = np.logspace(-14, -2, 19)


def simulated(
    basis: TrigBasis, mismatch: Any, noise: Any, safety: float, n_samples: int
) -> tuple[Array, Array]:
    """Each output's norm and misfit, (m,) and (m,), that cover the functions `mismatch`."""
    functions = [mismatch] if callable(mismatch) else mismatch
    if not (isinstance(functions, list | tuple) and functions and all(map(callable, functions))):
        raise TypeError("mismatch must be a function of inputs (n, d), or a list of such functions")
    fitter = _Fitter(basis, safety, n_samples)
    values = [as_floats(function(fitter.X.copy()), "mismatch(X)") for function in functions]
    for value in values:
        if value.ndim not in (1, 2) or len(value) != _POINTS or value.shape != values[0].shape:
            raise ValueError(
                f"mismatch(X) must return (n,) or (n, m) for X of shape {fitter.X.shape}, alike "
                f"for each function; got {value.shape}"
            )
        require_finite(value, "mismatch(X)")
    targets = np.stack([value.reshape(_POINTS, -1).T for value in values], axis=-1)
    noises = one_or_each(noise, "noise", len(targets))
    pairs = zip(targets, noises, strict=True)
    norm, misfit = np.transpose([fitter.best(*fitter.trade_off(y), sigma) for y, sigma in pairs])
    return norm, misfit


def smooth(
    basis: TrigBasis, amplitude: Any, wavelength: Any, noise: Any, safety: float, n_samples: int
) -> tuple[Array, Array]:
    """Each output's norm and misfit, (m,) and (m,), that cover slow sinusoids of any phase."""
    fitter = _Fitter(basis, safety, n_samples)
    highest = 2 * np.pi / one_or_each(wavelength, "wavelength", basis.n_inputs, "input")
    frequencies = highest * _cover(_FREQUENCIES, basis.n_inputs)
    frequencies[0] = 0.0
    norms, misfits = fitter.trade_off(np.exp(1j * (fitter.X - basis.center) @ frequencies.T))
    n_outputs = max(np.size(amplitude), np.size(noise))
    sizes = one_or_each(amplitude, "amplitude", n_outputs)
    pairs = zip(sizes, one_or_each(noise, "noise", n_outputs), strict=True)
    norm, misfit = np.transpose([fitter.best(a * norms, a * misfits, sigma) for a, sigma in pairs])
    return norm, misfit


class _Fitter:
    """Stand-ins in the span, fitted on half of a dense sample and judged on all of it."""

    def __init__(self, basis: TrigBasis, safety: float, n_samples: int) -> None:
        if not isinstance(basis, TrigBasis):
            raise TypeError(f"basis must be a TrigBasis, not {type(basis).__name__}")
        positive(safety=safety, n_samples=n_samples)
        if safety < 1:
            raise ValueError(f"safety multiplies the bounds, so it must be 1 or more; got {safety}")
        self._safety, self._n_samples = safety, n_samples
        reach = np.minimum(basis.period / 2, domain_reach(basis))
        self.X = basis.center + reach * _cover(_POINTS, basis.n_inputs)
        scaled = basis(self.X) * np.sqrt(basis.spectrum)
        self._left, self._singular, right = np.linalg.svd(
            scaled[: _POINTS // 2], full_matrices=False
        )
        self._features = scaled @ right.T

    def trade_off(self, targets: Array) -> tuple[Array, Array]:
        """At each penalty, the largest norm and the largest misfit among the columns (n, k)."""
        projected, singular = self._left.T @ targets[: len(self._left)], self._singular[:, None]
        norms, misfits = [], []
        for penalty in _PENALTIES * self._singular[0] ** 2:
            weights = projected * singular / (singular**2 + penalty)
            fitted = (self._features @ weights.view(float)).view(targets.dtype)
            norms.append(np.linalg.norm(weights, axis=0).max())
            misfits.append(np.abs(targets - fitted).max())
        return self._safety * np.array(norms), self._safety * np.array(misfits)

    def best(self, norms: Array, misfits: Array, noise: float) -> tuple[float, float]:
        """The pair that promises the narrowest radius after `n_samples` evenly spread samples."""
        n, norms = self._n_samples, np.maximum(norms, 1e-6 * noise)
        alpha = np.logspace(0, 3, 7)[:, None] * (noise / norms) ** 2
        ratios = self._singular**2 * n / len(self._left) / alpha[..., None]
        cost = n * noise**2
        energy = mixture_energy(cost, np.log1p(ratios).sum(axis=-1), noise=noise, delta=0.05)
        energy = misfit_energy(energy, n, noise=noise, misfit=misfits, delta=0.005)
        square = confidence_square(energy, cost, alpha=alpha, norm=norms)
        radius = np.sqrt(square * (ratios / (1 + ratios)).sum(axis=-1) / n) + misfits
        best = radius.min(axis=0).argmin()
        return norms[best], misfits[best]


def _cover(count: int, dimension: int) -> Array:
    """Points that fill [−1, 1]ᵈ, with many on its faces and corners, where fits are worst."""
    points = qmc.Sobol(dimension, seed=0).random(count)
    return np.clip(1.15 * (2 * points - 1), -1, 1)
