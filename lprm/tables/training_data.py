"""`TrainingData`: a user's table, parsed and split for a fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lprm.tables.copies import gathered_weights, linked
from lprm.tables.schema import Table


class Censored(NamedTuple):
    sides: np.ndarray  # 1 if a row's target is at least what was recorded, -1 if it is at most that, and otherwise 0
    recorded: np.ndarray


@dataclass
class TrainingData:
    """The rows that a model is fitted on, with the description of their table."""

    table: Table
    cells: np.ndarray  # (rows, columns)
    targets: np.ndarray
    weights: np.ndarray  # with a mean of 1 over the training rows
    is_validation: np.ndarray  # the rows that the user set aside
    groups: np.ndarray | None = None  # a code for each row
    times: np.ndarray | None = None
    time_column: str | None = None  # as the table spells it
    series_column: str | None = None
    copies: np.ndarray | None = None  # a code for each row, which those share that give each other away
    n_copies: int = 0  # how many of the user's rows repeated another
    censoring: Censored | None = None  # if any row is censored. Their `targets` are then drawn before the fit.

    def take(self, kept: np.ndarray, weights: np.ndarray | None = None) -> "TrainingData":
        """The rows that a mask marks. `weights`, for all rows, replace their own."""
        weights = self.weights if weights is None else weights
        return replace(
            self,
            cells=self.cells[kept],
            targets=self.targets[kept],
            weights=weights[kept] / weights[kept & ~self.is_validation].mean(),
            is_validation=self.is_validation[kept],
            groups=None if self.groups is None else self.groups[kept],
            times=None if self.times is None else self.times[kept],
            copies=None if self.copies is None else self.copies[kept],
            censoring=self.censoring and Censored(*(part[kept] for part in self.censoring)),
        )

    def series(self) -> np.ndarray | None:
        """The code of each row's series."""
        names = [column.name for column in self.table.columns]
        return None if self.series_column is None else self.cells[:, names.index(self.series_column)]

    def units(self) -> np.ndarray | None:
        """A code for each row, which the rows of one group and copies share. None if all rows are independent."""
        groupings = [codes for codes in (self.groups, self.copies) if codes is not None]
        return linked(*groupings) if groupings else None

    def independent_weights(self) -> np.ndarray:
        """One row of each set of copies has the weight of all, and the others have 0."""
        return self.weights if self.copies is None else gathered_weights(self.copies, self.weights)

    def without_copies(self) -> "TrainingData":
        return self if self.copies is None else self.take((weights := self.independent_weights()) > 0, weights)
