"""Dividing rows into groups by one column: a date by period, a number by range, and anything else by label."""

import numpy as np
import pandas as pd
from pandas.api import types

from lprm.errors import LprmError
from lprm.tables.cells.dates import count_dates, holds_times, infer_date_format, parse_dates
from lprm.tables.cells.locale import Locale, fit_mark, fit_order
from lprm.tables.cells.numbers import infer_number_format, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import label

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
MOST_PERIODS, FEWEST_ROWS = 36, 10  # by default, the shortest period that gives no more groups, nor smaller ones
MOST_NUMBERS, N_RANGES = 24, 10  # a column with more distinct numbers is cut into ranges of equally many rows
MOST_LABELS = 200
MISSING, OTHER = "(missing)", "(other)"


def groups_of_column(series: pd.Series, locale: Locale, period: str | None, as_labels: bool = False) -> pd.Categorical:
    """For a column as it is in a file."""
    raw = RawColumn(series)
    if not as_labels and not types.is_bool_dtype(series):
        if holds_times(series) or count_dates(raw) > 0.8 * raw.counts.sum():
            return groups_of_dates(parse_dates(raw, infer_date_format(raw, fit_order(raw, locale))).values, period)
        numbers = parse_numbers(raw, infer_number_format(raw, fit_mark(raw, locale)))
        if numbers.failed.mean() < 0.1 and not period:
            return groups_of_numbers(numbers.values)
    if period:
        raise LprmError(f'--period is for a column of dates, and "{raw.name}" is not one.')
    spellings: dict[str, str] = {"": MISSING}  # labels that differ only in case are one, as they are to a model
    names = pd.Series(np.array([spellings.setdefault(label(text), text) for text in raw.texts], object)[raw.codes])
    kept = sorted(names.value_counts().index[:MOST_LABELS].difference([MISSING, OTHER]), key=str.casefold)
    return pd.Categorical(names.where(names.isin([*kept, MISSING]), OTHER), [*kept, OTHER, MISSING])


def groups_of_dates(seconds: np.ndarray, period: str | None = None) -> pd.Categorical:
    """A week is named by its Monday."""
    dates = pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))
    for name in [period] if period else PERIODS:
        codes, periods = pd.factorize(dates.to_period(PERIODS[name]), sort=True)
        if len(periods) <= min(MOST_PERIODS, max(len(dates) // FEWEST_ROWS, 2)):
            break
    return _named(codes, [str(each).partition("/")[0] for each in periods])


def groups_of_numbers(values: np.ndarray) -> pd.Categorical:
    codes, distinct = pd.factorize(values, sort=True)
    if len(distinct) <= MOST_NUMBERS:
        return _named(codes, [_text(value) for value in distinct])
    starts = np.unique(np.nanquantile(values, np.arange(N_RANGES) / N_RANGES, method="higher"))
    ends = [*distinct[np.searchsorted(distinct, starts[1:]) - 1], distinct[-1]]
    names = [_text(a) if a == b else f"{_text(a)} to {_text(b)}" for a, b in zip(starts, ends, strict=True)]
    return _named(np.where(codes < 0, -1, np.searchsorted(starts, values, "right") - 1), names)


def _text(value: float) -> str:
    """Short, and different for different numbers."""
    return repr(float(value)).removesuffix(".0")


def _named(codes: np.ndarray, names: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(codes < 0, len(names), codes), [*names, MISSING])
