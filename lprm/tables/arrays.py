"""The X, y and sample_weight of scikit-learn, as frames and series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, column_or_1d

from lprm.errors import LprmError
from lprm.tables.frames import as_frame, has_names


def positional_names(n_columns: int) -> list[str]:
    return [f"x{index}" for index in range(n_columns)]


def features_of(data: Any, inputs: Sequence[str] | None = None) -> pd.DataFrame:
    """X as a frame. Columns that have no names get those of the training columns, `inputs`, by position."""
    if hasattr(data, "columns"):
        frame = as_frame(data)
    else:
        data = _unmasked(data)
        if isinstance(data, list | tuple) and np.asarray(data).dtype.kind in "US":
            data = np.array(data, dtype=object)  # or else NumPy makes text of the numbers too
        array = check_array(data, dtype=None, ensure_all_finite=False, ensure_min_samples=int(inputs is None))
        frame = pd.DataFrame(array)
    fitted_by_position = inputs is not None and list(inputs) == positional_names(len(inputs))
    if has_names(data) and not (fitted_by_position and frame.columns.intersection(inputs).empty):
        return frame
    if inputs is not None and frame.shape[1] != len(inputs):
        raise LprmError(
            f"X has {frame.shape[1]} features, but NiaqueRegressor is expecting {len(inputs)} features as input. "
            "Columns without names are matched by position."
        )
    return frame.set_axis(positional_names(frame.shape[1]) if inputs is None else list(inputs), axis=1)


def target_of(y: Any, n_rows: int, what: str = "y") -> pd.Series:
    if y is None:
        raise LprmError(f"NiaqueRegressor requires {what} to be passed, but the target {what} is None.")
    name = getattr(y, "name", None) or next(iter(getattr(y, "columns", [])), None)
    if not isinstance(y, pd.Series):
        y = pd.Series(column_or_1d(np.asarray(_unmasked(y)), warn=True))
    if len(y) != n_rows:
        raise LprmError(f"{what} has {len(y):,} values for {n_rows:,} rows: found inconsistent numbers of samples.")
    return y.rename(name if isinstance(name, str) else "target")


def weights_of(sample_weight: Any, n_rows: int) -> np.ndarray:
    """A weight for each row. A masked weight is zero."""
    weights = np.asarray(1.0 if sample_weight is None else np.ma.filled(sample_weight, 0), np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise LprmError(f"sample_weight should have shape ({n_rows},), and has {weights.shape}.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise LprmError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise LprmError("sample_weight is zero for every row. At least one weight must be non-zero.")
    return np.broadcast_to(weights, n_rows)


def _unmasked(data: Any) -> Any:
    """A masked array with a missing value in each masked cell. NumPy's conversions would drop the mask."""
    if not np.ma.is_masked(data):
        return data
    if data.dtype.kind in "mM":
        return data.filled(data.dtype.type("NaT"))
    return np.where(data.mask, np.nan, data.data if data.dtype.kind in "biuf" else data.data.astype(object))
