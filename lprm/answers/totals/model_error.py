"""The model's own error, which all rows share, and more so those with a like cell in some column.

A *level* is a label of a category, or a range of a number. The mean of a level that had k training rows is off by about
1 / sqrt(k) of a row's spread, however good the model is. No held-out row shows that, since the model follows those
rows' noise too. What they do show is any bias beyond it.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy import optimize

from lprm.answers.totals import pairs
from lprm.corpus.blocks import Rows
from lprm.tables.copies import pairs_of
from lprm.tables.schema import Table

MOST_COLUMNS = 30
SAMPLE_ROWS = 5_000  # that tell how far the columns repeat each other
USUAL_ERROR = 1.2  # the squared error of a level's mean, over that of the plain mean of its training rows
LEAST_BIAS = 0.03  # of a network on any number of rows, as a share of a row's spread


class ColumnError(BaseModel):
    shares: list[float]  # of the training rows, in each level
    weight: float  # a level's error has about the variance weight / share, in squared spreads of a row


class ModelError(BaseModel):
    overall: float = 0.0  # the variance of the error that all rows share, in squared spreads of a row
    columns: dict[str, ColumnError] = {}

    @classmethod
    def fit(cls, table: Table, training: Rows, cells: np.ndarray, residuals: np.ndarray, is_fold: bool) -> Self:
        """The `residuals` of held-out rows with these `cells` are weighted. `is_fold` if they are training rows."""
        n_rows, indices = training.effective_size(), _columns(table)
        # Rows that are not in the training set have noise of their own, and also show the noise that the model learned.
        per_row = 1 / max(len(residuals), 1)
        chance = per_row if is_fold else per_row + 1 / n_rows
        bias = residuals.sum() ** 2 / ((residuals @ residuals) or 1.0) * per_row
        overall = 1 / n_rows + LEAST_BIAS**2 + max(0.0, bias - chance)

        levels = [levels_of(table, index, training.cells) for index in indices]
        wanted = []  # the variance of a level's error, times its share
        for index, own in zip(indices, levels, strict=True):
            ratio, freedom = _variance_ratio(levels_of(table, index, cells), residuals)
            excess = max(0.0, per_row * ratio - chance * (1 + np.sqrt(2 / freedom)))
            wanted.append(USUAL_ERROR / n_rows + LEAST_BIAS**2 / len(np.unique(own)) + excess)
        weights = optimize.nnls(_associations(levels), wanted)[0] if indices else []
        columns: dict[str, ColumnError] = {}
        for index, own, weight in zip(indices, levels, weights, strict=True):
            counts = np.bincount(own, training.weights, minlength=_n_levels(table, index))
            shares = [float(f"{share:.3g}") for share in counts / counts.sum()]
            columns |= {table.columns[index].name: ColumnError(shares=shares, weight=weight)} if weight else {}
        return cls(overall=overall, columns=columns)

    def covariance(self, table: Table, cells: np.ndarray, totals: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """For each total, the sum over its pairs of rows.

        The levels' errors average to 0 over the training rows, so a total whose rows are mixed as those were gets none.
        """
        names, all_pairs = [column.name for column in table.columns], pairs.constant(totals, totals, spreads)
        result, sums = self.overall * all_pairs, np.bincount(totals, spreads)
        for name, column in self.columns.items():
            levels, shares = levels_of(table, names.index(name), cells), np.array(column.shares)
            # A level that training never saw is as rare as the rarest that it did.
            variances = column.weight / (np.maximum(shares, shares[shares > 0].min()) + column.weight)
            result += pairs.constant(totals, levels, spreads * np.sqrt(variances[levels]))
            result -= 2 * np.bincount(totals, spreads * (variances * shares)[levels] * (sums[totals] - spreads))
            result += variances @ shares**2 * all_pairs
        return result


def levels_of(table: Table, index: int, cells: np.ndarray) -> np.ndarray:
    """Each row's level in one column. Missing cells are level 0."""
    own = cells[:, index]
    levels = own if table.columns[index].kind == "category" else np.searchsorted(_edges(table, index), own)
    return np.where(np.isnan(own), 0, levels + 1).astype(int)


def _edges(table: Table, index: int) -> np.ndarray:
    """Of 16 ranges or fewer. A value that many rows have is a range of its own."""
    quantiles = np.array(table.columns[index].quantiles.get("value", [0.0]))
    return np.unique(quantiles[quantiles < quantiles[-1]])


def _n_levels(table: Table, index: int) -> int:
    column = table.columns[index]
    return 1 + (len(column.categories) if column.kind == "category" else len(_edges(table, index)) + 1)


def _columns(table: Table) -> list[int]:
    """Categories first, since totals are mostly by those. The time and the series have effects of their own."""
    others = {table.time_index(), table.series_index(), table.exposure_index()}
    indices = [index for index in range(len(table.columns)) if index not in others]
    return sorted(indices, key=lambda index: table.columns[index].kind != "category")[:MOST_COLUMNS]


def _variance_ratio(levels: np.ndarray, residuals: np.ndarray) -> tuple[float, int]:
    """How much the levels' sums of residuals vary, over what independent rows give, and its degrees of freedom."""
    residuals = residuals - residuals.sum() / max(len(residuals), 1)
    shares = np.bincount(levels) / max(len(levels), 1)
    expected = np.bincount(levels, residuals**2) @ (1 - shares)
    ratio = np.square(np.bincount(levels, residuals)).sum() / expected if expected > 0 else 0.0
    return float(ratio), max(1, int(np.count_nonzero(shares)) - 1)


def _associations(levels: list[np.ndarray]) -> np.ndarray:
    """[a, b] is the share of the error of b's levels that a's levels show too: Pearson's phi squared, beyond chance.

    Without it, columns that repeat each other, such as a town and its region, would count one error several times.
    """
    chosen = np.random.default_rng(0).permutation(len(levels[0]))[:SAMPLE_ROWS]
    codes = [pairs.joined(own[chosen]) for own in levels]
    counts = [np.bincount(own)[own] for own in codes]
    result = np.eye(len(codes))
    for a, b in zip(*np.triu_indices(len(codes), 1), strict=True):
        both = pairs_of(codes[a], codes[b])
        together = np.bincount(both)
        shared = (together[both] / (counts[a] * counts[b])).sum() - 1 - codes[a].max() * codes[b].max() / len(chosen)
        result[a, b], result[b, a] = (max(0.0, shared) / max(1, codes[own].max()) for own in (a, b))
    return result
