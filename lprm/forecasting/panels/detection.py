"""A warning for a table that plainly holds many series, and is fitted without `series_column`."""

import numpy as np
import pandas as pd

from lprm.errors import warn
from lprm.tables.cells.text import name_key
from lprm.tables.copies import pairs_of
from lprm.tables.training_data import TrainingData

FEWEST_TIMES = 8
LEAST_FILLED = 0.5  # the share of all pairs of a series and a time that have a row
MOST_REPEATED = 0.01  # the share of the rows that repeat such a pair
MOST_COLUMNS = 50  # that are looked at
_TIME_NAMES = ("year", "period", "week", "month", "quarter", "day", "time")


def warns_of_panel(data: TrainingData) -> bool:
    """Warn if a time and another column together tell the rows apart, and return whether they do."""
    columns = list(zip(data.table.columns, data.cells.T, strict=True))
    for time, times in columns:
        is_time = time.kind == "date" or (time.kind == "number" and name_key(time.name) in _TIME_NAMES)
        if not (time.name == data.time_column if data.time_column else is_time):
            continue
        periods = pd.factorize(times, use_na_sentinel=False)[0]
        if not FEWEST_TIMES <= (n_periods := periods.max() + 1) <= len(periods) / 1.5:
            continue
        for column, cells in [pair for pair in columns if _may_be_codes(pair[0].kind, pair[0].name, pair[1])][
            :MOST_COLUMNS
        ]:
            series = pd.factorize(cells)[0]
            is_filled = len(series) >= LEAST_FILLED * n_periods * (series.max() + 1)
            if is_filled and pairs_of(series, periods).max() + 1 >= (1 - MOST_REPEATED) * len(series):
                warn(
                    f'The table has one row for each "{column.name}" and "{time.name}". To forecast later rows with a '
                    f'level, a trend and a season for each, set series_column="{column.name}" and '
                    f'time_column="{time.name}" (--series-column, --time-column).'
                )
                return True
    return False


def _may_be_codes(kind: str, name: str, cells: np.ndarray) -> bool:
    """Another part of the calendar is no series, though it tells the rows of a year apart."""
    is_calendar = name_key(name) in (*_TIME_NAMES, "hour", "weekday")
    return kind in ("category", "number", "ordinal") and not is_calendar and bool((cells % 1 == 0).all())
