"""A benchmark plant: its true and wrong equations, and the do-mpc controllers built on them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np

from trig_mpc._arrays import Array

with warnings.catch_warnings(action="ignore"):  # do-mpc lists the optional parts that it lacks
    import do_mpc

# do-mpc's own setup() sets off this notice of CasADi's.
warnings.filterwarnings("ignore", r"\s*casadi: a numpy function", FutureWarning)

RUNGE_KUTTA_STEPS = 10
SOFT_PENALTY = 1e3


@dataclass(frozen=True)
class Variable:
    """A state or an input. `scale` is do-mpc's scaling; `noise` is added to a state each step."""

    start: float
    low: float = -np.inf
    high: float = np.inf
    scale: float = 1.0
    noise: float = 0.0


@dataclass(frozen=True)
class Wave:
    """A reference that never repeats: two sines, the slower of `period` steps, with flat peaks."""

    mean: float
    swing: float
    period: float

    def __call__(self, step: Array, shift: int = 0) -> Array:
        angle = 2 * np.pi * (step + shift) / self.period
        return self.mean + self.swing * np.tanh(1.5 * np.sin(angle) + 0.5 * np.sin(np.e * angle))


@dataclass(frozen=True, kw_only=True)
class Plant:
    """A plant and its control problem. Each function takes the variables as attributes of `v`.

    Attributes:
        rates: `rates(v, true)` lists the states' derivatives, in the true or the wrong model.
        discrete: whether the plant is the Euler map of `rates`, as a discrete do-mpc model.
        constraint: an expression that must stay at or below zero, as a soft `nl_cons`.
        move_penalty: do-mpc's `rterm`, for every scaled input.
        shift: how many steps the references are advanced.
    """

    name: str
    states: Mapping[str, Variable]
    inputs: Mapping[str, Variable]
    references: Mapping[str, Wave]
    rates: Callable[[Any, bool], Sequence[Any]]
    cost: Callable[[Any], Any]
    t_step: float
    horizon: int
    move_penalty: float
    parameters: Mapping[str, float] = field(default_factory=dict)
    constraint: Callable[[Any], Any] | None = None
    discrete: bool = False
    symbols: str = "SX"
    shift: int = 0

    @property
    def x0(self) -> Array:
        """The first state, (n_x,)."""
        return np.array([state.start for state in self.states.values()], dtype=float)

    @property
    def noise(self) -> Array:
        """The standard deviation of each state's process noise, (n_x,)."""
        return np.array([state.noise for state in self.states.values()])

    @property
    def input_bounds(self) -> Array:
        """The inputs' lower and upper bounds, (2, n_u)."""
        return np.array([(u.low, u.high) for u in self.inputs.values()], dtype=float).T

    def reference(self, steps: Array) -> Array:
        """The references at `steps` (T,), as (T, n_references)."""
        return np.column_stack([wave(steps, self.shift) for wave in self.references.values()])

    def step(self, x: Array, u: Array) -> Array:
        """The true next state without noise: (n_x,) for one x, (T, n_x) for rows of x and u."""
        return self._true_map(x.T, u.T).full().T.reshape(x.shape)

    def stage_costs(self, x: Array, u: Array) -> Array:
        """`lterm` along a run, (T,), from x (T, n_x) and u (T, n_u)."""
        columns = [*x.T, *u.T, *self.reference(np.arange(len(x))).T]
        names = [*self.states, *self.inputs, *self.references]
        return self.cost(SimpleNamespace(**dict(zip(names, columns, strict=True))))

    def limits(self, v: Any) -> list[Any]:
        """The states' bounds and the constraint, as expressions that must not exceed zero."""
        states = [(getattr(v, name), state) for name, state in self.states.items()]
        rows = [value - state.high for value, state in states if np.isfinite(state.high)]
        rows += [state.low - value for value, state in states if np.isfinite(state.low)]
        return [*rows, self.constraint(v)] if self.constraint else rows

    def excess(self, x: Array) -> Array:
        """How far the states x (T, n_x) lie beyond each limit, (T, n_limits); negative inside."""
        v = SimpleNamespace(**dict(zip(self.states, x.T, strict=True)))
        return np.column_stack([np.array(row).ravel() for row in self.limits(v)])

    def one_step_map(self, *, true: bool, substeps: int = RUNGE_KUTTA_STEPS) -> ca.Function:
        """The function (x, u) -> next x of the true or the wrong model."""
        x, u = ca.SX.sym("x", len(self.states)), ca.SX.sym("u", len(self.inputs))
        v = dict(zip([*self.states, *self.inputs], [*x.nonzeros(), *u.nonzeros()], strict=True))
        rates = ca.vertcat(*self.rates(SimpleNamespace(**v, **self.parameters), true))
        if self.discrete:
            return ca.Function("step", [x, u], [x + self.t_step * rates])
        f, h, y = ca.Function("rates", [x, u], [rates]), self.t_step / substeps, x
        for _ in range(substeps):
            k1 = f(y, u)
            k2 = f(y + h / 2 * k1, u)
            k3 = f(y + h / 2 * k2, u)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(y + h * k3, u))
        return ca.Function("step", [x, u], [y])

    @cached_property
    def _true_map(self) -> ca.Function:
        return self.one_step_map(true=True)

    def variables(self, model: do_mpc.model.Model) -> SimpleNamespace:
        """Declare the plant's variables in `model`, and return them by name."""
        kinds = {
            "_x": self.states,
            "_u": self.inputs,
            "_tvp": self.references,
            "_p": self.parameters,
        }
        return SimpleNamespace(
            **{name: model.set_variable(kind, name) for kind in kinds for name in kinds[kind]}
        )

    def model(self, *, true: bool = False) -> do_mpc.model.Model:
        """The true or the wrong do-mpc model, set up."""
        model = do_mpc.model.Model("discrete" if self.discrete else "continuous", self.symbols)
        v = self.variables(model)
        for name, rate in zip(self.states, self.rates(v, true), strict=True):
            model.set_rhs(name, getattr(v, name) + self.t_step * rate if self.discrete else rate)
        model.setup()
        return model

    def mpc(self, *, true: bool = False, back_off: float = 0.0) -> do_mpc.controller.MPC:
        """A fresh, silent controller with its initial guess, on the true or the wrong model.

        `back_off` moves each state's limits inward by that many deviations of its noise.
        """
        mpc = self.configure(self.model(true=true), back_off)
        mpc.setup()
        return self.start(mpc)

    def configure(
        self, model: do_mpc.model.Model, back_off: float = 0.0, extra: Array | None = None
    ) -> do_mpc.controller.MPC:
        """The plant's control problem on `model`, short of `setup()`.

        `extra` (N + 1, n) is read at every step for the `_tvp` that follow the references.
        """
        mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = self.horizon, self.t_step
        mpc.settings.supress_ipopt_output()
        groups = model.x, model.u, model.tvp
        v = SimpleNamespace(**{name: group[name] for group in groups for name in group.keys()})  # noqa: SIM118
        resting = {name: u.start for name, u in self.inputs.items()}
        terminal = self.cost(SimpleNamespace(**(vars(v) | resting)))
        mpc.set_objective(lterm=self.cost(v), mterm=terminal)
        mpc.set_rterm(**dict.fromkeys(self.inputs, self.move_penalty))
        for kind, variables in ("_x", self.states), ("_u", self.inputs):
            for name, variable in variables.items():
                mpc.bounds["lower", kind, name] = variable.low + back_off * variable.noise
                mpc.bounds["upper", kind, name] = variable.high - back_off * variable.noise
                mpc.scaling[kind, name] = variable.scale
        if self.constraint:
            limit = self.constraint(v)
            mpc.set_nl_cons("limit", limit, 0, soft_constraint=True, penalty_term_cons=SOFT_PENALTY)
        if self.parameters:
            mpc.set_uncertainty_values(**{name: [p] for name, p in self.parameters.items()})
        mpc.set_tvp_fun(self._preview(mpc.get_tvp_template(), extra))
        return mpc

    def start(self, mpc: do_mpc.controller.MPC) -> do_mpc.controller.MPC:
        """Give `mpc` the plant's start as its initial guess."""
        mpc.x0 = self.x0
        mpc.u0 = np.array([u.start for u in self.inputs.values()], dtype=float)
        mpc.set_initial_guess()
        return mpc

    def _preview(self, template: Any, extra: Array | None) -> Callable[[Any], Any]:
        """A `tvp_fun` that fills the template in one assignment: indexing it costs milliseconds."""
        stages = np.arange(self.horizon + 1)

        def tvp_fun(t_now: Any) -> Any:
            now = np.rint(np.ravel(t_now)[0] / self.t_step)
            values = self.reference(now + stages)
            values = values if extra is None else np.hstack([values, extra])
            template.master = ca.DM(values.ravel().tolist())
            return template

        return tvp_fun
