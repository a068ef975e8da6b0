"""A run: one method with one seed, on some tables."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.lprm101.tasks import Task
from tools.results import Origin, Result, Results

# Both take a seed, and return the predicted quantiles of each table's test rows.
FitOne = Callable[[Task, int], np.ndarray]
FitAll = Callable[[Sequence[Task], int], list[np.ndarray]]


@dataclass(frozen=True)
class Run:
    """Give either `fit_one`, for a model of each table, or `fit_all`, for one model of them all."""

    experiment: str  # whose file holds the results. Another experiment that shows this run reads them there.
    method: str
    tasks: Sequence[Task]
    seed: int = 0
    fit_one: FitOne | None = None
    fit_all: FitAll | None = None
    origin: Callable[[], Origin] = Origin.of_lprm  # called only to measure, as a library may not be installed
    # Work that `fit_all` needs and that is kept on disk. It returns its own CPU seconds, over all its restarts.
    pretrain: Callable[[Sequence[Task], int], float] | None = None

    def results(self, folder: Path, tasks: Sequence[Task] | None = None) -> list[Result] | None:
        """The latest result for each table, or None if some table has none."""
        latest = Results(folder, self.experiment).latest(self.method)
        by_table = {result.table: result for result in latest if result.seed == self.seed}
        names = [task.name for task in tasks or self.tasks]
        return [by_table[name] for name in names] if by_table.keys() >= set(names) else None

    def measure(self, folder: Path) -> None:
        """Measure the tables whose results are missing or stale."""
        store, origin = Results(folder, self.experiment), self.origin()
        for group in [self.tasks] if self.fit_all else [[task] for task in self.tasks]:
            if store.up_to_date(self.method, self.seed, origin).keys() >= {task.name for task in group}:
                continue
            store.add(self.method, self.seed, origin, self._scores(group))
        print(f"measured: {self.method}, seed {self.seed}", flush=True)

    def _scores(self, tasks: Sequence[Task]) -> dict[str, dict[str, float]]:
        """By table. Tables that are fitted together share the CPU time by their numbers of training rows."""
        sizes = np.array([len(task.splits()[0]) for task in tasks])
        seconds = self.pretrain(tasks, self.seed) if self.pretrain else 0.0
        began = time.process_time()
        if self.fit_all:
            predictions = self.fit_all(tasks, self.seed)
        else:
            assert self.fit_one
            predictions = [self.fit_one(tasks[0], self.seed)]
        seconds += time.process_time() - began
        shares = (seconds * sizes / sizes.sum()).tolist()
        return {
            t.name: t.score(quantiles, share) for t, quantiles, share in zip(tasks, predictions, shares, strict=True)
        }
