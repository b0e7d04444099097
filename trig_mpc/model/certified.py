"""The certified tube: a radius with a proof, for inputs that feedback chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, as_floats
from ..bounds._checks import probability
from .basis import TrigBasis
from .certificate import Certificate
from .inputs import one_or_each
from .radius import TubeSpec


@dataclass(frozen=True, kw_only=True)
class Certified(TubeSpec):
    """A radius that holds the true function everywhere and at all times, with probability 1 − δ.

    It assumes y = f(x) + w, where w is `noise`-sub-Gaussian given the past, and f is within
    `misfit` of some Σ aᵢφᵢ with Σ aᵢ²/λᵢ ≤ `norm`². The inputs may depend on the past in any way.
    Once the data contradict this, the radius is infinite and `model.tube_state.contradiction`
    says why. `from_simulator` and `from_smoothness` find `norm` and `misfit`.

    Args:
        noise: Standard deviation of Gaussian noise, or the bound of zero-mean bounded noise.
            Like `norm` and `misfit`, one number or one for each output.
        norm: The bound B on the function's size and roughness, in the basis's norm.
        delta: The probability that the bound ever fails, for any output.
        misfit: The largest pointwise distance of f from its stand-in in the span.
        risk: For `LearningMPC`, the probability that noise pushes the state out of one plan's
            tube. Left out, it is `delta`.
        unlearned: For `LearningMPC`, the largest one-step error of the states that aren't in
            `outputs`: one number, or one for each of them in the model's order.
        local: `norm` and `misfit` hold only in the basis's domain. `LearningMPC` then certifies
            nothing outside it, and nothing after a sample from outside.
    """

    noise: Any = None
    norm: Any = None
    delta: float = 0.05
    misfit: Any = 0.0
    risk: float | None = None
    unlearned: Any = 0.0
    local: bool = False

    def __post_init__(self) -> None:
        if self.noise is None:
            raise ValueError(
                "Certified needs noise, the noise's standard deviation: no proof can rest on an "
                "estimate from the same data. Calibrated() asks for nothing"
            )
        if self.norm is None:
            raise ValueError(
                "Certified needs norm: with no bound on the function, data say nothing about the "
                "points between them. Certified.from_simulator or from_smoothness finds one"
            )
        probability(self.delta)
        if self.risk is not None:
            probability(self.risk, "risk")
        object.__setattr__(self, "delta", float(self.delta))
        for name in ("noise", "norm", "misfit", "unlearned"):
            object.__setattr__(self, name, _as_sizes(getattr(self, name), name))

    @classmethod
    def from_simulator(
        cls,
        basis: TrigBasis,
        mismatch: Any,
        *,
        noise: Any,
        safety: float = 1.25,
        n_samples: int = 1000,
        **options: Any,
    ) -> "Certified":
        """Assumptions that cover simulated worst cases, and every weighted average of them.

        The misfit is measured on a dense sample of the basis's box, and holds only in that box.

        Args:
            basis: The basis of the model to be certified.
            mismatch: A function from inputs (n, d) to noise-free targets (n,) or (n, m), or a
                list of such functions.
            noise: As for `Certified`.
            safety: Factor on the norm and the misfit that were found, at least 1.
            n_samples: The amount of data for which to trade norm against misfit.
            **options: `delta`, `risk` and `unlearned`, as for `Certified`.
        """
        from .assumptions import simulated

        norm, misfit = simulated(basis, mismatch, _as_sizes(noise, "noise"), safety, n_samples)
        return cls(noise=noise, norm=norm, misfit=misfit, local=True, **options)

    @classmethod
    def from_smoothness(
        cls,
        basis: TrigBasis,
        *,
        amplitude: Any,
        wavelength: Any,
        noise: Any,
        safety: float = 1.25,
        n_samples: int = 1000,
        **options: Any,
    ) -> "Certified":
        """Assumptions that cover every sum of sinusoids that are small and slow enough.

        Their frequencies needn't be the basis's. The other arguments are `from_simulator`'s.

        Args:
            amplitude: The most that the amplitudes add up to: one number, or one for each output.
            wavelength: The shortest wavelength along each input, in its units: one number, or one
                for each input.
        """
        from .assumptions import smooth

        sizes = _as_sizes(amplitude, "amplitude"), _as_sizes(wavelength, "wavelength")
        norm, misfit = smooth(basis, *sizes, _as_sizes(noise, "noise"), safety, n_samples)
        return cls(noise=noise, norm=norm, misfit=misfit, local=True, **options)

    @property
    def n_outputs(self) -> int:
        return max(map(np.size, (self.noise, self.norm, self.misfit)))

    def check(
        self,
        *,
        basis: TrigBasis | None,
        forgetting: float,
        window: int | None,
        n_outputs: int | None,
    ) -> None:
        if basis is None or basis.saturate:
            raise ValueError(
                "Certified needs a basis that is fixed before the data, and a model's own basis "
                "is tuned on them; build TrigRidge(basis=TrigBasis.for_domain(...), tube=...), "
                "and pass that to a controller as learner="
            )
        if forgetting != 1 or window is not None:
            raise ValueError(
                "Certified can't be used with forgetting or a window: its proof needs one "
                "unchanging function and every sample; drop that option, or use Calibrated()"
            )
        self._per_output(n_outputs or self.n_outputs)

    def start(self, n_outputs: int) -> "Certificate":
        return Certificate(self.delta, *self._per_output(n_outputs))

    def _per_output(self, n_outputs: int) -> tuple[Array, Array, Array]:
        noise, norm, misfit = (
            one_or_each(getattr(self, name), name, n_outputs)
            for name in ("noise", "norm", "misfit")
        )
        return noise, norm, misfit


def domain_reach(basis: TrigBasis) -> Array:
    """(d,) how far the basis's domain reaches from its centre; infinite along periodic inputs."""
    return np.where(basis.slopes.any(axis=0), basis.period / 4, np.inf)


def _as_sizes(value: Any, name: str) -> float | tuple[float, ...]:
    sizes, may_vanish = as_floats(value, name), name in ("misfit", "unlearned")
    valid = np.isfinite(sizes) & (sizes >= 0 if may_vanish else sizes > 0)
    if sizes.ndim > 1 or not sizes.size or not valid.all():
        least = "at least 0" if may_vanish else "above 0"
        raise ValueError(
            f"{name} must be a finite number {least}, or a list of such; got {value!r}"
        )
    return tuple(sizes.tolist()) if sizes.ndim else float(sizes)
