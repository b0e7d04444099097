"""What one control step reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from .._arrays import Array
from ..tubes.margins import Margins
from ..tubes.tube import Tube


class Status(StrEnum):
    """What happened in a step, gravest first.

    Attributes:
        SOLVER_FAILED: No solver found a plan. The input follows the last plan.
        TIMED_OUT: The time budget ran out. The input follows the last plan.
        NO_READING: The measurement held NaN or infinity, and the prediction stood in for it.
        OUTLIER: The measurement was far from anything the model allows, as after a sensor spike or
            a restart. It was used for control, but not learned from.
        PLANT_CHANGED: The learner saw a lasting change, and discounted its old data.
        BACKUP: No new plan could be certified. The input follows the last certified one.
        OUTSIDE_LIMITS: The measured state is outside its limits, or no plan can keep them. The
            plan breaks them as little as it can.
        MARGINS_RELAXED: The plan keeps the limits, but not all of their margins.
        INPUT_DIFFERED: `u_applied` wasn't the input that had been asked for.
        OK: None of these.
    """

    SOLVER_FAILED = "solver_failed"
    TIMED_OUT = "timed_out"
    NO_READING = "no_reading"
    OUTLIER = "outlier"
    PLANT_CHANGED = "plant_changed"
    BACKUP = "backup"
    OUTSIDE_LIMITS = "outside_limits"
    MARGINS_RELAXED = "margins_relaxed"
    INPUT_DIFFERED = "input_differed"
    OK = "ok"


@dataclass(frozen=True, slots=True)
class Plan:
    """The predicted times (N + 1,), states (N + 1, n_x) and inputs (N, n_u), learned term included.

    In a multi-stage problem this is the first scenario.
    """

    t: Array
    x: Array
    u: Array


@dataclass(frozen=True, slots=True, repr=False)
class Step:
    """One call of `make_step`, in physical units.

    Attributes:
        u: (n_u, 1) the input that was returned.
        events: Everything that happened, gravest first; empty if nothing did.
        plan: The plan that `u` begins.
        tube: The tube around it, or None with `tube=None`.
        solver: `active-set`, `piqp`, `proximal`, `ipopt` or `bonmin`: the last resort that the step
            needed. `none` if it found no plan.
        timings: Seconds spent to `learn`, on the `tube`, to `solve`, and in `total`.
        certified: Whether the plan has a checked certificate.
        reason: Why it hasn't.
    """

    u: Array
    events: tuple[Status, ...]
    plan: Plan
    tube: Tube | None
    solver: str
    timings: dict[str, float]
    certified: bool
    reason: str
    _margins: Callable[[], Margins] = field(compare=False)

    @property
    def status(self) -> Status:
        """The gravest of `events`, or `Status.OK`."""
        return self.events[0] if self.events else Status.OK

    @property
    def margins(self) -> Margins:
        """Each limit's tightening and slack at each stage."""
        return self._margins()

    def __repr__(self) -> str:
        inputs = ", ".join(f"{value:.4g}" for value in self.u.ravel())
        return (
            f"Step(t={self.plan.t[0]:g}, u=[{inputs}], status={self.status}, solver={self.solver}, "
            f"certified={self.certified}, {1e3 * self.timings['total']:.2f} ms)"
        )
