"""The column to be predicted."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError
from lprm.tables.cells.locale import NO_LOCALE, Locale, Mark
from lprm.tables.cells.matrix import MAX_MAGNITUDE, complete_locale
from lprm.tables.cells.numbers import Parsed, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.schema import Target

MAX_FAILED_SHARE = 0.1  # if more of the target's cells fail to parse, they are not typos: it is not a numeric column
MIN_ROWS_TO_TRIM = 10
OUTLIER_FACTOR = 10  # an extreme value that multiplies the standard deviation by more than this is an outlier


def parse_target(series: pd.Series, report: ParseReport, locale: Locale = NO_LOCALE, unit: str = "") -> Parsed:
    """The target as numbers, NaN where a row has none."""
    if pd.api.types.is_datetime64_any_dtype(series):
        raise LprmError(f'The target "{series.name}" is not numeric: it holds dates. Predict a duration instead.')
    raw = RawColumn(series)
    parsed = parse_numbers(raw, locale.decimal or ".", unit)
    failed, good = int(parsed.failed.sum()), int(np.isfinite(parsed.values).sum())
    if failed > max(MAX_FAILED_SHARE * (failed + good), min(good, 1)):
        example = raw.example(parsed.failed)
        kind = f'numbers in the unit "{parsed.unit}"' if parsed.unit else "finite numbers"
        raise LprmError(
            f'The target "{series.name}" is not numeric: {failed:,} of {failed + good:,} cells are not {kind}, '
            f'such as "{example}". lprm predicts numbers, not classes.'
        )
    if (np.abs(parsed.values) > MAX_MAGNITUDE).any():
        raise LprmError(f'The target "{series.name}" has values beyond {MAX_MAGNITUDE:g}. Rescale it.')
    report.add_failures(raw.name, raw, parsed.failed)
    return parsed


def find_targets(
    frame: pd.DataFrame, target: Target, report: ParseReport, locale: Locale = NO_LOCALE
) -> np.ndarray | None:
    """The values of a fitted table's target, or None if the frame does not have its column."""
    if not match_names([target.name], frame.columns):
        return None
    return require_targets(frame, target, report, locale, "the table")


def require_targets(
    frame: pd.DataFrame, target: Target, report: ParseReport, locale: Locale, where: object
) -> np.ndarray:
    """The values of a fitted table's target. `where` names the frame in the error, if it does not have the column."""
    series = frame[find_column(frame, target.name, where)]
    decimal = complete_locale(frame, locale).decimal or target.decimal
    return parse_target(series, report, Locale(decimal), target.unit).values


def fit_target(name: str, values: np.ndarray, unit: str = "", decimal: Mark = ".") -> Target:
    """The target's median, and a standard deviation that a few outliers cannot inflate."""
    center = float(np.median(values))
    trimmed = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    inner = values.clip(*np.sort(values)[[1, -2]]) if len(values) >= MIN_ROWS_TO_TRIM else trimmed
    # Under 100 rows those quantiles clip nothing, so the two extreme values are checked by themselves.
    if 0 < OUTLIER_FACTOR * np.std(inner - center) < np.std(trimmed - center):
        trimmed = inner
    spread = trimmed if np.ptp(trimmed) > 0 else values
    scale = float(np.std(spread - center)) if np.ptp(spread) > 0 else 1e-9 * max(abs(center), 1.0)
    return Target(
        name=name, center=center, scale=scale, low=values.min(), high=values.max(), unit=unit, decimal=decimal
    )
