"""Finding a table's special days in its own history, with no list of holidays.

A network sees the day of the year as a smooth curve, and so cannot learn a single day.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lprm.tables.cells.dates import DAY
from lprm.tables.special_days import MONTH_STARTS, N_DATES, WEEK, Calendar, SpecialDay, effect_of

NEAR_WEEKS = (-3, -2, -1, 1, 2, 3)  # a day is compared with the same weekday of these
LEAST_T = 3.5  # standard errors
MOST_SPECIAL_DAYS = 60
N_SHUFFLES, FALSE_SHARE = 20, 0.1  # the second is the false discovery rate
PRIOR_DAYS = 2  # the weight of the usual noise, in judging how much a special day varies between years
SHARE_SPREAD = 0.25  # how much series are expected to differ in their shares of the effects
CELLS_AT_ONCE = 500_000  # which bounds the memory
EASTER_DAYS = range(-7, 62)  # from Palm Sunday to the day after Corpus Christi
_MONDAY, _FRIDAY, _SUNDAY = 0, 4, 6
_PARTS_OF_WEEK = WEEK[:5], WEEK[5:], WEEK
_BLACK_FRIDAY_WEEK = 267  # it begins on 23 November


class _Find(NamedTuple):
    candidate: int
    effect: float
    t: float  # the effect's size in standard errors


def has_enough_days(seconds: np.ndarray) -> bool:
    """Whether these are the times of days, or of shorter periods, that have come round."""
    days = np.unique(np.floor(seconds / DAY))
    return len(days) > 1 and np.ptp(days) > N_DATES and np.median(np.diff(days)) == 1


def spikes_of(seconds: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    """By how much each day lies above the same weekday of the near weeks: (days, series), by each day's first second.

    `values` are (series, times), with NaN for a gap.
    """
    parts = []
    for some in np.array_split(values, min(len(values), 1 + values.size // CELLS_AT_ONCE)):
        by_day = pd.DataFrame(some.T).groupby(np.floor(seconds / DAY) * DAY).mean()
        near = np.ma.masked_invalid([by_day.reindex(by_day.index + 7 * DAY * weeks) for weeks in NEAR_WEEKS])
        parts.append(by_day - np.ma.median(near, axis=0).filled(np.nan))
    return pd.concat(parts, axis=1, ignore_index=True)


def find_special_days(spikes: pd.DataFrame) -> list[SpecialDay]:
    """The days on which the mean of the series stands out alike in every year.

    Rare spikes also coincide by chance. So the weakest finds are dropped, while shuffled days give as strong ones.
    """
    if (common := spikes.mean(axis=1).dropna()).empty:
        return []
    calendar, random = Calendar.of(common.index.to_numpy()), np.random.default_rng(0)
    members = sparse.csr_array(np.array([day.holds(calendar) for day in _candidates()]), dtype=float)
    finds = _finds(members, common.to_numpy())
    by_chance = np.array([find.t for _ in range(N_SHUFFLES) for find in _finds(members, random.permutation(common))])
    while finds and (1 + (by_chance >= finds[-1].t).sum()) / N_SHUFFLES > FALSE_SHARE * len(finds):
        finds.pop()
    return [_candidates()[find.candidate].model_copy(update={"effect": find.effect}) for find in finds]


def shares_of(special_days: list[SpecialDay], spikes: pd.DataFrame) -> np.ndarray:
    """How many times their effects each series shows. Until it has seen some, a quiet series is given less."""
    effects, noise = effect_of(special_days, spikes.index.to_numpy()), spikes.abs().mean().fillna(0).clip(lower=1e-9)
    expected, prior_weight = (noise / noise.median()).clip(upper=1), (noise / SHARE_SPREAD) ** 2
    shown, weight = effects @ spikes.fillna(0), effects**2 @ spikes.notna()
    return np.asarray((shown + prior_weight * expected) / (weight + prior_weight), float)


def _finds(members: sparse.csr_array, spikes: np.ndarray) -> list[_Find]:
    """Each candidate's days are a row of `members`. The clearest goes first, and a day counts for only one."""
    noise = max(1.25 * float(np.abs(spikes).mean()), 1e-9)  # as a standard deviation, which wild days hardly move
    moments, finds = spikes[:, None] ** np.arange(3), []
    for _ in range(MOST_SPECIAL_DAYS):
        counts, sums, squares = (members @ moments).T
        means = sums / counts.clip(min=1)
        variances = (squares - sums * means + PRIOR_DAYS * noise**2) / (counts - 1 + PRIOR_DAYS)
        t = (counts > 1) * np.abs(means) * np.sqrt(counts / variances.clip(min=noise**2))
        if t[best := int(t.argmax())] < LEAST_T:
            break
        finds.append(_Find(best, float(means[best]), float(t[best])))
        moments[members[[best]].indices] = 0
    return finds


@cache
def _candidates() -> list[SpecialDay]:
    """A few years can fit several alike, as the fourth Friday and the day after the fourth Thursday.

    The earlier one is then taken, so those that are holidays more often come first.
    """
    months = pairwise(MONTH_STARTS)
    weeks = [first for start, end in months for first in (start, start + 7, start + 14, start + 21, end - 7)]
    long_weekend = [(_MONDAY, shift) for shift in (1, -1, -2, -3)]
    weekdays = [(_MONDAY, 0), (_SUNDAY, 0), *long_weekend, *((day, 0) for day in range(_MONDAY + 1, _SUNDAY))]
    moving = [(_BLACK_FRIDAY_WEEK, _FRIDAY, shift) for shift in range(-4, 4)]
    moving += [(first, day, shift) for day, shift in weekdays for first in weeks]
    return [
        *(SpecialDay(first=date, last=date, weekdays=own) for own in _PARTS_OF_WEEK for date in range(N_DATES)),
        *(SpecialDay(first=first + by, last=first + by + 6, weekdays=((day + by) % 7,)) for first, day, by in moving),
        *(SpecialDay(first=day, last=day, weekdays=WEEK, by_easter=True) for day in EASTER_DAYS),
    ]
