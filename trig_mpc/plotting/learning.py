"""What a model has learned, how its errors behave, and how γ trades bias for variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arrays import Array, as_floats
from ..control.variables import labels
from ..model.ridge import TrigRidge
from ._common import LIMIT, MAIN, QUIET, SECOND, axes_or_new, legend, position, recorded_steps, text

_POINTS = 300


def plot_function(
    model: TrigRidge | Any,
    input: int | str = 0,
    output: int | str = 0,
    *,
    at: Any = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The learned function along one input, with its radius and its stored data.

    With several inputs this is a slice, and each sample is moved onto it by the model: a dot's
    distance from the curve is that sample's residual.

    Args:
        model: A `TrigRidge`, or a `LearningMPC` for its learner.
        input: The input that varies, by name or index.
        output: The output, by name or index.
        at: (d,) where the other inputs are held. By default at their medians.
        names: Of the inputs, then the outputs, for a model that has none.
        ax: Where to draw.
    """
    what = "model error of " if hasattr(model, "history") else ""
    model, inputs, outputs = _named(model, names)
    i, j = position(input, inputs, "input"), position(output, outputs, "output")
    X, y = _samples(model, j)
    held = np.median(X, axis=0) if at is None else as_floats(at, "at").ravel()
    if held.shape != X.shape[1:]:
        raise ValueError(f"at holds {held.size} values; give one for each of {', '.join(inputs)}")

    def along(values: Array) -> Array:
        return np.where(np.arange(len(held)) == i, values[:, None], held)

    def predict(points: Array) -> Array:
        return model.predict(points).reshape(len(points), -1)[:, j]

    pad = 0.1 * (np.ptp(X[:, i]) or 1.0)
    grid = np.linspace(X[:, i].min() - pad, X[:, i].max() + pad, _POINTS)
    curve, moved, ax = (
        predict(along(grid)),
        y - predict(X) + predict(along(X[:, i])),
        axes_or_new(ax),
    )
    ax.plot(X[:, i], moved, ".", color=QUIET, markersize=3, alpha=0.6, label="data")
    ax.plot(grid, curve, color=MAIN, label="prediction")
    if model.tube is not None:
        radius = model.radius(along(grid)).reshape(_POINTS, -1)[:, j]
        style: dict[str, Any] = {"color": MAIN, "alpha": 0.2, "linewidth": 0}
        ax.fill_between(grid, curve - radius, curve + radius, label="radius", **style)
    others = [f"{name} = {held[k]:.3g}" for k, name in enumerate(inputs) if k != i]
    where = f"   (at {', '.join(others[:4])}{', …' * (len(others) > 4)})" if others else ""
    ax.set(xlabel=text(inputs[i] + where), ylabel=text(what + outputs[j]))
    legend(ax)
    return ax


def plot_errors(
    errors: Any,
    radius: Any = None,
    *,
    t: Any = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The size of each one-step error beside its radius, over time, with the misses marked.

    Args:
        errors: (T,) each measurement less its prediction, or a `LearningMPC` for its own.
        radius: (T,) each radius, from before the measurement. A controller brings its own.
        t: (T,) the times. By default the samples' numbers, or the controller's clock.
        name: What is predicted. For a controller, a state: by default its first learned one.
        ax: Where to draw.
    """
    if hasattr(errors, "history"):
        name = errors.output_names[0] if name is None else name
        t, errors, radius = _one_step_errors(errors, name)
    sizes, clock = np.abs(as_floats(errors, "errors")).ravel(), "sample" if t is None else "time"
    radius = as_floats(radius, "radius").ravel()
    t = np.arange(sizes.size) if t is None else np.ravel(t)
    if not sizes.size == radius.size == t.size > 0:
        raise ValueError(
            f"errors, radius and t hold {sizes.size}, {radius.size} and {t.size} values; "
            "give one of each for every sample, for one output"
        )
    missed, ax = sizes > radius, axes_or_new(ax)
    ax.plot(t[~missed], sizes[~missed], ".", color=QUIET, markersize=3, label="error")
    if np.isfinite(radius).any():
        label = f"outside ({missed.mean():.1%})"
        ax.plot(t[missed], sizes[missed], "x", color=LIMIT, markersize=4, label=label)
        ax.plot(t, radius, color=MAIN, label="radius")
    if (sizes > 0).any():
        ax.set_yscale("log", nonpositive="mask")
        # Errors that are near zero by chance would take most of the height.
        ax.set_ylim(bottom=radius[radius > 0].min(initial=np.quantile(sizes[sizes > 0], 0.05)) / 3)
    ax.set(xlabel=clock, ylabel="|error|" if name is None else text(f"|error| of {name}"))
    legend(ax)
    return ax


def plot_tradeoff(
    model: TrigRidge | Any,
    output: int | str = 0,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Squared bias and variance at the stored samples over γ, with the model's own γ marked.

    Both are estimates that take the model's fit for the true function, and its residuals for
    noise. The curves are rough where the data are few.

    Args:
        model: A `TrigRidge`, or a `LearningMPC` for its learner.
        output: The output, by name or index.
        names: Of the inputs, then the outputs, for a model that has none.
        ax: Where to draw.
    """
    model, _, outputs = _named(model, names)
    j = position(output, outputs, "output")
    X, y = _samples(model, j)
    assert model.basis is not None and model.spectrum is not None and model.estimator is not None
    spectrum, gamma = (
        model.spectrum.reshape(model.basis.n_features, -1)[:, j],
        np.ravel(model.gamma)[j],
    )
    fitted, n_samples = model.predict(X).reshape(len(X), -1)[:, j], model.n_effective
    modes, singular, _ = np.linalg.svd(
        model.basis(X) * np.sqrt(spectrum / len(X)), full_matrices=False
    )
    energies = ((fitted - model.estimator.offsets[j]) @ modes) ** 2 / len(X)

    gammas = gamma * np.logspace(-4, 4, 2 * _POINTS + 1)
    kept = singular**2 / (singular**2 + gammas[:, None])
    noise = np.mean((y - fitted) ** 2) / max(1 - kept[_POINTS].sum() / n_samples, 1 / n_samples)
    bias, variance = (1 - kept) ** 2 @ energies, noise * (kept**2).sum(axis=1) / n_samples
    if not (bias + variance).all():
        raise ValueError(f"{outputs[j]} is constant, so γ has no bias or variance to trade")
    ax = axes_or_new(ax)
    ax.loglog(gammas, bias, color=SECOND, label="bias²")
    ax.loglog(gammas, variance, color=QUIET, label="variance")
    ax.loglog(gammas, bias + variance, color=MAIN, label="sum")
    ax.axvline(gamma, color=LIMIT, linestyle="--", linewidth=1, label=f"γ in use, {gamma:.2g}")
    ax.set_ylim(bottom=(bias + variance).min() / 100)
    ax.set(xlabel="γ", ylabel=text(f"MSE of {outputs[j]}"))
    legend(ax)
    return ax


def _named(source: Any, names: Sequence[str] | None) -> tuple[TrigRidge, list[str], list[str]]:
    model = getattr(source, "learner", source)
    if not isinstance(model, TrigRidge):
        raise TypeError(f"model must be a TrigRidge or a LearningMPC, not {type(source).__name__}")
    if not model.n_samples:
        raise ValueError("model has no data to plot; call fit or update first")
    d, m = model.n_inputs or 1, model.n_outputs or 1
    if names is None:
        inputs = source.input_names or [f"x[{i}]" if d > 1 else "x" for i in range(d)]
        names = [*inputs, *(source.output_names or [f"y[{j}]" if m > 1 else "y" for j in range(m)])]
    if isinstance(names, str) or len(names) != d + m:
        raise ValueError(f"names must list the {d} inputs, then the {m} outputs; got {names!r}")
    return model, list(map(str, names[:d])), list(map(str, names[d:]))


def _samples(model: TrigRidge, output: int) -> tuple[Array, Array]:
    X, y = model.samples
    return X, y.reshape(len(X), -1)[:, output]


def _one_step_errors(controller: Any, state: str) -> tuple[Array, Array, Array]:
    steps, i = recorded_steps(controller), position(state, labels(controller.model.x), "name")
    if len(steps) < 2:
        raise ValueError("controller has one step in its history, and an error takes two")
    rows = [(s.plan.t[1], s.plan.x[1, i], s.tube.x[1, i] if s.tube else np.inf) for s in steps]
    t, predicted, radius = np.transpose(rows)[:, :-1]
    return t, controller.data["_x"][-len(steps) :][1:, i] - predicted, radius
