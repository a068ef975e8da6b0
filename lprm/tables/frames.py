"""Whatever holds a table in memory, as a pandas frame."""

import math
from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import LprmError, listing
from lprm.tables import arrow

FILE_ROW = "row of the file"  # the name of an index that numbers the rows as a spreadsheet does
MAX_SPARSE_CELLS = 100_000_000  # sparse input is made dense, which takes 800 MB at this size


def has_names(data: Any) -> bool:
    """Whether the columns have names, as opposed to positions."""
    names = getattr(data, "column_names", getattr(data, "columns", None))
    return is_structured(data) or (names is not None and not all(isinstance(name, int | np.integer) for name in names))


def is_structured(data: Any) -> bool:
    """Whether it is a NumPy array with named fields."""
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow table, or a structured array, with dense columns and its column names as text.

    The caller's object is left as it is.
    """
    if is_structured(data):
        data = pd.DataFrame({name: _field(np.atleast_1d(data), name) for name in data.dtype.names})
    elif not isinstance(data, pd.DataFrame):
        if not hasattr(data, "__arrow_c_stream__"):
            raise LprmError(f"Expected a pandas, polars or Arrow table, and got {type(data).__name__}.")
        data = arrow.to_pandas(data)
    frame = data.set_axis([str(name) for name in data.columns], axis=1)
    check_unique(list(frame.columns), "The table")
    if sparse := [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.SparseDtype)]:
        check_sparse_size((len(frame), len(sparse)))
        dense = {name: frame[name].sparse.to_dense().array for name in sparse}
        frame = pd.DataFrame({name: dense.get(name, column.array) for name, column in frame.items()}, frame.index)
    return frame


def _field(records: np.ndarray, name: str) -> np.ndarray:
    values = records[name]
    if values.ndim != 1 or is_structured(values):
        raise LprmError(f'Field "{name}" has several values in each row. Give each column a field of its own.')
    if values.dtype.kind == "S":
        texts = np.char.decode(np.asarray(values), "utf-8", "backslashreplace")
        values = np.ma.masked_array(texts, np.ma.getmask(values))
    return np.asarray(unmasked(values.astype(values.dtype.newbyteorder("="))))  # pandas needs the native byte order


def unmasked(data: Any) -> Any:
    """A masked array with a missing value in each masked cell. NumPy's conversions would drop the mask."""
    if not np.ma.is_masked(data):
        return data
    if data.dtype.kind in "mM":
        return data.filled(data.dtype.type("NaT"))
    fits_floats = data.dtype.kind in "bf" or (data.dtype.kind in "iu" and not exceeds_floats(data.compressed()))
    return np.where(data.mask, np.nan, data.data if fits_floats else data.data.astype(object))


def exceeds_floats(numbers: np.ndarray) -> bool:
    """Whether some are so large that float64 cannot tell neighbouring integers apart."""
    return bool((np.abs(numbers) >= 2**53).any())


def check_sparse_size(shape: tuple[int, ...]) -> None:
    if (n_cells := math.prod(map(int, shape))) > MAX_SPARSE_CELLS:
        raise LprmError(
            f"Sparse input is made dense. This has {n_cells:,} cells, zeros included, and the limit is "
            f"{MAX_SPARSE_CELLS:,}. Use fewer columns, as from TruncatedSVD, or fewer rows at a time."
        )


def check_unique(names: list[str], where: object) -> None:
    if (repeated := pd.Index(names).duplicated()).any():
        raise LprmError(f'{where} has two columns named "{names[repeated.argmax()]}". Rename one of them.')


def place_of(rows: pd.Index, most: int = 8) -> str:
    """Where some rows are, for a message: by their numbers in a file, or else by the index of the user's frame."""
    if rows.name != FILE_ROW:
        return f"at index {listing(rows, most)}"
    numbers = listing(rows, most).replace('"', "")
    return f"at row{'s' * (len(rows) > 1)} {numbers} of the file"
