"""The methods, and how one fold is scored."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor, locate
from lprm.distributions.levels import even_levels
from lprm.distributions.pinball import pinball
from lprm.estimator_base import DistributionRegressor
from lprm.evaluation.metrics import levels_of
from tools.results import Origin, Results
from tools.scoringbench.tables import fold_of
from tools.untrained import untrained

LEVELS = even_levels(100)
IN_CONTEXT = "in context"
METHODS: dict[str, Callable[[Path], DistributionRegressor]] = {  # each gets an empty folder
    IN_CONTEXT: lambda folder: NiaqueContextRegressor(),
    "in context, hand-set priors": lambda folder: NiaqueContextRegressor(untrained(folder / "model")),
    "default": lambda folder: NiaqueRegressor(),
    "default, high effort": lambda folder: NiaqueRegressor(effort="high"),
}


def measure(store: Results, method: str, folder: Path, table: str, index: int, log_target: bool) -> None:
    """The index of the fold is stored as the seed. Seconds are CPU time, to fit and to predict."""
    origin = Origin.of_lprm(locate.DEFAULT_MODEL)
    if table in store.up_to_date(method, index, origin):
        return
    fold = fold_of(folder, table, index, log_target)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=LprmWarning):
        model, began = METHODS[method](Path(scratch)), time.process_time()
        answers = model.fit(fold.X, fold.y).predict_dist(fold.X_test)
        quantiles, seconds = answers.quantiles(LEVELS), time.process_time() - began
    figures = {"crps": 2 * float(pinball(fold.y_test[:, None] - quantiles, LEVELS).mean()), "seconds": seconds}
    # A row on a point mass gets a random level within that mass.
    below, above = levels_of(answers, fold.y_test)[..., 0]
    levels = below + (above - below) * np.random.default_rng(index).random(len(above))
    figures |= {f"coverage{size}": 100 * float(np.mean(np.abs(levels - 0.5) <= size / 200)) for size in (80, 95)}
    store.add(method, index, origin, {table: figures})
    print(f"measured: {method}, fold {index}, {table}", flush=True)
