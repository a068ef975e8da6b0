"""`inference.adjusting` as a graph: the trend, the recalibration and the widening."""

import math

import numpy as np

from lprm.inference.export import quantiles
from lprm.inference.export.graph import Array
from lprm.inference.export.quantiles import Quantiles
from lprm.tables import adjusting
from lprm.tables.schema import Table


def adjust(answers: Quantiles, table: Table, cells: Array) -> Quantiles:
    timeline, recalibration = table.timeline, table.recalibration
    unit: Array = 1.0
    if timeline and timeline.trend:
        times = np.nan_to_num(cells[:, table.time_index()], nan=timeline.last)
        unit = timeline.trend.unit(times)[:, None]
        answers = answers.with_y(timeline.trend.level(times)[:, None] + unit * answers.y)
    if recalibration is None:
        return _widened(answers, table, cells, unit)
    answers = _stretched(
        answers, recalibration.lower, recalibration.upper, recalibration.by_levels, recalibration.offset
    )
    answers = _widened(answers.with_y(recalibration.shift + recalibration.gain * answers.y), table, cells, unit)
    margin = math.exp(recalibration.margin)
    return _stretched(answers, margin, margin, recalibration.by_levels)


def _widened(answers: Quantiles, table: Table, cells: Array, unit: Array) -> Quantiles:
    if not (limited := _limits(table)) and table.timeline is None:
        return answers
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
    median = answers.at(np.zeros((1, 1)))
    return quantiles.widened(answers.with_y(answers.y + (factor - 1) * (answers.y - median)), spread)


def _limits(table: Table) -> dict[int, tuple[float, float, float]]:
    """By the index of each column that has limits: the lower one, the upper one, and the range of training."""
    profiles = (table.profiles.get(column.name) for column in table.columns)
    return {index: (*p.limits, p.width) for index, p in enumerate(profiles) if p and p.limits}


def _stretched(answers: Quantiles, lower: float, upper: float, by_levels: bool, offset: float = 0.0) -> Quantiles:
    """As `recalibration.stretch`."""
    if not by_levels:
        return answers.with_y(
            answers.y + (np.where(answers.z < 0, lower, upper) - 1) * (answers.y - answers.at(np.zeros((1, 1))))
        )
    if answers.is_on_grid:
        return Quantiles(answers.at(offset + np.where(answers.z < 0, lower, upper) * answers.z))
    return answers._replace(z=(answers.z - offset) / np.where(answers.z < offset, lower, upper))
