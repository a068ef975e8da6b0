"""The paper's check of feature importance: what accuracy loses without each table's top column, and its bottom one."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, product

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.evaluation import importance
from lprm.evaluation.metrics import LEVELS
from lprm.hub.folders import Bundle
from lprm.tables.splits import TEST, VALIDATION
from tools.doc_tables import write_table
from tools.lprm101.ablations import ablation, changed
from tools.lprm101.bench import Bench
from tools.lprm101.networks import Pretraining
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Task, pool
from tools.results import versions_of

SINGLE_FEATURE_ROWS = (0, 0.05)
WAYS = {"asking": importance.by_asking, "pooling": importance.by_pooling}


def runs(bench: Bench) -> list[Run]:
    return [run for share, way in product(SINGLE_FEATURE_ROWS, WAYS) for run in _three_runs(bench, share, way)]


def report(bench: Bench) -> None:
    rows, versions = [], []
    for share, way in product(SINGLE_FEATURE_ROWS, WAYS):
        measured = [results for run in _three_runs(bench, share, way) if (results := run.results(bench.results))]
        if len(measured) == 3:
            whole, no_top, no_bottom = (pool(results)["aad"] for results in measured)
            n_right = sum(a.figures["aad"] > b.figures["aad"] for a, b in zip(*measured[1:], strict=True))
            figures = [f"{whole:.3f}", f"{no_top - whole:+.3f}", f"{no_bottom - whole:+.3f}"]
            rows.append([f"{share:.0%}", way, *figures, f"{n_right} of {len(measured[0])}"])
            versions.append(versions_of(chain(*measured)))
    header = ["Single-feature rows", "Widths by", "AAD", "without the top", "without the bottom", "Top costs more"]
    write_table(bench.page, "importance", header, rows, versions, left=2)


def _three_runs(bench: Bench, share: float, way: str) -> list[Run]:
    """One model with all the columns, without each table's top column, and without its bottom one."""
    change = f"data.single_feature_rows={share}"
    found = [ablation(bench, change)]
    for end in ("top", "bottom"):
        fit = partial(_without, changed(bench, change), way, end)
        found.append(Run("importance", f"importance by {way}, {change}, no {end}", bench.studied, fit_all=fit))
    return found


def _without(training: Pretraining, way: str, end: str, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
    """Columns are ranked on the validation rows, and left out of the test rows."""
    bundle, predictions = Bundle.load(training.model(tasks, seed)), []
    for task in tasks:
        predictor = Predictor(bundle.model, bundle.processor, task.name)
        validation, test = (predictor.parse(task.splits()[split]) for split in (VALIDATION, TEST))
        widths = [alone.width() for alone in WAYS[way](predictor, validation)]
        test[:, np.argmin(widths) if end == "top" else np.argmax(widths)] = np.nan
        predictions.append(predictor.predict(test).quantiles(LEVELS))
    return predictions
