"""The user's variable names, and what `inputs` and `outputs` select from them."""

from collections.abc import Iterable
from typing import Any

import casadi as ca
import numpy as np

from .._arrays import Indices

_KINDS = {"x": "states", "u": "inputs", "tvp": "time-varying parameters", "p": "parameters"}


def labels(struct: Any) -> tuple[str, ...]:
    """One name per entry of a do-mpc structure: `v`, `q[0]`, `M[1,0]`."""
    names = []
    for name in struct.keys():  # noqa: SIM118 - a CasADi structure is no mapping
        rows, columns = struct[name].shape
        if rows * columns == 1:
            names.append(name)
        elif columns == 1:
            names += [f"{name}[{i}]" for i in range(rows)]
        else:
            names += [f"{name}[{i},{j}]" for j in range(columns) for i in range(rows)]
    return tuple(names)


class Variables:
    """Positions of names in a *point*: the vector [x; u; tvp; p] of one step."""

    def __init__(self, model: Any) -> None:
        groups = {kind: labels(model[kind]) for kind in _KINDS}
        self.states, self.inputs = groups["x"], groups["u"]
        self.algebraic = labels(model.z)
        self.labels = tuple(label for group in groups.values() for label in group)
        self._places: dict[str, dict[str, list[int]]] = {}
        start = 0
        for kind, group in groups.items():
            whole = {name: model[kind].f[name] for name in model[kind].keys()}  # noqa: SIM118
            self._places[kind] = {n: [start + i for i in at] for n, at in whole.items() if at}
            start += len(group)

    def select(self, argument: str, names: Any, kinds: Iterable[str]) -> list[Indices]:
        """For each name, its positions. A vector's name selects all of it, `q[0]` one entry."""
        if isinstance(names, str | ca.SX | ca.MX):
            names = [names]
        if not isinstance(names, Iterable):
            raise TypeError(f"{argument} must be a list of variable names, not {names!r}")
        chosen = [self._find(argument, name, tuple(kinds)) for name in names]
        if not chosen:
            raise ValueError(f"{argument} is empty; name at least one variable, or leave it out")
        places, counts = np.unique(np.concatenate(chosen), return_counts=True)
        if counts.max() > 1:
            twice = self.labels[places[counts.argmax()]]
            raise ValueError(f"{argument} names {twice!r} twice; name it once")
        return chosen

    def _find(self, argument: str, name: Any, kinds: tuple[str, ...]) -> Indices:
        if not isinstance(name, str):
            raise TypeError(f"{argument} must hold variable names such as 'v', not {name!r}")
        found = [
            places if name == whole else [i for i in places if self.labels[i] == name]
            for kind in kinds
            for whole, places in self._places[kind].items()
        ]
        found = [places for places in found if places]
        if len(found) > 1:
            raise ValueError(f"{argument} names {name!r}, which two variables share; rename one")
        if not found:
            choices = "; ".join(
                f"{', '.join(self._places[kind])} ({_KINDS[kind]})"
                for kind in kinds
                if self._places[kind]
            )
            raise ValueError(f"{argument} names {name!r}, which isn't one of: {choices}")
        return np.array(found[0])
