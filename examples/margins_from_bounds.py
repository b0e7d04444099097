"""Certified margins for a controller of your own: how much data before a swing is safe?

A pendulum with unknown friction is to swing to 0.9 rad, with a stop at 1 rad. A simulator of the
worst friction gives the assumptions, logged data narrow the radius, and `tighten` turns it into
margins. Saves margins_from_bounds.png in the current folder.
"""

import numpy as np

import trig_mpc as tm

T_STEP, NOISE, STOP, TORQUE = 0.1, 0.01, 1.0, 6.0
rng = np.random.default_rng(0)


def known_step(x, u):
    return [x[0] + T_STEP * x[1], x[1] + T_STEP * (u[0] - 4 * x[0])]


def friction(speeds, dry=0.6, viscous=0.3):
    """The change of speed in one step that the known model lacks, for speeds (n, 1)."""
    return -T_STEP * (dry * np.tanh(2 * speeds[:, 0]) + viscous * speeds[:, 0])


def swing(model):
    """Your own planner: a smooth path, and the torques that follow it by the learned model."""
    angle = 0.45 * (1 - np.cos(np.pi * np.minimum(np.arange(22) / 16, 1)))
    speed = np.diff(angle) / T_STEP
    torque = (np.diff(speed) - model.predict(speed[:-1, None])) / T_STEP + 4 * angle[:-2]
    return np.column_stack([angle[:-1], speed]), torque[:, None]


basis = tm.TrigBasis.for_domain([(-2, 2)], n_features=24)
extremes = [lambda v, d=dry, c=viscous: friction(v, d, c) for dry in (0, 1) for viscous in (0, 0.5)]
tube = tm.Certified.from_simulator(basis, extremes, noise=NOISE, delta=0.01)
model = tm.TrigRidge(basis=basis, tube=tube)

for n_samples in (10, 100, 1000):
    speeds = rng.uniform(-2, 2, (n_samples - model.n_samples, 1))
    model.update(speeds, friction(speeds) + NOISE * rng.normal(size=len(speeds)))
    limits = tm.tighten(
        model, *swing(model), dynamics=known_step, inputs=[1], outputs=[1], gains=[[-8, -5]],
        x_upper=[STOP, np.inf], u_lower=-TORQUE, u_upper=TORQUE,
    )  # fmt: skip
    if limits.certified:
        print(f"{n_samples:>4} samples: certified, margin {limits.tube.x[:, 0].max():.3f} rad")
    else:
        print(f"{n_samples:>4} samples: not certified, since {limits.reason}")

print(f"\n{limits.margins}")
tm.plotting.plot_margins(limits.margins)[0].figure.savefig("margins_from_bounds.png", dpi=110)
print("Saved margins_from_bounds.png")
