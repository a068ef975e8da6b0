"""Does pretraining pay? Few rows of tables that it never saw, and no validation rows beside them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from lprm import NiaqueRegressor
from lprm.evaluation.metrics import LEVELS
from lprm.tables.splits import TEST
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Entry, Task
from tools.results import Results, write_table

SEEDS = {50: 3, 200: 3, 800: 2}  # how many, at each number of rows
ARMS: dict[str, Callable[..., NiaqueRegressor]] = {
    "scratch": partial(NiaqueRegressor, None),
    "default": NiaqueRegressor,
    "default, no step": partial(NiaqueRegressor, max_steps=0),
}


@dataclass(frozen=True)
class Fits:
    """A method at one size. The seed draws the rows, the same for every method, and seeds the fit."""

    name: str
    make: Callable[..., NiaqueRegressor]
    tasks: Sequence[Task]
    n_rows: int
    seed: int
    judged: int = TEST  # the split

    @property
    def method(self) -> str:
        return f"{self.name}, {self.n_rows} rows"

    def results(self, folder: Path) -> Results:
        return Results(folder / "few-rows", f"{self.method} seed {self.seed}")

    def measure(self, folder: Path) -> None:
        results = self.results(folder)
        for task in self.tasks:
            if task.name in results.read() or len((splits := task.splits())[0]) < self.n_rows:
                continue
            rows = splits[0].iloc[np.random.default_rng([self.n_rows, self.seed]).permutation(len(splits[0]))]
            model, rows = self.make(random_state=self.seed), rows[: self.n_rows]
            began = time.process_time()
            model.fit(rows.drop(columns="target"), rows.target)
            seconds = time.process_time() - began
            entry = task.score(model.predict_quantiles(splits[self.judged], LEVELS), seconds, self.judged)
            results.add({task.name: {key: entry[key] for key in ("crps", "coverage95", "seconds")}})
            print(f"measured: {self.method}, seed {self.seed}, {task.name}", flush=True)


def measured(fits: Sequence[Fits], folder: Path) -> dict[tuple[str, int], Entry]:
    """By table and seed."""
    names = {task.name for own in fits for task in own.tasks}
    return {(name, own.seed): e for own in fits for name, e in own.results(folder).read().items() if name in names}


def log_ratios(ours: dict[tuple[str, int], Entry], theirs: dict[tuple[str, int], Entry], key: str) -> list[float]:
    """Of each table: the mean over the seeds that both have. Tables are what an interval must range over."""
    by_table: dict[str, list[float]] = {}
    for pair in sorted(ours.keys() & theirs.keys()):
        by_table.setdefault(pair[0], []).append(np.log(ours[pair][key] / theirs[pair][key]))
    return [float(np.mean(own)) for own in by_table.values()]


def ratio_with_interval(logs: Sequence[float], digits: int = 3) -> str:
    """The geometric mean, with its 95% interval by Student's t."""
    if len(logs) < 2:
        return "".join(f"{np.exp(log):.{digits}f}" for log in logs)
    reach = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    middle, low, high = (f"{np.exp(np.mean(logs) + shift):.{digits}f}" for shift in (0, -reach, reach))
    return f"{middle} ({low} to {high})"


def runs(bench: Bench) -> list[Fits]:
    """The arms take turns on each table, so that a slow spell of the machine hits all."""
    turns = [arms for n_rows in SEEDS for arms in zip(*(fits_of(bench, arm, n_rows) for arm in ARMS), strict=True)]
    return [replace(fits, tasks=[task]) for arms in turns for task in bench.held_out for fits in arms]


def table(bench: Bench) -> tuple[list[str], list[list[object]]]:
    rows: list[list[object]] = []
    for n_rows in SEEDS:
        scratch = measured(fits_of(bench, "scratch", n_rows), bench.results)
        for arm in ARMS:
            ours = measured(fits_of(bench, arm, n_rows), bench.results)
            if not (crps := log_ratios(ours, scratch, "crps")):
                continue
            wins, times = f"{sum(log < 0 for log in crps)} of {len(crps)}", log_ratios(ours, scratch, "seconds")
            compared = [
                ratio_with_interval(crps),
                f"{np.exp(np.median(crps)):.3f}",
                wins,
                ratio_with_interval(times, 2),
            ]
            coverage, seconds = (np.mean([entry[key] for entry in ours.values()]) for key in ("coverage95", "seconds"))
            rows.append(
                [n_rows, arm, *([""] * 4 if arm == "scratch" else compared), f"{seconds:.1f}", f"{coverage:.1f}"]
            )
    return ["Rows", "Start", "CRPS / scratch's", "Median", "Wins", "Time / scratch's", "Seconds", "Coverage"], rows


def report(bench: Bench) -> None:
    write_table(bench.page, "few rows", *table(bench), left=2)


def fits_of(bench: Bench, arm: str, n_rows: int) -> list[Fits]:
    return [Fits(arm, ARMS[arm], bench.held_out, n_rows, seed) for seed in range(SEEDS[n_rows])]
