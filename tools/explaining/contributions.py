"""How near a fitted model's contributions are to the Shapley values of a planted truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lprm import NiaqueContextRegressor, NiaqueRegressor
from tools.explaining.truths import TRUTHS, Truth, exact_values, true_values

HEADER = ["Truth", "Model", "Worst column", "in the worst fit", "Cells off by over 10%", "Worst cell"]
HEADER += ["Worst idle column", "Worst idle cell", "By blanking"]
TRAINING_ROWS, N_COLUMNS, EXPLAINED_ROWS = 1_000, 7, 80
SEEDS = (0, 20, 40)  # each draws the rows of one fit, and the next number draws the rows that it explains


def by_blanking(model: Any, truth: Truth, rows: pd.DataFrame) -> np.ndarray:
    """The active columns' Shapley values, if a set of cells is worth the model's answer for those cells alone."""
    idle = np.zeros(rows.shape[1] - truth.n_active, bool)
    return exact_values(
        lambda mask: model.predict(rows.mask(np.broadcast_to(np.r_[~mask, idle], rows.shape))), truth.n_active
    )


def errors_of(estimator: Any, truth: Truth, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Those of `explain`, (rows, columns), and those by blanking, in units of the target's spread."""
    model = estimator().fit(*truth.draw(TRAINING_ROWS, N_COLUMNS, seed))
    new, spread = truth.draw(EXPLAINED_ROWS, N_COLUMNS, seed + 1)[0], truth.draw(20_000, N_COLUMNS, seed=2)[1].std()
    true = true_values(truth, new)
    explained, blanked = model.explain(new).drop(columns="base").to_numpy(), by_blanking(model, truth, new)
    return (explained - true) / spread, (blanked - true[:, : truth.n_active]) / spread


def rows() -> Iterator[list[str]]:
    for name, truth in TRUTHS.items():
        for kind, estimator in (("default", NiaqueRegressor), ("in context", NiaqueContextRegressor)):
            by_fit, blanked = zip(*(errors_of(estimator, truth, seed) for seed in SEEDS), strict=True)
            active, idle = np.split(np.vstack(by_fit), [truth.n_active], axis=1)
            sizes = [_worst_column(active), max(map(_worst_column, by_fit)), np.mean(np.abs(active) > 0.1)]
            sizes += [np.abs(active).max(), _worst_column(idle), np.abs(idle).max(), _worst_column(np.vstack(blanked))]
            yield [name, kind, *(f"{size:.1%}" for size in sizes)]


def _worst_column(errors: np.ndarray) -> float:
    """The largest root mean square of a column."""
    return float(np.sqrt(np.square(errors).mean(axis=0)).max())
