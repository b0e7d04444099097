"""The attributes of do-mpc's MPC that a control loop uses beside `make_step`."""

from collections.abc import Sequence
from copy import deepcopy
from os import PathLike
from typing import Any, Self

from casadi.tools.structure import MXVeccatStruct
from do_mpc.data import save_results
from do_mpc.estimator import EKF, MHE, StateFeedback
from do_mpc.simulator import Simulator

from .._arrays import Array
from .arguments import finite_vector
from .history import LiveData
from .problem import Problem, flat
from .step import Step


class MpcInterface:
    """The clock, the last state and input, the bounds and the data, under do-mpc's names."""

    def __init__(self, problem: Problem, history: int) -> None:
        self._problem, mpc = problem, problem.mpc
        self.mpc, self.model, self.data = mpc, mpc.model, LiveData(problem, history)
        self._x0, self._u0, self._z0 = (
            Held(self.model[kind], getattr(mpc, f"{kind}0")) for kind in "xuz"
        )
        self._t = flat(mpc.t0)

    @property
    def history(self) -> list[Step]:
        """The recent steps, oldest first."""
        return [record.step for record in self.data.records]

    @property
    def bounds(self) -> Any:
        """The wrapped MPC's `bounds`. A change through either holds from the next step."""
        return self.mpc.bounds

    @property
    def settings(self) -> Any:
        """The wrapped MPC's `settings`."""
        return self.mpc.settings

    @property
    def x0(self) -> Any:
        """The last state, as a do-mpc structure."""
        return self._x0.struct()

    @x0.setter
    def x0(self, value: Any) -> None:
        self._x0.set(finite_vector(value, "x0", self._problem.variables.states))

    @property
    def u0(self) -> Any:
        """The last input, against which `rterm` measures the next."""
        return self._u0.struct()

    @u0.setter
    def u0(self, value: Any) -> None:
        self._u0.set(finite_vector(value, "u0", self._problem.variables.inputs))

    @property
    def z0(self) -> Any:
        """The algebraic states that `set_initial_guess` starts from."""
        return self._z0.struct()

    @z0.setter
    def z0(self, value: Any) -> None:
        self._z0.set(finite_vector(value, "z0", self._problem.variables.algebraic))

    @property
    def t0(self) -> Array:
        """(1,) the time of the next step."""
        return self._t

    @t0.setter
    def t0(self, value: Any) -> None:
        self._t = finite_vector(value, "t0", ("t",))

    def save_results(
        self,
        others: Sequence[Any] = (),
        result_name: str = "results",
        result_path: str | PathLike[str] = "./results/",
        overwrite: bool = False,
    ) -> None:
        """do-mpc's `save_results`, for this controller (under `"mpc"`) and the `others`."""
        listed = others if isinstance(others, list | tuple) else [others]
        listed = [other for other in listed if other is not self]
        for other in listed:
            if not isinstance(other, Simulator | StateFeedback | EKF | MHE):
                raise TypeError(
                    f"others must hold do-mpc simulators or estimators, not {type(other).__name__}"
                    "; a file holds one controller, and its name goes in result_name"
                )
        saved = [self.data.as_mpc(), *listed]
        save_results(saved, str(result_name), f"{result_path}/", bool(overwrite))

    def __getstate__(self) -> dict[str, Any]:
        # Copied alone, `data` would be a snapshot, which the copy couldn't go on writing to.
        return vars(self) | {"data": vars(self.data)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, data=object.__new__(LiveData))
        self.data.__dict__.update(state["data"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        if self.model.symvar_type == "MX":
            # MX models and structures don't survive a copy, and none changes after the setup.
            structures = [v for v in vars(self.mpc).values() if isinstance(v, MXVeccatStruct)]
            memo.update({id(part): part for part in (self.model, *structures)})
        twin.__setstate__(deepcopy(self.__getstate__(), memo))
        return twin


class Held:
    """An array that users see as a do-mpc structure, and may edit in place: `x0["v"] = 1`.

    Structures are slow, so there is one only from when it is asked for until the next `set`.
    """

    def __init__(self, template: Any, value: Any) -> None:
        self._template = template
        self.set(flat(value))

    def set(self, array: Array) -> None:
        self._array, self._struct = array, None

    def array(self) -> Array:
        return self._array if self._struct is None else flat(self._struct)

    def struct(self) -> Any:
        if self._struct is None:
            self._struct = self._template(self._array)
        return self._struct
