"""How much each column tells about the target, from how narrow the prediction is given that column alone.

There are two ways to predict from one column. *Asking* gives the network rows with only that cell, as the NIAQUE
paper does. *Pooling* combines the full predictions of the rows that share a value in it. That is more accurate, but
needs more rows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.distributions.levels import even_levels
from lprm.errors import listing
from lprm.tables.schema import Table

ENDS = (0.025, 0.975)  # of the 95% interval
LEAST_ROWS, MOST_ROWS, MOST_CELLS = 100, 4_000, 200_000  # for pooling that is reliable, and quick
N_VALUES = 32  # the most points at which a numeric column is evaluated, evenly spaced in rank
_GROUP_ROWS = 20  # about as many rows estimate the centre at one point
_POOL_ROWS = 250  # about as many estimate the spread, which neighbouring points then share
_OWN_SPREAD_ROWS = 100  # a label of this many rows has a spread of its own. The rarer ones share one.
_LEVELS = even_levels(100)


class Marginal(NamedTuple):
    """The predictions given one column alone, at some values of that column."""

    rows: np.ndarray  # (points,) how many rows each stands for
    ends: np.ndarray  # (points, ENDS), in the target's units

    def width(self) -> float:
        """The mean width of the 95% interval."""
        return float(np.average(self.ends[:, 1] - self.ends[:, 0], weights=self.rows))


class Ranking(NamedTuple):
    weights: dict[str, float]  # by column, the largest first
    caveat: str | None


def rows_wanted(table: Table) -> int:
    """How many rows to pool."""
    return min(MOST_ROWS, max(2 * LEAST_ROWS, MOST_CELLS // (1 + len(table.columns))))


def rank(predictor: Predictor, cells: np.ndarray, saved: dict[str, float] | None) -> Ranking:
    """Rank the columns on these rows. If the rows fall short, use the weights that were `saved` by the fit, if any."""
    table, caveat = predictor.table, None
    if (shortfall := _shortfall(table, cells)) and saved:
        shares, caveat = saved, f"{shortfall}, so the weights are those found when the model was fitted."
    else:
        shares = weights(table, (by_pooling if len(cells) >= LEAST_ROWS else by_asking)(predictor, cells))
        caveat = shortfall and f"{shortfall}, so the weights are unreliable."
    names = sorted((column.name for column in table.columns), key=lambda name: -shares[name])
    return Ranking({name: shares[name] for name in names}, caveat)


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
        marginals.append(Marginal(rows, predictor.predict(single).quantiles(ENDS)))
    return marginals


def by_pooling(predictor: Predictor, cells: np.ndarray) -> list[Marginal]:
    """Estimate the prediction given one cell from the full predictions of the rows that share it."""
    table, draws = predictor.table, predictor.predict(cells).quantiles(_LEVELS)
    marginals = [
        _pooled(own, column.kind == "category", draws) for own, column in zip(cells.T, table.columns, strict=True)
    ]
    return [marginal._replace(ends=marginal.ends.clip(*table.target.ends())) for marginal in marginals]


def _pooled(cells: np.ndarray, is_category: bool, draws: np.ndarray) -> Marginal:
    """One column's marginal, from its `cells` (rows,) and each row's `draws` (rows, levels).

    Rows with similar cells form small groups, each with its own centre. Tails need more rows than centres do, so
    neighbouring groups form larger pools, each with its own spread. That gives a fair mean width, but not the band of
    any one group: `bands` has those.
    """
    n_groups = min(N_VALUES, max(3, len(cells) // _GROUP_ROWS))
    _, groups, rows = np.unique(cells, return_inverse=True, return_counts=True)
    if not is_category and len(rows) > n_groups:
        bins = (np.cumsum(rows) - rows / 2) * n_groups // len(cells)
        binned = np.where(np.isnan(cells), n_groups, bins[groups])
        _, groups, rows = np.unique(binned, return_inverse=True, return_counts=True)
    means = draws.mean(axis=1)
    # A group's centre is fitted to its own rows, which would make rare labels look informative. So a group of one row
    # gets the overall mean, and the others' deviations get Bessel's correction.
    centers = np.where(rows > 1, np.bincount(groups, means) / rows, means.mean())
    offsets = (means - centers[groups]) * np.sqrt(rows / np.maximum(rows - 1, 1))[groups]
    deviations = draws + (offsets - means)[:, None]  # of each draw from its group's centre
    if is_category:  # labels have no neighbours
        keys = np.where(rows >= _OWN_SPREAD_ROWS, np.arange(len(rows)), -1)
    else:
        keys = (np.cumsum(rows) - rows / 2) * max(1, len(cells) // _POOL_ROWS) // len(cells)
    _, pools = np.unique(keys, return_inverse=True)
    spreads = np.array([np.quantile(deviations[pools[groups] == pool], ENDS) for pool in range(pools.max() + 1)])
    return Marginal(rows, centers[:, None] + spreads[pools])


def typical_cells(table: Table) -> np.ndarray:
    """Stand-ins for rows, where none are at hand: each column's stored quantiles, or its labels equally often."""
    cells = np.full((N_VALUES, len(table.columns)), np.nan)
    for index, column in enumerate(table.columns):
        n_present = round(N_VALUES * (1 - column.missing))
        values = np.arange(len(column.categories)) if column.kind == "category" else np.array(column.quantiles["value"])
        cells[:n_present, index] = values[((np.arange(n_present) + 0.5) * len(values) / max(n_present, 1)).astype(int)]
    return cells
