"""Communication between the ranks of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import torch
from torch import distributed

from lprm.errors import LprmError

T = TypeVar("T")


@dataclass
class World:
    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    group: Any = None  # always gloo: these small messages stay off the GPUs, and a dead peer is noticed at once

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def close(self) -> None:
        """Free the group, which waits for its threads to end. It sends nothing, so a dead peer cannot block it.

        A thread that still holds the last message when Python shuts down aborts the process.
        """
        distributed.destroy_process_group(self.group)
        self.group = None

    def sum(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        totals = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(totals, group=self.group)
        return totals.tolist()

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self.group)
        return values

    def together(self, work: Callable[[], T], only_main: bool = False) -> T:
        """Call `work` on every rank, or only on the first, whose result all then get.

        An error on one rank is raised on all, so that none hangs and the first rank can report it.
        """
        result, mistake = None, None
        if self.is_main or not only_main:
            try:
                result = work()
            except (LprmError, OSError) as error:
                mistake = error
        outcomes = self.gather((result if only_main else None, mistake))
        for _, error_of_rank in outcomes:
            if error_of_rank is not None:
                raise error_of_rank
        return cast(T, outcomes[0][0] if only_main else result)
