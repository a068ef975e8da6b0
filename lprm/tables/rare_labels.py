"""Leaving out the labels that stand in too few rows. Their cells count as missing."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from lprm.errors import warn
from lprm.tables.cells.text import name_key
from lprm.tables.copies import pairs_of
from lprm.tables.identifiers import are_common
from lprm.tables.schema import Table
from lprm.tables.screening import unexplained
from lprm.tables.training_data import TrainingData

MANY_LABELS = 200  # in one column. A network learns the noise of so many sooner than the effects of the other columns.
# The least, of the mean of a label's rows, for it to be kept among so many. It is above 1 because some of that signal
# is a joint effect of other columns, which a network finds without the label.
SIGNAL_TO_NOISE = 2.0
MOST_ROWS = 100_000  # that measure the signal and the noise


def without_rare_labels(data: TrainingData, like: Table | None, named: Collection[str]) -> TrainingData:
    """A label needs enough rows to name nobody and, among many in a column that is not `named`, to be learned.

    A group or a set of copies counts as one row. A related table's labels stay.
    """
    fewest, units, training = _fewest_rows(data, named), data.units(), ~data.is_validation
    if not fewest and not data.n_copies and data.groups is None:
        return data
    units = np.arange(len(training)) if units is None else units
    known = {(name_key(column.name), label) for column in (like.columns if like else []) for label in column.categories}
    columns, cells = list(data.table.columns), data.cells.copy()
    for index, column in enumerate(columns):
        if column.kind == "category" and column.name != data.series_column:
            seen = training & ~np.isnan(own := cells[:, index])
            codes = own[seen].astype(int)
            firsts = np.unique(pairs_of(codes, units[seen]), return_index=True)[1] if seen.any() else codes
            counts = np.bincount(codes[firsts], minlength=len(column.categories))
            kept = are_common(counts) & (counts >= fewest.get(index, 0))
            kept |= [(name_key(column.name), label) in known for label in column.categories]
            if index in fewest and not kept.any():
                warn(
                    f'The {len(kept):,} labels of "{column.name}" have too few rows each to show an effect, so the '
                    "column is left out. To keep it, state its kind (kinds=, --kind)."
                )
            new_codes = np.append(np.where(kept, kept.cumsum() - 1, np.nan), np.nan)  # the last is for a missing cell
            own[:] = new_codes[np.nan_to_num(own, nan=-1).astype(int)]
            changes = {"categories": list(compress(column.categories, kept)), "missing": np.isnan(own[training]).mean()}
            columns[index] = column.model_copy(update=changes)
    used = [column.kind != "category" or bool(column.categories) for column in columns]
    table = data.table.model_copy(update={"columns": list(compress(columns, used))})
    return replace(data, table=table, cells=np.ascontiguousarray(cells[:, used]))


def _fewest_rows(data: TrainingData, named: Collection[str]) -> dict[int, float]:
    """For each column of many labels, the rows that one needs for its effect to stand out from their noise."""
    has_many = np.array([len(column.categories) > MANY_LABELS for column in data.table.columns], bool)
    has_many &= np.array([column.name not in named for column in data.table.columns], bool)
    if not has_many.any():
        return {}
    rows = np.flatnonzero(~data.is_validation & (data.independent_weights() > 0))
    rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
    cells = data.cells[rows]
    residuals = unexplained(cells[:, ~has_many], data.table.is_category()[~has_many], data.targets[rows])
    return {
        int(index): SIGNAL_TO_NOISE * _noise_to_signal(cells[:, index], residuals) for index in has_many.nonzero()[0]
    }


def _noise_to_signal(cells: np.ndarray, residuals: np.ndarray) -> float:
    """The variance of the residuals within a label over that of the labels' true means, as a one-way ANOVA has them."""
    present = ~np.isnan(cells)
    _, codes, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
    y, n_rows, n_labels = residuals[present], len(codes), len(counts)
    if not 1 < n_labels < n_rows:
        return 0.0
    means = np.bincount(codes, y) / counts
    within = np.square(y - means[codes]).sum() / (n_rows - n_labels)
    between = counts @ np.square(means - y.mean()) - (n_labels - 1) * within
    return float(within * (n_rows - counts @ counts / n_rows) / between) if between > 0 else np.inf
