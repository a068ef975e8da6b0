"""How near a fitted model's contributions are to the Shapley values of a planted truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lprm import NiaqueContextRegressor, NiaqueRegressor
from tools.explaining.truths import TRUTHS, Truth, exact_values, true_values

HEADER = ["Truth", "Model", "Worst column", "Worst cell", "Worst idle column", "Worst idle cell", "By blanking"]
TRAINING_ROWS, N_COLUMNS, EXPLAINED_ROWS = 1_000, 7, 40


def by_blanking(model: Any, truth: Truth, rows: pd.DataFrame) -> np.ndarray:
    """The active columns' Shapley values, if a set of cells is worth the model's answer for those cells alone."""
    idle = np.zeros(rows.shape[1] - truth.n_active, bool)
    return exact_values(
        lambda mask: model.predict(rows.mask(np.broadcast_to(np.r_[~mask, idle], rows.shape))), truth.n_active
    )


def fitted(estimator: Any, name: str) -> Any:
    return estimator().fit(*TRUTHS[name].draw(TRAINING_ROWS, N_COLUMNS, seed=0))


def rows() -> Iterator[list[str]]:
    for name, truth in TRUTHS.items():
        new, active = truth.draw(EXPLAINED_ROWS, N_COLUMNS, seed=1)[0], truth.n_active
        true, spread = true_values(truth, new), truth.draw(20_000, N_COLUMNS, seed=2)[1].std()
        for kind, estimator in (("default", NiaqueRegressor), ("in context", NiaqueContextRegressor)):
            model = fitted(estimator, name)
            errors = (model.explain(new).drop(columns="base").to_numpy() - true) / spread
            blanked = (by_blanking(model, truth, new) - true[:, :active]) / spread
            sizes = [*_worst(errors[:, :active]), *_worst(errors[:, active:]), _worst(blanked)[0]]
            yield [name, kind, *(f"{size:.1%}" for size in sizes)]


def _worst(errors: np.ndarray) -> tuple[float, float]:
    """The largest root mean square of a column, and the largest single error."""
    return np.sqrt(np.square(errors).mean(axis=0)).max(), np.abs(errors).max()
