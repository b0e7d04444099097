"""How far a CasADi function can be from its linearisation anywhere in a box.

The bound is carried through the expression graph one operation at a time (first-order Taylor
arithmetic), so it holds for the whole box, kinks and jumps included. Nothing is sampled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import nan, pi

import casadi as ca

# Each is a staircase, or its slope takes no value at more than the two points ±x. Its gap to a
# tangent at c is then largest at an end of the interval or at -c.
_SIMPLE = {
    getattr(ca, f"OP_{name}")
    for name in (
        *("SQ", "SQRT", "EXP", "EXPM1", "LOG", "LOG1P", "FABS", "SIGN", "FLOOR", "CEIL", "ERF"),
        *("ASIN", "ACOS", "ATAN", "SINH", "COSH", "TANH", "ASINH", "ACOSH", "ATANH"),
    )
}


@dataclass(frozen=True)
class _Form:
    """A quantity within `rest` of value + slope·Δ, for all |Δ| ≤ `box`."""

    value: ca.SX
    slope: ca.SX
    rest: ca.SX
    box: ca.SX

    @property
    def reach(self) -> ca.SX:
        return ca.dot(ca.fabs(self.slope), self.box) + self.rest

    @property
    def is_fixed(self) -> bool:
        return self.slope.is_zero() and self.rest.is_zero()

    def flat(self, value: ca.SX | float, rest: ca.SX | float = 0.0) -> "_Form":
        return _Form(ca.SX(value), ca.SX.zeros(self.box.shape), ca.SX(rest), self.box)

    def scaled(self, factor: float) -> "_Form":
        return self * self.flat(factor)

    def provided(self, condition: ca.SX) -> "_Form":
        return _Form(self.value, self.slope, ca.if_else(condition, self.rest, nan), self.box)

    def __add__(self, other: "_Form") -> "_Form":
        value, slope = self.value + other.value, self.slope + other.slope
        return _Form(value, slope, self.rest + other.rest, self.box)

    def __sub__(self, other: "_Form") -> "_Form":
        return self + other.scaled(-1.0)

    def __mul__(self, other: "_Form") -> "_Form":
        slope = self.value * other.slope + other.value * self.slope
        rest = ca.fabs(self.value) * other.rest + ca.fabs(other.value) * self.rest
        return _Form(self.value * other.value, slope, rest + self.reach * other.reach, self.box)


def linearization(function: ca.Function) -> tuple[ca.Function, ca.Function]:
    """The linearisation of `function(point, parameters)` in `point`, and a bound on its error.

    Args:
        function: An SX function of two dense columns, with one dense column as its output.

    Returns:
        `(point, parameters) -> (value, jacobian)` and `(point, parameters, box) -> remainder`,
        with |function(point + Δ) − value − jacobian·Δ| ≤ remainder for all |Δ| ≤ box. The
        remainder is NaN where the box reaches a pole or leaves the function's domain.

    Raises:
        ValueError: If `point` passes through an operation that has no rule here.
    """
    point, parameters = function.sx_in()
    box = ca.SX.sym("box", point.numel())
    unit = ca.densify(ca.SX.eye(point.numel()))
    zero = _Form(ca.SX(0), ca.SX.zeros(box.shape), ca.SX(0), box)
    inputs = (
        [_Form(point[i], unit[:, i], ca.SX(0), box) for i in range(point.numel())],
        [zero.flat(parameters[i]) for i in range(parameters.numel())],
    )
    work: dict[int, _Form] = {}
    outputs = [zero] * function.numel_out(0)
    for k in range(function.n_instructions()):
        op = function.instruction_id(k)
        source, target = function.instruction_input(k), function.instruction_output(k)
        if op == ca.OP_OUTPUT:
            outputs[target[1]] = work[source[0]]
        elif op == ca.OP_INPUT:
            work[target[0]] = inputs[source[0]][source[1]]
        elif op == ca.OP_CONST:
            work[target[0]] = zero.flat(function.instruction_constant(k))
        else:
            work[target[0]] = _apply(op, [work[i] for i in source])
    value = ca.vertcat(*(form.value for form in outputs))
    jacobian = ca.horzcat(*(form.slope for form in outputs)).T
    rest = ca.vertcat(*(form.rest for form in outputs))
    return (
        ca.Function("tangent", [point, parameters], [value, jacobian], {"cse": True}),
        ca.Function("remainder", [point, parameters, box], [rest], {"cse": True}),
    )


def _apply(op: int, operands: list[_Form]) -> _Form:
    a, b = operands[0], operands[-1]
    if op != ca.OP_CALL and a.is_fixed and b.is_fixed:
        unary = len(operands) == 1
        return a.flat(ca.SX.unary(op, a.value) if unary else ca.SX.binary(op, a.value, b.value))
    if op in _SIMPLE:
        return _simple(a, lambda x: ca.SX.unary(op, x))
    if op not in _rules():
        name = next(n for n in dir(ca) if n.startswith("OP_") and getattr(ca, n) == op)
        raise ValueError(f"there is no bound on the curvature of '{name[3:].lower()}'")
    return _rules()[op](*operands)


@cache
def _rules() -> dict[int, Callable[..., _Form]]:
    return {
        ca.OP_ADD: lambda a, b: a + b,
        ca.OP_SUB: lambda a, b: a - b,
        ca.OP_MUL: lambda a, b: a * b,
        ca.OP_DIV: lambda a, b: a * _apply(ca.OP_INV, [b]),
        ca.OP_NEG: lambda a: a.scaled(-1.0),
        ca.OP_TWICE: lambda a: a.scaled(2.0),
        ca.OP_INV: lambda a: _power(a, a.flat(-1.0)),
        ca.OP_POW: _power,
        ca.OP_CONSTPOW: _power,
        ca.OP_SIN: lambda a: _wave(a, ca.sin(a.value), ca.cos(a.value)),
        ca.OP_COS: lambda a: _wave(a, ca.cos(a.value), -ca.sin(a.value)),
        ca.OP_TAN: lambda a: _simple(a, ca.tan).provided(ca.fabs(a.value) + a.reach < pi / 2),
        ca.OP_ATAN2: _angle,
        ca.OP_HYPOT: lambda a, b: _simple(a * a + b * b, ca.sqrt),
        ca.OP_FMAX: lambda a, b: (a + b + _simple(a - b, ca.fabs)).scaled(0.5),
        ca.OP_FMIN: lambda a, b: (a + b - _simple(a - b, ca.fabs)).scaled(0.5),
        ca.OP_LT: lambda a, b: _switch(a - b, a.value < b.value),
        ca.OP_LE: lambda a, b: _switch(a - b, a.value <= b.value),
        ca.OP_EQ: lambda a, b: _switch(a - b, a.value == b.value),
        ca.OP_NE: lambda a, b: _switch(a - b, a.value != b.value),
        ca.OP_NOT: lambda a: _switch(a, a.value == 0),
        ca.OP_AND: lambda a, b: _truth(a) * _truth(b),
        ca.OP_OR: lambda a, b: _truth(_truth(a) + _truth(b)),
        ca.OP_IF_ELSE_ZERO: lambda a, b: _truth(a) * b,
    }


def _through(a: _Form, value: ca.SX, slope: ca.SX, gap: ca.SX) -> _Form:
    """f(a), given f's value and slope at the centre and its largest gap to that tangent."""
    return _Form(value, slope * a.slope, ca.fabs(slope) * a.rest + gap, a.box)


def _simple(a: _Form, f: Callable[[ca.SX], ca.SX]) -> _Form:
    x = ca.SX.sym("x")
    value, slope = f(a.value), ca.substitute(ca.densify(ca.gradient(f(x), x)), x, a.value)
    low, high = a.value - a.reach, a.value + a.reach
    gap = ca.SX(0)
    for end in (low, high, ca.fmin(ca.fmax(-a.value, low), high)):
        other = ca.fabs(f(end) - value - slope * (end - a.value))
        gap = (gap + other + ca.fabs(gap - other)) / 2  # a maximum that, unlike fmax, keeps NaN
    # CasADi's sign and its relatives may swallow a NaN argument.
    return _through(a, value, slope, ca.if_else(a.reach >= 0, gap, nan))


def _wave(a: _Form, value: ca.SX, slope: ca.SX) -> _Form:
    """Sine or cosine: the second derivative is minus the value, and the third is at most 1."""
    return _through(a, value, slope, a.reach**2 / 2 * ca.fmin(1, ca.fabs(value) + a.reach / 3))


def _power(a: _Form, exponent: _Form) -> _Form:
    if not exponent.is_fixed:
        return _simple(exponent * _apply(ca.OP_LOG, [a]), ca.exp)
    no_pole = ca.logic_or(exponent.value >= 0, a.reach < ca.fabs(a.value))
    return _simple(a, lambda x: x**exponent.value).provided(no_pole)


def _angle(y: _Form, x: _Form) -> _Form:
    return _simple(y * _apply(ca.OP_INV, [x]), ca.atan).provided(x.value > 0)


def _switch(a: _Form, value: ca.SX) -> _Form:
    """A truth value that can change only where `a` is zero."""
    holds = ca.logic_or(a.reach < ca.fabs(a.value), a.reach == 0)
    return a.flat(value, 1 - holds)


def _truth(a: _Form) -> _Form:
    return a.flat(a.value != 0) if a.is_fixed else _switch(a, a.value != 0)
