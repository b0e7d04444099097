"""A warm-started solver for problems whose limits carry margins. It knows nothing of do-mpc."""

from .chain import Solver
from .types import Iterate, Limits, Nlp, Solution

__all__ = ["Iterate", "Limits", "Nlp", "Solution", "Solver"]
