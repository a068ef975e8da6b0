"""Widening the answer of a row that lacks a cell.

A network that seldom met an empty cell answers as if the cell were typical. The pooled answer, over all that the cell
might have been, has the cell's effect as extra variance. So each variable has a spread, which is added in its absence.
"""

import numpy as np
from scipy.special import ndtri

from lprm.answers.step import Evidence, Step
from lprm.distributions.arrays import Array
from lprm.distributions.levels import even_levels
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.tokens import VARIABLE

RARELY_MISSING = 0.05  # of the rows. Training itself teaches the answer without a column that is missing more often.
N_ROWS, N_COLUMNS = 128, 24  # that are measured
_Z = ndtri(even_levels(50))


class MissingCells(Step):
    """The spreads are the model's `absent_spread`. A model without one, as the in-context model, widens by itself."""

    name, calibrates = "missing cells", True

    def is_on(self) -> bool:
        return (spreads := getattr(self.model, "absent_spread", None)) is not None and bool(spreads.any())

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        spreads = self.model.absent_spread.cpu().double().numpy()[self.tokenizer.blank_words[:, VARIABLE]]
        is_absent = np.isnan(cells[:, self.tokenizer.columns]).astype(float)
        return answers.with_noise(np.sqrt(is_absent @ spreads[:, None] ** 2))

    def fit(self, evidence: Evidence) -> None:
        if not hasattr(self.model, "set_absent_spread"):
            return
        tokenizer, rows = self.tokenizer, evidence.training.fair_sample(10 * N_ROWS, seed=0)
        labels, whole = tokenizer.labels(rows.targets, rows.cells), evidence.ask(rows.cells)
        needed = [tokenizer.exposure_column]  # and what places a row in a panel
        needed += [self.table.series_index(), self.table.time_index()] if self.table.panel else []
        candidates = [
            index
            for index, column in enumerate(self.table.columns)
            if column.missing <= RARELY_MISSING and index not in needed
        ]
        candidates.sort(key=lambda index: -_relevance(rows.cells[:, index], labels))
        spreads, n_rows = np.zeros(len(tokenizer.columns)), min(N_ROWS, len(labels))
        for index in candidates[:N_COLUMNS]:
            # Rows evenly through the column's values stand for all that the cell might have been.
            ranks = (2 * np.arange(n_rows) + 1) * len(labels) // (2 * n_rows)
            blanked = rows.cells[chosen := np.argsort(rows.cells[:, index], kind="stable")[ranks]]
            blanked[:, index] = np.nan
            first_variable = list(tokenizer.columns).index(index)  # a date has several, which go missing together
            spreads[first_variable] = _lacking_spread(whole.take(chosen), evidence.ask(blanked))
        self.model.set_absent_spread(spreads)


def _lacking_spread(whole: QuantileFunction, blanked: QuantileFunction) -> float:
    """What the answers without a cell, `blanked`, lack of the variance that the `whole` answers have around them."""
    with_cell, without = whole.at(_Z), blanked.at(_Z)
    center = without.mean(axis=1, keepdims=True)
    return float(np.sqrt(max(np.square(with_cell - center).mean() - np.square(without - center).mean(), 0)))


def _relevance(cells: np.ndarray, labels: np.ndarray) -> float:
    """The variance of the labels' means over up to eight groups of similar cells."""
    groups = np.array_split(labels[np.argsort(cells, kind="stable")], min(8, len(labels)))
    return float(np.var([group.mean() for group in groups]))
