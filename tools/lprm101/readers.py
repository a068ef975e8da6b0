"""What a reader gains from its data and from compute. None of these saw the development tables."""

from functools import partial

from lprm import NiaqueRegressor
from lprm.tables.splits import TEST, VALIDATION
from tools.lprm101.bench import Bench
from tools.lprm101.few_rows import Fits, baseline_results, fits_of, measured, write_ratios
from tools.lprm101.networks import Pretraining
from tools.lprm101.tasks import Task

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
    header = [f"{n_rows} rows" for n_rows in SIZES]
    mixes = {name: [_fits(bench, name, n_rows) for n_rows in SIZES] for name in DATA}
    own_mix = [measured(_fits(bench, FIRST, n_rows), bench.results) for n_rows in SIZES]
    write_ratios(bench, "reader data", ["Episodes from", *header], mixes, own_mix)
    readers = {name: [_fits(bench, name, n_rows, held_out=True) for n_rows in SIZES] for name in COMPUTE}
    readers["the model in the package"] = [fits_of(bench, "default, no step", n)[: len(SEEDS)] for n in SIZES]
    scratch = [baseline_results(bench, "scratch", n_rows) for n_rows in SIZES]
    write_ratios(bench, "reader compute", ["Reader", *header], readers, scratch)


def _fits(bench: Bench, name: str, n_rows: int, held_out: bool = False) -> list[Fits]:
    pretraining = bench.pretraining(*SHORT, *(DATA | COMPUTE)[name], recipe="reader")
    make = partial(_reader, pretraining, bench.beside_development)
    if held_out:
        return [Fits(f"reader, {name}", make, bench.held_out, n_rows, seed, TEST, "readers") for seed in SEEDS]
    method = f"development, {name}"
    return [Fits(method, make, bench.development, n_rows, seed, VALIDATION, "readers") for seed in SEEDS]


def _reader(pretraining: Pretraining, tasks: list[Task], random_state: int) -> NiaqueRegressor:
    return NiaqueRegressor(pretraining.model(tasks, 0), random_state=random_state, max_steps=0)
