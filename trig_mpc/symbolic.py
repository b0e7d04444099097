"""CasADi functions of a basis or a model."""

from typing import Any

import casadi as ca

from .model.basis import TrigBasis
from .model.export import Export
from .model.waves import AMPLITUDE

# The waves' angles (F-by-1), and the features that are no waves.
Terms = tuple[Any, Any]


def features(basis: TrigBasis, x: Any) -> Any:
    """The E-by-1 features of a d-by-1 SX, MX or DM, with the basis built in as constants."""
    return _features(*_terms(basis, x))


def prediction_function(export: Export) -> ca.Function:
    """f(x, parameters), the m-by-1 prediction."""
    x, layout, terms = _symbols(export)
    weights = ca.SX.sym("weights", export.n_features, export.n_outputs)
    if export.phased:
        y = ca.vertcat(*(_phased(*own, weights[:, i]) for i, own in enumerate(terms)))
    else:
        y = weights.T @ _features(*terms[0])
    arguments = [x, ca.vertcat(layout, ca.vec(weights))]
    return ca.Function("trig_ridge", arguments, [y], ["x", "parameters"], ["y"])


def radius_function(export: Export) -> ca.Function:
    """r(x, parameters), the m-by-1 half-widths. `TubeState.terms` gives the formula."""
    x, layout, outputs = _symbols(export)
    phis = ca.cse([ca.SX(_features(*own)) for own in outputs])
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


def _symbols(export: Export) -> tuple[ca.SX, ca.SX, list[Terms]]:
    """The input, the entries that describe a tuned basis, and each output's terms."""
    x, layout = ca.SX.sym("x", export.n_inputs), ca.SX.sym("basis", export.n_layout)
    if export.basis is not None:
        return x, layout, [_terms(export.basis, x)] * export.n_outputs
    table, count = ca.reshape(layout, export.n_inputs, -1), export.n_frequencies
    center, low, high, overrun = ca.horzsplit(table[:, :4])
    held, rest = _held(x, low, high, overrun) - center, ca.vertcat(1.0, x - center)
    starts = [4 + output * count for output in range(export.n_outputs)]
    return x, layout, [(_angles(table[:, list(range(i, i + count))].T, held), rest) for i in starts]


def _terms(basis: TrigBasis, x: Any) -> Terms:
    held = x if basis.limits is None else _held(x, basis.limits[0], basis.limits[1], basis.overrun)
    frequencies = ca.sparsify(ca.DM(basis.frequencies[: len(basis.lattice)]))
    scaled = (x - basis.center) / (basis.period / 4)
    linear = [scaled[index] for index in basis.linear.tolist()]
    rest = ca.vertcat(ca.DM(0, 1), *[1.0] * basis.constant, *linear)
    return _angles(frequencies, held - basis.center), rest


def _angles(frequencies: Any, offset: Any) -> Any:
    return frequencies @ offset if frequencies.numel() else ca.DM(0, 1)


def _features(angles: Any, rest: Any) -> Any:
    return ca.vertcat(AMPLITUDE * ca.sin(angles), AMPLITUDE * ca.cos(angles), rest)


def _phased(angles: Any, rest: Any, weights: ca.SX) -> ca.SX:
    count = angles.numel()
    amplitudes, phases, others = ca.vertsplit(weights, [0, count, 2 * count, weights.numel()])
    return ca.dot(amplitudes, ca.sin(angles + phases)) + ca.dot(others, rest)


def _held(x: Any, low: Any, high: Any, overrun: Any) -> Any:
    """The identity from low to high, levelling off outside with two continuous derivatives."""
    inside = ca.fmin(ca.fmax(x, low), high)
    return inside + overrun * ca.tanh((x - inside) / overrun)
