"""The tube against the worst noise and the worst function that its theorem allows."""

import casadi as ca
import numpy as np
import pytest

import trig_mpc as tm
from trig_mpc.tubes.known_part import KnownPart

HORIZON, NOISE, NORM = 8, 0.01, 0.5
BASIS = tm.TrigBasis.for_domain([(-2, 2), (-2, 2), (-6, 6)], 40, [3, 3, 9])
GAIN = np.array([[-12.0, -6.0]])


def known(x, u):
    return ca.vertcat(
        x[0] + 0.1 * x[1], x[1] + 0.1 * (u + 6 * ca.sin(2 * x[0]) - x[1] * ca.fabs(x[1]))
    )


def step(x, u, weights):
    return np.ravel(known(x, float(u[0])).full()) + np.array([0, BASIS(np.append(x, u)) @ weights])


def learned(tube, n=1500):
    rng = np.random.default_rng(0)
    weights = np.sqrt(BASIS.spectrum) * rng.normal(size=BASIS.n_features) * 0.03
    X = rng.uniform(-1, 1, (n, 3)) * [2, 2, 6]
    y = BASIS(X) @ weights + NOISE * rng.normal(size=n)
    return tm.TrigRidge(basis=BASIS, tube=tube).fit(X, y), X


def planned(model, defect=0.0):
    x, u = [np.array([0.4, 0.2])], np.linspace(-3, -1, HORIZON)[:, None] * 1.5
    for move in u:
        x.append(step(x[-1], move, model.weights) + defect)
    return np.array(x), u


def tightened(model, x, u, **options):
    return tm.tighten(model, x, u, **({"dynamics": known, "outputs": [1], "gains": GAIN} | options))


@pytest.mark.parametrize("defect", [0.0, 0.003])
def test_worst_allowed_trajectories_stay_inside_and_come_close(defect):
    model, X = learned(tm.Certified(noise=NOISE, norm=NORM))
    x, u = planned(model, defect)
    result = tightened(model, x, u, constraints=lambda x, u: x[0] ** 2 + x[1] * u - 9)
    assert result.certified
    widths = np.hstack([result.tube.x[:-1], result.tube.u, -result.constraint_upper])[1:].ravel()

    precision = BASIS(X).T @ BASIS(X) + np.diag(len(X) * model.gamma / BASIS.spectrum)
    root = np.linalg.cholesky(np.linalg.inv(precision))
    root *= model.radius(X[0], noise=False) / np.linalg.norm(BASIS(X[0]) @ root)
    # Within this ball, no linear function of the noise exceeds its share of the tube.
    ball = NOISE * np.sqrt(2 * np.log(2 * HORIZON * 4 / 0.05))

    def deviations(choice):
        weights, state, rows = model.weights + root @ choice[HORIZON:], x[0], []
        for k in range(HORIZON):
            move = u[k] + GAIN @ (state - x[k])
            limited = [s[0] ** 2 + s[1] * m[0] for s, m in ((state, move), (x[k], u[k]))]
            rows.append([*(state - x[k]), *(move - u[k]), limited[0] - limited[1]])
            state = step(state, move, weights) + np.array([0, ball * choice[k]])
        return np.ravel(rows[1:])

    unit = np.eye(HORIZON + BASIS.n_features)
    slopes = np.array([deviations(1e-4 * e) - deviations(0 * e) for e in unit]).T
    worst = np.zeros(len(widths))
    for slope in np.vstack([slopes, -slopes]):
        noise, error = (
            part / (np.linalg.norm(part) + 1e-30) for part in np.split(slope, [HORIZON])
        )
        while np.linalg.norm((model.weights + root @ error) / np.sqrt(BASIS.spectrum)) > NORM:
            error *= 0.9
        worst = np.maximum(worst, np.abs(deviations(np.append(noise, error))))
    assert (worst <= widths * (1 + 1e-9) + 1e-15).all()
    assert np.median(worst[1:] / widths[1:]) > 0.7


def test_learned_remainder_holds_for_the_most_curved_allowed_functions():
    from trig_mpc.tubes.learned_part import LearnedPart

    model, X = learned(tm.Certified(noise=NOISE, norm=NORM))
    part, rng = LearnedPart(model, np.arange(3), np.array([NORM])), np.random.default_rng(1)
    ((table,), (beta,)), shares = model.tube_state.ellipsoids(model.estimator), []
    for size in np.tile([0.03, 0.3, 1.0, 3.0], 15):
        centre, move = X[rng.integers(len(X))], size * rng.uniform(-1, 1, 3)
        change = BASIS(centre + move) - BASIS(centre)
        direction = change @ table[:, :-1] * rng.choice([-1, 1])
        error = beta * table[:, :-1] @ direction / np.linalg.norm(direction)
        while np.linalg.norm((model.weights + error) / np.sqrt(BASIS.spectrum)) > NORM:
            error *= 0.9
        gap = change @ (model.weights + error) - model.jacobian(centre) @ move
        shares.append(
            abs(gap) / part.remainders(part.expand(centre[None]), np.abs(move)[None])[0, 0]
        )
    assert 0.7 < max(shares) <= 1


def test_remainder_of_an_implicit_step():
    inner, point = ca.SX.sym("inner"), ca.SX.sym("point", 2)
    residual = inner - point[0] - 0.3 * (point[1] - inner**3)
    equations = ca.Function("euler", [inner, point], [residual, inner + ca.sin(inner), ca.SX(0, 1)])
    solve = ca.rootfinder("solve", "newton", equations.slice("residual", [0, 1], [0]))
    part, centre, box = KnownPart(equations, 2), np.array([[1.0, 0.5]]), np.array([[0.1, 0.2]])
    at = part.expand(solve(1, centre[0]).full() + 1e-3, centre)
    reach = 1.2 * at.inner_reach(box)
    rest = part.remainders(at, np.hstack([reach, box]))
    assert at.inner_reach(box) + rest[0, 0] < reach
    moves = np.random.default_rng(0).choice([-1, -0.5, 0, 0.5, 1], (100, 2)) * box
    roots = solve(1, (centre + moves).T).full()[0]
    gap = np.abs(roots + np.sin(roots) - at.value[0, 0] - moves @ at.slope[0, 0]).max()
    assert 0.4 * rest[0, 1] < gap <= rest[0, 1]


def test_tightened_limits_and_their_verdict():
    model, _ = learned(tm.Certified(noise=NOISE, norm=NORM))
    x, u = planned(model)
    result = tightened(model, x, u, x_upper=[np.inf, 3], u_lower=-8)
    assert result.x_upper[:, 1] == pytest.approx(3 - result.tube.x[:, 1])
    assert result.u_lower == pytest.approx(-8 + result.tube.u)
    assert np.isinf(result.x_upper[:, 0]).all() and np.isinf(result.x_lower).all()
    assert result.margins.names == ("x[1] <= 3", "u[0] >= -8")
    close = tightened(model, x, u, x_upper=[np.inf, x[:, 1].max() + 0.01])
    assert not close.certified and "x[1] <=" in close.reason


def test_headroom_is_the_noise_at_which_the_certificate_ends():
    model, _ = learned(tm.Certified(noise=NOISE, norm=NORM))
    x, u = planned(model)
    limit = x[:, 1].max() + 0.2
    result = tightened(model, x, u, x_upper=[np.inf, limit])
    ones = np.ones((HORIZON, 2))
    for factors in np.diag(np.array(result.margins.headroom[::-1]) - 1) + 1:
        reach = [
            x + result.tube.sources.what_if(*(f**e * ones for f in factors))[:, :2]
            for e in (1, 1.02)
        ]
        assert factors.max() > 1.5
        assert reach[0][:, 1].max() <= limit + 1e-4 < reach[1][:, 1].max()


def test_no_tube_means_no_room():
    model, _ = learned(tm.Certified(noise=NOISE, norm=50.0), n=5)
    result = tightened(model, *planned(learned(None)[0]), x_upper=5)
    assert not result.certified and "too uncertain" in result.reason
    assert (result.x_upper == -np.inf).all() and (result.x_lower == -np.inf).all()
    assert result.margins.headroom is None


def integrator(X, y):
    model = tm.TrigRidge(basis=tm.TrigBasis.for_domain([(-1, 1)], 32)).fit(X, y)
    x = np.column_stack([np.linspace(-0.9, 0.9, 11)] * 2)
    options = {"inputs": [0], "x_upper": [np.inf, 1.5], "gains": 0}
    return (
        model,
        x,
        tm.tighten(model, x, np.zeros(10), dynamics=lambda x, u: [u, 0.1 * x[0]], **options),
    )


def test_calibrated_margins_name_the_costly_state_and_the_gap_in_the_data():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 0.2, (400, 1))
    model, x, result = integrator(
        X, 0.2 * np.sin(4 * X) * [0.01, 1] + [1e-4, 0.01] * rng.normal(size=(400, 2))
    )
    assert not result.certified
    assert result.tube.x[1] == pytest.approx(model.radius(x[0, :1]))
    found = result.margins.attribution
    assert found.noise["x[1]"] + found.model_error["x[1]"] > 0.95
    assert found.region["x[0]"][0] > 0.3
    assert "Data would help most at x[0] from" in str(result.margins)


def test_default_gains_keep_the_tube_of_an_unstable_plant_narrow():
    model, _ = learned(tm.Calibrated())
    x, u = np.zeros((31, 2)), np.zeros((30, 1))
    symbols = ca.SX.sym("x", 2), ca.SX.sym("u")
    options = {
        "dynamics": ca.Function("known", symbols, [known(*symbols)]),
        "u_lower": -9,
        "u_upper": 9,
    }
    steered, free = (tightened(model, x, u, gains=gains, **options) for gains in (None, 0))
    assert steered.tube.x[20, 0] < 0.1 * free.tube.x[20, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": None}, "model has 1 outputs"),
        ({"inputs": [0, 0, 1]}, "different positions"),
        ({"x_upper": [1, 2, 3]}, "x_upper must be"),
        ({"u_lower": 1, "u_upper": 0}, "lower limit lies above"),
        ({"gains": np.nan}, "gains must be"),
        ({"dynamics": lambda x, u: x[0]}, "dynamics returns 1 values"),
        ({"dynamics": lambda x, u: ca.fmod(x, 3)}, "can't be certified.*fmod"),
        ({"x_upper": -np.inf}, "wrong sign"),
        ({"gains": np.inf}, "gains holds inf"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model, _ = learned(tm.Certified(noise=NOISE, norm=NORM), n=50)
    with pytest.raises(ValueError, match=message):
        tightened(model, *planned(model), **options)


def test_a_step_that_takes_only_numbers_is_named():
    model, _ = learned(tm.Calibrated(), n=50)
    with pytest.raises(TypeError, match="dynamics failed on the CasADi columns"):
        tightened(model, *planned(model), dynamics=lambda x, u: x if x[0] > 0 else -x)


def test_columns_and_numpy_results_give_the_same_limits():
    model, _ = learned(tm.Certified(noise=NOISE, norm=NORM))
    (x, u), most = planned(model), np.linspace(5, 6, HORIZON)
    plain = tightened(model, x, u, x_upper=[1, 2], u_upper=most[:, None])
    other = tightened(
        model,
        x[:, :, None],
        u[:, :, None],
        dynamics=lambda x, u: np.array(ca.vertsplit(known(x, u)), dtype=object),
        x_upper=ca.DM([1, 2]),
        u_upper=most,
    )
    assert other.x_upper == pytest.approx(plain.x_upper)
    assert other.u_upper == pytest.approx(plain.u_upper)


def test_headroom_is_that_of_the_share_of_the_tube_that_the_margins_take():
    from trig_mpc.tubes.margins import Margins
    from trig_mpc.tubes.tube import Sources, Tube

    def what_if(noise, error):
        return np.array([[0.0], [0.1 * noise.item() + 0.3 * error.item()]])

    widths = what_if(np.ones(1), np.ones(1))
    tube = Tube(widths, np.zeros((1, 0)), np.zeros((1, 0, 1)), Sources(what_if, np.arange(1), 0.5))
    values, upper = np.array([[329.12], [329.65]]), np.full((2, 1), 330.0)
    margins = Margins.of(["T"], values, 0.5 * widths, upper - np.inf, upper, tube)
    assert margins.headroom == pytest.approx((2, 4), rel=0.01)


@pytest.mark.parametrize(
    ("value", "ending"), [(0.9 + 1e-12, "0.1 0 0"), (0.95, "0.1 -0.05 0"), (np.nan, "is no plan")]
)
def test_printed_slack_hides_only_rounding(value, ending):
    from trig_mpc.tubes.margins import Margins

    margins = Margins.of(["x"], *np.reshape([value, 0.1, -np.inf, 1], (4, 1, 1)))
    assert " ".join(str(margins).split()).endswith(ending)


def test_the_ends_of_a_narrow_region_are_told_apart():
    from trig_mpc.tubes.margins import span

    assert span(328.96, 329.01) == "328.96 to 329.01"
    assert span(1 / 3, 2 / 3) == "0.333 to 0.667"


def test_responses_at_a_steady_state_are_those_of_a_plan_that_stays_there():
    from trig_mpc.tubes.responses import PlanResponse, SteadyResponse

    rng, outputs, radii = np.random.default_rng(0), np.array([2, 0]), np.array([0.3, 2.0])
    closed, directions, errors = (
        rng.normal(size=(3, 3)) / 2,
        rng.normal(size=(5, 3)),
        rng.random((11, 3)),
    )
    steady = SteadyResponse(closed, directions, 11)
    plan = PlanResponse(np.tile(closed, (11, 1, 1)), np.tile(directions, (11, 1, 1)))
    grams = radii[:, None, None] ** 2 * np.ones((11, 11))
    assert steady.worst(errors) == pytest.approx(plan.worst(errors))
    assert steady.offset(errors[0]) == pytest.approx(plan.offset(np.zeros(3), errors[[0] * 11]))
    assert steady.size[..., 1] == pytest.approx(np.abs(plan.offset(np.eye(3)[1], 0 * errors)))
    error = plan.model_error(
        grams[None] / 4, np.outer(radii / 2, np.ones(11))[None], outputs, np.ones((11, 2))
    )
    assert steady.model_error(radii, outputs) == pytest.approx(error)
    noise = plan.noise(np.tile(radii, (11, 1)), outputs, 0.1)
    assert steady.noise(radii, outputs, 0.1) == pytest.approx(noise)
