"""A user's table made ready for fine-tuning: described, read, and told apart into training and validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, warn, without_target
from lprm.tables.cells.dates import parse_dates
from lprm.tables.cells.matrix import Notes, read_cells
from lprm.tables.cells.numbers import decimal_mark, parse_numbers
from lprm.tables.cells.text import distinct_texts, find_column, label
from lprm.tables.schema import Table
from lprm.tables.splits import TEST, TRAIN, VALIDATION, take_splits
from lprm.tables.statistics import check_width, fit_table
from lprm.tables.targets import fit_target, parse_target

LEAK_CORRELATION = 0.995  # of ranks


@dataclass
class Labelled:
    table: Table
    cells: np.ndarray  # (rows, columns)
    targets: np.ndarray
    weights: np.ndarray  # with a mean of 1 over the training rows
    is_validation: np.ndarray  # the rows that the user set aside
    groups: np.ndarray | None = None  # a code for each row
    times: np.ndarray | None = None


@dataclass
class Reading:
    """What the user says about a table."""

    name: str
    kinds: Mapping[str, str] | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    group_column: str | None = None
    time_column: str | None = None
    like: Table | None = None


def prepare(
    features: pd.DataFrame,
    target: pd.Series,
    weights: np.ndarray,
    validation: tuple[pd.DataFrame, pd.Series] | None,
    reading: Reading,
) -> Labelled:
    kinds = dict(reading.kinds or {})
    check_width(features.shape[1] - list(kinds.values()).count("drop"))
    inputs, notes = list(features.columns), Notes()
    parsed = parse_target(target, decimal_mark(features), notes)
    known = ~np.isnan(parsed.values)
    if not known.any():
        raise LprmError(f'The target "{target.name}" is empty: no row has a value.')
    if not known.all():
        warn(without_target((~known).sum()))
    kept = known & (weights > 0)
    (features, splits), targets, weights = take_splits(features.loc[kept]), parsed.values[kept], weights[kept]
    if splits is None:
        splits = np.full(len(targets), TRAIN)
    features, targets, weights, splits = (part[splits != TEST] for part in (features, targets, weights, splits))
    training = splits == TRAIN
    if training.sum() < 2:
        raise LprmError(
            f"Fine-tuning needs at least 2 training rows with a target, and got {training.sum()} sample(s)."
        )

    groups = times = None
    if reading.group_column is not None:
        groups = _groups(features[name := find_column(features, reading.group_column)])
        kinds[str(name)] = "drop"  # the rows to be predicted come from other groups
    if reading.time_column is not None:
        times = _times(features[find_column(features, reading.time_column)])
    described = fit_target(str(target.name), targets[training], parsed.unit, parsed.decimal)
    described = described.model_copy(update={"bounds": reading.bounds})
    table = fit_table(reading.name, features.loc[training], described, kinds, reading.like)
    table = table.model_copy(update={"inputs": inputs})
    cells = read_cells(features, table, notes)
    _warn_of_leaks(table, cells[training], targets[training])
    weights = weights / weights[training].mean()

    if validation is not None:
        more = parse_target(validation[1], parsed.decimal, notes, parsed.unit).values
        if not (known := ~np.isnan(more)).any():
            raise LprmError("No row of y_val has a value.")
        cells = np.concatenate([cells, read_cells(validation[0], table, notes)[known]])
        targets, weights = np.append(targets, more[known]), np.append(weights, np.ones(known.sum()))
        splits = np.append(splits, np.full(known.sum(), VALIDATION))
    _check_bounds(targets, reading.bounds)
    notes.warn()
    if not table.columns:
        warn("No column has anything to learn from, so every row gets the same answer.")
    return Labelled(table, cells, targets, weights, splits == VALIDATION, groups, times)


def _groups(series: pd.Series) -> np.ndarray:
    codes, texts = distinct_texts(series)
    groups = np.unique([label(text) for text in texts], return_inverse=True)[1][codes]
    if len(np.unique(groups)) < 2:
        raise LprmError(f'Validation by group needs at least 2 groups, and column "{series.name}" has 1.')
    return groups


def _times(series: pd.Series) -> np.ndarray:
    times = parse_dates(series, series.attrs.get("day_first")).values
    if np.isnan(times).any() and not pd.api.types.is_datetime64_any_dtype(series):
        times = min(times, parse_numbers(series).values, key=lambda values: np.isnan(values).sum())
    if missing := np.isnan(times).sum():
        raise LprmError(
            f'Validation by time needs a date or a number in "{series.name}", missing in {counted(missing, "row")}.'
        )
    if np.ptp(times) == 0:
        raise LprmError(f'Validation by time needs at least 2 times, and column "{series.name}" has 1.')
    return times


def _check_bounds(targets: np.ndarray, bounds: tuple[float | None, float | None]) -> None:
    low, high = bounds
    if (low is not None and targets.min() < low) or (high is not None and targets.max() > high):
        raise LprmError(
            f"The target runs from {targets.min():g} to {targets.max():g}, which is outside the bounds {bounds}. "
            "Widen them, or remove those rows."
        )


def _warn_of_leaks(table: Table, cells: np.ndarray, targets: np.ndarray) -> None:
    stride = max(1, len(targets) // 5000)
    for values, column in zip(cells[::stride].T, table.columns, strict=True):
        pairs = pd.DataFrame({"x": values, "y": targets[::stride]}).dropna()
        comparable = column.kind == "number" and len(pairs) >= 20 and pairs.nunique().min() > 1
        if comparable and abs(pairs.corr("spearman").iloc[0, 1]) > LEAK_CORRELATION:
            warn(
                f'Column "{column.name}" nearly equals the target, up to scale. '
                "If it is not known when you predict, it is a leak: drop it."
            )
