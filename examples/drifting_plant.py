"""A valve that wears slowly, then clogs at once. The learner follows both.

`forgetting` suits the slow wear. The sudden change needs no setting: the model notices it, and
discounts its old data. Saves drifting_plant.png in the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np

import trig_mpc as tm

STEPS, CLOG = 4000, 2500
rng = np.random.default_rng(0)


def flow(opening, pressure, step):
    wear = 1 + 0.3 * step / STEPS
    passage = opening**1.5 if step < CLOG else 0.6 * np.tanh(2 * opening**1.5)
    return wear * passage * np.sqrt(pressure) + 0.01 * rng.normal()


domain = [(0, 1), (1, 4)]
models = {"defaults": tm.TrigRidge(domain), "forgetting": tm.TrigRidge(domain, forgetting=0.995)}
figure, axes = plt.subplots(2, figsize=(8, 5.5), sharex=True, sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    errors, radii, changes = np.zeros(STEPS), np.zeros(STEPS), []
    for k in range(STEPS):
        x = [0.5 + 0.45 * np.sin(0.11 * k), 2.5 + 1.4 * np.sin(0.037 * k)]
        y = flow(*x, k)
        errors[k], radii[k] = y - model.predict(x), model.radius(x)
        model.update(x, y)
        if model.last_update.change:
            changes.append(k)
    worn, clogged = (np.sqrt(np.mean(errors[end - 500 : end] ** 2)) for end in (CLOG, STEPS))
    print(f"{name:<11} RMSE {worn:.3f} worn, {clogged:.3f} clogged; changes noticed at {changes}")
    tm.plotting.plot_errors(errors, radii, name=f"flow, {name}", ax=ax)
print(f"The noise is 0.010, and the valve clogs at sample {CLOG}")

figure.savefig("drifting_plant.png", dpi=110)
print("Saved drifting_plant.png")
