"""Shapley values: how much each cell of a row moves its answer away from the answer for an average row.

A set of cells is worth the mean answer when the row's other cells are replaced by those of background rows. These are
the interventional values of the `shap` package. The network could be asked about a set of cells directly, but training
seldom drops more than one cell of a row, and its answers for small sets are poor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm.distributions.distribution import check_levels
from lprm.errors import LprmError
from lprm.inference.predictor import Predictor
from lprm.tables import background
from lprm.tables.schema import Table

BASE = "base"
# The background's size, by the most network passes that it may take to bring in all the cells of one row.
BACKGROUND_ROWS = {10: 48, 20: 24, 200: 16}
LEAST_BACKGROUND_ROWS = 8
CHUNK_PATHS = 4_096  # walked side by side

Progress = Callable[[float, str], None]


class Explanation(NamedTuple):
    base: float  # the mean answer for the background rows
    contributions: np.ndarray  # (rows, columns). A row's add up to its answer minus `base`.

    def frame(self, table: Table, index: pd.Index | None = None) -> pd.DataFrame:
        """The base, then a column for each input. An input that the model does not use contributes 0."""
        used = pd.DataFrame(self.contributions, index, [column.name for column in table.columns])
        frame = used.reindex(columns=table.inputs, fill_value=0.0)
        name = BASE
        while name in table.inputs:
            name += "_"
        frame = frame.rename(columns={BASE: name})
        frame.insert(0, BASE, self.base)
        return frame


def check_level(quantile: float | None) -> float | None:
    if quantile is None:
        return None
    if not isinstance(quantile, int | float | np.number):
        raise LprmError(f"quantile must be one level, such as 0.9, or None for the mean. Got {quantile!r}.")
    return float(check_levels(quantile))


def passes_per_path(table: Table) -> int:
    """The network's passes from one background row to one row, a cell at a time."""
    return len(table.columns) * (table.monotone.n_vertices() if table.monotone else 1)


def explain(
    predictor: Predictor,
    cells: np.ndarray,
    level: float | None = None,
    n_background: int | None = None,
    progress: Progress = lambda done, status: None,
) -> Explanation:
    """Explain each row's mean or, given a `level`, that quantile.

    A path leads from a background row to the row, one cell at a time, and credits each step to its column. Each
    background row starts two paths, in a random order of the columns and in its reverse. Together they share out the
    interactions of two columns exactly, so only those of three or more are estimated. All rows take the same paths.
    """
    table, (n_rows, n_columns) = predictor.table, cells.shape
    if n_background is None:
        sizes = (size for most, size in BACKGROUND_ROWS.items() if passes_per_path(table) <= most)
        n_background = next(sizes, LEAST_BACKGROUND_ROWS)

    def answer(rows: np.ndarray) -> np.ndarray:
        chunks = (chunk for _, chunk in predictor.predict_chunks(rows))
        return np.concatenate([chunk.mean() if level is None else chunk.quantile(level) for chunk in chunks])

    starts = background.draw(table, n_background)
    orders = np.random.default_rng(0).random(starts.shape).argsort(axis=1)
    start_answers = answer(starts)
    paths = Paths(np.tile(starts, (2, 1)), np.tile(start_answers, 2), np.vstack([orders, orders[:, ::-1]]))

    contributions, ends = np.zeros((n_rows, n_columns)), answer(cells)
    size = max(1, min(CHUNK_PATHS // len(paths.starts), CHUNK_PATHS // max(passes_per_path(table), 1) // 4))
    for first in range(0, n_rows, size):
        rows = slice(first, first + size)
        contributions[rows] = _walk(answer, paths, cells[rows], ends[rows])
        progress(min(1.0, (first + size) / n_rows), "")
    return Explanation(float(start_answers.mean()), contributions)


class Paths(NamedTuple):
    starts: np.ndarray  # (paths, columns), the background row of each
    answers: np.ndarray  # (paths,), for those rows
    orders: np.ndarray  # (paths, columns), the column that each step brings in


def _walk(answer: Callable[[np.ndarray], np.ndarray], paths: Paths, cells: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each column's mean step over the paths, (rows, columns). `ends` are the answers for the rows themselves."""
    each_path = np.arange(len(paths.starts))
    mixed = np.tile(paths.starts, (len(cells), 1, 1))  # (rows, paths, columns)
    differs = (mixed != cells[:, None]) & ~(np.isnan(mixed) & np.isnan(cells[:, None]))
    n_left = differs.sum(axis=2)
    answers, steps = np.tile(paths.answers, (len(cells), 1)), np.zeros(mixed.shape)
    for columns in paths.orders.T:
        mixed[:, each_path, columns] = cells[:, columns]
        changed = differs[:, each_path, columns]  # where the cell was the row's already, the answer stays
        n_left -= changed
        new_answers = np.where(n_left == 0, ends[:, None], answers)
        if (unknown := changed & (n_left > 0)).any():
            new_answers[unknown] = answer(mixed[unknown])
        steps[:, each_path, columns] = new_answers - answers
        answers = new_answers
    return steps.mean(axis=1)
