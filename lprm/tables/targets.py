"""The column to be predicted."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError
from lprm.tables.cells.matrix import MAX_MAGNITUDE, Notes
from lprm.tables.cells.numbers import Mark, Parsed, decimal_mark, parse_numbers
from lprm.tables.cells.text import match_names, tidy
from lprm.tables.schema import Target

MAX_FAILED_SHARE = 0.1  # of the target's cells. More than this is not a few slips.
FEWEST_TO_TRIM, WILD = 10, 10  # rows, and how many times one value may multiply the spread


def parse_target(series: pd.Series, decimal: Mark | None, notes: Notes, unit: str = "") -> Parsed:
    """The target as numbers, NaN where a row has none."""
    if pd.api.types.is_datetime64_any_dtype(series):
        raise LprmError(f'The target "{series.name}" is not numeric: it holds dates. Predict a duration instead.')
    parsed = parse_numbers(series, decimal or ".", unit)
    failed, good = int(parsed.failed.sum()), int(np.isfinite(parsed.values).sum())
    if failed > max(MAX_FAILED_SHARE * (failed + good), min(good, 1)):
        example = tidy(series.iloc[int(parsed.failed.argmax())])[:40]
        kind = f'numbers in the unit "{parsed.unit}"' if parsed.unit else "finite numbers"
        raise LprmError(
            f'The target "{series.name}" is not numeric: {failed:,} of {failed + good:,} cells are not {kind}, '
            f'such as "{example}". lprm predicts numbers, not classes.'
        )
    if (np.abs(parsed.values) > MAX_MAGNITUDE).any():
        raise LprmError(f'The target "{series.name}" has values beyond {MAX_MAGNITUDE:g}. Rescale it.')
    notes.record(str(series.name), series, parsed.failed)
    return parsed


def read_targets(frame: pd.DataFrame, target: Target, notes: Notes) -> np.ndarray | None:
    """As in training, if the frame has the column."""
    if (name := match_names([target.name], frame.columns).get(target.name)) is None:
        return None
    return parse_target(frame[name], decimal_mark(frame) or target.decimal, notes, target.unit).values


def fit_target(name: str, values: np.ndarray, unit: str = "", decimal: Mark = ".") -> Target:
    center = float(np.median(values))
    # A few wild values must not squeeze all others into a sliver of the network's range.
    trimmed = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    inner = values.clip(*np.sort(values)[[1, -2]]) if len(values) >= FEWEST_TO_TRIM else trimmed
    if 0 < WILD * np.std(inner - center) < np.std(trimmed - center):  # under 100 rows, those quantiles trim nothing
        trimmed = inner
    spread = trimmed if np.ptp(trimmed) > 0 else values
    scale = float(np.std(spread - center)) if np.ptp(spread) > 0 else 1e-9 * max(abs(center), 1.0)
    return Target(
        name=name, center=center, scale=scale, low=values.min(), high=values.max(), unit=unit, decimal=decimal
    )
