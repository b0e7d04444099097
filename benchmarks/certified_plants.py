"""Three plants whose mismatch provably meets the assumptions of their certificates."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

import trig_mpc as tm
from trig_mpc._arrays import Array

with warnings.catch_warnings(action="ignore"):  # do-mpc lists the optional parts that it lacks
    import do_mpc

warnings.filterwarnings("ignore", r"\s*casadi: a numpy function", FutureWarning)

NAMES = ("p", "v", "u")
# The stated norm over the true one: users don't know it exactly.
CAUTION = 1.5


@dataclass(frozen=True)
class Rig:
    """p⁺ = p + dt·v and v⁺ = v + dt·(known + g) + noise, with the reference on the limit of p.

    g is the stand-in for `unknown` in the span of the basis, so its norm is known exactly.

    Attributes:
        limits: The largest |p|, |v| and |u|.
        forced: Weights to use for g instead, such as a worst case.
    """

    name: str
    known: Callable[..., Any]
    unknown: Callable[..., Any]
    inputs: tuple[str, ...]
    limits: tuple[float, float, float]
    noise: float
    n_logged: int
    n_features: int
    dt: float = 0.1
    horizon: int = 20
    forced: Any = None

    @cached_property
    def columns(self) -> list[int]:
        return [NAMES.index(name) for name in self.inputs]

    @cached_property
    def basis(self) -> tm.TrigBasis:
        reach = np.array(self.limits)[self.columns]
        return tm.TrigBasis.for_domain(
            np.column_stack([-reach, reach]), self.n_features, 1.5 * reach
        )

    @cached_property
    def stand_in(self) -> Array:
        points = np.random.default_rng(0).uniform(-1, 1, (4000, 3)) * self.limits
        model = tm.TrigRidge(basis=self.basis, gamma=1e-4, tube=None)
        return model.fit(points[:, self.columns], self.dt * self.unknown(*points.T)).weights

    @property
    def weights(self) -> Array:
        return self.stand_in if self.forced is None else self.forced

    @property
    def norm(self) -> float:
        """The bound that the controller is told."""
        return CAUTION * float(np.linalg.norm(self.stand_in / np.sqrt(self.basis.spectrum)))

    def worst(self, derivative: int, sign: float) -> "Rig":
        """The rig whose g spends the rest of the stated norm on the largest value (`derivative`
        0) or the largest curvature (2) that it can have at rest on the limit."""
        basis, root = self.basis, np.sqrt(self.basis.spectrum)
        features = basis(np.array([self.limits[0], 0.0, 0.0])[self.columns])
        push = sign * root * features * np.linalg.norm(basis.frequencies, axis=1) ** derivative
        usual = self.stand_in / root
        size = np.roots([push @ push, 2 * push @ usual, usual @ usual - self.norm**2]).max()
        return replace(self, forced=root * (usual + size * push))

    def step(self, x: Array, u: Any, rng: np.random.Generator) -> Array:
        """The true next state."""
        point = np.append(x, u)
        extra = self.basis(point[self.columns]) @ self.weights + self.noise * rng.normal()
        return x + np.array([self.dt * x[1], self.dt * self.known(*point) + extra])

    def log(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """States (T + 1, 2) and inputs (T, 1) while a PD controller chases random targets."""
        x, u, (reach, _, force) = [np.zeros(2)], [], self.limits
        for k in range(self.n_logged):
            if k % 15 == 0:
                target = rng.uniform(-reach, reach)
            drift = self.step(x[-1], 0.0, rng)[1] - x[-1][1]
            push = 8 * (target - x[-1][0]) - 4 * x[-1][1] - drift / self.dt
            u.append([np.clip(push + 0.3 * force * rng.normal(), -force, force)])
            x.append(self.step(x[-1], u[-1], rng))
        return np.array(x), np.array(u)

    def mpc(self, *, true: bool = False, reference: Callable[[float], float] | None = None) -> Any:
        """A silent do-mpc controller, on the wrong model or the true one."""
        model = do_mpc.model.Model("discrete")
        p, v = model.set_variable("_x", "p"), model.set_variable("_x", "v")
        u, target = model.set_variable("_u", "u"), model.set_variable("_tvp", "target")
        model.set_rhs("p", p + self.dt * v)
        extra = self._symbolic(ca.vertcat(p, v, u)[self.columns]) if true else 0
        model.set_rhs("v", v + self.dt * self.known(p, v, u) + extra)
        model.setup()
        mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = self.horizon, self.dt
        mpc.settings.supress_ipopt_output()
        mpc.set_objective(lterm=(p - target) ** 2 + 0.01 * v**2, mterm=(p - target) ** 2)
        mpc.set_rterm(u=1e-4)
        for name, limit in zip(NAMES, self.limits, strict=True):
            kind = "_u" if name == "u" else "_x"
            mpc.bounds["lower", kind, name], mpc.bounds["upper", kind, name] = -limit, limit
        template = mpc.get_tvp_template()

        def preview(t: Any) -> Any:
            value = reference(np.ravel(t)[0]) if reference else self.limits[0]
            template.master = ca.DM.ones(self.horizon + 1) * value
            return template

        mpc.set_tvp_fun(preview)
        mpc.setup()
        mpc.set_initial_guess()
        return mpc

    def controller(self, mpc: Any = None, **assumptions: Any) -> tm.LearningMPC:
        """The certified controller, with nothing learned."""
        tube = tm.Certified(**({"noise": self.noise, "norm": self.norm} | assumptions))
        learner = tm.TrigRidge(basis=self.basis, tube=tube)
        return tm.LearningMPC(mpc or self.mpc(), inputs=self.inputs, outputs=["v"], learner=learner)

    def cost(self, x: Array) -> float:
        """The mean of `lterm` over states (T, 2), for the reference on the limit."""
        return float(np.mean((x[:, 0] - self.limits[0]) ** 2 + 0.01 * x[:, 1] ** 2))

    def _symbolic(self, z: Any) -> Any:
        model = tm.TrigRidge(basis=self.basis, gamma=1e-14, tube=None)
        points = (np.random.default_rng(0).uniform(-2, 2, (2000, 3)) * self.limits)[:, self.columns]
        model.fit(points, self.basis(points) @ self.weights)
        return model.to_casadi()(z, model.parameters)


def _force(p: Any, v: Any, u: Any) -> Any:
    return u


def _hanging(p: Any, v: Any, u: Any) -> Any:
    return u - 4 * ca.sin(p)


def _upright(p: Any, v: Any, u: Any) -> Any:
    return u + 4 * ca.sin(p)


def _friction(p: Array, v: Array, u: Array) -> Array:
    return -0.8 * np.tanh(2 * v) - 0.3 * v * np.abs(v)


def _load(p: Array, v: Array, u: Array) -> Array:
    return -1.2 * np.sin(p) - 0.6 * np.tanh(1.5 * v) * (1 + 0.3 * np.cos(p))


def _weak_motor(p: Array, v: Array, u: Array) -> Array:
    return 1.0 * np.sin(p) - 0.4 * np.tanh(v) - 0.15 * u * np.cos(p)


CART = Rig("cart", _force, _friction, ("v",), (1.0, 2.0, 5.0), 0.01, 300, 32)
PENDULUM = Rig("pendulum", _hanging, _load, ("p", "v"), (0.8, 2.0, 8.0), 0.01, 300, 64)
INVERTED = Rig("inverted pendulum", _upright, _weak_motor, NAMES, (0.5, 2.0, 8.0), 0.01, 3000, 128)
RIGS = (CART, PENDULUM, INVERTED)
