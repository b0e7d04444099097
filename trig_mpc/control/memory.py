"""What a controller has learned beside its learner, as plain values for the learner's file."""

from dataclasses import astuple
from typing import Any

import numpy as np

from .._arrays import Array
from .dynamics import Dynamics
from .errors import Errors
from .mismatch import Mismatch
from .problem import Problem
from .quantities import Quantities
from .transitions import Transitions
from .trust import Offset, Trust

KEY = "controller"


class Memory:
    """Takes that knowledge from one controller's parts, and gives it to another's."""

    def __init__(
        self,
        problem: Problem,
        dynamics: Dynamics,
        quantities: Quantities,
        mismatch: Mismatch,
        transitions: Transitions,
    ) -> None:
        self._problem, self._dynamics, self._quantities = problem, dynamics, quantities
        self._mismatch, self._transitions = mismatch, transitions

    def state(self) -> dict[str, Any]:
        mismatch, ranges = self._mismatch, self._quantities.ranges
        witness = mismatch.witness
        return {
            "states": list(self._problem.variables.states),
            "inputs": list(mismatch.input_names),
            "outputs": list(mismatch.output_names),
            "witness": witness and [*witness, self._dynamics.step(*witness)[0]],
            "errors": vars(mismatch.errors),
            "trust": [astuple(trust) for trust in mismatch.trusts],
            "ranges": [ranges.seen, ranges.size],
            "peak": self._transitions.peak,
            "share": mismatch.share and mismatch.share.normal,
        }

    def restore(self, state: dict[str, Any]) -> None:
        mismatch, ranges = self._mismatch, self._quantities.ranges
        if list(state["states"]) != list(self._problem.variables.states):
            raise ValueError(
                f"path was saved for the states {', '.join(state['states'])}; pass that model"
            )
        if state["witness"]:
            point, inner, following = state["witness"]
            self._check_model(point, inner, following)
            mismatch.witness = point, inner
        mismatch.errors, self._transitions.peak = Errors(**state["errors"]), state["peak"]
        mismatch.trusts = [
            Trust(Offset(*alone), Offset(*beside), *rest) for alone, beside, *rest in state["trust"]
        ]
        # Ranges include `nl_cons` rows, of which this MPC may have others.
        if len(state["ranges"][1]) == len(ranges.size):
            ranges.seen = state["ranges"][0]
            ranges.resize(state["ranges"][1])
            self._quantities.resize()
        if mismatch.share and state["share"] is not None:
            mismatch.share.normal = state["share"]

    def _check_model(self, point: Array, inner: Array, following: Array) -> None:
        sizes = [self._dynamics.equations.numel_in(i) for i in range(2)]
        if sizes != [len(inner), len(point)] or not np.allclose(
            self._dynamics.step(point, inner)[0], following, rtol=1e-9, atol=1e-12
        ):
            raise ValueError(
                "path holds the error of another model: this mpc's equations, t_step or "
                "collocation differ from those it was learned against; use those, or learn afresh"
            )
