"""A warning for a table whose random validation rows flatter the model, because it changes with time.

A second fit would double the cost, so a small forest stands in for the model.
"""

import numpy as np
from scipy.special import stdtrit

from lprm.errors import warn
from lprm.tables.cells.dates import PARTS
from lprm.tables.training_data import TrainingData

FEWEST_ROWS, MOST_ROWS, MOST_DATES, MOST_COLUMNS = 60, 1_500, 3, 40
LATEST = 0.2  # the share of the rows that stands for the future
FAR_WORSE, SURE = 1.3, 0.999  # the ratio of the errors that deserves a warning, and the confidence that it needs


def warn_of_time_gap(data: TrainingData) -> None:
    """For a fit whose validation rows are random."""
    dates = [index for index, column in enumerate(data.table.columns) if column.kind == "date"]
    for index in dates[:MOST_DATES]:
        if (ratio := _error_ratio(data, index)) > FAR_WORSE:
            name, size = data.table.columns[index].name, "over 10" if ratio > 10 else f"{ratio:.1f}"
            warn(
                f'In a quick trial, errors on the latest rows by "{name}" were {size} times those of random '
                f'validation. To predict later rows, set time_column="{name}" (--time-column), or the intervals '
                "will be too narrow."
            )
            return


def _error_ratio(data: TrainingData, date: int) -> float:
    """The error on some late rows after training on earlier ones, over that after training on a random choice.

    It is 1 unless the difference is clear.
    """
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and only a table with a date needs it

    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(~np.isnan(data.cells[:, date])))[:MOST_ROWS]
    if len(rows) < FEWEST_ROWS:
        return 1.0
    cells = data.cells[rows]
    labels = data.table.target.label_map().labels(data.targets[rows], data.table.exposure_of(cells))
    is_late = cells[:, date] > np.quantile(cells[:, date], 1 - LATEST)
    tested = np.flatnonzero(is_late)[::2]
    if len(tested) < FEWEST_ROWS * LATEST / 3:
        return 1.0
    parts = [PARTS[part](np.nan_to_num(cells[:, date])) for part in data.table.columns[date].quantiles]
    x = np.column_stack([*parts, cells[:, random.permutation(cells.shape[1])[:MOST_COLUMNS]]])
    x = np.column_stack([np.unique(values, return_inverse=True)[1] for values in x.T])  # ranks, with missing last

    errors = []
    for trained in (np.flatnonzero(~is_late), np.setdiff1d(np.arange(len(rows)), tested)[: (~is_late).sum()]):
        forest = ExtraTreesRegressor(12, min_samples_leaf=2, random_state=0).fit(x[trained], labels[trained])
        errors.append(np.abs(forest.predict(x[tested]) - labels[tested]))
    excess = errors[0] - errors[1]
    if excess.mean() <= stdtrit(len(excess) - 1, SURE) * excess.std(ddof=1) / np.sqrt(len(excess)) + 1e-9:
        return 1.0
    return float(errors[0].mean() / max(errors[1].mean(), 1e-12))
