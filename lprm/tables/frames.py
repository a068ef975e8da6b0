"""Whatever holds a table in memory, as a pandas frame."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lprm.errors import LprmError, listing

FILE_ROW = "row of the file"  # the name of an index that numbers the rows as a spreadsheet does


def has_names(data: Any) -> bool:
    """Whether the columns have names, as opposed to positions."""
    names = getattr(data, "column_names", getattr(data, "columns", None))
    return names is not None and not all(isinstance(name, int | np.integer) for name in names)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow table with its column names as text. The caller's object is left as it is."""
    if not isinstance(data, pd.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise LprmError(f"Expected a pandas, polars or Arrow table, and got {type(data).__name__}.")
        data = data.to_pandas() if hasattr(data, "to_pandas") else pa.table(data).to_pandas()
    frame = data.set_axis([str(name) for name in data.columns], axis=1)
    check_unique(list(frame.columns), "The table")
    return frame


def check_unique(names: list[str], where: object) -> None:
    if (repeated := pd.Index(names).duplicated()).any():
        raise LprmError(f'{where} has two columns named "{names[repeated.argmax()]}". Rename one of them.')


def place_of(rows: pd.Index, most: int = 8) -> str:
    """Where some rows are, for a message: by their numbers in a file, or else by the index of the user's frame."""
    if rows.name != FILE_ROW:
        return f"at index {listing(rows, most)}"
    numbers = listing(rows, most).replace('"', "")
    return f"at row{'s' * (len(rows) > 1)} {numbers} of the file"
