"""Shapley values: how much each cell of a row moves its answer away from the answer for an average row.

A set of cells is worth the mean answer when the row's other cells are replaced by those of background rows. These are
the interventional values of the `shap` package. The network could be asked about a set of cells directly, but training
seldom drops more than one cell of a row, and its answers for small sets are poor.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.distributions.distribution import check_levels
from lprm.errors import LprmError
from lprm.progress import Progress
from lprm.tables import background
from lprm.tables.schema import Table

BASE = "base"
BACKGROUND_ROWS = (128, 64, 32, 16, 8)  # powers of two, at which the background's Sobol points are evenly spread
MOST_PASSES = 4_000  # of a network for one explained row. The largest background that stays within them is used.
IN_CONTEXT_PASSES = 4  # what an in-context answer counts as. It costs far more, but a smaller background is noisy.
CHUNK_PASSES = 30_000  # between two reports of progress


class Explanation(NamedTuple):
    base: float  # the mean answer for the background rows
    contributions: np.ndarray  # (rows, columns or groups). A row's add up to its answer minus `base`.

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


def passes_per_answer(predictor: Predictor) -> int:
    """How many times a network runs for one row."""
    model, monotone = predictor.model, predictor.table.monotone
    n_networks = IN_CONTEXT_PASSES if model.n_stored_rows else model.config.n_members
    return n_networks * (monotone.n_vertices() if monotone else 1)


def background_size(predictor: Predictor) -> int:
    """It depends on the model alone, so that a row's values are the same among any other rows."""
    passes = 2 * len(predictor.table.columns) * passes_per_answer(predictor)  # for the two paths of a background row
    return next((size for size in BACKGROUND_ROWS if size * passes <= MOST_PASSES), BACKGROUND_ROWS[-1])


def explain(
    predictor: Predictor,
    cells: np.ndarray,
    levels: Sequence[float | None] = (None,),
    n_background: int | None = None,
    groups: np.ndarray | None = None,
    progress: Progress = lambda done, status: None,
) -> list[Explanation]:
    """Explain each row's quantile at each of the `levels`, where None stands for the mean.

    A path leads from a background row to the row, one cell at a time, and credits each step to its column. Each
    background row starts two paths, in a random order of the columns and in its reverse. Together they share out the
    interactions of two columns exactly, so only those of three or more are estimated. All rows take the same paths.

    `groups` gives each column a number from 0. The columns of a group then take one step and get one contribution.
    """
    groups = np.arange(cells.shape[1]) if groups is None else groups
    n_rows, n_groups = len(cells), len(np.unique(groups))

    def answer(rows: np.ndarray) -> np.ndarray:
        chunks = (chunk for _, chunk in predictor.predict_chunks(rows))
        return np.vstack([np.column_stack([c.mean() if q is None else c.quantile(q) for q in levels]) for c in chunks])

    starts = background.draw(predictor.table, n_background or background_size(predictor))
    orders = np.random.default_rng(0).random((len(starts), n_groups)).argsort(axis=1)
    bases = answer(starts)
    paths = Paths(np.tile(starts, (2, 1)), np.tile(bases, (2, 1)), np.vstack([orders, orders[:, ::-1]]), groups)

    contributions = np.zeros((n_rows, n_groups, len(levels)))
    size = max(1, CHUNK_PASSES // max(1, paths.orders.size * passes_per_answer(predictor)))
    for first in range(0, n_rows, size):
        contributions[first : first + size] = _walk(answer, paths, cells[first : first + size])
        progress(min(1.0, (first + size) / n_rows), "")
    return [Explanation(float(base), contributions[..., index]) for index, base in enumerate(bases.mean(axis=0))]


class Paths(NamedTuple):
    starts: np.ndarray  # (paths, columns), the background row of each
    answers: np.ndarray  # (paths, levels), for those rows
    orders: np.ndarray  # (paths, groups), the group that each step brings in
    groups: np.ndarray  # (columns,)


def _walk(answer: Callable[[np.ndarray], np.ndarray], paths: Paths, cells: np.ndarray) -> np.ndarray:
    """Each group's mean step over the paths: (rows, groups, levels)."""
    each_path, ends = np.arange(len(paths.starts)), answer(cells)
    mixed = np.tile(paths.starts, (len(cells), 1, 1))  # (rows, paths, columns)
    differs = (mixed != cells[:, None]) & ~(np.isnan(mixed) & np.isnan(cells[:, None]))
    answers = np.tile(paths.answers, (len(cells), 1, 1))  # (rows, paths, levels)
    steps = np.zeros((len(cells), *paths.orders.shape, ends.shape[1]))
    for groups in paths.orders.T:
        brought = differs & (paths.groups == groups[:, None])  # where a cell is the row's already, the answer stays
        mixed, differs = np.where(brought, cells[:, None], mixed), differs & ~brought
        arrived = ~differs.any(axis=2)
        new_answers = np.where(arrived[..., None], ends[:, None], answers)
        if (unknown := brought.any(axis=2) & ~arrived).any():
            new_answers[unknown] = answer(mixed[unknown])
        steps[:, each_path, groups] = new_answers - answers
        answers = new_answers
    return steps.mean(axis=1)
