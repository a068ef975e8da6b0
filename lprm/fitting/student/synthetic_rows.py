"""Rows that look like a table's own, for a teacher to label."""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from lprm.forecasting.terms import follows_time
from lprm.tables.cells.dates import DAY
from lprm.tables.schema import Table

CROSSED_SHARE = 0.7  # of the rows, which take each cell whole from one of two near rows
KEPT_SHARES = (0.3, 0.9)  # the range of the share of those cells that come from the first
NEIGHBOUR_SHARE = 0.5  # of the other rows, which lie between two near rows. The rest are mixed from any two.
N_NEIGHBOURS = 8
MOST_REAL_ROWS = 5_000  # that the rows are made from, since each is compared with every other
DISCRETE_SHARE = 0.5  # a column with fewer distinct values than this share of its rows is given no new values
OVERSHOOT = 0.25  # how far a row may lie beyond its two neighbours, as a share of the way between them
LATER_SHARE = 0.4  # of the rows of a table with a time column, which lie after its history
FAR_REACH = 1.25  # the mean distance of a far row from a real one, in distances between two real rows
CYCLES = (364 * DAY, 7 * DAY, DAY)  # a date that moves by the first keeps its weekday, and nearly its day of the year


def synthetic_rows(
    cells: np.ndarray,
    table: Table,
    count: int,
    random: np.random.Generator,
    weights: np.ndarray | None = None,
    reach: float = 1.0,
) -> np.ndarray:
    """(count, columns). Numbers are mixed as normal scores, so each column keeps its own distribution.

    Whole cells keep what the teacher knows of exact values, such as a shop's number or a day's price. Mixing near rows
    follows a table that lies on a thin surface, such as places along a coast. Mixing any two rows fills the space
    between the rows of a table whose columns vary freely, and keeps their correlations.

    A `reach` below 1 draws each row toward the straight line through its two real ones, in the columns' own units.
    That line keeps an exact relation between columns, as in a spectrum.
    """
    if len(cells) > MOST_REAL_ROWS:
        kept = random.permutation(len(cells))[:MOST_REAL_ROWS]
        cells, weights = cells[kept], None if weights is None else weights[kept]
    (n_rows, n_columns), is_category = cells.shape, table.is_category()
    n_present = (~np.isnan(cells)).sum(axis=0)
    jittered = rankdata(cells[shuffle := random.permutation(n_rows)], "ordinal", axis=0, nan_policy="omit")
    scores = np.nan_to_num(ndtri(jittered[shuffle.argsort()] / (n_present + 1)))  # ties are broken at random

    first, crossed = np.arange(count) % n_rows, random.random(count) < CROSSED_SHARE
    near = crossed | (random.random(count) < NEIGHBOUR_SHARE)
    if weights is not None and np.ptp(weights) > 0:  # by their root, since a light row may be asked about too
        first = random.choice(n_rows, count, p=np.sqrt(weights) / np.sqrt(weights).sum())
    neighbours = _neighbours(cells, is_category)
    second = np.where(
        near, neighbours[first, random.integers(neighbours.shape[1], size=count)], random.integers(n_rows, size=count)
    )
    along = random.uniform(-OVERSHOOT, 0.5, (count, 1)) + random.uniform(-0.3, 0.3, (count, n_columns))
    angle = random.uniform(-np.pi / 4, np.pi / 4, (count, 1))
    own, other = np.where(near[:, None], 1 - along, np.cos(angle)), np.where(near[:, None], along, np.sin(angle))
    mixed = own * scores[first] + other * scores[second]

    # A category, and whether a cell is missing, come whole from one of the two rows.
    chances = np.where(near[:, None], np.abs(along), other**2)
    chances[crossed] = 1 - random.uniform(*KEPT_SHARES, (crossed.sum(), 1))
    rows = np.where(random.random((count, n_columns)) < chances, cells[second], cells[first])
    centers = along.mean(axis=1)
    for column in np.flatnonzero(~is_category & (n_present > 1)):
        values = np.sort(cells[:, column])[: n_present[column]]
        is_mixed = ~np.isnan(rows[:, column]) & ~crossed
        rows[is_mixed, column] = _at_scores(values, mixed[is_mixed, column])
        if reach < 1 and not _is_discrete(values):
            start, end = cells[first, column], cells[second, column]
            on_line = start + centers * (end - start)
            rows[:, column] += (1 - reach) * np.nan_to_num(on_line - rows[:, column])
    if table.timeline and not table.panel:  # a panel's network is not shown the time
        rows[random.random(count) < LATER_SHARE] += _one_span_later(cells, table)
    return rows


def far_rows(cells: np.ndarray, table: Table, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows beyond the real ones, (count, columns). Each goes on along the line from one real row through another.

    Labels stay, and so do columns of two values. A positive number falls by factors, and none turns negative.
    """
    start, other = (cells[random.integers(len(cells), size=count)] for _ in range(2))
    rows, reach = start.copy(), random.exponential(FAR_REACH, count)
    for index, column in enumerate(table.columns):
        values = np.unique(cells[~np.isnan(cells[:, index]), index])
        if column.kind in ("category", "ordinal") or len(values) <= 2:
            continue
        own, away = start[:, index], np.nan_to_num(start[:, index] - other[:, index])
        moved = own + reach * away
        if values[0] > 0 and column.kind != "date":
            moved = np.where(away < 0, own * (own / np.fmax(own, other[:, index])).clip(min=0.01) ** reach, moved)
        elif values[0] == 0:
            moved = moved.clip(min=0)
        rows[:, index] = moved
    return rows


def _one_span_later(cells: np.ndarray, table: Table) -> np.ndarray:
    """What moves a row past the history, by whole cycles: (columns,). A column that rises with time moves too.

    A later row is shown the last time of the history with any season. No real row is like that, so without such lessons
    a student would have to guess its forecasts.
    """
    index = table.time_index()
    assert index is not None
    times, is_date = cells[:, index], table.columns[index].kind == "date"
    span = float(np.ptp(times)) or 1.0
    cycle = next((length for length in CYCLES if is_date and length <= span), span)
    is_clock = ~table.is_category() & [follows_time(column, times) for column in cells.T]
    rates = np.where(is_clock, (np.fmax.reduce(cells) - np.fmin.reduce(cells)) / span, 0)
    return np.asarray(np.ceil(span / cycle) * cycle * rates)


def _is_discrete(values: np.ndarray) -> bool:
    return len(np.unique(values)) < DISCRETE_SHARE * len(values)


def _at_scores(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The column's quantiles. New rows do pass its extremes, so a continuous column is extended a little."""
    places = ndtr(scores) * (len(values) + 1)  # value i stands at i + 1
    if _is_discrete(values):
        return values[(places - 0.5).astype(int).clip(0, len(values) - 1)]
    inset = min(2, len(values) - 1)
    low, high = 2 * values[0] - values[inset], 2 * values[-1] - values[-1 - inset]
    extended = np.concatenate([[max(low, 0) if values[0] >= 0 else low], values, [high]])
    return np.interp(places, np.arange(len(extended)), extended)


def _neighbours(cells: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """The nearest other rows of each, by ranks and by differing categories: (rows, neighbours)."""
    ranks = np.nan_to_num(rankdata(cells[:, ~is_category], axis=0, nan_policy="omit") / len(cells), nan=0.5)
    distances = np.square(ranks).sum(axis=1) - 2 * ranks @ ranks.T
    for labels in np.nan_to_num(cells[:, is_category], nan=-1).T:
        distances += 0.25 * (labels[:, None] != labels)
    np.fill_diagonal(distances, np.inf)
    count = min(N_NEIGHBOURS, len(cells) - 1)
    return distances.argpartition(count, axis=1)[:, :count]
