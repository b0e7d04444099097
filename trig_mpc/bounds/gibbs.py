"""The Gibbs sampler of Appendix H, with corrected conditionals in place of (43) and (44)."""

import numpy as np

from .._arrays import Array
from ._checks import as_spectrum, count, positive, shaped

# The prior on Nγ is cut off here, relative to the top eigenvalue of ΦSΦᵀ. The evidence is flat
# beyond, so an uncut posterior would be improper and the chain could drift away.
_SUPPORT = (1e-13, 1e3)


def gibbs_gamma(
    factor: Array,
    n_samples: float,
    spectrum: Array,
    *,
    noise: float | None = None,
    n_draws: int = 1000,
    burn_in: int = 200,
    seed: int | np.random.Generator | None = None,
) -> Array:
    """Draws of γ from its posterior. Costs O(E³) once, then O(E) a draw.

    Let A = ΦᵀΦ + NγS⁻¹. Given γ, the weights are N(A⁻¹Φᵀy, σ²A⁻¹). Given the weights:

    - With `noise` known, their prior is N(0, σ²S/(Nγ)), the prior of γ is flat, and
      γ ~ Gamma(E/2 + 1, rate N·wᵀS⁻¹w/(2σ²)).
    - Otherwise their prior is N(0, S), so σ² = Nγ. The prior of log γ is flat, and
      1/σ² ~ Gamma(N/2, rate ‖y − Φw‖²/2).

    Args:
        factor: (E + 1, E + 1) factor of [Φ y], from `data_factor`.
        n_samples: N.
        spectrum: (E,) the λ of each feature.
        noise: σ, if it is known.
        n_draws: Draws to return.
        burn_in: Draws to discard before those.
        seed: A seed or a generator.

    Returns:
        (n_draws,) values of γ.
    """
    positive(n_samples=n_samples, noise=1.0 if noise is None else noise)
    count(n_draws=n_draws, burn_in=burn_in)
    spectrum = as_spectrum(spectrum)
    size = len(spectrum)
    factor = shaped(factor, "factor", size + 1, size + 1)
    # In the coordinates of the singular vectors, the weights are independent given γ.
    left, values, _ = np.linalg.svd(factor[:-1, :-1] * np.sqrt(spectrum))
    targets, unexplained = factor[:-1, -1] @ left, factor[-1, -1] ** 2
    scale = values[0] ** 2 or spectrum.sum()
    low, high = scale * np.array(_SUPPORT)

    rng = np.random.default_rng(seed)
    alpha, draws = 1e-3 * scale, np.empty(burn_in + n_draws)
    for index in range(len(draws)):
        variance, precision = alpha if noise is None else noise**2, values**2 + alpha
        weights = values * targets / precision + rng.normal(size=size) * np.sqrt(
            variance / precision
        )
        if noise is None:
            misfit = targets - values * weights
            proposal = (unexplained + misfit @ misfit) / (2 * rng.gamma(n_samples / 2))
        else:
            proposal = 2 * variance * rng.gamma(size / 2 + 1) / (weights @ weights)
        if low <= proposal <= high:
            alpha = proposal
        draws[index] = alpha
    return draws[burn_in:] / n_samples
