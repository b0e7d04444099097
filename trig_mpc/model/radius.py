"""What a tube must offer so that a model can turn leverages into radii."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._arrays import Array
from .basis import TrigBasis

if TYPE_CHECKING:
    from .estimator import Estimator


class TubeSpec(ABC):
    """The settings of a tube: a frozen dataclass, shared freely between models."""

    delta: float

    @property
    def n_outputs(self) -> int:
        """The number of outputs that the settings list values for, or 1 if they suit any."""
        return 1

    def check(
        self,
        *,
        basis: TrigBasis | None,
        forgetting: float,
        window: int | None,
        n_outputs: int | None,
    ) -> None:
        """Raise a `ValueError` if this tube can't serve such a model."""
        return

    @abstractmethod
    def start(self, n_outputs: int) -> "TubeState":
        """The running state for one model that has seen no data."""


class TubeState(ABC):
    """One model's running tube.

    To be saved with the model it must be a dataclass in `trig_mpc.model`, whose fields hold
    numbers, strings, None, arrays, lists and such dataclasses. It must not keep the estimator.
    """

    @abstractmethod
    def observe(self, error: Sequence[float], leverage: Sequence[float]) -> bool:
        """See one sample's errors and leverages (m,) before it is learned. True for a miss."""

    @abstractmethod
    def radius(self, leverage: Array, estimator: Any, noise: bool = True) -> Array:
        """(n, m) half-widths at leverages (n, m). Called only once there are data."""

    def terms(self, estimator: Any) -> Array:
        """(m, 4) the a, b, c and floor with which `radius` is max(√(a + b·leverage) + c, floor).

        A fifth column, if any, holds the root of the most that b·leverage may be.
        """
        raise NotImplementedError(f"the radius of a {type(self).__name__} can't be exported")

    def learned(self, features: Array, y: Any, estimator: "Estimator") -> None:
        """Called after a model with a given basis has learned one sample, (E,) and (m,)."""
        return

    def choose_alphas(self, estimator: "Estimator") -> Array | None:
        """(m,) the α to use in place of the default rule's, or None.

        The estimator's factor is current, but its solutions may be missing or out of date.
        """
        return None

    def solved(self, estimator: "Estimator") -> None:
        """Called after a model with a given basis chose α anew, as after any batch or merge."""
        return

    def expect(self, spread: list[float]) -> None:
        """Called after a model has tuned itself, with its targets' standard deviations (m,)."""
        return

    def joined(self, other: "TubeState | None") -> None:
        """Called in a merge, before α is chosen anew, with the other model's tube."""
        return

    def calibrate(self, errors: Array, leverage: Array) -> None:
        """See leave-one-out errors and leverages (n, m) of a batch that was just learned."""
        return
