"""The X, y and sample_weight of scikit-learn, as frames and series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from lprm.errors import LprmError
from lprm.tables.frames import as_frame, check_sparse_size, exceeds_floats, has_names, is_structured, unmasked
from lprm.tables.positions import go_by_position, positional_names


def features_of(data: Any, inputs: Sequence[str] | None = None) -> pd.DataFrame:
    """X as a frame. Columns that have no names get those of the training columns, `inputs`, by position."""
    if hasattr(data, "columns") or is_structured(data):
        frame = as_frame(data)
    else:
        array = check_array(
            _as_array(data), dtype=None, ensure_all_finite=False, ensure_min_samples=int(inputs is None)
        )
        frame = pd.DataFrame(array)
    if has_names(data) and not (inputs is not None and go_by_position(list(frame.columns), inputs)):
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
        y = pd.Series(column_or_1d(np.asarray(_as_array(y)), warn=True))
    elif isinstance(y.dtype, pd.SparseDtype):
        y = y.sparse.to_dense()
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


def _as_array(data: Any) -> Any:
    """What NumPy would convert wrongly or not at all, in a form that it converts. Anything else is left as it is."""
    if sparse.issparse(data):
        check_sparse_size(data.shape)
        return data.toarray()
    if isinstance(data, list | tuple):
        array = np.asarray(data)
        # NumPy makes text of the numbers beside a text, and floats of the integers beside a float.
        if array.dtype.kind in "US" or (array.dtype.kind == "f" and exceeds_floats(array)):
            return np.array(data, dtype=object)
    return unmasked(data)
