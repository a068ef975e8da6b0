"""What a fit with a time column does to its table before any training."""

from dataclasses import replace

import numpy as np

from lprm.forecasting.levels import RIDGE
from lprm.forecasting.panels.detection import warns_of_panel
from lprm.forecasting.special_days import find_special_days, has_enough_days, spikes_of
from lprm.forecasting.terms import additive_terms, follows_time
from lprm.forecasting.time_gap import warn_of_time_gap
from lprm.forecasting.trend import MOST_CELLS, MOST_ROWS, fit_timeline
from lprm.tables.cells.dates import DAY
from lprm.tables.profiles import Profile
from lprm.tables.schema import Column, Table
from lprm.tables.special_days import SpecialDay
from lprm.tables.stand_ins import coarse_times
from lprm.tables.timeline import Timeline
from lprm.tables.training_data import TrainingData

# The least span in which a part of a date has come round. Before that, it is only another name for the time itself.
_LEAST_SPANS = {"day of year": 360 * DAY, "weekday": 7 * DAY, "time of day": DAY}


def with_timeline(data: TrainingData) -> TrainingData:
    """Give the table a timeline, if its time column is one that the model will be shown.

    Warn if the table seems to need a time column or a series column.
    """
    if data.table.panel or data.groups is not None or data.is_validation.any():
        return data
    if not warns_of_panel(data) and data.times is None:
        warn_of_time_gap(data)
    if not (table := with_time_described(data)).timeline:
        return data
    timeline, target = fit_timeline(table, data.cells, data.targets, data.weights), table.target
    if timeline.trend and timeline.trend.slope > 0 and target.kind == "count" and len(target.masses) < 2:
        support = (target.support[0], None) if target.sign > 0 else (None, target.support[1])
        target = target.model_copy(update={"support": support})  # the greatest count so far is then no ceiling
        table = table.model_copy(update={"target": target})
    table = table.model_copy(update={"timeline": timeline})
    return replace(data, table=table.model_copy(update={"special_days": _special_days(table, data)}))


def _special_days(table: Table, data: TrainingData) -> list[SpecialDay]:
    """In what the trend and the other columns leave. So a column that marks the holidays keeps its effect."""
    index, rows = table.time_index(), np.random.default_rng(0).permutation(len(data.targets))
    assert index is not None
    rows = rows[: min(MOST_ROWS, MOST_CELLS // len(table.columns))]
    cells, seconds = data.cells[rows], data.cells[rows, index]
    if table.columns[index].kind != "date" or not has_enough_days(seconds):
        return []
    labels = table.detrended(table.target.label_map().labels(data.targets[rows], table.exposure_of(cells)), cells)
    terms = additive_terms(table, cells, (seconds - seconds.min()) / np.ptp(seconds), labels)
    effects = terms @ np.linalg.solve(terms.T @ terms + RIDGE * np.eye(terms.shape[1]), terms.T @ labels)
    return find_special_days(spikes_of(seconds, (labels - effects)[None]))


def with_time_described(data: TrainingData) -> Table:
    """The table with a timeline that has no trend yet, or as it is if the model will not be shown a time column."""
    table = data.table
    is_time = [column.name == data.time_column and column.kind in ("number", "date") for column in table.columns]
    if not any(is_time) or np.isnan(times := data.cells[:, is_time.index(True)]).any():
        return table
    span, columns = float(np.ptp(times)), list(zip(table.columns, is_time, strict=True))
    spacing = span / (len(np.unique(times)) - 1)
    first, last = -float(coarse_times(-times.min(), spacing)), float(coarse_times(times.max(), spacing))
    changes = {
        "columns": [_with_whole_cycles(column, span) if is_own else column for column, is_own in columns],
        "profiles": _with_room_ahead(data, times),
        "timeline": Timeline(column=str(data.time_column), first=first, last=last),
    }
    return table.model_copy(update=changes)


def _with_whole_cycles(column: Column, span: float) -> Column:
    quantiles = {part: values for part, values in column.quantiles.items() if span >= _LEAST_SPANS.get(part, 0)}
    return column.model_copy(update={"quantiles": quantiles})


def _with_room_ahead(data: TrainingData, times: np.ndarray) -> dict[str, Profile]:
    """The time, and any column that rises with it as a year does, is expected to go on for as long again."""
    profiles = dict(data.table.profiles)
    for column, values in zip(data.table.columns, data.cells.T, strict=True):
        profile = profiles[column.name]
        if profile.limits and follows_time(values, times):
            high = max(profile.limits[1], column.quantiles["value"][-1] + profile.width)
            profiles[column.name] = profile.model_copy(update={"limits": (profile.limits[0], high)})
    return profiles
