"""Dates as people write them, parsed into seconds since 1970."""

import re
from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
from pandas.api import types

from lprm.errors import LprmError
from lprm.tables.cells.numbers import Parsed
from lprm.tables.cells.raw import RawColumn

DAY = 86_400.0
# What the network sees of a date. Arithmetic on the seconds keeps this quick enough for the stream.
PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "value": lambda seconds: seconds,
    "day of year": lambda seconds: (seconds / DAY + 0.75) % 365.2425,
    "weekday": lambda seconds: (np.floor(seconds / DAY) + 3) % 7,
    "time of day": lambda seconds: seconds % DAY,
}

_SPREADSHEET_1970 = 25_569  # a spreadsheet's serial number for 1970-01-01
_CLOCK = r"(?P<clock>(?:[ T]|, )\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"(?P<year>[12]\d{{3}})(?:-\d\d|([-/.])\d\d?\2\d\d?{_CLOCK})")
_YEAR_LAST = re.compile(rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>\d{{4}}|\d\d){_CLOCK}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_NAMED = re.compile(
    rf"(?:[a-z]+,? )?(?:(?:{_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ]\d\d(?:\d\d)?|{_MONTH}[- ]\d{{4}}){_CLOCK}", re.I
)
_SERIAL = re.compile(r"\d{5}(\.\d+)?")


def is_date(text: str) -> bool:
    return bool(_YEAR_FIRST.fullmatch(text) or _year_last(text) or _NAMED.fullmatch(text))


def parse_dates(raw: RawColumn, day_first: bool | None = None) -> Parsed:
    """Parse a column as dates. `day_first` is used if the cells do not show their order."""
    if types.is_datetime64_any_dtype(raw.series):
        return Parsed(_seconds(raw.series)[raw.rows], np.zeros(len(raw), bool))
    year_last = [match for match in compress(raw.once(_match_texts), raw.counts) if match]
    day_first = _order(raw.name, year_last, day_first) if year_last else None
    values = raw.once(_seconds_of_texts, day_first)
    return Parsed(values[raw.codes], (np.isnan(values) & raw.is_filled)[raw.codes], day_first=day_first)


def _match_texts(raw: RawColumn) -> list[re.Match[str] | None]:
    return [_year_last(text) for text in raw.texts]


def _seconds_of_texts(raw: RawColumn, day_first: bool | None) -> np.ndarray:
    texts = raw.texts
    year_last = {match[0]: match for match in raw.once(_match_texts) if match}
    spelled = pd.Series(
        [_year_first(year_last[text], day_first) if text in year_last else text * is_date(text) for text in texts]
    )
    values = _seconds(spelled, "ISO8601")
    if (again := np.isnan(values) & (spelled != "").to_numpy()).any():
        values[again] = _seconds(spelled[again], "mixed")
    for index in np.flatnonzero(np.isnan(values)):
        if _SERIAL.fullmatch(texts[index]):
            values[index] = round((float(texts[index]) - _SPREADSHEET_1970) * DAY)
    return values


def _seconds(series: pd.Series, spelling: str | None = None) -> np.ndarray:
    moments = pd.to_datetime(series, format=spelling, errors="coerce", utc=True).dt.tz_localize(None)
    return (moments.to_numpy().astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def _year_last(text: str) -> re.Match[str] | None:
    match = _YEAR_LAST.fullmatch(text)
    is_version = match and match["mark"] == "." and len(match["year"]) == 2 and len(match["a"] + match["b"]) < 4
    return None if is_version else match


def _year_first(match: re.Match[str], day_first: bool | None) -> str:
    day, month = (match["a"], match["b"]) if day_first else (match["b"], match["a"])
    year = int(match["year"])
    if year < 100:
        year += 2000 if year < 69 else 1900  # the POSIX pivot
    return f"{year}-{month:0>2}-{day:0>2}{match['clock'] or ''}" if int(month) <= 12 else ""


def _order(name: object, dates: list[re.Match[str]], default: bool | None) -> bool | None:
    day_first = next((date[0] for date in dates if int(date["a"]) > 12 >= int(date["b"])), None)
    month_first = next((date[0] for date in dates if int(date["b"]) > 12 >= int(date["a"])), None)
    if day_first and month_first:
        raise LprmError(f'Column "{name}" mixes dates like "{day_first}" and "{month_first}". Write them one way.')
    if day_first or month_first:
        return bool(day_first)
    if default is not None:
        return default
    if dates[0]["mark"] == ".":
        return True
    if unclear := next((date[0] for date in dates if int(date["a"]) != int(date["b"])), None):
        raise LprmError(
            f'In column "{name}", the date "{unclear}" could have the day or the month first. '
            "Pass --day-first or --month-first. In Python, convert the column with pandas.to_datetime."
        )
    return None
