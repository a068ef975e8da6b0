"""`Clock`: sharing out a fit's time budget, and its progress bar, among its stages."""

import math
import time
from dataclasses import dataclass, field

from lprm.progress import Progress


@dataclass(frozen=True)
class Clock:
    deadline: float = math.inf  # by `time.monotonic`
    progress: Progress = lambda done, status: None
    began: float = field(default_factory=time.monotonic)

    def part(self, first: float, last: float) -> "Clock":
        """The clock of a stage, which takes this stretch of the whole, as shares from 0 to 1."""
        deadline = self.began + last * (self.deadline - self.began) if math.isfinite(self.deadline) else math.inf
        return Clock(deadline, lambda done, status: self.progress(first + done * (last - first), status))

    def steps_left(self, n_steps: int, since: float) -> float:
        """How many more steps fit before the deadline, if `n_steps` have been taken `since` then."""
        now = time.monotonic()
        if math.isinf(self.deadline) or now <= since:
            return math.inf
        return max(0, int((self.deadline - now) * n_steps / (now - since)))
