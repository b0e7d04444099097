"""Two other ways to correct a wrong model in do-mpc: an offset estimate, and an exact GP.

Both add their correction to the wrong model's one-step map, stage by stage, and keep soft limits
on the next state, so that neither meets an infeasible problem.
"""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import casadi as ca
import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.spatial.distance import cdist

from trig_mpc._arrays import Array

from .plants import Plant, Variable
from .plants.plant import SOFT_PENALTY, do_mpc

DEVIATIONS = 1.645  # of the GP's one-step prediction, for a one-sided 5%
RETUNE_AT = (10, 20, 40, 80, 160, 320)
TUNING_ROWS = 160


class CorrectedMPC:
    """do-mpc on x⁺ = F(x, u) + offset + slope·(x, u), with margins for a deviation of x⁺."""

    def __init__(self, plant: Plant, *, sloped: bool) -> None:
        n_x, n_z = len(plant.states), len(plant.states) + len(plant.inputs)
        self.wrong_map = plant.one_step_map(true=False, substeps=2)
        model = do_mpc.model.Model("discrete")
        v = plant.variables(model)
        x, u = (
            ca.vertcat(*(getattr(v, n) for n in names)) for names in (plant.states, plant.inputs)
        )
        after = self.wrong_map(x, u) + model.set_variable("_tvp", "correction", n_x)
        deviation = model.set_variable("_tvp", "deviation", n_x)
        if sloped:
            after += model.set_variable("_tvp", "slope", (n_z, n_x)).T @ ca.vertcat(x, u)
        for name, value in zip(plant.states, after.nonzeros(), strict=True):
            model.set_rhs(name, value)
        limits = ca.vertcat(*plant.limits(v))
        reach = ca.fabs(ca.jacobian(limits, x)) @ deviation
        model.set_expression("limits", ca.substitute(limits, x, after) + DEVIATIONS * reach)
        model.setup()

        self.stages = np.zeros((plant.horizon + 1, model.n_tvp - len(plant.references)))
        self.offset, self.deviation, self.slope = np.split(self.stages, [n_x, 2 * n_x], axis=1)
        free = {name: Variable(s.start, scale=s.scale) for name, s in plant.states.items()}
        self.mpc = replace(plant, states=free, constraint=None).configure(model, extra=self.stages)
        self.mpc.set_nl_cons("limits", model.aux["limits"], 0, True, SOFT_PENALTY)
        self.mpc.setup()
        plant.start(self.mpc)
        self.previous: tuple[Array, Array] | None = None

    def make_step(self, x: Array) -> Array:
        """Learn from the last move, and solve."""
        if self.previous is not None:
            mismatch = x.ravel() - self.wrong_map(*self.previous).full().ravel()
            self.learn(np.concatenate(self.previous), mismatch)
        u = self.mpc.make_step(x)
        self.previous, self.solver_stats = (x.ravel(), u.ravel()), self.mpc.solver_stats
        return u

    def learn(self, z: Array, mismatch: Array) -> None:
        """Update the stages' corrections from the mismatch (n_x,) seen at z = (x, u)."""
        raise NotImplementedError


class OffsetFreeMPC(CorrectedMPC):
    """A filtered estimate of the one-step mismatch, held constant over the horizon."""

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant, sloped=False)
        self.gain = 0.5 if plant.noise.any() else 1.0
        self.deviation[:] = plant.noise  # it is told the noise, to back its limits off

    def learn(self, z: Array, mismatch: Array) -> None:
        self.offset += self.gain * (mismatch - self.offset)


class GaussianProcessMPC(CorrectedMPC):
    """One exact GP per state on all data so far, linearised along the last plan."""

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant, sloped=True)
        self.processes = {}
        self.Z, self.Y = [], []
        self.next_nodes = np.hstack([
            np.reshape(self.mpc.opt_x.f["_x", 1:, 0, -1], (plant.horizon, -1)),
            np.reshape(self.mpc.opt_x.f["_u", :, 0], (plant.horizon, -1))[
                np.minimum(np.arange(plant.horizon) + 1, plant.horizon - 1)
            ],
        ])  # fmt: skip

    def learn(self, z: Array, mismatch: Array) -> None:
        self.Z.append(z)
        self.Y.append(mismatch)
        if len(self.Z) in RETUNE_AT:
            Z, Y = np.array(self.Z), np.array(self.Y)
            self.processes = {i: ExactGP(Z, y) for i, y in enumerate(Y.T) if y.std() > 1e-9}
        elif self.processes:
            for i, process in self.processes.items():
                process.append(z, mismatch[i])
        else:
            self.offset[:] = mismatch
        plan = self.mpc.opt_x_num_unscaled.master.full().ravel()[self.next_nodes]
        for i, process in self.processes.items():
            mean, slope, self.deviation[:-1, i] = process.predict(plan)
            self.offset[:-1, i] = mean - (slope * plan).sum(axis=1)
            self.slope[:-1, i * len(z) : (i + 1) * len(z)] = slope


class ExactGP:
    """An RBF plus affine kernel, tuned by scikit-learn; a new row extends its Cholesky factor."""

    def __init__(self, Z: Array, y: Array) -> None:
        self.centre, self.width, self.unit = Z.mean(axis=0), Z.std(axis=0) + 1e-9, y.std()
        self.Z, self.y = (Z - self.centre) / self.width, y / self.unit
        rows = np.unique(np.linspace(0, len(y) - 1, TUNING_ROWS).astype(int))
        self.prior = _tuned_prior(self.Z[rows], self.y[rows])
        self.factor = np.linalg.cholesky(
            self._kernel(self.Z)[0] + self.prior.noise * np.eye(len(y))
        )

    def append(self, z: Array, y: float) -> None:
        """Condition on one more sample."""
        z = (z[None] - self.centre) / self.width
        row = solve_triangular(self.factor, self._kernel(z)[0][0], lower=True, check_finite=False)
        self.factor = np.pad(self.factor, (0, 1))
        self.factor[-1] = [*row, np.sqrt(self._variance(z, row[:, None])[0])]
        self.Z, self.y = np.vstack([self.Z, z]), np.append(self.y, y / self.unit)

    def predict(self, Z: Array) -> tuple[Array, Array, Array]:
        """The mean (n,), its gradient (n, d), and the deviation of a measurement (n,)."""
        Z, prior = (Z - self.centre) / self.width, self.prior
        weights = cho_solve((self.factor.T, False), self.y, check_finite=False)
        kernel, bumps = self._kernel(Z)
        slope = ((bumps * weights) @ self.Z - (bumps @ weights)[:, None] * Z) / prior.lengths**2
        slope += prior.linear * weights @ self.Z
        explained = solve_triangular(self.factor, kernel.T, lower=True, check_finite=False)
        deviation = np.sqrt(self._variance(Z, explained))
        return self.unit * kernel @ weights, self.unit * slope / self.width, self.unit * deviation

    def _kernel(self, Z: Array) -> tuple[Array, Array]:
        distances = cdist(Z / self.prior.lengths, self.Z / self.prior.lengths, "sqeuclidean")
        bumps = self.prior.smooth * np.exp(-distances / 2)
        return bumps + self.prior.linear * (1 + Z @ self.Z.T), bumps

    def _variance(self, Z: Array, explained: Array) -> Array:
        total = self.prior.smooth + self.prior.linear * (1 + (Z**2).sum(axis=1))
        return np.maximum(total - (explained**2).sum(axis=0), 0) + self.prior.noise


def _tuned_prior(Z: Array, y: Array) -> SimpleNamespace:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    smooth = kernels.ConstantKernel(1, (1e-4, 1e2)) * kernels.RBF([3] * Z.shape[1], (0.3, 1e3))
    linear = kernels.ConstantKernel(1, (1e-4, 1e2)) * kernels.DotProduct(1, "fixed")
    with warnings.catch_warnings(action="ignore"):  # idle inputs end at their bound
        process = GaussianProcessRegressor(smooth + linear + kernels.WhiteKernel(1e-2, (1e-5, 2)))
        kernel = process.fit(Z, y).kernel_
    return SimpleNamespace(
        smooth=kernel.k1.k1.k1.constant_value,
        lengths=kernel.k1.k1.k2.length_scale,
        linear=kernel.k1.k2.k1.constant_value,
        noise=kernel.k2.noise_level,
    )
