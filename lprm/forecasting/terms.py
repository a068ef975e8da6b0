"""A table's columns as the terms of an additive model, which keeps their effects from being taken for a trend."""

from collections.abc import Iterator

import numpy as np

from lprm.tables.cells.dates import DAY, PARTS
from lprm.tables.schema import Column, Table

MOST_TERMS, MOST_LABELS = 300, 60
ROWS_PER_TERM = 4
CLOCK_CORRELATION = 0.98  # a column that follows time this closely tells nothing that time does not
_CYCLES = {"day of year": (365.2425, 6), "weekday": (7.0, 3), "time of day": (DAY, 8)}  # period, harmonics
_SECONDS = {"day of year": 365 * DAY, "weekday": 7 * DAY, "time of day": DAY}  # of one round
# Multiplies the terms of a cycle that has come round twice, and so loosens their prior. Otherwise a cycle that is far
# larger than the noise would be left to the level.
SURE_SIZE = 10.0


def additive_terms(table: Table, cells: np.ndarray, times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(rows, terms), centred. If there are too many, the columns that relate most to the labels are kept."""
    blocks = [
        block - block.mean(axis=0)
        for column, values in zip(table.columns, cells.T, strict=True)
        for block in _blocks(column, values, times)
    ]
    changes = labels - np.polyval(np.polyfit(times, labels, 1), times)
    blocks.sort(key=lambda block: -float(((changes @ block) ** 2 / ((block**2).sum(axis=0) + 1)).max()))
    return np.column_stack([np.empty((len(cells), 0)), *blocks])[:, : min(MOST_TERMS, len(cells) // ROWS_PER_TERM)]


def follows_time(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column is another clock, such as a year or a running number."""
    present = ~np.isnan(values)
    values, times = values[present], times[present]
    if len(values) < 2 or np.ptp(values) == 0 or np.ptp(times) == 0:
        return False
    steps = np.diff(values[np.lexsort((values, times))])
    return bool((steps >= 0).all() or np.corrcoef(values / np.ptp(values), times)[0, 1] > CLOCK_CORRELATION)


def _blocks(column: Column, values: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    present = ~np.isnan(values)
    if not present.any():
        return
    if not present.all():
        yield present[:, None].astype(float)
    if column.kind == "category":
        codes, counts = np.unique(values[present], return_counts=True)
        yield (values[:, None] == codes[np.argsort(-counts, kind="stable")[:MOST_LABELS]]).astype(float)
        return

    values = np.where(present, values, np.median(values[present]))
    waves = {part: _waves(part, values) * present[:, None] for part in sorted(column.quantiles.keys() & _CYCLES.keys())}
    for part, block in waves.items():
        yield block * (SURE_SIZE if np.ptp(values) >= 2 * _SECONDS[part] else 1.0)
    if {"weekday", "time of day"} <= waves.keys():  # each weekday has a daily round of its own
        both = waves["time of day"][:, :, None] * waves["weekday"][:, None]
        yield both.reshape(len(values), -1) * np.sqrt(SURE_SIZE)
    knots = np.unique(np.quantile(values, [0.0, 0.1, 0.35, 0.65, 0.9, 1.0]))
    if len(knots) > 1 and not follows_time(values, times):
        yield 2 * ((values[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)  # a ramp between each pair of knots


def _waves(part: str, seconds: np.ndarray) -> np.ndarray:
    period, n_harmonics = _CYCLES[part]
    angles = 2 * np.pi * PARTS[part](seconds)[:, None] / period * np.arange(1, n_harmonics + 1)
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(seconds), -1)
