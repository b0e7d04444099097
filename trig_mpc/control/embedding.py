"""A learned term inside the user's own do-mpc model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Array, as_floats, require_finite
from .._compiled import Compiled
from ..model.ridge import TrigRidge

# Each term keeps its inputs as an expression of the model, under its name and this suffix.
_INPUTS = "_learner_inputs"

_PFun = Callable[[Any], Any]


class LearnedTerm:
    """Writes a learner into a do-mpc model, and keeps everything built on that model current.

    The learner's parameters become one `_p` variable of the model, so nothing is rebuilt as it
    learns. There are no margins, and solve times grow with the number of features.

    Args:
        model: A `do_mpc.model.Model` that isn't set up yet.
        learner: One with data, or with a `domain` or `basis`, and `n_outputs` if it has several.
        inputs: The learner's d inputs: an expression of the model's variables, or a list of them.
        name: The name of the `_p` variable. Each term of a model needs its own.

    Attributes:
        value: The prediction, an m-by-1 expression to use anywhere in the model's equations.
        learner: The learner. Whatever it learns, by any call, is used from the next step on.
    """

    def __init__(self, model: Any, learner: TrigRidge, inputs: Any, *, name: str = "learned"):
        if not hasattr(model, "set_variable"):
            raise TypeError(f"model must be a do_mpc.model.Model, not {type(model).__name__}")
        if model.flags["setup"]:
            raise ValueError("model is set up already; add the term before model.setup()")
        if not isinstance(learner, TrigRidge):
            raise TypeError(f"learner must be a TrigRidge, not {type(learner).__name__}")
        if name in model._p["name"]:
            raise ValueError(f"the model has a parameter {name!r} already; give another name")
        function = learner.to_casadi()
        inputs = _as_column(inputs, getattr(ca, model.symvar_type), function.numel_in(0))
        self.learner, self._model, self._name = learner, model, name

        # The last m entries are added to the value. They stay zero, except that `learn`
        # differentiates by them to see how the term moves the next state.
        self._n_outputs, size = function.numel_out(0), function.numel_in(1)
        parameters = model.set_variable("_p", name, (size + self._n_outputs, 1))
        self.value = function(inputs, parameters[:size]) + parameters[size:]
        model.set_expression(name + _INPUTS, inputs)
        self._transitions: dict[float, _Transition] = {}

    def connect(self, *components: Any) -> None:
        """Give each MPC, Simulator, MHE or EKF the latest parameters at each of its steps.

        Call it before their `setup()`. Other parameters of the model are set as usual, before or
        after this call, and leave this term's entry out.
        """
        for component in components:
            if not hasattr(component, "set_p_fun"):
                kind = type(component).__name__
                raise TypeError(f"connect takes an MPC, Simulator, MHE or EKF, not {kind}")
            if component.model is not self._model:
                kind = type(component).__name__
                raise ValueError(f"this {kind} has another model; build it on the term's model")
            if self._name not in self._settable(component):
                raise ValueError(f"the MHE estimates {self._name!r}; take it out of p_est_list")
        for component in components:
            self._connect(component)

    def learn(self, mpc: Any, x: Any, u_applied: Any = None) -> None:
        """Learn from the move that `mpc` made last, which led to the state `x` (n_x,).

        The sample is the term's value that explains `x`, wherever the term enters the equations.
        For a continuous model it comes from integrating the model, and belongs to the middle of
        the step. A step on which the term has no effect teaches nothing.

        Args:
            mpc: The connected MPC, after its `make_step`.
            x: The state measured one step later.
            u_applied: (n_u,) the input that the plant got, if not the one that `mpc` returned.
        """
        model = self._model
        if not _is_mpc(mpc) or mpc.model is not model:
            raise TypeError("mpc must be the do-mpc MPC that is built on this term's model")
        if not len(mpc.data["_x"]):
            raise ValueError("mpc has made no step to learn from; call mpc.make_step first")
        start, u, tvp, p = (mpc.data[field][-1].copy() for field in ("_x", "_u", "_tvp", "_p"))
        u = u if u_applied is None else _as_vector(u_applied, "u_applied", model.n_u)
        x = _as_vector(x, "x", model.n_x)
        places, t_step = model.p.f[self._name], mpc.settings.t_step
        p[places] = self._parameters()
        if t_step not in self._transitions:
            self._transitions[t_step] = _Transition(model, t_step, self._name, self._n_outputs)
        inputs, correction = self._transitions[t_step].explain(start, np.hstack([u, tvp, p]), x)
        if correction is not None:
            self.learner.update(inputs, np.ravel(self.learner.predict(inputs)) + correction)

    def __repr__(self) -> str:
        return f"LearnedTerm({self._name!r}, {self.learner!r})"

    def _parameters(self) -> Array:
        return np.append(self.learner.parameters, np.zeros(self._n_outputs))

    def _settable(self, component: Any) -> list[str]:
        template = self._model.p if _is_mpc(component) else component.get_p_template()
        return [name for name in template.keys() if name != "default"]  # noqa: SIM118

    def _connect(self, component: Any) -> None:
        is_mpc = _is_mpc(component)
        index = ("_p", slice(None), self._name) if is_mpc else self._name
        # A later set_p_fun or set_uncertainty_values would otherwise zero the term, silently.
        # Unlike closures, partials follow a deep copy to its own learner and component.
        component.set_p_fun = partial(self._set_p_fun, component.set_p_fun, index)
        if component.flags["set_p_fun"]:
            component.set_p_fun(component.p_fun)
        elif set(self._settable(component)) <= _term_names(self._model):
            template = component.get_p_template(1) if is_mpc else component.get_p_template()
            component.set_p_fun(lambda t_now: template)

    def _set_p_fun(self, set_p_fun: Callable[[_PFun], None], index: Any, p_fun: _PFun) -> None:
        set_p_fun(partial(self._current, p_fun, p_fun(0).f[index]))

    def _current(self, p_fun: _PFun, places: list[int], t_now: Any) -> Any:
        values = p_fun(t_now)
        flat = values.master.full()
        flat[places, 0] = np.resize(self._parameters(), len(places))
        values.master = ca.DM(flat)
        return values


class _Transition:
    """One step of the model, and its derivative by an offset to the learned term."""

    def __init__(self, model: Any, t_step: float, name: str, n_outputs: int) -> None:
        if model.n_z:
            raise ValueError(
                "learn can't invert a model with algebraic states; compute the term's value "
                "yourself and call term.learner.update, or use LearningMPC"
            )
        x, given = (
            ca.MX.sym("x", model.n_x),
            ca.MX.sym("given", model.n_u + model.n_tvp + model.n_p),
        )
        u, tvp, p = ca.vertsplit(given, np.cumsum([0, model.n_u, model.n_tvp, model.n_p]).tolist())
        offset, offsets = ca.MX.sym("offset", n_outputs), model.p.f[name][-n_outputs:]
        p = p + ca.DM.eye(model.n_p)[:, offsets] @ offset
        rhs = model._rhs_fun(x, u, [], tvp, p, np.zeros(model.n_w))
        # Only the states whose equations hold the term are asked; the others follow from them.
        self._rows = sorted(set(ca.jacobian_sparsity(rhs, offset).row()))
        if not self._rows:
            raise ValueError("no equation of the model holds term.value; add it in set_rhs")
        uses = model._rhs_fun.jac_sparsity(0, model._rhs_fun.index_in("_p"))
        for other in _term_names(model) - {name}:
            if ca.DM(uses)[self._rows, model.p.f[other]].nnz():
                raise ValueError(
                    f"the terms {name!r} and {other!r} share an equation, so one step can't tell "
                    "them apart; use one term there, or call each learner's update yourself"
                )
        middle, end = x, rhs
        if model.model_type == "continuous":
            problem = {"x": x, "p": ca.vertcat(given, offset), "ode": rhs}
            options = {"abstol": 1e-10, "reltol": 1e-10}
            flow = ca.integrator("flow", "cvodes", problem, 0, [t_step / 2, t_step], options)
            middle, end = ca.horzsplit(flow(x0=x, p=problem["p"])["xf"])
        at = model._aux_expression_fun(middle, u, [], tvp, p)[model.aux.f[name + _INPUTS]]
        results = [at, end[self._rows], ca.jacobian(end[self._rows], offset)]
        self._step = Compiled(
            ca.Function("step", [x, given, offset], list(map(ca.densify, results)))
        )

    def explain(self, x: Array, given: Array, following: Array) -> tuple[Array, Array | None]:
        """The term's inputs (d,), and the offset (m,) that leads to `following`, if one does."""
        inputs, predicted, slope = self._step(x, given)
        slope = slope.reshape(-1, len(self._rows)).T
        sizes = np.linalg.norm(slope, axis=0)
        if not (sizes > 0).all():
            return inputs, None
        offset, _, rank, _ = np.linalg.lstsq(slope / sizes, following[self._rows] - predicted)
        return inputs.copy(), offset / sizes if rank == len(sizes) else None


def _is_mpc(component: Any) -> bool:
    return hasattr(component, "set_uncertainty_values")


def _term_names(model: Any) -> set[str]:
    return {name.removesuffix(_INPUTS) for name in model.aux.keys() if name.endswith(_INPUTS)}  # noqa: SIM118


def _as_column(inputs: Any, kind: Any, size: int) -> Any:
    parts = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not all(isinstance(part, kind) for part in parts):
        raise TypeError(
            f"inputs must be {kind.__name__} expressions of the model's variables, as "
            "set_variable returns them, not names or numbers"
        )
    column = ca.vertcat(*map(ca.vec, parts))
    if column.numel() != size:
        raise ValueError(f"inputs holds {column.numel()} values, but the learner takes {size}")
    return column


def _as_vector(value: Any, name: str, size: int) -> Array:
    vector = as_floats(value, name).ravel()
    if vector.size != size:
        raise ValueError(f"{name} holds {vector.size} values, but the model needs {size}")
    require_finite(vector, name)
    return vector
