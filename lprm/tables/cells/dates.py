"""Dates as people write them, parsed into seconds since 1970 on the clock of their column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from lprm.tables.cells import zones
from lprm.tables.cells.clock import milliseconds, names_utc
from lprm.tables.cells.evidence import Evidence
from lprm.tables.cells.raw import Parsed, RawColumn

DAY = 86_400.0
# What the network sees of a date. Arithmetic on the seconds keeps this quick enough for the stream.
PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "value": lambda seconds: seconds,
    "day of year": lambda seconds: (seconds / DAY + 0.75) % 365.2425,
    "weekday": lambda seconds: (np.floor(seconds / DAY) + 3) % 7,
    "time of day": lambda seconds: seconds % DAY,
}
POSIX_FIRST_YEAR = 1969
LATEST_MIDDLE_YEAR = 2035  # a column of two-digit years that would be centred after this is from the century before

_SPREADSHEET_1970 = 25_569  # a spreadsheet's serial number for 1970-01-01
_SERIAL = re.compile(r"\d{5}(\.\d+)?")
_BARE_YEAR = re.compile(r"[12]\d{3}")
_MONTHS = ["january", "february", "march", "april", "may", "june"]
_MONTHS += ["july", "august", "september", "october", "november", "december"]
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, len(name))}
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]+\.?,? )?"
_YEAR, _FULL_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>[12]\d{3})"
_CLOCK = r"(?:(?:[ T]|, )(?P<clock>\d\d?:\d\d.*))?"
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_FULL_YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){_CLOCK}",
        # "1.2.10" is a version, so with dots a short year needs a day and a month of two digits.
        rf"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d\b)(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark){_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_DAY}[-/ ]{_MONTH},?[-/ ]{_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_MONTH}[- ]{_DAY},?[- ]{_YEAR}{_CLOCK}",
        rf"{_MONTH}(?:[-'/]| '|,? (?=\d{{4}})){_YEAR}{_CLOCK}",
        rf"{_FULL_YEAR}-(?P<month>\d\d)",
        rf"(?P<month>0\d|1[0-2])/{_FULL_YEAR}",
        # A quarter, and a week as pandas writes it. Each is read as its first day.
        rf"{_FULL_YEAR}[- ]?Q(?P<quarter>[1-4])",
        rf"Q(?P<quarter>[1-4])[-/ ]{_FULL_YEAR}",
        rf"{_FULL_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)/\d{{4}}-\d\d-\d\d",
    )
]


@dataclass(frozen=True)
class DateFormat:
    """All that decides the value of a cell, besides the cell itself."""

    day_first: bool | None = None  # with None, a date that is valid in both orders does not parse
    first_year: int = POSIX_FIRST_YEAR  # a two-digit year is in the hundred years that start with this one
    zone: str = zones.AS_WRITTEN

    @classmethod
    def for_quantiles(
        cls, day_first: bool | None, seconds: Sequence[float], zone: str = zones.AS_WRITTEN
    ) -> "DateFormat":
        """The format of a column whose training dates had these quantiles. Its century holds all those dates."""
        low, median, high = (_year(seconds[index]) for index in (0, len(seconds) // 2, -1))
        first_year = min(median - 50, POSIX_FIRST_YEAR)
        return cls(day_first, min(max(first_year, high - 99), low) if high - low < 100 else first_year, zone)


class _Date(NamedTuple):
    """A date as it is written. If `is_ordered` is false, `month` and `day` may have to be swapped."""

    year: int
    month: int
    day: int
    clock: float  # milliseconds after midnight. NaN if the time of day does not parse.
    is_ordered: bool
    offset: float  # from UTC, in milliseconds. NaN if none is stated.


_NO_DATE = _Date(100, 0, 0, np.nan, True, np.nan)


def parse_dates(raw: RawColumn, format: DateFormat) -> Parsed:
    """Each cell's value depends on that cell and on `format` alone."""
    if holds_times(raw.series):
        return Parsed(_typed_seconds(raw.series, format.zone)[raw.rows], np.zeros(len(raw), bool))
    year, first, second, clock, is_ordered, offset = raw.once(_split_texts).T
    if format.day_first is None:
        clock = np.where(_is_ambiguous(raw), np.nan, clock)
    swapped = (is_ordered == 0) & np.asarray(first > 12 if format.day_first is None else format.day_first)
    month, day = np.where(swapped, np.stack([second, first]), np.stack([first, second]))
    year = np.where(year < 100, format.first_year + (year - format.first_year) % 100, year)
    months = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    start, end = ((months + step).astype("datetime64[D]").astype(float) for step in (0, 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    values = np.where(exists, ((start + day - 1) * DAY * 1000 + clock) / 1000, np.nan)
    if format.zone != zones.AS_WRITTEN and (stated := ~np.isnan(values + offset)).any():
        values[stated] = zones.on_clock(values[stated] - offset[stated] / 1000, format.zone)
    for index in np.flatnonzero(np.isnan(values)):
        if _SERIAL.fullmatch(raw.texts[index]):
            values[index] = round((float(raw.texts[index]) - _SPREADSHEET_1970) * DAY)
        elif _BARE_YEAR.fullmatch(raw.texts[index]):
            values[index] = np.datetime64(raw.texts[index], "s").astype(float)
    return Parsed(values[raw.codes], (np.isnan(values) & raw.is_filled)[raw.codes])


def holds_times(series: pd.Series) -> bool:
    """Whether the column's type is one of timestamps or of periods."""
    return bool(types.is_datetime64_any_dtype(series) or isinstance(series.dtype, pd.PeriodDtype))


def infer_date_format(raw: RawColumn, day_first: bool | None) -> DateFormat:
    """The format of a column of training rows, whose order of day and month has been chosen."""
    if holds_times(raw.series):
        return DateFormat(day_first, zone=zones.zone_of(raw.series))
    is_zoned = ~np.isnan(raw.once(_split_texts)[:, -1]) & (raw.counts > 0)
    in_utc = is_zoned.any() and all(map(names_utc, compress(raw.texts, is_zoned)))
    zone = zones.UTC if in_utc else zones.AS_WRITTEN
    years = np.unique(raw.once(_split_texts)[raw.counts > 0, 0]).astype(int)
    if not len(years := years[years < 100]):
        return DateFormat(day_first, zone=zone)
    # Two-digit years lie on a circle, on which the column starts after the widest gap.
    gaps = np.diff(years, prepend=years[-1] - 100)
    first, span = 2000 + int(years[gaps.argmax()]), 100 - int(gaps.max())
    return DateFormat(day_first, first if first + span / 2 <= LATEST_MIDDLE_YEAR else first - 100, zone)


def order_evidence(raw: RawColumn) -> Evidence[bool]:
    """What a column's text says about whether the day comes first."""
    if holds_times(raw.series):
        return Evidence()
    _, first, second, _, is_ordered, _ = raw.once(_split_texts).T
    fits = np.column_stack([second <= 12, first <= 12]) & ((is_ordered == 0) & (first != second))[:, None]
    counts = raw.counts
    return Evidence.of(
        (raw.texts[index], [order for order, fit in zip((True, False), fits[index], strict=True) if fit], counts[index])
        for index in np.flatnonzero(fits.any(axis=1))
    )


def count_dates(raw: RawColumn) -> int:
    """How many of the rows are spelled as dates."""
    return int(raw.counts[raw.once(_split_texts)[:, 1] > 0].sum())


def is_date(text: str) -> bool:
    return _split(text) is not None


def _typed_seconds(series: pd.Series, zone: str) -> np.ndarray:
    """A period is read as its start."""
    moments = series.dt.start_time if isinstance(series.dtype, pd.PeriodDtype) else series
    if zones.is_zoned(moments):
        moments = (moments if zone == zones.AS_WRITTEN else moments.dt.tz_convert(zone)).dt.tz_localize(None)
    naive = pd.to_datetime(moments, utc=True).dt.tz_localize(None).to_numpy()
    return np.asarray((naive.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))


def _is_ambiguous(raw: RawColumn) -> np.ndarray:
    _, first, second, _, is_ordered, _ = raw.once(_split_texts).T
    return (is_ordered == 0) & (first != second) & (first <= 12) & (second <= 12)


def _split_texts(raw: RawColumn) -> np.ndarray:
    """(texts, the fields of `_Date`)."""
    return np.array([_split(text) or _NO_DATE for text in raw.texts], np.float64)


def _split(text: str) -> _Date | None:
    if not (match := next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)):
        return None
    parts = match.groupdict()
    month = parts.get("month") or parts.get("a") or str(3 * int(parts["quarter"]) - 2)
    day = int(parts.get("day") or parts.get("b") or "1")
    clock, offset = milliseconds(parts["clock"]) if parts.get("clock") else (0.0, np.nan)
    return _Date(
        int(parts["year"]), _MONTH_NUMBERS.get(month.lower()) or int(month), day, clock, "a" not in parts, offset
    )


def _year(seconds: float) -> int:
    return int(np.datetime64(int(np.floor(seconds)), "s").astype("datetime64[Y]").astype(int)) + 1970
