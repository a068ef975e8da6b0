"""The accuracy of every method, local and global. The slower methods run only on the held-out tables."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from tools.doc_tables import with_interval, write_table
from tools.lprm101 import networks
from tools.lprm101.bench import Bench, global_network, global_trees, local_scratch, local_trees
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Task, pool
from tools.results import Result, versions_of
from tools.trees import LIBRARIES

NAME = "accuracy"
SEEDS = range(4)  # for the headline rows
RIVAL = "XGBoost local, strong"  # wins are counted against this method
ENSEMBLE = "NIAQUE global, the 4 as one ensemble"
HALF = ("train.steps=6000",)
SHORT = ("train.steps=1000", "train.batch_size=512")
TRANSFORMER = ("model.encoder=transformer", "model.width=64")
COLUMNS = {"crps": ("CRPS", 4), "aad": ("AAD", 3), "rmse": ("RMSE", 3), "bias": ("Bias", 3), "smape": ("sMAPE", 1)}
COLUMNS |= {"mape": ("MAPE", 0), "coverage95": ("Coverage", 1)}

BySeed = Sequence[Sequence[Result]]  # for each seed, a result for each table


def runs(bench: Bench) -> list[Run]:
    every, held_out = bench.tasks, bench.held_out
    half = bench.pretraining(*HALF)
    found = [global_network(NAME, "NIAQUE global", every, half, seed) for seed in SEEDS]
    found.append(global_network(NAME, ENSEMBLE, every, networks.Ensemble(half, SEEDS)))
    found += [local_trees(NAME, "XGBoost", True, every, seed) for seed in SEEDS]
    found += [local_trees(NAME, library, True, every) for library in ("LightGBM", "CatBoost")]
    found.append(local_scratch(NAME, held_out))
    found.append(global_network(NAME, "NIAQUE global, short", held_out, bench.pretraining(*SHORT)))
    for query in ("prototype", "learned"):
        transformer = bench.pretraining(*SHORT, *TRANSFORMER, f"model.query={query}")
        found.append(global_network(NAME, f"Transformer global, short, {query} query", held_out, transformer))
    one_block = partial(networks.local_of_shape, bench.work, [*TRANSFORMER, "model.n_blocks=1"])
    found.append(Run(NAME, "Transformer local", held_out, fit_one=one_block))
    found += [local_trees(NAME, library, False, held_out) for library in LIBRARIES]
    found += [global_trees(NAME, library, strong, held_out) for strong in (True, False) for library in LIBRARIES]
    return found


def report(bench: Bench) -> None:
    header = ["Method", "Seeds", *(name for name, _ in COLUMNS.values()), "Wins", "CPU minutes"]
    every = _by_method(bench, bench.tasks)
    no_twins = _by_method(bench, [task for task in bench.tasks if not task.source.twins])
    rows = [[*_row(method, every, n_intervals=2), _cell(no_twins[method], "crps", False)] for method in every]
    write_table(bench.page, "accuracy", [*header, "CRPS without twins"], rows, _versions(every))
    held_out = _by_method(bench, bench.held_out)
    rows = [_row(method, held_out, n_intervals=1) for method in held_out]
    write_table(bench.page, "accuracy on held-out tables", header, rows, _versions(held_out))


def _by_method(bench: Bench, tasks: list[Task]) -> dict[str, BySeed]:
    """The results of each method that has been measured on all these tables."""
    found: dict[str, BySeed] = {}
    for run in runs(bench):
        if results := run.results(bench.results, tasks):
            found[run.method] = [*found.get(run.method, []), results]
    return found


def _versions(by_method: dict[str, BySeed]) -> list[str]:
    return [versions_of(chain(*seeds)) for seeds in by_method.values()]


def _row(method: str, by_method: dict[str, BySeed], n_intervals: int) -> list[object]:
    """The first `n_intervals` metrics come with an interval over the seeds."""
    seeds = by_method[method]
    cells = [_cell(seeds, metric, index < n_intervals) for index, metric in enumerate(COLUMNS)]
    wins = ""
    if RIVAL in by_method and method != RIVAL:
        pairs = zip(_crps_by_table(seeds), _crps_by_table(by_method[RIVAL]), strict=True)
        wins = str(sum(own < rival for own, rival in pairs))
    minutes = sum(pool(results)["seconds"] for results in seeds) / len(seeds) / 60
    return [method, len(seeds), *cells, wins, f"{minutes:.1f}"]


def _cell(seeds: BySeed, metric: str, interval: bool) -> str:
    values = [pool(results)[metric] for results in seeds]
    return with_interval(values if interval else [sum(values) / len(values)], COLUMNS[metric][1])


def _crps_by_table(seeds: BySeed) -> list[float]:
    return [sum(result.figures["crps"] for result in table) / len(table) for table in zip(*seeds, strict=True)]
