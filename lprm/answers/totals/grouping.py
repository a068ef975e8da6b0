"""Which rows are summed together."""

from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, warn
from lprm.tables.cells.kinds import labels_of
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import find_column, match_names


def codes_of(by: Any, frame: pd.DataFrame) -> np.ndarray:
    """The code of each row's total, in the order of the sorted values of `by`: a column's name, or an array."""
    if by is None:
        return np.zeros(len(frame), int)
    if np.ndim(by) == 0:
        by = frame[find_column(frame, by, "X")]
    if np.shape(by) != (len(frame),):
        raise LprmError(
            f"`by` must name one column, or have a value for each of the {len(frame):,} rows. "
            f"Got shape {np.shape(by)}. To sum by several columns, pass X.groupby(columns).ngroup()."
        )
    if isinstance(by, pd.Series) and not by.index.equals(frame.index) and by.index.isin(frame.index).all():
        raise LprmError("`by` has the rows of X in another order. Reindex it like X, or pass its values as an array.")
    values = pd.Series(by if isinstance(by, pd.Series | pd.Categorical | pd.Index) else np.asarray(by))
    if isinstance(values.dtype, pd.CategoricalDtype) and not values.cat.ordered:
        values = values.astype(object)  # by value, and not in the order in which the categories happen to be listed
    check_complete(int(values.isna().sum()))
    return pd.factorize(values, sort=True)[0]


def check_complete(n_missing: int) -> None:
    if n_missing:
        raise LprmError(
            f"The value to sum by is missing in {counted(n_missing, 'row')}. Fill it in, or leave such rows out."
        )


def units_of(frame: pd.DataFrame, column: str | None) -> np.ndarray:
    """A number for each row's series or group. It is the same in every chunk of a file, and for a new one too."""
    if column is not None and (found := match_names([column], frame.columns)):
        raw = RawColumn(frame[found[column]])
        return pd.util.hash_array(np.array(labels_of(raw), object))[raw.codes]
    if column is not None:
        warn(f'There is no column "{column}", so all rows are summed as if they had the same value there.')
    return np.zeros(len(frame), np.uint64)
