"""The arguments of an estimator's `fit`, checked and then parsed into cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import LprmError
from lprm.tables import arrays
from lprm.tables.background import with_background
from lprm.tables.cells.locale import NO_LOCALE, Locale
from lprm.tables.censoring import check_columns, sides_of, split_survival, with_censoring
from lprm.tables.dataset import TableOptions, prepare, refine
from lprm.tables.training_data import TrainingData


@dataclass(frozen=True)
class FitInputs:
    features: pd.DataFrame
    target: pd.Series
    weights: np.ndarray
    validation: tuple[pd.DataFrame, pd.Series] | None
    locale: Locale = NO_LOCALE  # of the file that the table came from, if any
    sides: np.ndarray | None = None  # how each row is censored, the validation rows last
    censored_column: str | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        censored: Any = None,
        censored_val: Any = None,
        locale: Locale = NO_LOCALE,
    ) -> "FitInputs":
        """From pandas, polars, Arrow or NumPy, as scikit-learn passes them."""
        features, (y, censored) = arrays.features_of(X), split_survival(y, censored)
        if not len(features):
            raise LprmError("The table is empty: X has 0 samples.")
        target, weights = arrays.target_of(y, len(features)), arrays.weights_of(sample_weight, len(features))
        name = name if isinstance(name := getattr(censored, "name", None), str) else None
        sides, validation = sides_of(censored, _is_empty(target), f'The column "{name}"' if name else "censored"), None
        check_columns(features, sides, name)
        if (X_val is None) != (y_val is None):
            raise LprmError("Give both X_val and y_val, or neither.")
        if X_val is not None:
            held_out = arrays.features_of(X_val, list(features.columns))
            y_val, censored_val = split_survival(y_val, censored_val, "y_val")
            if censored_val is None and sides.any():
                raise LprmError("Some targets are censored, so give censored_val too: which of y_val are, if any.")
            validation = held_out, arrays.target_of(y_val, len(held_out), "y_val")
            sides = np.append(sides, sides_of(censored_val, _is_empty(validation[1]), "censored_val"))
        return cls(features, target, weights, validation, locale, sides, name)

    def parse(self, stated: TableOptions, seed: int = 0) -> TrainingData:
        """Describe the table from its training rows and from what the user `stated`, and parse all rows by that."""
        from lprm.additive.imputation import with_drawn_targets  # here, so that a loaded model answers sooner

        data = prepare(self.features, self.target, self.weights, self.validation, stated, self.locale, self.sides)
        data = refine(with_censoring(with_drawn_targets(data, seed), self.censored_column), stated)
        if data.is_validation.any() and (stated.group_column or stated.time_column):
            raise LprmError("Validation rows are given already, so they cannot also be chosen by group or by time.")
        training = data.take(~data.is_validation) if data.is_validation.any() else data
        return replace(data, table=with_background(data.table, training.cells, training.targets, training.weights))


def _is_empty(target: pd.Series) -> np.ndarray:
    return np.asarray(target.isna() | target.astype(object).eq(""))
