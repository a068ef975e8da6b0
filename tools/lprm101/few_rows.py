"""Does pretraining pay? Few rows of tables that it never saw, and no validation rows beside them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from lprm import NiaqueContextRegressor, NiaqueRegressor, locate
from lprm.estimator_base import DistributionRegressor
from lprm.evaluation.metrics import LEVELS
from lprm.tables.splits import TEST
from tools.doc_tables import write_table
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Task
from tools.results import Origin, Result, Results, versions_of

SEEDS = {50: 3, 200: 3, 800: 2}  # how many, at each number of rows
BASELINE = "0.3.0"  # the release whose pinned results every arm is compared with
TIMED_STRIDE = 3  # times are compared on one table in this many
IN_CONTEXT, NO_STEP = "in context", "default, no step"
ARMS: dict[str, Callable[..., DistributionRegressor]] = {
    "scratch": partial(NiaqueRegressor, None),
    "default": NiaqueRegressor,
    NO_STEP: partial(NiaqueRegressor, max_steps=0),
    IN_CONTEXT: NiaqueContextRegressor,
}
SHIPPED = dict.fromkeys(("default", NO_STEP, IN_CONTEXT), locate.DEFAULT_MODEL)

EXPERIMENT = "few-rows"


@dataclass(frozen=True)
class Fits:
    """A method at one size. The seed draws the rows, the same for every method, and seeds the fit."""

    name: str
    make: Callable[..., DistributionRegressor]
    tasks: Sequence[Task]
    n_rows: int
    seed: int
    split: int = TEST  # whose rows are scored
    shipped_model: Path | None = None  # the model in the package, if the method uses it

    @property
    def method(self) -> str:
        return f"{self.name}, {self.n_rows} rows"

    def measure(self, folder: Path) -> None:
        store, origin = Results(folder, EXPERIMENT), Origin.of_lprm(self.shipped_model)
        for task in self.tasks:
            if task.name in store.up_to_date(self.method, self.seed, origin):
                continue
            if len((splits := task.splits())[0]) < self.n_rows:
                continue
            rows = splits[0].iloc[np.random.default_rng([self.n_rows, self.seed]).permutation(len(splits[0]))]
            model, rows = self.make(random_state=self.seed), rows[: self.n_rows]
            began = time.process_time()
            model.fit(rows.drop(columns="target"), rows.target)
            seconds = time.process_time() - began
            entry = task.score(model.predict_quantiles(splits[self.split], LEVELS), seconds, self.split)
            figures = {key: entry[key] for key in ("crps", "coverage95", "seconds")}
            store.add(self.method, self.seed, origin, {task.name: figures})
            print(f"measured: {self.method}, seed {self.seed}, {task.name}", flush=True)


def measured(fits: Sequence[Fits], folder: Path, baseline: str | None = None) -> dict[tuple[str, int], Result]:
    """By table and seed: the latest results, or those that are pinned for the release `baseline`."""
    found: dict[tuple[str, int], Result] = {}
    for own in fits:
        store, names = Results(folder, EXPERIMENT), {task.name for task in own.tasks}
        results = store.baseline(own.method, baseline) if baseline else store.latest(own.method)
        found |= {(r.table, r.seed): r for r in results if r.seed == own.seed and r.table in names}
    return found


def log_ratios(ours: dict[tuple[str, int], Result], theirs: dict[tuple[str, int], Result], key: str) -> list[float]:
    """For each table, the mean log ratio over the seeds that both have. An interval must range over tables."""
    by_table: dict[str, list[float]] = {}
    for pair in sorted(ours.keys() & theirs.keys()):
        by_table.setdefault(pair[0], []).append(np.log(ours[pair].figures[key] / theirs[pair].figures[key]))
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
    turns.sort(key=lambda arms: arms[0].seed)
    store, timed = Results(bench.results, "few-rows"), bench.held_out[::TIMED_STRIDE]

    def is_needed(fits: Fits, task: Task) -> bool:
        """Where scratch is pinned, it runs again only as a clock."""
        return fits.name != "scratch" or (fits.seed == 0 and task in timed) or not store.baseline(fits.method, BASELINE)

    pairs = ((fits, task) for arms in turns for task in bench.held_out for fits in arms)
    return [replace(fits, tasks=[task]) for fits, task in pairs if is_needed(fits, task)]


def table(bench: Bench, arms: Sequence[str] = tuple(SHIPPED)) -> tuple[list[str], list[list[object]], list[str]]:
    """The header, the rows, and the version that made each row."""
    rows: list[list[object]] = []
    versions = []
    for n_rows in SEEDS:
        scratch, former = (baseline_results(bench, arm, n_rows) for arm in ("scratch", "default"))
        clock = measured(fits_of(bench, "scratch", n_rows), bench.results)
        for arm in arms:
            ours = measured(fits_of(bench, arm, n_rows), bench.results)
            if not (crps := log_ratios(ours, scratch, "crps")):
                continue
            worst = max(log_ratios(ours, former, "crps"), default=np.nan)
            rows.append(
                [
                    *(n_rows, arm, len({seed for _, seed in ours}), ratio_with_interval(crps)),
                    f"{np.exp(np.median(crps)):.3f}",
                    f"{sum(log < 0 for log in crps)} of {len(crps)}",
                    f"{np.exp(worst):.2f}",
                    f"{np.exp(np.mean(log_ratios(ours, clock, 'seconds'))):.3f}",
                    f"{np.mean([own.figures['coverage95'] for own in ours.values()]):.1f}",
                ]
            )
            versions.append(versions_of(ours.values()))
    header = ["Rows", "Model", "Seeds", "CRPS / scratch's", "Median", "Wins", "Worst", "Time / scratch's", "Coverage"]
    return header, rows, versions


def baseline_results(bench: Bench, arm: str, n_rows: int) -> dict[tuple[str, int], Result]:
    """The pinned results. Other tables than the docs' have none, and are compared with this version's."""
    fits = fits_of(bench, arm, n_rows)
    return measured(fits, bench.results, BASELINE) or measured(fits, bench.results)


def report(bench: Bench) -> None:
    write_table(bench.page, "few rows", *table(bench), left=2)


def fits_of(bench: Bench, arm: str, n_rows: int) -> list[Fits]:
    shipped = SHIPPED.get(arm)
    return [Fits(arm, ARMS[arm], bench.held_out, n_rows, seed, shipped_model=shipped) for seed in range(SEEDS[n_rows])]
