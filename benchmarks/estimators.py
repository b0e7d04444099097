"""What a controller sees of a plant whose sensors are noisy: raw readings, an EKF or an MHE."""

import casadi as ca
import numpy as np

from trig_mpc._arrays import Array

from .plants import Plant
from .plants.plant import do_mpc

# Each estimator takes the process noise to be this share of the sensors', which smooths readings
# about threefold, and passes as much of a wrong model's error on to the estimate.
PROCESS_SHARE = 0.5
MHE_HORIZON = 5


class Readings:
    """The noisy readings as they are. `sensor` (n_x,) is the noise's standard deviation."""

    def __init__(self, plant: Plant, sensor: Array) -> None:
        self.plant, self.sensor = plant, sensor

    def __call__(self, reading: Array, u: Array) -> Array:
        return reading


class Ekf(Readings):
    """An extended Kalman filter on the wrong model."""

    def __init__(self, plant: Plant, sensor: Array) -> None:
        super().__init__(plant, sensor)
        step = plant.one_step_map(true=False, substeps=3)
        x, u = step.sx_in()
        self._step = ca.Function("step", [x, u], [step(x, u), ca.jacobian(step(x, u), x)])
        self._x, self._covariance = plant.x0, np.diag(sensor**2)

    def __call__(self, reading: Array, u: Array) -> Array:
        x, slope = (value.full() for value in self._step(self._x, u))
        prior = slope @ self._covariance @ slope.T + np.diag((PROCESS_SHARE * self.sensor) ** 2)
        gain = np.linalg.solve(prior + np.diag(self.sensor**2), prior).T
        self._x, self._covariance = x[:, 0] + gain @ (reading - x[:, 0]), prior - gain @ prior
        return self._x


class Mhe(Readings):
    """do-mpc's moving-horizon estimator on the wrong model."""

    def __init__(self, plant: Plant, sensor: Array) -> None:
        super().__init__(plant, sensor)
        model = do_mpc.model.Model("discrete")
        x = model.set_variable("_x", "x", (len(plant.states), 1))
        u = model.set_variable("_u", "u", (len(plant.inputs), 1))
        model.set_rhs("x", plant.one_step_map(true=False, substeps=3)(x, u), process_noise=True)
        model.set_meas("reading", x)
        model.set_meas("input", u, meas_noise=False)
        model.setup()
        self._mhe = mhe = do_mpc.estimator.MHE(model)
        mhe.settings.n_horizon, mhe.settings.t_step = MHE_HORIZON, plant.t_step
        mhe.settings.meas_from_data = True
        mhe.settings.supress_ipopt_output()
        weight = np.diag(sensor**-2.0)
        mhe.set_default_objective(weight, weight, P_w=weight / PROCESS_SHARE**2)
        # A root of a level must stay real, so the estimate keeps a positive lower limit.
        mhe.bounds["lower", "_x", "x"] = [
            state.low if state.low > 0 else -np.inf for state in plant.states.values()
        ]
        mhe.setup()
        mhe.x0 = plant.x0
        mhe.set_initial_guess()

    def __call__(self, reading: Array, u: Array) -> Array:
        return self._mhe.make_step(np.append(reading, u)[:, None]).ravel()
