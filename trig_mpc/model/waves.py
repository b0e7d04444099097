"""Sines and cosines of many angles, as fast as NumPy allows."""

import math

import numpy as np

from .._arrays import Array, Indices

AMPLITUDE = math.sqrt(2.0)


def write_waves(angles: Array, out: Array, rough: bool = False) -> None:
    """Write √2·sin, then √2·cos, of `angles` (F, n) to `out` (2F, n). It overwrites `angles`.

    With `rough` it works in single precision, which is ten times faster.
    """
    sines, cosines = out[: len(angles)], out[len(angles) :]
    if rough:
        single = angles.astype(np.float32)
        if max(single.max(initial=0), -single.min(initial=0)) > 100:
            single[:] = angles - 2 * np.pi * np.rint(angles * (0.5 / np.pi))
        np.multiply(np.sin(single), np.float32(AMPLITUDE), sines)
        np.multiply(np.cos(single), np.float32(AMPLITUDE), cosines)
    elif angles.size < 400:
        np.sin(angles, sines)
        np.cos(angles, cosines)
        out *= AMPLITUDE
    else:  # One tangent of the half angle gives both.
        angles *= 0.5
        np.tan(angles, angles)
        np.multiply(angles, angles, cosines)
        cosines += 1.0
        np.divide(2 * AMPLITUDE, cosines, cosines)
        np.multiply(angles, cosines, sines)
        cosines -= AMPLITUDE


def write_harmonics(angles: Array, lattice: Indices, out: Array) -> None:
    """Write √2·sin(k·θ), then √2·cos(k·θ), for each k of the lattice.

    One complex product of earlier rows replaces each sine and cosine, which is several times
    faster for hundreds of samples or more.

    Args:
        angles: (d, n) the angles θ.
        lattice: (F, d) nonzero integer points.
        out: (2F, n).
    """
    known: dict[tuple[tuple[int, int], ...], np.ndarray] = {}
    for row, point in enumerate(lattice.tolist()):
        wave = _wave(tuple((axis, k) for axis, k in enumerate(point) if k), angles, known)
        out[row], out[len(lattice) + row] = wave.imag, wave.real
    out *= AMPLITUDE


def _wave(terms: tuple[tuple[int, int], ...], angles: Array, known: dict) -> np.ndarray:
    """exp(i·Σ kθ[axis]) over the (axis, k) in `terms`, remembered in `known`."""
    if terms not in known:
        axis, k = terms[-1]
        if len(terms) > 1:
            wave = _wave(terms[:-1], angles, known) * _wave(terms[-1:], angles, known)
        elif k < 0:
            wave = _wave(((axis, -k),), angles, known).conj()
        elif k > 1:
            low, high = ((axis, k // 2),), ((axis, k - k // 2),)
            wave = _wave(low, angles, known) * _wave(high, angles, known)
        else:
            wave = np.exp(1j * angles[axis])
        known[terms] = wave
    return known[terms]
