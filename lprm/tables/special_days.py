"""Days that come round each year and are unlike their neighbours, as holidays are.

Years begin on 1 March here, so that a leap day moves no other date. Export runs this arithmetic too.
"""

from calendar import day_abbr
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from lprm.distributions.arrays import Array, take
from lprm.tables.cells.dates import DAY, PARTS

N_DATES, WEEK = 366, tuple(range(7))
MONTH_STARTS = np.cumsum([0, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28]).tolist()  # from March to March
_MARCH_OF_YEAR_0 = -719_468  # in days since 1970
_DAYS_IN_400_YEARS = 146_097
_FARTHEST_TIME = 1e15  # in seconds. Nearer ones leave the arithmetic exact.


class Calendar(NamedTuple):
    """Where days lie in their years. Each array is (days,), and holds whole numbers."""

    date: Array  # 0 for 1 March, and 365 for 29 February
    weekday: Array  # 0 for Monday
    after_easter: Array  # days since the Western Easter Sunday, from -55 to 343

    @classmethod
    def of(cls, seconds: Array) -> "Calendar":
        seconds = seconds.clip(-_FARTHEST_TIME, _FARTHEST_TIME)
        days = np.floor(seconds / DAY) - _MARCH_OF_YEAR_0
        year = np.floor((days + 2) * 400 / _DAYS_IN_400_YEARS)  # the right one, or the next
        year = np.where(days < _first_day(year), year - 1, year)
        since_march = days - _first_day(year)
        return cls(since_march, PARTS["weekday"](seconds), since_march - _easter(year))


class SpecialDay(BaseModel):
    """The days from `first` to `last` of each year that fall on one of some weekdays.

    A fixed date has a single one, and the fourth Thursday of a month has seven.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    first: int  # a `Calendar.date`, or with `by_easter` a `Calendar.after_easter`
    last: int
    weekdays: tuple[int, ...]
    by_easter: bool = False
    effect: float = 0.0

    def __str__(self) -> str:
        if self.by_easter:
            return f"Easter {self.first:+}"
        first, last = (date(2003, 3, 1) + timedelta(days) for days in (self.first, self.last))  # up to a leap day
        if first != last:
            return f"{day_abbr[self.weekdays[0]]} of {first:%d %b} to {last:%d %b}"
        weekdays = f" ({day_abbr[self.weekdays[0]]} to {day_abbr[self.weekdays[-1]]})"
        return f"{first:%d %b}" + ("" if self.weekdays == WEEK else weekdays)

    def holds(self, days: Calendar) -> np.ndarray:
        places = days.after_easter if self.by_easter else days.date
        return np.asarray((self.first <= places) & (places <= self.last) & np.isin(days.weekday, self.weekdays))


def effect_of(special_days: Sequence[SpecialDay], seconds: Array) -> Array:
    """The sum of their effects at each time. It is 0 for a missing one."""
    dates, weekdays = np.divmod(np.arange(7 * N_DATES), 7)
    around_easter = np.arange(-N_DATES, N_DATES)
    by_date, by_easter = np.zeros(len(dates)), np.zeros(len(around_easter))
    for day in special_days:
        if day.by_easter:
            by_easter += day.effect * day.holds(Calendar(None, (around_easter - 1) % 7, around_easter))
        else:
            by_date += day.effect * day.holds(Calendar(dates, weekdays, None))
    days = Calendar.of(np.nan_to_num(seconds))
    effect = take(by_date, 7 * days.date + days.weekday) + take(by_easter, days.after_easter + N_DATES)
    return np.where(np.isnan(seconds), 0.0, effect)


def _first_day(year: Array) -> Array:
    return 365 * year + np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)


def _easter(year: Array) -> Array:
    """Its `Calendar.date`: the Sunday after the Church's full moon, which repeats every 19 years."""
    century, lunar_year = np.floor(year / 100), year % 19
    moon = (19 * lunar_year + 15 + century - np.floor(century / 4) - np.floor((8 * century + 13) / 25)) % 30
    full_moon = 20 + moon - np.floor((moon + np.floor(lunar_year / 11)) / 29)
    return full_moon + 7 - (_first_day(year) + full_moon + 3) % 7  # 1 March of the year 0 was a Wednesday
