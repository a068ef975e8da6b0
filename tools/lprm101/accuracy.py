"""Every method, local and global. The slower ones take only the held-out tables."""

from functools import partial

from tools.lprm101 import boosting, networks
from tools.lprm101.bench import Bench, niaque_local, trees_local
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Entry, Task, pool
from tools.results import with_interval, write_table
from tools.trees import LIBRARIES

SEEDS = range(4)  # of the headline rows
RIVAL = "XGBoost local, strong"  # against which wins are counted
ENSEMBLE = "NIAQUE global, the 4 as one ensemble"
HALF = ("train.steps=6000",)
SHORT = ("train.steps=1000", "train.batch_size=512")
TRANSFORMER = ("model.encoder=transformer", "model.width=64")
COLUMNS = {"crps": ("CRPS", 4), "aad": ("AAD", 3), "rmse": ("RMSE", 3), "bias": ("Bias", 3), "smape": ("sMAPE", 1)}
COLUMNS |= {"mape": ("MAPE", 0), "coverage95": ("Coverage", 1)}


def runs(bench: Bench) -> list[Run]:
    every, some = bench.tasks, bench.held_out
    half = bench.pretraining(*HALF)
    found = [Run("NIAQUE global", every, seed, together=half) for seed in SEEDS]
    found.append(Run(ENSEMBLE, every, together=partial(half.ensemble, SEEDS)))
    found += [trees_local("XGBoost", True, every, seed) for seed in SEEDS]
    found += [trees_local("LightGBM", True, every), trees_local("CatBoost", True, every)]
    found += [niaque_local(False, some), Run("NIAQUE global, short", some, together=bench.pretraining(*SHORT))]
    for query in ("prototype", "learned"):
        training = bench.pretraining(*SHORT, *TRANSFORMER, f"model.query={query}")
        found.append(Run(f"Transformer global, short, {query} query", some, together=training))
    one_block = partial(networks.local_of_shape, bench.work, [*TRANSFORMER, "model.n_blocks=1"])
    found.append(Run("Transformer local", some, each=one_block))
    found += [trees_local(library, False, some) for library in LIBRARIES]
    for strong, setting in ((True, "strong"), (False, "3 quantiles")):
        for library in LIBRARIES:
            found.append(
                Run(f"{library} global, {setting}", some, together=partial(boosting.together, library, strong))
            )
    return found


def report(bench: Bench) -> None:
    every = _by_method(bench, bench.tasks)
    alone = _by_method(bench, [task for task in bench.tasks if not task.source.twins])
    rows = [[*_row(method, every, intervals=2), _cell(alone[method], "crps", False)] for method in every]
    header = ["Method", "Seeds", *(name for name, _ in COLUMNS.values()), "Wins", "CPU minutes"]
    write_table(bench.page, "accuracy", [*header, "CRPS without twins"], rows)
    some = _by_method(bench, bench.held_out)
    write_table(bench.page, "accuracy on held-out tables", header, [_row(method, some, intervals=1) for method in some])


def _by_method(bench: Bench, tasks: list[Task]) -> dict[str, list[list[Entry]]]:
    """For each method that has been measured on all these tables: each seed's entries."""
    found: dict[str, list[list[Entry]]] = {}
    for run in runs(bench):
        if entries := run.entries(bench.results, tasks):
            found.setdefault(run.method, []).append(entries)
    return found


def _row(method: str, measured: dict[str, list[list[Entry]]], intervals: int) -> list[object]:
    seeds = measured[method]
    cells = [_cell(seeds, key, index < intervals) for index, key in enumerate(COLUMNS)]
    wins = ""
    if RIVAL in measured and method != RIVAL:
        wins = str(sum(own < rival for own, rival in zip(_by_table(seeds), _by_table(measured[RIVAL]), strict=True)))
    minutes = sum(pool(entries)["seconds"] for entries in seeds) / len(seeds) / 60
    if method == ENSEMBLE:
        minutes += sum(pool(entries)["seconds"] for entries in measured["NIAQUE global"]) / 60
    return [method, len(seeds), *cells, wins, f"{minutes:.1f}"]


def _cell(seeds: list[list[Entry]], key: str, interval: bool) -> str:
    values = [pool(entries)[key] for entries in seeds]
    return with_interval(values if interval else [sum(values) / len(values)], COLUMNS[key][1])


def _by_table(seeds: list[list[Entry]]) -> list[float]:
    return [sum(entry["crps"] for entry in entries) / len(entries) for entries in zip(*seeds, strict=True)]
