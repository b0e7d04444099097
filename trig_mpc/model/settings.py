"""What the user chose for a model, checked once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_floats
from ..bounds._checks import positive
from .basis import TrigBasis
from .calibrated import Calibrated
from .gamma import BoundGamma, FixedGamma, GammaRule, as_rule
from .inputs import (
    MAX_FEATURES,
    MAX_OUTPUTS,
    MAX_WINDOW,
    as_count,
    as_domain,
    check_room,
    check_size,
)
from .radius import TubeSpec, TubeState

_FEATURES_EACH = 128


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `TrigRidge`."""

    domain: Array | None
    basis: TrigBasis | None
    n_features: int | None
    n_outputs: int | None
    rule: GammaRule
    tube: TubeSpec | None
    forgetting: float
    window: int | None
    likely: np.ndarray | None

    @classmethod
    def checked(
        cls,
        domain: Any,
        basis: Any,
        n_features: Any,
        n_outputs: Any,
        gamma: Any,
        tube: Any,
        forgetting: Any,
        window: Any,
        likely: Any,
    ) -> "Settings":
        if basis is not None and not isinstance(basis, TrigBasis):
            raise TypeError(f"basis must be a TrigBasis, such as for_domain gives; got {basis!r}")
        if tube is not None and not isinstance(tube, TubeSpec):
            raise TypeError(f"tube must be Calibrated(...), Certified(...) or None; got {tube!r}")
        if n_outputs is None and tube is not None and tube.n_outputs > 1:
            n_outputs = tube.n_outputs
        positive(forgetting=forgetting)
        if forgetting > 1:
            raise ValueError(f"forgetting must lie in (0, 1], where 1 keeps all; got {forgetting}")
        settings = cls(
            None if domain is None else as_domain(domain, open_ends=True),
            basis,
            None if n_features is None else as_count(n_features, "n_features", MAX_FEATURES),
            None if n_outputs is None else as_count(n_outputs, "n_outputs", MAX_OUTPUTS),
            as_rule(gamma),
            tube,
            float(forgetting),
            None if window is None else as_count(window, "window", MAX_WINDOW),
            None if likely is None else _as_likely(likely),
        )
        if settings.domain is not None and len(settings.domain) != settings.n_inputs:
            raise ValueError(
                f"domain has {len(settings.domain)} inputs but basis has {settings.n_inputs}; "
                "leave domain out, since a basis needs none"
            )
        settings.check_shape(settings.n_inputs, settings.n_outputs)
        return settings

    def check_shape(self, n_inputs: int | None, n_outputs: int | None) -> None:
        """Refuse these numbers of inputs and outputs if the settings can't serve them."""
        d, m = n_inputs or 1, n_outputs or 1
        if self.likely is not None:
            rows, columns = self.likely.shape
            if rows not in (1, n_outputs or rows) or columns != (n_inputs or columns):
                raise ValueError(
                    f"likely is {rows} by {columns}, but the model has {m} outputs and {d} inputs; "
                    "give one flag for each input, or a row of them for each output"
                )
        if self.basis is None and self.n_features is not None:
            check_room(self.n_features, d)
        size = self.basis.n_features if self.basis else 2 * self.n_frequencies(d, m) + 1 + d
        check_size(d, m, size)
        if self.tube is not None:
            self.tube.check(
                basis=self.basis,
                forgetting=self.forgetting,
                window=self.window,
                n_outputs=n_outputs,
            )

    def likely_inputs(self, output: int, n_inputs: int) -> np.ndarray:
        """(d,) whether each input is expected to matter to this output."""
        if self.likely is None:
            return np.ones(n_inputs, bool)
        return self.likely[output % len(self.likely)]

    def n_frequencies(self, n_inputs: int, n_outputs: int) -> int:
        """The most frequencies that tuning may give to one output."""
        if self.n_features is None:
            return max((_FEATURES_EACH - 1 - n_inputs) // 2, _FEATURES_EACH // 4)
        return (self.n_features - 1 - n_inputs) // 2 // n_outputs

    def check_merge(self, other: "Settings") -> None:
        if self.basis is None or other.basis is None:
            raise ValueError(
                "merge needs models that were given the same basis, but one of these tunes its "
                "own; build both with basis=TrigBasis.for_domain(...)"
            )
        for name in ("basis", "forgetting", "window"):
            if getattr(self, name) != getattr(other, name):
                raise ValueError(
                    f"other has a different {name} than this model, so their data can't be "
                    f"merged; build both with the same {name}"
                )

    def stated_domain(self) -> Array | None:
        """(d, 2) the domain, or the region that the basis was made for."""
        if self.domain is not None or self.basis is None:
            return None if self.domain is None else self.domain.copy()
        half = self.basis.period / 2
        half[self.basis.linear] /= 2
        return np.column_stack([self.basis.center - half, self.basis.center + half])

    @property
    def n_inputs(self) -> int | None:
        if self.basis is not None:
            return self.basis.n_inputs
        return None if self.domain is None else len(self.domain)

    @property
    def fixed_gamma(self) -> float | None:
        return self.rule.gamma if isinstance(self.rule, FixedGamma) else None

    @property
    def default_rule(self) -> bool:
        return self.rule == BoundGamma()

    def start_tube(self, n_outputs: int) -> TubeState | None:
        return None if self.tube is None else self.tube.start(n_outputs)

    def resolution(self, output: int) -> float:
        """The size below which an output's changes mean nothing: the tube's floor, if stated."""
        floors = np.ravel(getattr(self.tube, "floor", 0.0))
        floor = float(floors[output % len(floors)])
        return floor if floor > Calibrated.floor else 1e-100  # type: ignore[operator]

    def ages(self, n_samples: int) -> Array | None:
        """The weights of a batch's samples, or None where all are 1."""
        if self.forgetting == 1:
            return None
        return self.forgetting ** np.arange(n_samples - 1.0, -1.0, -1.0)


class Update(NamedTuple):
    """What the model made of its latest sample.

    Attributes:
        error: (m,) the target minus the prediction from before the update.
        leverage: (m,) the sample's leverage before the update.
        missed: Whether any output lay outside its radius.
        glitch: Whether the sample was too wild to learn at once. It is learned late if the next
            samples bear it out, and dropped otherwise.
        change: Whether this sample confirmed a sudden change, so that old data were discounted.
        tuning: Whether the update did a slice of tuning.
    """

    error: Array
    leverage: Array
    missed: bool = False
    glitch: bool = False
    change: bool = False
    tuning: bool = False


def _as_likely(likely: Any) -> np.ndarray:
    flags = np.atleast_2d(as_floats(likely, "likely"))
    if flags.ndim != 2 or not flags.size or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"likely must hold True or False for each input, as (d,) or (m, d); got {likely!r}"
        )
    return flags.astype(bool)
