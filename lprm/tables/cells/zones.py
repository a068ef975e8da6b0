"""The clock on which a column's dates are read, so that a weekday or an hour is the one that people lived through.

A column's zone is the name of a time zone, such as "Europe/London", or `AS_WRITTEN`. A cell that states its own zone or
offset is converted to the column's. A cell that states none is taken to be on the column's clock already.
"""

import zoneinfo
from functools import cache

import numpy as np
import pandas as pd

AS_WRITTEN = ""  # every cell is read on its own clock
UTC = "UTC"
_TABULATED = (-2_208_988_800.0, 4_102_444_800.0)  # 1900 to 2100. Beyond, a zone keeps the offset that it has there.


def is_zoned(series: pd.Series) -> bool:
    """Whether a column's type, of pandas or of Arrow, has a zone or an offset."""
    return getattr(getattr(series.dtype, "pyarrow_dtype", series.dtype), "tz", None) is not None


def zone_of(series: pd.Series) -> str:
    """Of a column of timestamps. A fixed offset is no zone: it does not say when the clocks change."""
    return str(series.dt.tz) if is_zoned(series) and str(series.dt.tz) in _zone_names() else AS_WRITTEN


def on_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Seconds since 1970 in UTC, as the zone's clock shows them."""
    if zone == UTC:
        return seconds
    moments = pd.to_datetime(seconds.clip(*_TABULATED), unit="s", utc=True)
    return np.asarray(
        seconds + (moments.tz_convert(zone).tz_localize(None) - moments.tz_localize(None)).total_seconds()
    )


def clock_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """When the zone's clock changes, from 1900 to 2100, and its offsets before the first change and after each."""

    def offsets(seconds: np.ndarray) -> np.ndarray:
        return on_clock(seconds, zone) - seconds

    days = np.arange(*_TABULATED, 86_400.0)
    changed = np.flatnonzero(np.diff(offsets(days)))
    before, after = days[changed], days[changed + 1]
    while len(before) and (after - before).max() > 1:
        middle = (before + after) // 2
        is_before = offsets(middle) == offsets(before)
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after, offsets(np.append(days[0], after))


@cache
def _zone_names() -> set[str]:
    return zoneinfo.available_timezones() | {UTC}
