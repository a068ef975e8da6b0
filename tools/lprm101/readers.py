"""What a reader gains from its data and from compute. None of these saw the development tables."""

from functools import partial

from lprm import NiaqueRegressor
from lprm.tables.splits import TEST, VALIDATION
from tools.doc_tables import write_table
from tools.lprm101.bench import Bench
from tools.lprm101.few_rows import Fits, baseline_results, fits_of, log_ratios, measured, ratio_with_interval
from tools.lprm101.networks import Pretraining
from tools.lprm101.tasks import Task
from tools.results import Result, versions_of

SIZES, SEEDS = (50, 200), (0, 1)
SHORT = ("train.steps=500", "train.learning_rate=0.003")
FIRST = "500 steps"
DATA = {
    "real tables with their own targets": ("data.synthetic_share=0", "data.own_target_share=1"),
    "real tables with any target": ("data.synthetic_share=0",),
    "synthetic tables alone": ("data.synthetic_share=1",),
}
COMPUTE = {
    FIRST: (),
    "500 steps, twice as wide": ("model.width=256", "model.reader_width=128"),
    "2,000 steps": ("train.steps=2000",),
}


def runs(bench: Bench) -> list[Fits]:
    pairs = [(name, False) for name in (FIRST, *DATA)] + [(name, True) for name in COMPUTE]
    return [fits for name, held_out in pairs for n_rows in SIZES for fits in _fits(bench, name, n_rows, held_out)]


def report(bench: Bench) -> None:
    def ratio(ours: list[Fits], theirs: dict[tuple[str, int], Result]) -> str:
        return ratio_with_interval(log_ratios(measured(ours, bench.results), theirs, "crps"))

    def version(by_size: list[list[Fits]]) -> str:
        return versions_of(result for fits in by_size for result in measured(fits, bench.results).values())

    header = [f"{n_rows} rows" for n_rows in SIZES]
    own_mix = {n_rows: measured(_fits(bench, FIRST, n_rows), bench.results) for n_rows in SIZES}
    rows = [[name, *(ratio(_fits(bench, name, n), own_mix[n]) for n in SIZES)] for name in DATA]
    versions = [version([_fits(bench, name, n_rows) for n_rows in SIZES]) for name in DATA]
    write_table(bench.page, "reader data", ["Episodes from", *header], rows, versions)
    readers = {name: [_fits(bench, name, n_rows, held_out=True) for n_rows in SIZES] for name in COMPUTE}
    readers["the model in the package"] = [fits_of(bench, "default, no step", n)[: len(SEEDS)] for n in SIZES]
    scratch = [baseline_results(bench, "scratch", n_rows) for n_rows in SIZES]
    rows = [[name, *map(ratio, own, scratch)] for name, own in readers.items()]
    write_table(bench.page, "reader compute", ["Reader", *header], rows, list(map(version, readers.values())))


def _fits(bench: Bench, name: str, n_rows: int, held_out: bool = False) -> list[Fits]:
    pretraining = bench.pretraining(*SHORT, *(DATA | COMPUTE)[name], recipe="reader")
    make = partial(_reader, pretraining, bench.beside_development)
    if held_out:
        return [Fits(f"reader, {name}", make, bench.held_out, n_rows, seed, TEST, "readers") for seed in SEEDS]
    method = f"development, {name}"
    return [Fits(method, make, bench.development, n_rows, seed, VALIDATION, "readers") for seed in SEEDS]


def _reader(pretraining: Pretraining, tasks: list[Task], random_state: int) -> NiaqueRegressor:
    return NiaqueRegressor(pretraining.model(tasks, 0), random_state=random_state, max_steps=0)
