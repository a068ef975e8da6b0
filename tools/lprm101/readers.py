"""What a reader gains from its data and from compute. It reads the development tables, which it never saw."""

from functools import partial

from lprm import NiaqueRegressor
from lprm.tables.splits import VALIDATION
from tools.lprm101.bench import Bench
from tools.lprm101.few_rows import Fits, log_ratios, measured, ratio_with_interval
from tools.lprm101.networks import Pretraining
from tools.lprm101.tasks import Task
from tools.results import write_table

SIZES, SEEDS = (50, 200), (0, 1)
SHORT = ("train.steps=500", "train.learning_rate=0.003")
CHANGES = {
    "none": (),
    "real tables with their own targets": ("data.synthetic_share=0", "data.own_target_share=1"),
    "real tables with any target": ("data.synthetic_share=0",),
    "synthetic tables alone": ("data.synthetic_share=1",),
    "twice as wide": ("model.width=256", "model.reader_width=128"),
    "4 times the steps": ("train.steps=2000",),
}


def runs(bench: Bench) -> list[Fits]:
    return [fits for name in (*CHANGES, "scratch") for n_rows in SIZES for fits in _fits(bench, name, n_rows)]


def report(bench: Bench) -> None:
    rows = []
    for name in CHANGES:
        cells = []
        for other in ("scratch", "none"):
            for n_rows in SIZES:
                ours, theirs = (measured(_fits(bench, own, n_rows), bench.results) for own in (name, other))
                cells.append(ratio_with_interval(log_ratios(ours, theirs, "crps")) if name != other else "")
        if any(cells):
            rows.append([name, *cells])
    header = [f"{n_rows} rows, over {other}" for other in ("scratch", "no change") for n_rows in SIZES]
    write_table(bench.page, "readers", ["Change", *header], rows)


def _fits(bench: Bench, name: str, n_rows: int) -> list[Fits]:
    make = partial(NiaqueRegressor, None)
    if name != "scratch":
        make = partial(_reader, bench.pretraining(*SHORT, *CHANGES[name], recipe="reader"), bench.beside_development)
    return [Fits(f"development, {name}", make, bench.development, n_rows, seed, VALIDATION) for seed in SEEDS]


def _reader(pretraining: Pretraining, tasks: list[Task], random_state: int) -> NiaqueRegressor:
    return NiaqueRegressor(pretraining.model(tasks, 0), random_state=random_state, max_steps=0)
