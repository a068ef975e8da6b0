"""Which columns are distributed otherwise than in training."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from lprm.tables.schema import Table

MOST_NAMED = 5
FALSE_ALARMS = 0.01  # the chance that any column is named, for independent rows that are like those of training
LEAST_SHARE = 0.05


class Drift(NamedTuple):
    column: str
    share: float  # of the rows, that would have to change for the histogram to match: the total variation distance
    change: str  # in words


class Histograms:
    """Counts rows by the bins that the table stores. Dates and the time column always move on, and are left out."""

    def __init__(self, table: Table) -> None:
        self._watched = [
            (index, column, profile, np.zeros(len(profile.counts)))
            for index, column in enumerate(table.columns)
            if (profile := table.profiles.get(column.name)) and column.kind != "date" and index != table.time_index()
        ]

    def add(self, cells: np.ndarray) -> None:
        for index, _, profile, counts in self._watched:
            counts += profile.count(cells[:, index])

    def drifted(self) -> list[Drift]:
        """The columns that have moved most, among those that have moved by more than chance explains."""
        drifts = []
        for _, column, profile, counts in self._watched:
            both = np.array([profile.counts, counts])
            seen, changes = both[:, both.any(axis=0)], counts / counts.sum() - both[0] / both[0].sum()
            share = float(np.abs(changes).sum() / 2)
            # The likelihood ratio, since Pearson's statistic is far too large for one row in a rare bin.
            chance = stats.chi2_contingency(seen, correction=False, lambda_="log-likelihood").pvalue
            if share >= LEAST_SHARE and chance < FALSE_ALARMS / len(self._watched):
                drifts.append(Drift(column.name, share, _in_words(changes, share, column.kind)))
        return sorted(drifts, key=lambda drift: -drift.share)[:MOST_NAMED]


def _in_words(changes: np.ndarray, share: float, kind: str) -> str:
    if abs(changes[-1]) > share / 2:
        return f"{'more' if changes[-1] > 0 else 'less'} often missing{' or new' * (kind == 'category')}"
    if kind != "number":
        return "another mix"
    below = changes[:-1].cumsum()
    if abs(below.sum()) < np.abs(below).sum() / 2:
        return "another spread"
    return "lower" if below.sum() > 0 else "higher"
