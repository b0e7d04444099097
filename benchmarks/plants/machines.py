"""Mechanical plants, in SI units unless a comment says otherwise."""

import casadi as ca

from .plant import Plant, Variable, Wave

GRAVITY = 9.81


def _cart(v, true):
    """A cart on a spring. The model lacks the track's slope and dry friction."""
    force = v.force - v.position - 0.3 * v.speed
    if true:
        force += 2 * ca.sin(3 * v.position) + 1.5 * v.position**2 - 0.8 * ca.tanh(3 * v.speed)
    return [v.speed, force]


CART = Plant(
    name="cart",
    states={"position": Variable(0, -1.5, 1.0), "speed": Variable(0, -3, 3)},
    inputs={"force": Variable(0, -8, 8)},
    references={"target": Wave(0.1, 1.08, 70)},
    rates=_cart,
    cost=lambda v: (v.position - v.target) ** 2 + 1e-4 * v.force**2,
    t_step=0.1,
    horizon=20,
    move_penalty=1e-3,
)


def _pendulum(v, true):
    """An inverted pendulum. The model has too light a bob, and lacks friction and a cable."""
    if not true:
        return [v.rate, 8 * v.angle + v.torque]
    cable = 2.5 * ca.sin(2.5 * v.angle + 0.5) ** 2
    return [v.rate, GRAVITY * ca.sin(v.angle) + cable - 1.2 * ca.tanh(2 * v.rate) + 0.9 * v.torque]


PENDULUM = Plant(
    name="pendulum",
    states={"angle": Variable(0, -0.8, 0.5), "rate": Variable(0, -4, 4)},
    inputs={"torque": Variable(0, -15, 15)},
    references={"target": Wave(0, 0.6, 60)},
    rates=_pendulum,
    cost=lambda v: 10 * (v.angle - v.target) ** 2 + 1e-3 * v.rate**2 + 1e-5 * v.torque**2,
    t_step=0.05,
    horizon=25,
    move_penalty=1e-3,
    discrete=True,
)


def _hydraulic(v, true):
    """A cylinder against a spring, pressure in kPa. The model lacks the orifice law and seals."""
    flow, load = v.valve, 4000 * v.stroke + 800 * v.speed
    if true:
        flow = flow * ca.sqrt(1.2 - v.pressure / 4000) - 0.05 * (v.pressure / 1000) ** 2
        load += 60 * ca.tanh(20 * v.speed) + 8000 * v.stroke**3
    return [v.speed, (v.pressure - load) / 100, 4000 * flow - 6000 * v.speed - 0.3 * v.pressure]


HYDRAULIC = Plant(
    name="hydraulic",
    states={
        "stroke": Variable(0.22, 0, 0.5, scale=0.1),
        "speed": Variable(0, scale=0.1),
        "pressure": Variable(950, 0, 1550, scale=1000),
    },
    inputs={"valve": Variable(0.1, -1, 1)},
    references={"target": Wave(0.22, 0.11, 70)},
    rates=_hydraulic,
    cost=lambda v: 100 * (v.stroke - v.target) ** 2 + 2e-3 * v.valve**2,
    t_step=0.05,
    horizon=15,
    move_penalty=0.02,
)


def _drive(v, true):
    """A motor and a load on an elastic shaft. The model lacks the fan load and the stiffening."""
    shaft = 20 * v.twist + 0.3 * (v.motor - v.load)
    drag = 0.1 * v.load
    if true:
        shaft += 150 * v.twist**3
        drag += 0.08 * v.load**2 + 0.3 * ca.tanh(v.load)
    return [(v.torque - shaft) / 0.3, v.motor - v.load, (shaft - drag) / 0.4]


DRIVE = Plant(
    name="drive",
    states={"motor": Variable(5, 0, 6.3), "twist": Variable(0.05), "load": Variable(5)},
    inputs={"torque": Variable(1, -10, 10)},
    references={"target": Wave(4.8, 1.8, 130)},
    rates=_drive,
    cost=lambda v: (v.load - v.target) ** 2 + 0.1 * (v.motor - v.load) ** 2 + 1e-4 * v.torque**2,
    t_step=0.02,
    horizon=100,
    move_penalty=1e-2,
    discrete=True,
)


def _chain(v, true):
    """Six masses between walls, three of them pushed. The model's springs don't harden."""
    q = [0, *(getattr(v, f"q{i}") for i in range(1, 7)), 0]
    speeds = [getattr(v, f"v{i}") for i in range(1, 7)]
    stretch = [q[i + 1] - q[i] for i in range(7)]
    tension = [s + 1.5 * s**3 if true else s for s in stretch]
    damping = [0.5 * s + (0.3 * ca.tanh(3 * s) if true else 0) for s in speeds]
    push = [v.f1, 0, v.f3, 0, 0, v.f6]
    return [*speeds, *(tension[i + 1] - tension[i] - damping[i] + push[i] for i in range(6))]


def _chain_cost(v):
    error = (v.q1 - v.target1) ** 2 + (v.q3 - v.target3) ** 2 + (v.q6 - v.target6) ** 2
    return error + 5e-4 * (v.f1**2 + v.f3**2 + v.f6**2)


CHAIN = Plant(
    name="chain",
    states={f"q{i}": Variable(0, -1.5, 0.8) for i in range(1, 7)}
    | {f"v{i}": Variable(0) for i in range(1, 7)},
    inputs={f"f{i}": Variable(0, -8, 8) for i in (1, 3, 6)},
    references={
        "target1": Wave(0, 0.6, 60),
        "target3": Wave(0.15, 0.78, 85),
        "target6": Wave(0, 0.7, 110),
    },
    rates=_chain,
    cost=_chain_cost,
    t_step=0.15,
    horizon=20,
    move_penalty=2e-3,
    discrete=True,
)
