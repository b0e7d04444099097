"""CasADi functions of a basis or a model."""

from typing import Any

import casadi as ca

from .model.basis import TrigBasis
from .model.export import Export
from .model.waves import AMPLITUDE


def features(basis: TrigBasis, x: Any) -> Any:
    """The E-by-1 features of a d-by-1 SX, MX or DM, with the basis built in as constants."""
    held = x if basis.limits is None else _held(x, basis.limits[0], basis.limits[1], basis.overrun)
    frequencies = ca.sparsify(ca.DM(basis.frequencies[: len(basis.lattice)]))
    scaled = (x - basis.center) / (basis.period / 4)
    linear = [scaled[index] for index in basis.linear.tolist()]
    return ca.vertcat(_waves(frequencies, held - basis.center), *[1.0] * basis.constant, *linear)


def prediction_function(export: Export) -> ca.Function:
    """f(x, parameters), the m-by-1 prediction."""
    x, layout, phis = _symbols(export)
    weights = ca.SX.sym("weights", export.n_features, export.n_outputs)
    y = ca.vertcat(*(ca.dot(weights[:, output], phi) for output, phi in enumerate(phis)))
    arguments = [x, ca.vertcat(layout, ca.vec(weights))]
    return ca.Function("trig_ridge", arguments, [y], ["x", "parameters"], ["y"])


def radius_function(export: Export) -> ca.Function:
    """r(x, parameters), the m-by-1 half-widths. `TubeState.terms` gives the formula."""
    x, layout, phis = _symbols(export)
    arguments, radii = [layout], []
    for phi in phis:
        terms, root = ca.SX.sym("terms", 5), ca.SX.sym("root", ca.Sparsity.upper(phi.numel()))
        a, b, c, floor, reach = ca.vertsplit(terms)
        # The small constant keeps the root's derivatives finite where the radius is zero.
        spread = ca.sqrt(a + ca.fmin(b * ca.sumsqr(root @ phi), reach**2) + 1e-100)
        radii.append(ca.fmax(spread + c, floor))
        arguments += [terms, root.nz[:]]
    inputs, names = [x, ca.vertcat(*arguments)], ["x", "parameters"]
    return ca.Function("trig_ridge_radius", inputs, [ca.vertcat(*radii)], names, ["radius"])


def _symbols(export: Export) -> tuple[ca.SX, ca.SX, list[ca.SX]]:
    """The input, the entries that describe a tuned basis, and each output's features."""
    x, layout = ca.SX.sym("x", export.n_inputs), ca.SX.sym("basis", export.n_layout)
    if export.basis is not None:
        return x, layout, [ca.SX(features(export.basis, x))] * export.n_outputs
    table, count = ca.reshape(layout, export.n_inputs, -1), export.n_frequencies
    center, low, high, overrun = ca.horzsplit(table[:, :4])
    held = _held(x, low, high, overrun) - center
    starts = [4 + output * count for output in range(export.n_outputs)]
    waves = [_waves(table[:, list(range(start, start + count))].T, held) for start in starts]
    return x, layout, [ca.vertcat(own, 1.0, x - center) for own in waves]


def _waves(frequencies: Any, offset: Any) -> Any:
    if not frequencies.numel():
        return ca.DM(0, 1)
    angles = frequencies @ offset
    return AMPLITUDE * ca.vertcat(ca.sin(angles), ca.cos(angles))


def _held(x: Any, low: Any, high: Any, overrun: Any) -> Any:
    """The identity from low to high, levelling off outside with two continuous derivatives."""
    inside = ca.fmin(ca.fmax(x, low), high)
    return inside + overrun * ca.tanh((x - inside) / overrun)
