"""The arguments of an estimator's `fit`, checked and then parsed into cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import LprmError
from lprm.tables import arrays
from lprm.tables.background import with_background
from lprm.tables.cells.locale import NO_LOCALE, Locale
from lprm.tables.dataset import TableOptions, prepare
from lprm.tables.training_data import TrainingData


@dataclass(frozen=True)
class FitInputs:
    features: pd.DataFrame
    target: pd.Series
    weights: np.ndarray
    validation: tuple[pd.DataFrame, pd.Series] | None
    locale: Locale = NO_LOCALE  # of the file that the table came from, if any

    @classmethod
    def of(
        cls, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None, locale: Locale = NO_LOCALE
    ) -> "FitInputs":
        """From pandas, polars, Arrow or NumPy, as scikit-learn passes them."""
        features = arrays.features_of(X)
        if not len(features):
            raise LprmError("The table is empty: X has 0 samples.")
        target, weights = arrays.target_of(y, len(features)), arrays.weights_of(sample_weight, len(features))
        if X_val is None and y_val is None:
            return cls(features, target, weights, None, locale)
        if X_val is None or y_val is None:
            raise LprmError("Give both X_val and y_val, or neither.")
        held_out = arrays.features_of(X_val, list(features.columns))
        return cls(features, target, weights, (held_out, arrays.target_of(y_val, len(held_out), "y_val")), locale)

    def parse(self, stated: TableOptions) -> TrainingData:
        """Describe the table from its training rows and from what the user `stated`, and parse all rows by that."""
        data = prepare(self.features, self.target, self.weights, self.validation, stated, self.locale)
        if data.is_validation.any() and (stated.group_column or stated.time_column):
            raise LprmError("Validation rows are given already, so they cannot also be chosen by group or by time.")
        training = data.take(~data.is_validation) if data.is_validation.any() else data
        return replace(data, table=with_background(data.table, training.cells, training.targets, training.weights))
