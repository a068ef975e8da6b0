"""Watching a model on a file, chunk by chunk, for `lprm evaluate --by` and `--check`."""

import numpy as np
import pandas as pd

from lprm.distributions.distribution import Distribution
from lprm.evaluation import groups
from lprm.evaluation.drift import Histograms
from lprm.evaluation.outcomes import outcomes_of
from lprm.tables.cells.locale import NO_LOCALE, Locale
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.schema import Table


class Monitor:
    """Keeps a few numbers for each row, and its cell of the column `by`. `where` names the file in errors."""

    table: Table  # these two are set by the first chunk
    histograms: Histograms

    def __init__(self, where: object, by: str | None = None) -> None:
        self._where, self._by, self._locale = where, by, NO_LOCALE
        self._kind: str | None = None  # of the column `by`, if the model knows it
        self._outcomes: list[pd.DataFrame] = []
        self._keys: list[pd.Series] = []

    def add(
        self,
        table: Table,
        frame: pd.DataFrame,
        locale: Locale,
        cells: np.ndarray,
        answers: Distribution,
        targets: np.ndarray,
        sides: np.ndarray,
    ) -> None:
        if not self._outcomes:
            self.table, self.histograms, self._locale = table, Histograms(table), locale
        if self._by is not None:
            name = find_column(frame, self._by, self._where)
            in_file, key = match_names([column.name for column in table.columns], frame.columns), frame[name]
            for column, values in zip(table.columns, cells.T, strict=True):
                if in_file.get(column.name) == name:
                    self._kind = column.kind
                    key = pd.Series(values.copy()) if column.kind == "date" else key  # in the model's own format
            self._keys.append(key)
        self.histograms.add(cells)
        self._outcomes.append(outcomes_of(table, cells, answers, targets, sides))

    def outcomes(self) -> pd.DataFrame:
        return pd.concat(self._outcomes, ignore_index=True)

    def groups(self, period: str | None = None) -> pd.Categorical | None:
        """Each row's group, if there is a column `by`."""
        if self._by is None:
            return None
        keys = pd.concat(self._keys, ignore_index=True)
        if self._kind == "date":
            return groups.groups_of_dates(keys.to_numpy(), period)
        return groups.groups_of_column(keys, self._locale, period, self._kind in ("category", "ordinal", "boolean"))
