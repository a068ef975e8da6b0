"""How much each column tells about the target, from how narrow the answer is given that column alone."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lprm.errors import listing
from lprm.inference.predictor import Predictor
from lprm.tables.schema import Column, Table

BANDS = (0.025, 0.25, 0.5, 0.75, 0.975)  # the outer two make the interval
LEAST_ROWS, MOST_ROWS, MOST_CELLS = 100, 4_000, 200_000  # for pooling
FEWEST_ROWS = 16  # for rough pooling, where asking would be worse
N_VALUES = 32  # of a number, evenly spaced in rank
_GROUP_ROWS, _POOL_ROWS = 20, 250
_LEVELS = (np.arange(100) + 0.5) / 100


class Alone(NamedTuple):
    """The answers given one column alone."""

    values: np.ndarray  # (points,) rising cells, with NaN for absent last
    rows: np.ndarray  # (points,) how many each stands for
    bands: np.ndarray  # (points, BANDS), in the target's units

    def width(self) -> float:
        return float(np.average(self.bands[:, -1] - self.bands[:, 0], weights=self.rows))


class Ranked(NamedTuple):
    column: Column
    weight: float
    width: float | None  # unless the weight comes from other rows
    alone: Alone


class Ranking(NamedTuple):
    columns: list[Ranked]  # the most important first
    caveat: str | None


def rows_wanted(table: Table) -> int:
    return min(MOST_ROWS, max(2 * LEAST_ROWS, MOST_CELLS // (1 + len(table.columns))))


def rank(predictor: Predictor, cells: np.ndarray, saved: dict[str, float] | None) -> Ranking:
    """By these rows. Where they are too few or lack a column, the weights that were `saved` at fitting are better."""
    known = predictor.table
    pools = len(cells) >= (FEWEST_ROWS if saved else LEAST_ROWS)
    answers, fault = (by_pooling if pools else by_asking)(predictor, cells), None
    if len(cells) < LEAST_ROWS:
        fault = f"Importance needs {LEAST_ROWS} rows, and there are {len(cells)}"
    elif absent := [column.name for column, own in zip(known.columns, cells.T, strict=True) if np.isnan(own).all()]:
        fault = f"The rows lack {listing(absent, 3)}"
    fallback = saved if fault else None
    shares = fallback or weights(known, answers)
    caveat = (
        fault and f"{fault}, so the weights are {'those found when the model was fitted' if saved else 'unreliable'}."
    )
    columns = [
        Ranked(column, shares[column.name], None if fallback else alone.width(), alone)
        for column, alone in zip(known.columns, answers, strict=True)
    ]
    return Ranking(sorted(columns, key=lambda ranked: -ranked.weight), caveat)


def weights(table: Table, answers: Iterable[Alone]) -> dict[str, float]:
    """1 / the interval's mean width, scaled to sum to 1. A column that training saw and did not use gets 0."""
    least = 1e-9 * table.target.scale  # bounds can leave an interval no width
    own = {column.name: 1 / max(alone.width(), least) for column, alone in zip(table.columns, answers, strict=True)}
    total = sum(own.values()) or 1.0
    return {name: own.get(name, 0.0) / total for name in table.inputs}


def by_asking(predictor: Predictor, cells: np.ndarray) -> list[Alone]:
    """The paper's way: give the network rows with one cell. It is as good as the training on such rows was."""
    ranks, answers = ((np.arange(N_VALUES) + 0.5) * len(cells) / N_VALUES).astype(int), []
    for index, column in enumerate(cells.T):
        values, rows = np.unique(np.sort(column)[ranks], return_counts=True)
        single = np.full((len(values), cells.shape[1]), np.nan)
        single[:, index] = values
        answers.append(Alone(values, rows, predictor.predict(single).quantiles(BANDS)))
    return answers


def by_pooling(predictor: Predictor, cells: np.ndarray) -> list[Alone]:
    """The answer given one cell is the mixture of the whole answers of the rows that share it."""
    known = predictor.table
    draws = predictor.predict(cells).quantiles(_LEVELS)
    answers = [
        _pooled(own, column.kind == "category", draws) for own, column in zip(cells.T, known.columns, strict=True)
    ]
    return [alone._replace(bands=known.target.bounded(alone.bands)) for alone in answers]


def _pooled(cells: np.ndarray, is_category: bool, draws: np.ndarray) -> Alone:
    """Small groups of like cells give the centres. Tails need more rows, so neighbouring groups share their spread."""
    n_groups = min(N_VALUES, max(3, len(cells) // _GROUP_ROWS))
    _, groups, rows = np.unique(cells, return_inverse=True, return_counts=True)
    if not is_category and len(rows) > n_groups:
        parts = (np.cumsum(rows) - rows / 2) * n_groups // len(cells)
        _, groups, rows = np.unique(np.where(np.isnan(cells), n_groups, parts[groups]), False, True, True)
    values, means = np.bincount(groups, cells) / rows, draws.mean(axis=1)
    # A group's centre was fitted to its own rows, and one row is no evidence. Rare labels must not look telling.
    centers = np.where(rows > 1, np.bincount(groups, means) / rows, means.mean())
    offsets = (means - centers[groups]) * np.sqrt(rows / np.maximum(rows - 1, 1))[groups]
    spreads = draws + (offsets - means)[:, None]
    n_pools = max(1, len(cells) // _POOL_ROWS)
    _, pools = np.unique((np.cumsum(rows) - rows / 2) * n_pools // len(cells), return_inverse=True)
    shapes = np.array([np.quantile(spreads[pools[groups] == pool], BANDS) for pool in range(pools[-1] + 1)])
    return Alone(values, rows, centers[:, None] + shapes[pools])


def typical_cells(table: Table) -> np.ndarray:
    """Stand-ins for rows, where none are at hand: each column's stored quantiles, or its labels equally often."""
    cells = np.full((N_VALUES, len(table.columns)), np.nan)
    for index, column in enumerate(table.columns):
        n_present = round(N_VALUES * (1 - column.missing))
        values = np.arange(len(column.categories)) if column.kind == "category" else np.array(column.quantiles["value"])
        cells[:n_present, index] = values[((np.arange(n_present) + 0.5) * len(values) / max(n_present, 1)).astype(int)]
    return cells
