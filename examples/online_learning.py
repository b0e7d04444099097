"""The learner alone, in a simulation loop: it finds a drive's friction while the drive runs.

Needs neither do-mpc nor CasADi. Saves online_learning.png in the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np

import trig_mpc as tm

T_STEP, STEPS = 0.02, 1500
rng = np.random.default_rng(0)


def friction(speed):
    """Unknown to the controller: dry friction, a hump at low speed, and a viscous part."""
    return (0.5 + 0.6 * np.exp(-(speed**2))) * np.tanh(3 * speed) + 0.15 * speed


model = tm.TrigRidge(domain=[(-4, 4)])
speed, errors, radii = 0.0, [], []
for t in T_STEP * np.arange(STEPS):
    wanted, wanted_rate = 3 * np.sin(t), 3 * np.cos(t)
    expected = model.predict(speed)
    torque = wanted_rate + 2 * (wanted - speed) + expected  # cancel what has been learned
    following = speed + T_STEP * (torque - friction(speed) + 0.05 * rng.normal())

    measured = torque - (following - speed) / T_STEP
    errors.append(measured - expected)
    radii.append(model.radius(speed))
    model.update(speed, measured)
    speed = following

visited = np.linspace(-3, 3, 200)
print(model)
print(
    f"largest error of the friction  {np.abs(model.predict(visited) - friction(visited)).max():.3f}"
)
print(f"measurements inside the radius {np.mean(np.abs(errors) <= radii):.1%}")

figure, axes = plt.subplots(3, figsize=(7, 8), layout="constrained")
tm.plotting.plot_function(model, names=["speed", "friction"], ax=axes[0])
tm.plotting.plot_errors(errors, radii, name="friction", ax=axes[1])
tm.plotting.plot_tradeoff(model, names=["speed", "friction"], ax=axes[2])
figure.savefig("online_learning.png", dpi=110)
print("Saved online_learning.png")
