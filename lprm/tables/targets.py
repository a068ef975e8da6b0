"""The column to be predicted."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError
from lprm.tables.cells.dates import holds_times
from lprm.tables.cells.locale import NO_LOCALE, Locale, check_stated_mark, fit_mark, mark_in_file, warn_of_doubtful_mark
from lprm.tables.cells.matrix import MAX_MAGNITUDE, marks_in_training, report_numbers
from lprm.tables.cells.numbers import Mark, NumberFormat, infer_number_format, mark_evidence, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.schema import Table, Target
from lprm.tables.stand_ins import middle, stand_ins

MAX_FAILED_SHARE = 0.1  # if more of the target's cells fail to parse, they are not typos: it is not a numeric column
MIN_SCALE = 1 / MAX_MAGNITUDE  # below this, squares underflow float64
MIN_ROWS_TO_TRIM = 10
OUTLIER_FACTOR = 10  # an extreme value that multiplies the standard deviation by more than this is an outlier


def parse_new_target(
    series: pd.Series, report: ParseReport, locale: Locale = NO_LOCALE
) -> tuple[np.ndarray, NumberFormat]:
    """The target of a table that is being fitted, with NaN where a row has none, and the format that it shows."""
    raw = RawColumn(series)
    format = infer_number_format(raw, fit_mark(raw, locale))
    check_stated_mark(raw, locale)
    values = parse_target(raw, format, report)
    warn_of_doubtful_mark(raw, format.decimal, locale)
    if 0 < np.nanmax(np.abs(values), initial=0) < MIN_SCALE:
        raise LprmError(f'The target "{raw.name}" has no value as large as {MIN_SCALE:g}. Rescale it.')
    return values, format


def parse_target(raw: RawColumn, format: NumberFormat, report: ParseReport) -> np.ndarray:
    """The target as numbers, NaN where a row has none."""
    if holds_times(raw.series):
        raise LprmError(f'The target "{raw.name}" is not numeric: it holds dates. Predict a duration instead.')
    parsed = parse_numbers(raw, format)
    failed, good = int(parsed.failed.sum()), int(np.isfinite(parsed.values).sum())
    if failed > max(MAX_FAILED_SHARE * (failed + good), min(good, 1)):
        example = raw.example(parsed.failed)
        kind = f'numbers in the unit "{format.unit}"' if format.unit else "finite numbers"
        if mark_evidence(raw.take(parsed.failed)).proofs.keys() - {format.decimal}:
            kind += f' with the decimal mark "{format.decimal}" (see --decimal)'
        raise LprmError(
            f'The target "{raw.name}" is not numeric: {failed:,} of {failed + good:,} cells are not {kind}, '
            f'such as "{example}". lprm predicts numbers, not classes.'
        )
    if (np.abs(parsed.values) > MAX_MAGNITUDE).any():
        raise LprmError(f'The target "{raw.name}" has values beyond {MAX_MAGNITUDE:g}. Rescale it.')
    report_numbers(raw.name, raw, format, parsed.failed, report)
    return parsed.values


def find_targets(
    frame: pd.DataFrame, table: Table, report: ParseReport, locale: Locale = NO_LOCALE
) -> np.ndarray | None:
    """The values of a fitted table's target, or None if the frame does not have its column."""
    if not match_names([table.target.name], frame.columns):
        return None
    return require_targets(frame, table, report, locale, "the table")


def require_targets(
    frame: pd.DataFrame, table: Table, report: ParseReport, locale: Locale, where: object
) -> np.ndarray:
    """The values of a fitted table's target. `where` names the frame in the error, if it does not have the column."""
    target = table.target
    raw = RawColumn(frame[find_column(frame, target.name, where)])
    mark = mark_in_file(raw.name, target.decimal, locale, marks_in_training(table))
    return parse_target(raw, NumberFormat.for_range(mark, target.unit, target.low, target.high), report)


def fit_target(name: str, values: np.ndarray, unit: str = "", decimal: Mark = ".") -> Target:
    """The target's middle, its rough range, and a standard deviation that a few outliers cannot inflate."""
    center = middle(values)
    trimmed = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    inner = values.clip(*np.sort(values)[[1, -2]]) if len(values) >= MIN_ROWS_TO_TRIM else trimmed
    # Under 100 rows those quantiles clip nothing, so the two extreme values are checked by themselves.
    if 0 < OUTLIER_FACTOR * np.std(inner - center) < np.std(trimmed - center):
        trimmed = inner
    spread = trimmed if np.ptp(trimmed) > 0 else values
    scale = max(float(np.std(spread - center)), MIN_SCALE) if np.ptp(spread) > 0 else 1e-9 * max(abs(center), 1.0)
    rough = stand_ins(values)
    return Target(name=name, center=center, scale=scale, low=rough.min(), high=rough.max(), unit=unit, decimal=decimal)


def check_within(targets: np.ndarray, bounds: tuple[float | None, float | None]) -> None:
    low, high = bounds
    if (low is not None and targets.min() < low) or (high is not None and targets.max() > high):
        raise LprmError(
            f"The target runs from {targets.min():g} to {targets.max():g}, which is outside the bounds {bounds}. "
            "Widen them, or remove those rows."
        )
