"""The column that tells which series each row of a panel belongs to."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted
from lprm.tables.cells.kinds import labels_of
from lprm.tables.cells.raw import RawColumn
from lprm.tables.frames import place_of
from lprm.tables.schema import MAX_CATEGORIES, Column


def series_labels(names: pd.Series) -> np.ndarray:
    """Each row's series, as a category spells it."""
    raw = RawColumn(names)
    labels = np.array(labels_of(raw), object)[raw.codes]
    if (is_missing := labels == "").any():
        raise LprmError(
            f'Every row needs a series in "{raw.name}". It is missing in {counted(int(is_missing.sum()), "row")}, '
            f'{place_of(names.index[is_missing])}. Fill it in, with a name other than "NA", or remove those rows.'
        )
    return labels


def fit_series_column(names: pd.Series) -> tuple[Column, np.ndarray]:
    """The column and its cells. Unlike another category, it keeps every label."""
    codes, labels = pd.factorize(series_labels(names), sort=True)
    check_count(column := Column(name=str(names.name), kind="category", categories=list(labels)))
    return column, codes.astype(float)


def check_count(column: Column) -> None:
    if len(column.categories) > MAX_CATEGORIES:
        raise LprmError(
            f'Column "{column.name}" has {len(column.categories):,} series, and the limit is {MAX_CATEGORIES:,}. '
            "Fit a model to each part of them."
        )
