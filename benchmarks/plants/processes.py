"""Plants of the process industry."""

import casadi as ca

from .plant import Plant, Variable, Wave


def _tanks(v, true):
    """Four coupled tanks, in cm and s. The model lacks a clog, a leak and the pumps' curves."""
    out = [0.11 * ca.sqrt(level) for level in (v.h1, v.h2, v.h3, v.h4)]
    flow1, flow2, leak = 0.12 * v.pump1, 0.12 * v.pump2, 0
    if true:
        out[0] *= 0.7 + 0.015 * v.h1
        flow2 *= 1.1 - 0.04 * v.pump2
        leak = 0.1 * ca.tanh((v.h2 - v.h1 + 2.7) / 2) + 3e-4 * v.h2**2
    return [
        0.7 * flow1 + out[2] - out[0],
        0.6 * flow2 + out[3] - out[1] - leak,
        0.4 * flow2 - out[2],
        0.3 * flow1 - out[3],
    ]


def _tanks_cost(v):
    return (v.h1 - v.target1) ** 2 + (v.h2 - v.target2) ** 2 + 2e-4 * (v.pump1**2 + v.pump2**2)


TANKS = Plant(
    name="tanks",
    states={
        "h1": Variable(13, 0.1, 14.5),
        "h2": Variable(10, 0.1, 15),
        "h3": Variable(2, 0.1, 15),
        "h4": Variable(1.5, 0.1, 15),
    },
    inputs={"pump1": Variable(3, 0.1, 10), "pump2": Variable(3, 0.1, 10)},
    references={"target1": Wave(13.2, 1.55, 140), "target2": Wave(10, 1.5, 110)},
    rates=_tanks,
    cost=_tanks_cost,
    t_step=5,
    horizon=20,
    move_penalty=1e-2,
)


def _reactor(v, true):
    """A cooled stirred tank with A -> B -> C and 2A -> D, in mol/l, °C and hours.

    The true reactions speed up more with temperature, and the jacket fouls as it gets hot.
    """
    warmth = 1 / 403.15 - 1 / (v.temperature + 273.15)
    k = v.activity * ca.exp((11500 if true else 9760) * warmth) * (0.9 if true else 1)
    first, second, side = 40 * k * v.a, 40 * k * v.b, 5.5 * k * v.a**2
    heat = (-4.2 * first + 11 * second + 42 * side) / 2.8
    exchange = v.jacket - v.temperature
    if true:
        exchange *= 0.8 - 0.1 * ca.tanh((v.jacket - 130) / 8)
    return [
        v.feed * (v.supply - v.a) - first - side,
        -v.feed * v.b + first - second,
        v.feed * (125 - v.temperature) + heat + 31 * exchange,
        100 * v.heating - 87 * exchange,
    ]


def _reactor_cost(v):
    error = 100 * (v.b - v.target_b) ** 2 + 0.05 * (v.temperature - v.target_temperature) ** 2
    return error + 1e-5 * v.heating**2


REACTOR = Plant(
    name="reactor",
    states={
        "a": Variable(1.2, 0.1, 4),
        "b": Variable(0.85, 0.1, 2),
        "temperature": Variable(130, 100, 135, scale=100),
        "jacket": Variable(129, 90, 160, scale=100),
    },
    inputs={"feed": Variable(15, 3, 60, scale=10), "heating": Variable(0, -15, 10, scale=10)},
    references={"target_b": Wave(0.8, 0.14, 60), "target_temperature": Wave(131, 4.8, 80)},
    parameters={"activity": 1.0, "supply": 5.1},
    rates=_reactor,
    cost=_reactor_cost,
    t_step=0.005,
    horizon=20,
    move_penalty=0.05,
)


def _oven(v, true):
    """An oven and its wall, in °C and minutes, with draughts. The model lacks radiation."""
    loss = 0.2 * (v.air - v.wall) + 0.05 * (v.air - 20)
    if true:
        loss += 2.5e-10 * ((v.air + 273) ** 4 - 293**4)
    return [60 * v.power - loss, 0.08 * (v.air - v.wall) - 0.02 * (v.wall - 20)]


OVEN = Plant(
    name="oven",
    states={
        "air": Variable(180, 20, 210, scale=100, noise=0.5),
        "wall": Variable(150, scale=100, noise=0.1),
    },
    inputs={"power": Variable(0.4, 0, 1)},
    references={"target": Wave(188, 26, 100)},
    rates=_oven,
    cost=lambda v: 0.1 * (v.air - v.target) ** 2,
    t_step=0.5,
    horizon=10,
    move_penalty=1.0,
    discrete=True,
)


def _fermenter(v, true):
    """A continuous culture, in g/l and hours. In truth the sugar and the product slow growth."""
    growth = 0.5 * v.sugar / (1.2 + v.sugar)
    if true:
        growth = 0.65 * v.sugar / (1.2 + v.sugar + v.sugar**2 / 22) * (1 - v.product / 50)
    return [
        (growth - v.dilution) * v.cells,
        v.dilution * (v.feed - v.sugar) - 2.5 * growth * v.cells,
        (2.2 * growth + 0.2) * v.cells - v.dilution * v.product,
    ]


def _fermenter_cost(v):
    return 5 * (v.cells - v.target_cells) ** 2 + (v.sugar - v.target_sugar) ** 2


FERMENTER = Plant(
    name="fermenter",
    states={
        "cells": Variable(5, 0.5, 10, noise=0.005),
        "sugar": Variable(4, 0.1, 5.5, noise=0.02),
        "product": Variable(15, 0, 40, scale=10, noise=0.02),
    },
    inputs={
        "dilution": Variable(0.25, 0.05, 0.6, scale=0.1),
        "feed": Variable(17, 5, 35, scale=10),
    },
    references={"target_cells": Wave(5, 1, 130), "target_sugar": Wave(4, 1.8, 85)},
    rates=_fermenter,
    cost=_fermenter_cost,
    t_step=0.5,
    horizon=12,
    move_penalty=0.05,
    symbols="MX",
)
