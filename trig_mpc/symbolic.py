"""CasADi functions of a basis or a model."""

from typing import Any

import casadi as ca
import numpy as np

from .model.basis import AMPLITUDE, OVERRUN, TrigBasis
from .model.export import Export


def features(basis: TrigBasis, x: Any) -> Any:
    """The E-by-1 features of a d-by-1 SX, MX or DM, with the basis built in as constants."""
    scaled = (x - basis.center) / (basis.period / 4)
    lattice = ca.sparsify(ca.DM(basis.lattice.astype(float)))
    linear = [scaled[index] for index in basis.linear.tolist()]
    waves = _waves(lattice, _held(scaled) if basis.saturate else scaled)
    return ca.vertcat(waves, *[1.0] * basis.constant, *linear)


def prediction_function(export: Export) -> ca.Function:
    """f(x, parameters), the m-by-1 prediction."""
    x, layout, phi = _symbols(export)
    weights = ca.SX.sym("weights", export.n_features, export.n_outputs)
    arguments = [x, ca.vertcat(layout, ca.vec(weights))]
    return ca.Function("trig_ridge", arguments, [weights.T @ phi], ["x", "parameters"], ["y"])


def radius_function(export: Export) -> ca.Function:
    """r(x, parameters), the m-by-1 half-widths max(√(a + b·leverage) + c, floor)."""
    x, layout, phi = _symbols(export)
    arguments, radii = [layout], []
    for _ in range(export.n_outputs):
        terms, root = ca.SX.sym("terms", 4), ca.SX.sym("root", ca.Sparsity.upper(phi.numel()))
        a, b, c, floor = ca.vertsplit(terms)
        # The small constant keeps the root's derivatives finite where the radius is zero.
        spread = ca.sqrt(a + b * ca.sumsqr(root @ phi) + 1e-100)
        radii.append(ca.fmax(spread + c, floor))
        arguments += [terms, root.nz[:]]
    inputs, names = [x, ca.vertcat(*arguments)], ["x", "parameters"]
    return ca.Function("trig_ridge_radius", inputs, [ca.vertcat(*radii)], names, ["radius"])


def _symbols(export: Export) -> tuple[ca.SX, ca.SX, ca.SX]:
    """The input, the entries that describe a tuned basis, and the features."""
    x, layout = ca.SX.sym("x", export.n_inputs), ca.SX.sym("basis", export.n_layout)
    if export.basis is not None:
        return x, layout, features(export.basis, x)
    table = ca.reshape(layout, export.n_inputs, -1)
    scaled = (x - table[:, 0]) / table[:, 1]
    return x, layout, ca.vertcat(_waves(table[:, 2:].T, _held(scaled)), 1.0, scaled)


def _waves(lattice: Any, scaled: Any) -> Any:
    if not lattice.numel():
        return ca.DM(0, 1)
    angles = lattice @ (np.pi / 2 * scaled)
    return AMPLITUDE * ca.vertcat(ca.sin(angles), ca.cos(angles))


def _held(scaled: Any) -> Any:
    """The identity on [−1, 1], levelling off outside it with two continuous derivatives."""
    inside = ca.fmin(ca.fmax(scaled, -1.0), 1.0)
    return inside + OVERRUN * ca.tanh((scaled - inside) / OVERRUN)
