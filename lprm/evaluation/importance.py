"""How much each column tells about the target, from how narrow the prediction is given that column alone.

There are two ways to predict from one column. *Asking* gives the network rows with only that cell, as the NIAQUE
paper does. *Pooling* mixes the full predictions of the rows that share a value in it. That is more accurate, but needs
more rows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lprm.errors import listing
from lprm.inference.predictor import Predictor
from lprm.tables.schema import Column, Table

BANDS = (0.025, 0.25, 0.5, 0.75, 0.975)  # quantile levels. The outer two make the 95% interval.
LEAST_ROWS, MOST_ROWS, MOST_CELLS = 100, 4_000, 200_000  # for pooling that is reliable, and quick
LEAST_ROWS_TO_PLOT = 16  # for pooling that only has to draw rough bands
N_VALUES = 32  # the most points at which a numeric column is evaluated, evenly spaced in rank
_GROUP_ROWS = 20  # about as many rows estimate the centre at one point
_POOL_ROWS = 250  # about as many estimate the spread, which neighbouring points then share
_LEVELS = (np.arange(100) + 0.5) / 100  # a row's quantiles at these levels stand in for draws from its distribution


class Marginal(NamedTuple):
    """The predictions given one column alone, at some values of that column."""

    values: np.ndarray  # (points,) increasing, with NaN for a missing cell last
    rows: np.ndarray  # (points,) how many rows each stands for
    bands: np.ndarray  # (points, BANDS), in the target's units

    def width(self) -> float:
        """The mean width of the 95% interval."""
        return float(np.average(self.bands[:, -1] - self.bands[:, 0], weights=self.rows))


class Ranked(NamedTuple):
    column: Column
    weight: float
    width: float | None  # None if the weight was saved with the model, and so does not come from this width
    marginal: Marginal


class Ranking(NamedTuple):
    columns: list[Ranked]  # the most important first
    caveat: str | None


def rows_wanted(table: Table) -> int:
    """How many rows to pool."""
    return min(MOST_ROWS, max(2 * LEAST_ROWS, MOST_CELLS // (1 + len(table.columns))))


def rank(predictor: Predictor, cells: np.ndarray, saved: dict[str, float] | None) -> Ranking:
    """Rank the columns on these rows. If the rows fall short, use the weights that were `saved` by the fit, if any."""
    table = predictor.table
    can_pool = len(cells) >= (LEAST_ROWS_TO_PLOT if saved else LEAST_ROWS)
    marginals = by_pooling(predictor, cells) if can_pool else by_asking(predictor, cells)
    shares: dict[str, float] = weights(table, marginals)
    widths: list[float | None] = [marginal.width() for marginal in marginals]

    caveat, shortfall = None, _shortfall(table, cells)
    if shortfall and saved:
        shares, widths = saved, [None] * len(marginals)
        caveat = f"{shortfall}, so the weights are those found when the model was fitted."
    elif shortfall:
        caveat = f"{shortfall}, so the weights are unreliable."

    columns = [
        Ranked(column, shares[column.name], width, marginal)
        for column, width, marginal in zip(table.columns, widths, marginals, strict=True)
    ]
    return Ranking(sorted(columns, key=lambda ranked: -ranked.weight), caveat)


def _shortfall(table: Table, cells: np.ndarray) -> str | None:
    """Why these rows cannot give reliable weights, if they cannot."""
    if len(cells) < LEAST_ROWS:
        return f"Importance needs {LEAST_ROWS} rows, and there are {len(cells)}"
    empty = [column.name for column, own in zip(table.columns, cells.T, strict=True) if np.isnan(own).all()]
    return f"The rows lack {listing(empty, 3)}" if empty else None


def weights(table: Table, marginals: Iterable[Marginal]) -> dict[str, float]:
    """1 / the interval's mean width, scaled to sum to 1. An input column that the model does not use gets 0."""
    least = 1e-9 * table.target.scale  # bounds can leave an interval no width
    raw = {column.name: 1 / max(own.width(), least) for column, own in zip(table.columns, marginals, strict=True)}
    total = sum(raw.values()) or 1.0
    return {name: raw.get(name, 0.0) / total for name in table.inputs}


def by_asking(predictor: Predictor, cells: np.ndarray) -> list[Marginal]:
    """Give the network rows with one cell. This is only as good as its training on such rows was."""
    ranks, marginals = ((np.arange(N_VALUES) + 0.5) * len(cells) / N_VALUES).astype(int), []
    for index, column in enumerate(cells.T):
        values, rows = np.unique(np.sort(column)[ranks], return_counts=True)
        single = np.full((len(values), cells.shape[1]), np.nan)
        single[:, index] = values
        marginals.append(Marginal(values, rows, predictor.predict(single).quantiles(BANDS)))
    return marginals


def by_pooling(predictor: Predictor, cells: np.ndarray) -> list[Marginal]:
    """Take the prediction given one cell to be the mixture of the full predictions of the rows that share it."""
    table, draws = predictor.table, predictor.predict(cells).quantiles(_LEVELS)
    marginals = [
        _pooled(own, column.kind == "category", draws) for own, column in zip(cells.T, table.columns, strict=True)
    ]
    return [marginal._replace(bands=table.target.bounded(marginal.bands)) for marginal in marginals]


def _pooled(cells: np.ndarray, is_category: bool, draws: np.ndarray) -> Marginal:
    """One column's marginal, from its `cells` (rows,) and each row's `draws` (rows, levels).

    Rows with similar cells form small groups, each with its own centre. Tails need more rows than centres do, so
    neighbouring groups form larger pools, each with its own spread.
    """
    n_groups = min(N_VALUES, max(3, len(cells) // _GROUP_ROWS))
    _, groups, rows = np.unique(cells, return_inverse=True, return_counts=True)
    if not is_category and len(rows) > n_groups:
        bins = (np.cumsum(rows) - rows / 2) * n_groups // len(cells)
        binned = np.where(np.isnan(cells), n_groups, bins[groups])
        _, groups, rows = np.unique(binned, return_inverse=True, return_counts=True)
    values, means = np.bincount(groups, cells) / rows, draws.mean(axis=1)
    # A group's centre is fitted to its own rows, which would make rare labels look informative. So a group of one row
    # gets the overall mean, and the others' deviations get Bessel's correction.
    centers = np.where(rows > 1, np.bincount(groups, means) / rows, means.mean())
    offsets = (means - centers[groups]) * np.sqrt(rows / np.maximum(rows - 1, 1))[groups]
    deviations = draws + (offsets - means)[:, None]  # of each draw from its group's centre
    n_pools = max(1, len(cells) // _POOL_ROWS)
    _, pools = np.unique((np.cumsum(rows) - rows / 2) * n_pools // len(cells), return_inverse=True)
    spreads = np.array([np.quantile(deviations[pools[groups] == pool], BANDS) for pool in range(pools[-1] + 1)])
    return Marginal(values, rows, centers[:, None] + spreads[pools])


def typical_cells(table: Table) -> np.ndarray:
    """Stand-ins for rows, where none are at hand: each column's stored quantiles, or its labels equally often."""
    cells = np.full((N_VALUES, len(table.columns)), np.nan)
    for index, column in enumerate(table.columns):
        n_present = round(N_VALUES * (1 - column.missing))
        values = np.arange(len(column.categories)) if column.kind == "category" else np.array(column.quantiles["value"])
        cells[:n_present, index] = values[((np.arange(n_present) + 0.5) * len(values) / max(n_present, 1)).astype(int)]
    return cells
