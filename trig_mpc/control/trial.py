"""One run of `validate`: a closed loop, judged by the controller's own limits and cost."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from do_mpc.controller import MPC
from do_mpc.simulator import Simulator

from .._arrays import Array, as_floats, require_finite
from ..tubes.margins import Margins
from .arguments import vector
from .problem import flat
from .variables import labels

# do-mpc keeps the owner of `mpc.bounds[...]` and `mpc.scaling[...]` on the class, so one thread's
# bounds can land in another's controller. Users may set them at any point of a run.
_ONE_RUN_AT_A_TIME = RLock()
# Controllers and simulators carry clocks and warm starts, which would tie a run to the one before.
_USED: WeakSet[Any] = WeakSet()


class TrialResult(NamedTuple):
    """One run's row of each of `Validation`'s arrays."""

    names: tuple[str, ...]
    violations: Array
    broken_steps: int
    excess: Array
    cost: float
    certified_steps: int


@dataclass(frozen=True)
class Trial:
    """The arguments of `validate` that a run needs. It is what travels to the workers."""

    make_controller: Callable[[np.random.Generator], Any]
    make_simulator: Callable[[np.random.Generator], Any]
    x0: Any
    steps: int
    noise: Any
    sensor_noise: Any
    seed: int
    tolerance: float

    def run(self, number: int) -> TrialResult:
        """Run `number`, which depends on no other."""
        try:
            with _ONE_RUN_AT_A_TIME:
                return self._run(np.random.default_rng([self.seed, number]).spawn(5))
        except Exception as error:
            error.add_note(f"This happened in run {number} of validate, with seed {self.seed}.")
            raise

    def _run(self, streams: list[np.random.Generator]) -> TrialResult:
        # Separate streams give two controllers the same plants and noise, whatever they draw.
        controller, simulator = self.make_controller(streams[0]), self.make_simulator(streams[1])
        mpc = getattr(controller, "mpc", controller)
        _check_kinds(mpc, simulator)
        _take_fresh(make_controller=controller, make_simulator=simulator)
        states = labels(mpc.model.x)
        x = vector(self.x0(streams[2]) if callable(self.x0) else self.x0, "x0", states)
        require_finite(x, "x0")
        shape = self.steps, len(states)
        noise = _deviations(self.noise, "noise", states) * streams[3].normal(size=shape)
        sensor = _deviations(self.sensor_noise, "sensor_noise", states) * streams[4].normal(
            size=shape
        )
        controller.x0 = x
        controller.set_initial_guess()

        rows, following, certified = [], [], 0
        for step in range(self.steps):
            t = flat(controller.t0)
            given = _first(mpc.tvp_fun, t, mpc.model.n_tvp), _first(mpc.p_fun, t, mpc.model.n_p)
            u = flat(controller.make_step((x + sensor[step])[:, None]))
            certified += controller is not mpc and controller.last.certified
            after, z = _advance(simulator, x, u)
            rows.append((x, u, z if mpc.model.n_z else np.zeros(0), *given))
            x = vector(after, "the simulator's next state", states) + noise[step]
            if not np.abs(x).max() < 1e50:
                rows.pop()
                break
            following.append(x)
        return self._judge(mpc, rows, following, certified)

    def _judge(
        self, mpc: Any, rows: list[tuple], following: list[Array], certified: int
    ) -> TrialResult:
        """A step breaks a limit by its input, its `nl_cons` or the state that it leads to. After a
        blow-up, every step breaks every limit."""
        names = [
            name
            for part in (mpc.model.x, mpc.model.u, mpc.model.z, mpc._nl_cons)
            for name in labels(part)
        ]
        lower = np.concatenate(
            [flat(b) for b in (mpc._x_lb, mpc._u_lb, mpc._z_lb, mpc._nl_cons_lb)]
        )
        upper = np.concatenate(
            [flat(b) for b in (mpc._x_ub, mpc._u_ub, mpc._z_ub, mpc._nl_cons_ub)]
        )
        values, cost = np.full((self.steps, len(names)), np.nan), np.inf
        for step, (row, x) in enumerate(zip(rows, following, strict=True)):
            constraints = flat(mpc._nl_cons_fun(*row, np.zeros(mpc.n_eps)))
            values[step] = np.concatenate([x, row[1], row[2], constraints])
        if len(rows) == self.steps:
            cost = sum(float(mpc.lterm_fun(*row)) for row in rows)
        lower, upper = (np.broadcast_to(limit, values.shape) for limit in (lower, upper))
        margins = Margins.of(names, values, np.zeros(values.shape), lower, upper)
        excess = np.where(np.isnan(margins.slack), np.inf, -margins.slack)
        broken = excess > self.tolerance
        counts = broken.sum(axis=0), int(broken.any(axis=1).sum())
        return TrialResult(margins.names, *counts, excess.max(axis=0), cost, certified)


def _advance(simulator: Any, x: Array, u: Array) -> tuple[Any, Any]:
    if callable(simulator):
        return simulator(x.copy(), u.copy()), None
    simulator.x0 = x
    simulator.make_step(u[:, None])
    return flat(simulator.x0), flat(simulator.z0)


def _first(function: Any, t: Array, size: int) -> Array:
    """The present stage's time-varying parameters, or the first scenario's parameters."""
    return flat(function(t))[:size] if size else np.zeros(0)


def _check_kinds(mpc: Any, simulator: Any) -> None:
    if not isinstance(mpc, MPC) or not mpc.flags["setup"]:
        raise TypeError(
            "make_controller must return a LearningMPC, or a do-mpc MPC after setup(); "
            f"it gave a {type(mpc).__name__}"
        )
    if not hasattr(simulator, "make_step") and (mpc.model.n_z or not callable(simulator)):
        raise TypeError(
            "make_simulator must return a do-mpc Simulator or, for a model without algebraic "
            f"states, a function (x, u) -> next x; it gave a {type(simulator).__name__}"
        )
    if isinstance(simulator, Simulator) and simulator.model.model_type == "continuous":
        steps = simulator.settings.t_step, mpc.settings.t_step
        if not np.isclose(*steps, atol=0):
            raise ValueError(
                f"make_simulator gave a t_step of {steps[0]:g}, but the controller's is "
                f"{steps[1]:g}; make them equal"
            )


def _take_fresh(**made: Any) -> None:
    for name, thing in made.items():
        if hasattr(thing, "make_step"):
            if thing in _USED:
                raise ValueError(
                    f"{name} returned an object that an earlier run has used, so the runs wouldn't "
                    "be independent; build a new one in each call, or return a copy.deepcopy"
                )
            _USED.add(thing)


def _deviations(value: Any, name: str, states: tuple[str, ...]) -> Array:
    sizes = as_floats(value, name).ravel()
    if len(sizes) not in (1, len(states)) or not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise ValueError(
            f"{name} must be a standard deviation of at least 0, or one for each of "
            f"{', '.join(states)}; got {value!r}"
        )
    return sizes
