"""The paper's check of feature importance: what accuracy loses without each table's top column, and its bottom one."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from lprm.evaluation import importance
from lprm.hub.folders import Bundle
from lprm.inference.predictor import Predictor
from tools.lprm101.ablations import changed
from tools.lprm101.bench import Bench
from tools.lprm101.networks import Pretraining, cells_of, quantiles_of
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Task, pool
from tools.results import write_table

SINGLE_FEATURE_ROWS = (0, 0.05)
WAYS = {"asking": importance.by_asking, "pooling": importance.by_pooling}


def runs(bench: Bench) -> list[Run]:
    return [run for share, way in product(SINGLE_FEATURE_ROWS, WAYS) for run in _trio(bench, share, way)]


def report(bench: Bench) -> None:
    rows = []
    for share, way in product(SINGLE_FEATURE_ROWS, WAYS):
        measured = [entries for run in _trio(bench, share, way) if (entries := run.entries(bench.results))]
        if len(measured) == 3:
            whole, top, bottom = (pool(entries)["aad"] for entries in measured)
            right = sum(a["aad"] > b["aad"] for a, b in zip(*measured[1:], strict=True))
            figures = [
                f"{whole:.3f}",
                f"{top - whole:+.3f}",
                f"{bottom - whole:+.3f}",
                f"{right} of {len(measured[0])}",
            ]
            rows.append([f"{share:.0%}", way, *figures])
    header = ["Single-feature rows", "Widths by", "AAD", "without the top", "without the bottom", "Top costs more"]
    write_table(bench.page, "importance", header, rows, left=2)


def _trio(bench: Bench, share: float, way: str) -> list[Run]:
    change = f"data.single_feature_rows={share}"
    training = changed(bench, change)
    return [Run(f"ablation {change}", bench.studied, together=training)] + [
        Run(f"importance by {way}, {change}, no {end}", bench.studied, together=partial(_without, training, way, end))
        for end in ("top", "bottom")
    ]


def _without(training: Pretraining, way: str, end: str, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
    """Columns are ranked on the validation rows, and left out of the test rows."""
    bundle, answers = Bundle.load(training.model(tasks, seed)), []
    for task in tasks:
        predictor = Predictor(bundle.model, bundle.processor, task.name)
        widths = [alone.width() for alone in WAYS[way](predictor, cells_of(bundle, task, 1))]
        cells = cells_of(bundle, task, 2)
        cells[:, np.argmin(widths) if end == "top" else np.argmax(widths)] = np.nan
        answers.append(quantiles_of(bundle, task, cells))
    return answers
