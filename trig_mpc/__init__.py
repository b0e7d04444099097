"""Learning MPC for do-mpc, on an online trigonometric ridge model and its error bounds."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import bounds, plotting
    from .control.controller import LearningMPC
    from .control.embedding import LearnedTerm
    from .control.step import Status, Step
    from .control.validation import validate
    from .model.basis import TrigBasis
    from .model.calibrated import Calibrated
    from .model.certified import Certified
    from .model.gamma import BoundGamma, PaperGamma
    from .model.ridge import TrigRidge
    from .tubes.tightening import tighten

__version__ = "0.1.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "BoundGamma",
    "Calibrated",
    "Certified",
    "LearnedTerm",
    "LearningMPC",
    "PaperGamma",
    "Status",
    "Step",
    "TrigBasis",
    "TrigRidge",
    "bounds",
    "plotting",
    "tighten",
    "validate",
]

# Names load on first use, so that the learner needs neither CasADi, do-mpc nor Matplotlib.
_HOMES = {
    "BoundGamma": "model.gamma",
    "Calibrated": "model.calibrated",
    "Certified": "model.certified",
    "LearnedTerm": "control.embedding",
    "LearningMPC": "control.controller",
    "PaperGamma": "model.gamma",
    "Status": "control.step",
    "Step": "control.step",
    "TrigBasis": "model.basis",
    "TrigRidge": "model.ridge",
    "tighten": "tubes.tightening",
    "validate": "control.validation",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f".{name}", __name__)
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
