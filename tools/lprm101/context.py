"""What pretraining is worth to the in-context model: against hand-set priors, and by the steps that it has had."""

from functools import partial
from pathlib import Path

from lprm import NiaqueContextRegressor, NiaqueProcessor
from lprm.hub.folders import Bundle
from lprm.models.context.configuration import NiaqueContextConfig
from lprm.models.context.modeling import NiaqueContextModel
from lprm.training.checkpoints import Checkpoints
from lprm.training.engine import seeded
from tools.lprm101.bench import Bench
from tools.lprm101.few_rows import IN_CONTEXT, Fits, fits_of, measured, write_ratios

SIZES, SEEDS = (50, 200, 800), (0,)
STEPS = (450, 1_800)  # the checkpoints of the recipe `context` that are scored


def runs(bench: Bench) -> list[Fits]:
    return [fits for step in (0, *STEPS) for n_rows in SIZES for fits in _fits(bench, step, n_rows)]


def report(bench: Bench) -> None:
    models = {f"{step:,} steps": [_fits(bench, step, n_rows) for n_rows in SIZES] for step in STEPS}
    models["the model in the package"] = [fits_of(bench, IN_CONTEXT, n_rows) for n_rows in SIZES]
    hand_set = [measured(_fits(bench, 0, n_rows), bench.results) for n_rows in SIZES]
    write_ratios(bench, "context compute", ["Pretrained for", *(f"{n} rows" for n in SIZES)], models, hand_set)


def _fits(bench: Bench, step: int, n_rows: int) -> list[Fits]:
    make = partial(_estimator, bench, step)
    return [Fits(f"{step} steps", make, bench.held_out, n_rows, seed, experiment="context") for seed in SEEDS]


def _estimator(bench: Bench, step: int, random_state: int) -> NiaqueContextRegressor:
    if not step:
        return NiaqueContextRegressor(untrained(bench.work / "context-untrained"), random_state)
    run = bench.pretraining(recipe="context").model(bench.beside_development, 0).parent
    return NiaqueContextRegressor(Checkpoints(run / "checkpoints", keep=0).path(step), random_state)


def untrained(folder: Path) -> Path:
    """Every learned correction starts at zero, so a new network is the process with its hand-set priors."""
    if not folder.exists():
        with seeded(0):
            Bundle(NiaqueContextModel(NiaqueContextConfig(rich_process=True)), NiaqueProcessor()).save(folder)
    return folder
