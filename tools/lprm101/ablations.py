"""One change at a time to a short run of `small`, on some of the pretraining tables."""

from tools.lprm101.bench import Bench
from tools.lprm101.networks import Pretraining
from tools.lprm101.runs import Run
from tools.lprm101.tasks import pool
from tools.results import write_table

SHORT = ("train.steps=500", "train.batch_size=512")
CHANGES = (
    "model.embedding=paper",
    "model.n_blocks=1",
    "model.n_blocks=4",
    "model.width=64",
    "model.width=256",
    "data.feature_dropout=0",
    "data.feature_dropout=0.2",
    "data.single_feature_rows=0",
    "data.single_feature_rows=0.05",
)


def changed(bench: Bench, *changes: str) -> Pretraining:
    return bench.pretraining(*SHORT, *changes)


def runs(bench: Bench) -> list[Run]:
    """The unchanged run comes with two seeds, which show how much is noise."""
    unchanged = [Run("ablation none", bench.studied, seed, together=changed(bench)) for seed in range(2)]
    return unchanged + [Run(f"ablation {key}", bench.studied, together=changed(bench, key)) for key in CHANGES]


def report(bench: Bench) -> None:
    rows = []
    for run in runs(bench):
        if entries := run.entries(bench.results):
            means, change = pool(entries), run.method.removeprefix("ablation ")
            figures = [f"{means['crps']:.4f}", f"{means['aad']:.3f}", f"{means['coverage95']:.1f}"]
            rows.append(
                [f"`{change}`" if "=" in change else f"none, seed {run.seed}", *figures, round(means["seconds"])]
            )
    write_table(bench.page, "ablations", ["Change", "CRPS", "AAD", "Coverage", "CPU seconds"], rows)
