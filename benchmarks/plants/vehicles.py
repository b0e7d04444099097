"""Plants that drive or fly, in SI units."""

import casadi as ca

from .machines import GRAVITY
from .plant import Plant, Variable, Wave


def _vehicle(v, true):
    """A car on a straight road. The model lacks understeer, air drag and the road's camber."""
    yaw_rate, acceleration = v.speed * ca.tan(v.steering) / 2.7, v.throttle
    if true:
        yaw_rate = yaw_rate / (1 + (v.speed / 18) ** 2) + 0.02 * ca.tanh(v.offset)
        acceleration = acceleration - 0.004 * v.speed**2 - 0.15
    return [v.speed * ca.sin(v.heading), yaw_rate, acceleration, v.steering_rate]


def _vehicle_cost(v):
    error = (v.offset - v.line) ** 2 + 0.2 * (v.speed - v.pace) ** 2
    return error + 0.5 * v.steering_rate**2 + 2e-3 * v.throttle**2


VEHICLE = Plant(
    name="vehicle",
    states={
        "offset": Variable(0),
        "heading": Variable(0, -0.6, 0.6),
        "speed": Variable(12, 2, 25),
        "steering": Variable(0, -0.4, 0.4),
    },
    inputs={"steering_rate": Variable(0, -0.8, 0.8), "throttle": Variable(0, -5, 4)},
    references={"line": Wave(0.2, 1.65, 85), "pace": Wave(12, 3.5, 130)},
    rates=_vehicle,
    cost=_vehicle_cost,
    constraint=lambda v: v.offset + 3.5 * ca.sin(v.heading) - 1.6,  # the nose stays in the lane
    t_step=0.1,
    horizon=20,
    move_penalty=1e-2,
)


def _drone(v, true):
    """A planar quadrotor. The model lacks ground effect, drag and a weak rotor."""
    left, right, drag_x, drag_z = v.left, v.right, 0, 0
    if true:
        lift = 1 + 0.4 * ca.exp(-2 * v.height)
        left, right = 0.96 * lift * left, lift * right
        airspeed = ca.sqrt(v.vx**2 + v.vz**2 + 0.1)
        drag_x, drag_z = 0.5 * airspeed * v.vx, 0.5 * airspeed * v.vz
    thrust = left + right
    ax, az = -thrust * ca.sin(v.tilt) - drag_x, thrust * ca.cos(v.tilt) - GRAVITY - drag_z
    return [v.vx, v.vz, v.spin, ax, az, 10 * (right - left)]


def _drone_cost(v):
    error = (v.x - v.target_x) ** 2 + 2 * (v.height - v.target_height) ** 2
    effort = (v.left - GRAVITY / 2) ** 2 + (v.right - GRAVITY / 2) ** 2
    return error + 0.01 * v.tilt**2 + 2e-3 * v.spin**2 + 5e-4 * effort


DRONE = Plant(
    name="drone",
    states={
        "x": Variable(0),
        "height": Variable(0.8, low=0.3),
        "tilt": Variable(0, -0.7, 0.7),
        "vx": Variable(0),
        "vz": Variable(0),
        "spin": Variable(0),
    },
    inputs={"left": Variable(GRAVITY / 2, 0, 9), "right": Variable(GRAVITY / 2, 0, 9)},
    references={"target_x": Wave(0, 1.3, 85), "target_height": Wave(0.8, 0.6, 55)},
    rates=_drone,
    cost=_drone_cost,
    t_step=0.1,
    horizon=15,
    move_penalty=5e-3,
)
