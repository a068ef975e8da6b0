"""One change at a time to a short run of `small`, on some of the pretraining tables."""

from tools.doc_tables import write_table
from tools.lprm101.bench import Bench, global_network
from tools.lprm101.networks import Pretraining
from tools.lprm101.runs import Run
from tools.lprm101.tasks import pool
from tools.results import versions_of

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


def ablation(bench: Bench, change: str) -> Run:
    return global_network("ablations", f"ablation {change}", bench.studied, changed(bench, change))


def runs(bench: Bench) -> list[Run]:
    """The unchanged recipe runs with two seeds, to show how much of a difference is noise."""
    unchanged = [global_network("ablations", "ablation none", bench.studied, changed(bench), seed) for seed in range(2)]
    return unchanged + [ablation(bench, change) for change in CHANGES]


def report(bench: Bench) -> None:
    rows, versions = [], []
    for run in runs(bench):
        if results := run.results(bench.results):
            means, change = pool(results), run.method.removeprefix("ablation ")
            label = f"`{change}`" if "=" in change else f"none, seed {run.seed}"
            figures = [f"{means['crps']:.4f}", f"{means['aad']:.3f}", f"{means['coverage95']:.1f}"]
            rows.append([label, *figures, round(means["seconds"])])
            versions.append(versions_of(results))
    write_table(bench.page, "ablations", ["Change", "CRPS", "AAD", "Coverage", "CPU seconds"], rows, versions)
