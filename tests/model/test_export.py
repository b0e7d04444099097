import casadi as ca
import numpy as np
import pytest

import trig_mpc as tm

DOMAIN = [(-1, 1), (-1, 1)]
KINDS = {
    "tuned": {"domain": DOMAIN, "n_features": 100},
    "no waves": {"domain": DOMAIN, "n_features": 3},
    "given": {"basis": tm.TrigBasis.for_domain(DOMAIN, 21, periodic=[1]), "gamma": 1e-3},
}
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (90, 2))
Y = np.column_stack([np.sin(3 * X[:, 0]) * X[:, 1], np.full(90, 2.0), X[:, 1] ** 2])
POINTS = np.array([[0.0, 0.0], [0.5, -1.0], [1.3, 1.2], [-40.0, 1e3]])


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def model(request):
    return tm.TrigRidge(n_outputs=3, **request.param)


def test_functions_exported_before_any_data_never_go_stale(model):
    predict, radius = model.to_casadi(), model.radius_to_casadi()
    for start in range(0, 100, 10):
        values = predict(POINTS.T, model.parameters).full().T
        np.testing.assert_allclose(values, model.predict(POINTS), rtol=1e-9, atol=1e-9)
        radii = radius(POINTS.T, model.radius_parameters).full().T
        np.testing.assert_allclose(radii, model.radius(POINTS), rtol=1e-6)
        model.update(X[start : start + 10], Y[start : start + 10])


@pytest.mark.parametrize("symbols", [ca.SX, ca.MX])
def test_derivatives_are_right_and_finite_everywhere(model, symbols):
    x, predict, radius = symbols.sym("x", 2), model.to_casadi(), model.radius_to_casadi()
    for rows in slice(1), slice(1, None):
        model.update(X[rows], Y[rows])
        y, r = predict(x, model.parameters), radius(x, model.radius_parameters)
        bends = ca.hessian(ca.sum1(y + r), x)[0]
        derivatives = ca.Function("derivatives", [x], [ca.jacobian(y, x), bends])
        for point in [*POINTS, X[0]]:
            first, second = derivatives(point)
            np.testing.assert_allclose(first.full(), model.jacobian(point), atol=1e-8)
            assert np.isfinite(second.full()).all()


@pytest.mark.parametrize(
    "basis",
    [None, KINDS["given"]["basis"], tm.TrigBasis.periodic([3, 4], [[1, 0], [2, -1]], 1.0)],
    ids=["tuned", "for_domain", "periodic"],
)
def test_one_output_costs_one_sine_for_each_frequency(basis):
    model = tm.TrigRidge(DOMAIN, basis=basis, n_features=41).fit(X, Y[:, 0])
    predict = model.to_casadi()
    values = predict(POINTS.T, model.parameters).full().ravel()
    np.testing.assert_allclose(values, model.predict(POINTS), rtol=1e-9, atol=1e-9)
    steps = [predict.instruction_id(k) for k in range(predict.n_instructions())]
    count = len(basis.lattice) if basis else 19
    assert (steps.count(ca.OP_SIN), steps.count(ca.OP_COS)) == (count, 0)


def test_an_export_needs_the_number_of_inputs():
    with pytest.raises(ValueError, match="domain="):
        tm.TrigRidge().to_casadi()


def test_an_export_fixes_the_number_of_outputs():
    model = tm.TrigRidge(DOMAIN)
    model.to_casadi()
    with pytest.raises(ValueError, match="1 outputs"):
        model.update(X, Y)
