"""The recent steps, and do-mpc's `Data` as a view of them."""

import copy
from collections import deque
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from do_mpc.data import MPCData

from .._arrays import Array
from .problem import Problem
from .step import Step

# The fields that come from the records.
_FIELDS = {"_time", "_x", "_u", "_z", "_eps", "_tvp", "_p", "_aux", "success", "t_wall_total"}
_FIELDS |= {"opt_p_num", "_opt_x_num", "_opt_aux_num"}


class Record(NamedTuple):
    """A step, with what do-mpc stores of it: the reading, the applied input, and its vectors."""

    step: Step
    x: Array
    u: Array
    w: Array
    p: Array


class LiveData(MPCData):
    """do-mpc's `MPCData` over the last records. Predictions are always there.

    do-mpc copies its whole history in every step. Here a step appends one record, and a field
    becomes an array only when somebody reads it. Fields that the user adds to `data_fields` work
    as in do-mpc. A copy or a pickle is a plain `MPCData`.
    """

    def __init__(self, problem: Problem, capacity: int) -> None:
        self._problem, mpc = problem, problem.mpc
        self.records: deque[Record] = deque(maxlen=capacity)
        super().__init__(mpc.model)
        self.dtype = "MPC"
        self.opt_x, self.opt_p, self.opt_aux = mpc.opt_x, mpc.opt_p, mpc.aux_struct
        self.meta_data = mpc.data.meta_data | {"store_full_solution": True}
        self.meta_data["store_lagr_multiplier"] = False
        self.meta_data["store_solver_stats"] = ["success", "t_wall_total"]
        self.data_fields |= {"_eps": mpc.n_eps, "opt_p_num": mpc.n_opt_p, "success": 1}
        self.data_fields |= {"_opt_x_num": mpc.n_opt_x, "_opt_aux_num": mpc.n_opt_aux}
        self.data_fields["t_wall_total"] = 1

    def init_storage(self) -> None:
        """Forget all records."""
        self.records.clear()
        self._count = 0
        self._arrays: dict[str, tuple[int, Array]] = {}
        for name in self.data_fields.keys() - _FIELDS:
            setattr(self, name, np.empty((0, self.data_fields[name])))

    def update(self, **values: Any) -> None:
        """Append a row to fields that the user has added."""
        for name in values.keys() & _FIELDS:
            raise ValueError(
                f"{name} is written by make_step; add a field of your own to data_fields instead"
            )
        super().update(**values)

    def append(self, record: Record) -> None:
        self.records.append(record)
        self._count += 1

    def correct_input(self, u: Array) -> None:
        """Put the input that was really applied into the last record."""
        if self.records:
            self.records[-1] = self.records[-1]._replace(u=u)
            if (cached := self._arrays.get("_u")) and cached[0] == self._count:
                self._arrays["_u"] = self._count - 1, cached[1][:-1]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("data_fields", ()):
            raise AttributeError(name)
        width = self.data_fields[name]
        count, array = self._arrays.get(name, (0, np.empty((0, width))))
        if count < self._count and name in _FIELDS:
            new = list(islice(reversed(self.records), self._count - count))[::-1]
            rows = np.reshape([self._row(name, record) for record in new], (len(new), width))
            array = np.concatenate([array, rows])[-len(self.records) :]
            self._arrays[name] = self._count, array
        return array

    def _row(self, name: str, record: Record) -> Any:
        problem, layout, step = self._problem, self._problem.layout, record.step
        match name:
            case "_time":
                return step.plan.t[0]
            case "_x" | "_u":
                return getattr(record, name[1])
            case "_z":
                return record.w[layout.edge_z[0, 0]] * problem.z_scale
            case "_eps":
                return record.w[layout.edge_eps[0]]
            case "_tvp" | "_p":
                return record.p[getattr(layout, name[1:])[0]]
            case "opt_p_num":
                return record.p
            case "_opt_x_num":
                return record.w[layout.source] * layout.used * problem.stock_scale
            case "_opt_aux_num" | "_aux":
                aux = problem.mpc.opt_aux_expression_fun(record.w[layout.source], record.p)
                return aux.full().ravel()[: self.data_fields[name]]
            case "success":
                return float(step.solver != "none")
        return step.timings["total"]

    def frozen(self) -> MPCData:
        """A plain `MPCData` with the same content, which loads without this package."""
        data = MPCData(self._problem.model)
        vars(data).update(self.export())
        for name in ("dtype", "data_fields", "meta_data", "opt_x", "opt_p", "opt_aux"):
            setattr(data, name, getattr(self, name))
        return data

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (MPCData,), vars(self.frozen())

    def as_mpc(self) -> Any:
        """A stand-in for the MPC that `do_mpc.data.save_results` accepts."""
        mpc = copy.copy(self._problem.mpc)
        mpc.data = self.frozen()
        return mpc
