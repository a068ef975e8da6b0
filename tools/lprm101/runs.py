"""A run: one method with one seed, on some tables."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tools.lprm101.tasks import Entry, Task
from tools.results import Results

Local = Callable[[Task, int], np.ndarray]  # a table and a seed give the quantiles of its test rows
Global = Callable[[Sequence[Task], int], list[np.ndarray]]


@dataclass(frozen=True)
class Run:
    method: str  # which also names the file, so benchmarks share the runs that they have in common
    tasks: Sequence[Task]
    seed: int = 0
    each: Local | None = None
    together: Global | None = None
    same_beyond: "tuple[int, Run] | None" = None  # past so many training rows, the method is that of this other run

    def results(self, folder: Path) -> Results:
        return Results(folder, f"{self.method} seed {self.seed}")

    def entries(self, folder: Path, tasks: Sequence[Task] | None = None) -> list[Entry] | None:
        """None until all the tables are measured."""
        known, names = self.results(folder).read(), [task.name for task in tasks or self.tasks]
        return [known[name] for name in names] if known.keys() >= set(names) else None

    def measure(self, folder: Path) -> None:
        results = self.results(folder)
        for group in [self.tasks] if self.together else [[task] for task in self.tasks]:
            if self.entries(folder, group) is not None:
                continue
            sizes = np.array([len(task.splits()[0]) for task in group])
            if self.same_beyond and sizes[0] > self.same_beyond[0]:
                other = replace(self.same_beyond[1], tasks=group)
                other.measure(folder)
                results.add({group[0].name: other.results(folder).read()[group[0].name]})
                continue
            began = time.process_time()
            if self.together:
                answers = self.together(group, self.seed)
            else:
                assert self.each
                answers = [self.each(group[0], self.seed)]
            shares = (time.process_time() - began) * sizes / sizes.sum()
            results.add({t.name: t.score(a, float(s)) for t, a, s in zip(group, answers, shares, strict=True)})
        print(f"measured: {self.method}, seed {self.seed}", flush=True)
