"""The L² error bound of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array
from ..bounds._checks import non_negative, probability
from ..bounds.sharp import tightest_overall_error
from .inputs import one_or_each

# Without noise, rounding decides the error. It is counted as noise of this size relative to ‖y‖,
# which unlike real noise doesn't average out as N grows.
_ROUNDING = 1e-13


def l2_error_bound(
    factors: Sequence[Array],
    alphas: Sequence[float] | Array,
    *,
    n_samples: float,
    spectrum: Array | None,
    forgetting: float,
    signal: Any,
    noise: Any,
    tail: Any,
    delta: float,
) -> Array:
    """Bounds on each output's ‖prediction − f‖ in L², which hold together with probability 1 − δ.

    The inputs must be i.i.d. and uniform over the basis's period. The bounds hold for all γ at
    once, so it doesn't matter how γ was chosen.

    Args:
        factors: For each of the m outputs, the (E + 1, E + 1) factor of [Φ y].
        alphas: (m,) Nγ of each output.
        n_samples: N, the number of samples in the factors.
        spectrum: (E,) the λ of a basis that is orthonormal and was fixed before the data were
            seen. None for any other basis.
        forgetting: The model's forgetting factor.
        signal: B_f, a number or one for each output.
        noise: B_σ, likewise.
        tail: C, likewise.
        delta: Probability that any of the bounds fails.

    Returns:
        (m,) bounds.
    """
    if spectrum is None:
        raise ValueError(
            "l2_error_bound needs an orthonormal basis, and this model's is not; build the model "
            "with basis=TrigBasis.periodic(...), or use radius(X) for a bound at each point"
        )
    if forgetting != 1:
        raise ValueError(
            f"l2_error_bound needs samples of equal weight, but forgetting={forgetting}; "
            "use forgetting=1.0, with a window if old samples must go"
        )
    if not n_samples:
        raise ValueError("l2_error_bound needs data; call fit or update first")
    probability(delta)
    signal = _per_output(signal, "signal", len(factors))
    noise = _per_output(noise, "noise", len(factors))
    tail = _per_output(tail, "tail", len(factors))
    bounds = np.empty(len(factors))
    for output, (factor, alpha) in enumerate(zip(factors, alphas, strict=True)):
        moments = factor.T @ factor / n_samples
        bounds[output] = tightest_overall_error(
            alpha / n_samples,
            gram=moments[:-1, :-1],
            correlation=moments[:-1, -1],
            spectrum=spectrum,
            n_samples=n_samples,
            delta=delta / len(factors),
            signal=signal[output],
            noise=np.hypot(noise[output], _ROUNDING * np.linalg.norm(factor[:, -1])),
            tail=tail[output],
        )
    return bounds


def _per_output(value: Any, name: str, n_outputs: int) -> Array:
    values = one_or_each(value, name, n_outputs)
    for entry in values:
        non_negative(**{name: entry})
    return values
