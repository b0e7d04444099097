"""do-mpc's own solvers, IPOPT and Bonmin, on the elastic problem."""

import contextlib
import io
import logging
from typing import Any

import casadi as ca
import numpy as np

from ..._arrays import Array
from ..._compiled import entries
from .elastic import Elastic
from .kkt import Derivatives
from .staircase import Staircase
from .types import Iterate, Nlp, Solution

logger = logging.getLogger(__name__)


class StockSolver:
    """Slow, but it converges from afar and handles integers. It takes the user's options."""

    def __init__(
        self,
        nlp: Nlp,
        derivatives: Derivatives,
        elastic: Elastic,
        options: dict[str, Any],
        seconds: float | None,
    ) -> None:
        self._elastic, self._nlp, self._derivatives = elastic, nlp, derivatives
        self.name = "bonmin" if nlp.integer.any() else "ipopt"
        n_slacks, kind = len(elastic.slack_row), type(nlp.w)
        slacks, prices = kind.sym("slacks", n_slacks), kind.sym("prices", n_slacks)
        given = ca.DM.triplet(
            elastic.slack_row.tolist(),
            list(range(n_slacks)),
            ca.DM(elastic.slack_sign),
            len(elastic.entry),
            n_slacks,
        )
        problem = {
            "x": ca.vertcat(nlp.w, slacks),
            "p": ca.vertcat(nlp.p, prices),
            "f": nlp.cost + nlp.stiffness + ca.dot(prices, slacks),
            "g": ca.vertcat(nlp.rows, entries(nlp.w, elastic.copied)) + given @ slacks,
        }
        options = _flattened(options)
        self._verbose = options.get(f"{self.name}.print_level", 0) > 0
        chosen = _defaults(self.name) | options | {"error_on_fail": False, "calc_lam_p": False}
        if self.name == "bonmin":
            chosen["discrete"] = nlp.integer.tolist() + [False] * n_slacks
        if seconds is not None:
            key = "bonmin.time_limit" if self.name == "bonmin" else "ipopt.max_wall_time"
            chosen[key] = min(seconds, chosen.get(key, np.inf))
        self._solver = ca.nlpsol("stock", self.name, problem, chosen)

    def solve(
        self, start: Iterate, p: Array, stairs: Staircase, *, passing: bool
    ) -> Solution | None:
        """A local minimum, or None. Limits can be passed only where `passing` is set."""
        elastic, limits, n = self._elastic, stairs.limits, len(self._nlp.integer)
        lower, upper, row_lower, row_upper = elastic.bounds(stairs)
        hard = elastic.copied
        if passing:
            hard = hard[~self._nlp.passable[hard]]
        else:
            upper[n:][elastic.passes] = 0.0
            # A limit with no margin stays a plain bound, as in do-mpc.
            plain = (elastic.entry < n) & (limits.margin[elastic.entry] == 0)
            row_lower[plain], row_upper[plain] = -np.inf, np.inf
        lower[hard], upper[hard] = limits.lower[hard], limits.upper[hard]
        result = self._run(
            x0=np.append(start.y[:n], np.zeros(len(lower) - n)),
            p=np.append(p, elastic.prices(stairs) * (upper[n:] > 0)),
            lbx=lower,
            ubx=upper,
            lbg=row_lower,
            ubg=row_upper,
        )
        if result is None:
            return None
        # Bonmin returns no multipliers.
        of_variables, of_rows = np.nan_to_num(result["lam_x"]), np.nan_to_num(result["lam_g"])
        y = np.append(result["x"][:n], of_rows[: len(start.y) - n])
        values = np.append(y[:n], self._derivatives.at(y, p)[0][n:])
        if not np.isfinite(values).all():
            return None
        steps = elastic.pattern.spread(elastic.steps(stairs, values, of_variables, of_rows))
        return Solution(Iterate(y, steps), values, self.name)

    def _run(self, **arguments: Array) -> dict[str, Array] | None:
        # No option silences Bonmin completely.
        quiet = self.name == "bonmin" and not self._verbose
        try:
            with contextlib.redirect_stdout(io.StringIO()) if quiet else contextlib.nullcontext():
                result = self._solver(**arguments)
        except RuntimeError as error:
            logger.info("%s raised: %s", self.name, error)
            return None
        stats = self._solver.stats()
        if not stats["success"]:
            logger.info("%s ended with %s", self.name, stats["return_status"])
            return None
        return {name: value.full().ravel() for name, value in result.items()}


def _flattened(options: dict[str, Any]) -> dict[str, Any]:
    """Solver options in CasADi's dotted form, however the user wrote them."""
    flat: dict[str, Any] = {}
    for key, value in options.items():
        if key in ("ipopt", "bonmin"):
            flat |= {f"{key}.{name}": setting for name, setting in value.items()}
        else:
            flat[key] = value
    return flat


def _defaults(name: str) -> dict[str, Any]:
    quiet = {f"{name}.print_level": 0, f"{name}.sb": "yes"}
    return quiet | {"print_time": False, "show_eval_warnings": False}
