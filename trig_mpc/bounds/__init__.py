"""Every formula of the theory, as pure functions of numbers and arrays.

Equation numbers are those of Scampicchio, Arcari and Zeilinger, "Error analysis of regularized
trigonometric linear regression with unbounded sampling: a statistical learning viewpoint".
Where a printed formula is wrong, the function computes what is true.

There are N samples (`n_samples`) and E features φ, stacked in Φ. The function is f, the estimate
f_z, and its limit for unlimited data f_H. Norms of functions are L² norms, root mean squares over
uniform inputs. An argument's name means the same everywhere:

| argument | symbol | meaning |
|---|---|---|
| `spectrum` | λ, S = diag(λ), λ̌ = min λ | (E,) prior variance of each feature |
| `gamma`, `alpha` | γ, α = Nγ | weight of the regularisation |
| `coefficients` | a | (E,) coordinates of f's part inside the basis |
| `signal` | B_f | bound on the norm of f |
| `inside`, `peak` | ‖a‖₂, ‖a‖∞ | norms of the coefficients |
| `tail` | C | bound on the norm of f's part outside the basis |
| `noise` | B_σ | bound on the noise's standard deviation |
| `gram` | G = ΦᵀΦ/N | (E, E) the design |
| `delta` | δ | probability that a bound fails |
"""

from . import calibration, confidence
from ._checks import checked
from .confidence import binomial_interval, mean_interval
from .evidence import (
    Evidence,
    RidgePath,
    Scoring,
    data_factor,
    posterior_factor,
    ridge_weights,
    scoring,
)
from .evidence import evidence as negative_log_evidence
from .exact import (
    Errors,
    Projection,
    data_free_limit,
    estimator_matrix,
    exact_errors,
    mean_squared_error,
    project,
)
from .gibbs import gibbs_gamma
from .kernel import effective_dimension, kernel_bound, kernel_matrix
from .lin_guo_zhou import lin_guo_zhou_error
from .paper import approximation_error, approximation_error_b, overall_error, sample_error
from .planning import planned_error, samples_needed
from .sharp import (
    any_gamma_overall_error,
    any_gamma_sample_error,
    any_weights_overall_error,
    correlation_radius,
    fixed_gamma_sample_error,
    tightest_overall_error,
)
from .smale_zhou import smale_zhou_error, smale_zhou_gamma, smale_zhou_threshold
from .tradeoff import expected_error_gamma, gamma_a, gamma_a_samples, gamma_b, inside_norm
from .wang_zhou import (
    WangZhouConstants,
    log_growth_constant,
    wang_zhou_constants,
    wang_zhou_gamma,
    wang_zhou_log_error,
)

calibrated_radius = checked(calibration.calibrated_radius)
gaussian_quantile = checked(calibration.gaussian_quantile)
next_quantile = checked(calibration.next_quantile)
abbasi_yadkori_root = checked(confidence.abbasi_yadkori_root)
confidence_square = checked(confidence.confidence_square)
deviations = checked(confidence.deviations)
misfit_energy = checked(confidence.misfit_energy)
mixture_energy = checked(confidence.mixture_energy)
noise_energy_limit = checked(confidence.noise_energy_limit)

__all__ = [
    "Errors",
    "Evidence",
    "Projection",
    "RidgePath",
    "Scoring",
    "WangZhouConstants",
    "abbasi_yadkori_root",
    "any_gamma_overall_error",
    "any_gamma_sample_error",
    "any_weights_overall_error",
    "approximation_error",
    "approximation_error_b",
    "binomial_interval",
    "calibrated_radius",
    "confidence_square",
    "correlation_radius",
    "data_factor",
    "data_free_limit",
    "deviations",
    "effective_dimension",
    "estimator_matrix",
    "exact_errors",
    "expected_error_gamma",
    "fixed_gamma_sample_error",
    "gamma_a",
    "gamma_a_samples",
    "gamma_b",
    "gaussian_quantile",
    "gibbs_gamma",
    "inside_norm",
    "kernel_bound",
    "kernel_matrix",
    "lin_guo_zhou_error",
    "log_growth_constant",
    "mean_interval",
    "mean_squared_error",
    "misfit_energy",
    "mixture_energy",
    "negative_log_evidence",
    "next_quantile",
    "noise_energy_limit",
    "overall_error",
    "planned_error",
    "posterior_factor",
    "project",
    "ridge_weights",
    "sample_error",
    "samples_needed",
    "scoring",
    "smale_zhou_error",
    "smale_zhou_gamma",
    "smale_zhou_threshold",
    "tightest_overall_error",
    "wang_zhou_constants",
    "wang_zhou_gamma",
    "wang_zhou_log_error",
]
