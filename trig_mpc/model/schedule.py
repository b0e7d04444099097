"""When each output of a default model is tuned."""

import math
from dataclasses import dataclass

from .._arrays import Array

GROWTH = 1.5
# An output is retuned when its recent squared errors pass this multiple of its tuned noise.
SURPRISE = 6.0


@dataclass
class Record:
    """What one output's last tuning found, and how well that has held since.

    Attributes:
        theta: The tuned prior, if any.
        noise: The mean of error²/(1 + leverage) to expect.
        surprise: Its recent mean, over `noise`.
        tuned_at: The sample count then.
        due_at: The sample count at which enough is new to tune again.
        restart_at: The sample count from which the next tuning also starts from scratch.
        stale: Whether the estimator holds samples that have been discounted since.
    """

    theta: Array | None = None
    noise: float = 1e-280
    surprise: float = 0.0
    tuned_at: float = 0.0
    due_at: float = math.inf
    restart_at: float = 25.0
    stale: bool = False

    def observe(self, square: float) -> None:
        self.surprise += 0.15 * (min(square / self.noise, 60.0) - self.surprise)

    def is_due(self, count: int) -> bool:
        """Whether to tune now. A surprise cuts the wait to a quarter, and to 40 samples at most."""
        if self.surprise > SURPRISE:
            wait = min((self.due_at - self.tuned_at) / 4, 40) if self.due_at < math.inf else 0
            return count >= self.tuned_at + wait
        return count >= self.due_at

    def postpone(self, count: int, age: float, featureless: bool) -> None:
        """Note a tuning. An output with nothing to learn waits longer for the next."""
        growth = GROWTH**2 if featureless and age > 10 else GROWTH
        self.surprise, self.tuned_at, self.stale = 1.0, count, False
        self.due_at = count + max((growth - 1) * age, 3)
