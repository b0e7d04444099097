import casadi as ca
import numpy as np
import pytest

from trig_mpc.tubes.remainders import linearization

X, P = ca.SX.sym("x", 2), ca.SX.sym("p")
A, B = X[0], X[1]
EXPRESSIONS = {
    "products": A * B * A - 2 * B + A**2 + B**3 - A**5 * P,
    "quotient": A / B + 1 / (A + P) + B**-2,
    "waves": ca.sin(3 * A) * ca.cos(A - B) + ca.tan(B),
    "sine": ca.sin(A),
    "saturation": ca.tanh(20 * A),
    "sigmoids": ca.atan(3 * B) + ca.erf(A) + ca.asinh(B) + ca.sinh(A) + ca.cosh(B),
    "arcs": ca.asin(A / 2) + ca.acos(B / 2) + ca.atanh(A / 2) + ca.acosh(B + 2),
    "growth": ca.exp(-1 / (A + 3)) * ca.log(B + 2) + ca.expm1(A) + ca.log1p(B),
    "roots": ca.sqrt(A + 1) + (B + 1) ** 1.5 + (A + 2) ** P + (A + 2) ** B + ca.hypot(A, B),
    "angle": ca.atan2(A, B),
    "kinks": A * ca.fabs(A) + ca.fmax(A, B) - ca.fmin(2 * A, P),
    "sign": ca.sign(A),
    "stairs": ca.floor(2 * B) + ca.ceil(A),
    "branches": ca.if_else(A > B, A**2, -B) + ca.if_else(P > 1, A, B),
    "logic": ca.logic_or(A <= 0, B > 0.5) + ca.logic_and(A < 0.3, B != 0) * B,
    "fixed operands": ca.fmod(P, 0.3) * A**2,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_remainder_holds_in_the_whole_box(name):
    function = ca.Function("f", [X, P], [EXPRESSIONS[name]])
    tangent, remainder = linearization(function)
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(60):
        point, box = rng.uniform(-1.5, 1.5, 2), 10 ** rng.uniform(-2, 0, 2)
        bound = float(remainder(point, 0.7, box))
        if np.isnan(bound):
            continue
        steps = box[:, None] * np.clip(rng.uniform(-1.3, 1.3, (2, 200)), -1, 1)
        value, jacobian = (part.full() for part in tangent(point, 0.7))
        gap = np.abs(function(point[:, None] + steps, 0.7).full() - value - jacobian @ steps).max()
        assert gap <= bound * (1 + 1e-9) + 1e-12
        ratios.append(gap / max(bound, 1e-12))
    assert len(ratios) > 15
    assert max(ratios) > 0.45


@pytest.mark.parametrize("expression", [1 / A, ca.sqrt(A), ca.log(A), ca.tan(10 * A), A**-2])
def test_no_bound_across_a_pole_or_outside_the_domain(expression):
    _, remainder = linearization(ca.Function("f", [X, P], [expression]))
    assert np.isnan(float(remainder([0.1, 0], 0, [0.2, 0])))


def test_linear_function_has_no_remainder():
    _, remainder = linearization(ca.Function("f", [X, P], [ca.sin(P) * A - B / 3]))
    assert float(remainder([1, 2], 0.4, [5, 5])) == 0


def test_unknown_operation_is_named():
    with pytest.raises(ValueError, match="fmod"):
        linearization(ca.Function("f", [X, P], [ca.fmod(A, 2)]))
