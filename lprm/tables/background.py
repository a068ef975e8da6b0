"""Made-up rows that resemble a table's training rows, drawn from a small stored summary of each column.

The summary is a Gaussian copula: each column's distribution, and a few factors that carry the columns' correlations.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc, rankdata

from lprm.distributions.levels import even_levels
from lprm.distributions.weights import fair_sample
from lprm.tables.schema import Column, ColumnSummary, Table
from lprm.tables.stand_ins import stand_ins

N_STRATA = 48  # a column's summary has one cell from the middle of each of this many equal parts of the rows
N_FACTORS = 20
MOST_ROWS, MOST_CELLS = 20_000, 400_000  # that are summarised
_LEAST_OWN_VARIANCE = 0.01  # a column that the factors leave less than this gets no noise of its own


def with_background(table: Table, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Table:
    """The table, with a summary of these training rows."""
    if not table.columns:
        return table
    rows = fair_sample(weights, min(MOST_ROWS, MOST_CELLS // len(table.columns)), np.random.default_rng(0))
    # A heavy row is drawn several times, which must not make its values look common.
    distinct, places = np.unique(rows, return_inverse=True)
    pairs = zip(table.columns, cells[distinct].T, strict=True)
    cells = np.column_stack([own if column.categories else stand_ins(own) for column, own in pairs])[places]
    targets = targets[rows]
    keys = np.column_stack([_sort_keys(*pair, targets) for pair in zip(table.columns, cells.T, strict=True)])

    scores = ndtri((rankdata(keys, axis=0) - 0.5) / len(cells))  # (rows, columns)
    scores -= scores.mean(axis=0)
    scores /= np.linalg.norm(scores, axis=0).clip(min=1e-9)
    _, sizes, directions = np.linalg.svd(scores, full_matrices=False)
    loadings = (directions.T * sizes)[:, :N_FACTORS].round(3)  # loadings @ loadings.T is near the correlation matrix

    background = {
        column.name: ColumnSummary(cells=_strata(own[key.argsort(kind="stable")]), loadings=factors.tolist())
        for column, own, key, factors in zip(table.columns, cells.T, keys.T, loadings, strict=True)
    }
    return table.model_copy(update={"background": background})


def draw(table: Table, n_rows: int) -> np.ndarray:
    """Cells, (n_rows, columns), that are the same at every call.

    Few rows stand for many: each column's cells are spread evenly through its distribution, and the normal scores that
    order them are Sobol points, which are made exactly uncorrelated before the factors are applied.
    """
    if not table.columns:
        return np.empty((n_rows, 0))
    summaries = [table.background.get(column.name) or _rough_summary(column) for column in table.columns]
    loadings = np.array([summary.loadings for summary in summaries])  # (columns, factors)
    own_variance = 1 - np.square(loadings).sum(axis=1)
    noisy, n_factors = np.flatnonzero(own_variance > _LEAST_OWN_VARIANCE), loadings.shape[1]

    points = qmc.Sobol(n_factors + len(noisy), seed=0).random_base2((n_rows - 1).bit_length())[:n_rows]
    normal = ndtri(points.clip(1e-9, 1 - 1e-9))
    left, _, right = np.linalg.svd(normal - normal.mean(axis=0), full_matrices=False)
    normal = left[:, : n_rows - 1] @ right[: n_rows - 1]  # the nearest orthogonal matrix. Centring cost one dimension.
    scores = normal[:, :n_factors] @ loadings.T
    scores[:, noisy] += normal[:, n_factors:] * np.sqrt(own_variance[noisy])

    ranks = scores.argsort(axis=0, kind="stable").argsort(axis=0)
    # A rank that falls between two strata takes the lower and the upper one in turn, and so both ends are reached.
    strata = ((2 * ranks + 1) * N_STRATA - (1 - ranks % 2)) // (2 * n_rows)
    return np.take_along_axis(np.array([summary.cells for summary in summaries], float).T, strata, axis=0)


def _sort_keys(column: Column, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What orders a column's cells. Missing ones come first, and labels are in the order of their mean targets."""
    missing = np.isnan(cells)
    if column.kind == "category":
        _, labels = np.unique(cells, return_inverse=True)
        means = np.bincount(labels, targets) / np.bincount(labels)
        cells = rankdata(means, method="ordinal")[labels]
    return np.where(missing, -np.inf, cells)


def _strata(ordered: np.ndarray) -> list[float | None]:
    cells = ordered[((np.arange(N_STRATA) + 0.5) * len(ordered) / N_STRATA).astype(int)]
    return [None if np.isnan(cell) else float(cell) for cell in cells]


def _rough_summary(column: Column) -> ColumnSummary:
    """For a table without a summary: independent columns, from their quantiles, with all labels equally common."""
    n_present = round(N_STRATA * (1 - column.missing))
    levels = even_levels(n_present)
    if column.kind == "category":
        cells = np.floor(levels * len(column.categories))
    else:
        quantiles = np.array(column.quantiles["value"])
        # An outlier may have set the least or the greatest value, so an outer step is at most thrice the next one.
        quantiles[0] = max(quantiles[0], quantiles[1] - 3 * (quantiles[2] - quantiles[1]))
        quantiles[-1] = min(quantiles[-1], quantiles[-2] + 3 * (quantiles[-2] - quantiles[-3]))
        cells = np.interp(levels, np.linspace(0, 1, len(quantiles)), quantiles)
        cells = cells.round() if column.kind == "boolean" else cells
    return ColumnSummary(cells=[None] * (N_STRATA - n_present) + cells.tolist(), loadings=[])
