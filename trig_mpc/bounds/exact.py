"""The true errors of an estimate, for a function that is known. Bounds are judged by these."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_floats
from ._checks import as_spectrum, count, non_negative, shaped

_MAX_GRID = 2**24
_CHUNK = 2**12


class Projection(NamedTuple):
    """A function, split into its parts inside and outside the span of a basis.

    Attributes:
        coefficients: (E,) a, the coordinates of the part inside.
        tail: C, the L² norm of the part outside.
        signal: The L² norm of the whole.
    """

    coefficients: Array
    tail: float
    signal: float


class Errors(NamedTuple):
    """L² distances between the estimate f_z, its data-free limit f_H, and the function f.

    Attributes:
        sample: ‖f_z − f_H‖.
        approximation: ‖f_H − f‖.
        overall: ‖f_z − f‖.
    """

    sample: float
    approximation: float
    overall: float


def project(
    function: Callable[[Array], Any],
    basis: Callable[[Array], Array],
    *,
    domain: Any,
    points: int | None = None,
) -> Projection:
    """Project a function on an orthonormal basis, by the midpoint rule on a grid.

    The result is exact if the function's harmonics and the basis's are below `points` / 2.

    Args:
        function: Maps (n, d) inputs to (n,) or (n, 1) values.
        basis: Maps (n, d) inputs to (n, E) features.
        domain: One (low, high) for each input, spanning one period.
        points: Grid points for each input. By default the grid has about 65,000 in all.
    """
    box = shaped(np.atleast_2d(as_floats(domain, "domain")), "domain", None, 2)
    if not (box[:, 0] < box[:, 1]).all():
        raise ValueError(f"domain needs low < high for each input, got {box.tolist()}")
    points = round(2 ** (16 / len(box))) if points is None else points
    count(points=points)
    size = int(points) ** len(box)
    if size > _MAX_GRID:
        raise ValueError(f"points={points} makes a grid of {size}; the limit is {_MAX_GRID}")

    # The factor of [Φ f] gives a small tail to full precision, where ‖f‖² − ‖a‖² would cancel.
    factor: Any = None
    for start in range(0, size, _CHUNK):
        cells = np.unravel_index(np.arange(start, min(start + _CHUNK, size)), (points,) * len(box))
        inputs = box[:, 0] + (np.column_stack(cells) + 0.5) / points * (box[:, 1] - box[:, 0])
        values = as_floats(function(inputs), "function's values").reshape(-1)
        rows = np.column_stack([basis(inputs), shaped(values, "function's values", len(inputs))])
        factor = np.linalg.qr(np.vstack([factor, rows]) if start else rows, mode="r")
    moments = factor.T @ factor / size
    n_features = len(moments) - 1
    if not np.allclose(moments[:-1, :-1], np.eye(n_features), atol=1e-8):
        raise ValueError(
            "basis is not orthonormal on this grid; use TrigBasis.periodic, a domain of one "
            "period, and more than twice as many points as the highest harmonic"
        )
    tail = np.linalg.norm(factor[n_features:, -1]) / math.sqrt(size)
    return Projection(moments[:-1, -1], float(tail), math.sqrt(moments[-1, -1]))


def data_free_limit(gamma: float, *, coefficients: Array, spectrum: Array) -> Array:
    """The (E,) weights of f_H, which the estimate approaches as N grows at a fixed γ (17)."""
    non_negative(gamma=gamma)
    spectrum = as_spectrum(spectrum)
    return spectrum / (spectrum + gamma) * shaped(coefficients, "coefficients", len(spectrum))


def exact_errors(
    weights: Array, gamma: float, *, coefficients: Array, spectrum: Array, tail: float = 0.0
) -> Errors:
    """The L² errors of `weights` (E,) in an orthonormal basis, by Parseval's identity."""
    non_negative(tail=tail)
    limit = data_free_limit(gamma, coefficients=coefficients, spectrum=spectrum)
    weights = shaped(weights, "weights", len(limit))
    return Errors(
        sample=float(np.linalg.norm(weights - limit)),
        approximation=math.hypot(tail, np.linalg.norm(limit - coefficients)),
        overall=math.hypot(tail, np.linalg.norm(weights - coefficients)),
    )


def estimator_matrix(gamma: float, *, features: Array, spectrum: Array) -> Array:
    """The (E, N) matrix that maps the targets to the weights (38), for `features` (N, E).

    At γ = 0 it gives the least-squares weights of least ‖·‖_H norm, so N < E is allowed.
    """
    non_negative(gamma=gamma)
    root = np.sqrt(as_spectrum(spectrum))
    features = shaped(features, "features", None, len(root))
    left, values, right = np.linalg.svd(features * root, full_matrices=False)
    kept = values > values.max(initial=0.0) * max(features.shape) * np.finfo(float).eps
    gains = values[kept] / (values[kept] ** 2 + len(features) * gamma)
    return root[:, None] * right[kept].T * gains @ left[:, kept].T


def mean_squared_error(
    gamma: float,
    *,
    features: Array,
    coefficients: Array,
    spectrum: Array,
    noise: float,
    residual: Array | None = None,
) -> float:
    """The mean of ‖w − a‖² over i.i.d. noise, for given inputs: (39), with its sign corrected.

    Args:
        gamma: γ, zero or above.
        features: (N, E) Φ.
        coefficients: (E,) a.
        spectrum: (E,) the λ of each feature.
        noise: σ.
        residual: (N,) r, the part of the function outside the basis, at the inputs.
    """
    non_negative(noise=noise)
    estimator = estimator_matrix(gamma, features=features, spectrum=spectrum)
    coefficients = shaped(coefficients, "coefficients", len(estimator))
    clean = features @ coefficients
    if residual is not None:
        clean = clean + shaped(residual, "residual", len(clean))
    bias = estimator @ clean - coefficients
    return float(bias @ bias + noise**2 * np.sum(estimator**2))
