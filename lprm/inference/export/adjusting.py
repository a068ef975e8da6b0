"""`inference.adjusting` as a graph: the trend, the recalibration and the widening."""

import math

import numpy as np

from lprm.inference import adjusting
from lprm.inference.export import lines
from lprm.inference.export.graph import Array
from lprm.inference.export.lines import Line
from lprm.tables.schema import Table


def adjust(line: Line, table: Table, cells: Array) -> Line:
    timeline, recalibration, unit = table.timeline, table.recalibration, 1.0
    if timeline and timeline.trend:
        times = np.nan_to_num(cells[:, table.time_index()], nan=timeline.last)
        unit = timeline.trend.unit(times)[:, None]
        line = line.with_y(timeline.trend.level(times)[:, None] + unit * line.y)
    if recalibration is None:
        return _widened(line, table, cells, unit)
    line = _stretched(line, recalibration.lower, recalibration.upper, recalibration.by_levels, recalibration.offset)
    line = _widened(line.with_y(recalibration.shift + recalibration.gain * line.y), table, cells, unit)
    margin = math.exp(recalibration.margin)
    return _stretched(line, margin, margin, recalibration.by_levels)


def _widened(line: Line, table: Table, cells: Array, unit: Array) -> Line:
    if not (limited := _limits(table)) and table.timeline is None:
        return line
    factor: Array = 1.0
    spread: Array = 0.0
    if limited:
        low, high, width = np.array(list(limited.values())).T
        own = cells[:, list(limited)]
        excess = (np.fmax(np.maximum(low - own, own - high), 0) / width).max(axis=1, keepdims=True)
        factor = np.where(excess > 0, adjusting.OUTSIDE_STRETCH, 1.0)
        spread = (adjusting.OUTSIDE_SPREAD * excess).clip(max=adjusting.MOST_OUTSIDE_SPREAD) * unit
    if timeline := table.timeline:
        known_until = table.recalibration.known_until if table.recalibration else None
        horizon = timeline.horizon(cells[:, [table.time_index()]], known_until)
        factor = factor * np.sqrt(np.polynomial.polynomial.polyval(horizon, adjusting.DOUBT))
        spread = np.hypot(spread, timeline.level_spread(horizon) * unit)
    median = line.at(np.zeros((1, 1)))
    return lines.widened(line.with_y(line.y + (factor - 1) * (line.y - median)), spread)


def _limits(table: Table) -> dict[int, tuple[float, float, float]]:
    """By the index of each column that has limits: the lower one, the upper one, and the range of training."""
    profiles = (table.profiles.get(column.name) for column in table.columns)
    return {index: (*p.limits, p.width) for index, p in enumerate(profiles) if p and p.limits}


def _stretched(line: Line, lower: float, upper: float, by_levels: bool, offset: float = 0.0) -> Line:
    """As `recalibration.stretch`."""
    if not by_levels:
        return line.with_y(line.y + (np.where(line.z < 0, lower, upper) - 1) * (line.y - line.at(np.zeros((1, 1)))))
    if line.is_on_grid:
        return Line(line.at(offset + np.where(line.z < 0, lower, upper) * line.z))
    return line._replace(z=(line.z - offset) / np.where(line.z < offset, lower, upper))
