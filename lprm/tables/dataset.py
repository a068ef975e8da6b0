"""From a user's table to `TrainingData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, warn, without_target
from lprm.tables import free_text, refining
from lprm.tables.cells.dates import holds_times, infer_date_format, parse_dates
from lprm.tables.cells.kinds import labels_of
from lprm.tables.cells.locale import NO_LOCALE, Locale, fit_mark, fit_order, locale_for_fit
from lprm.tables.cells.matrix import check_exposure, check_exposure_column, parse_cells, parse_column
from lprm.tables.cells.numbers import infer_number_format, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.other_units import with_own_statistics
from lprm.tables.rare_labels import without_rare_labels
from lprm.tables.schema import Column, Table, check_width
from lprm.tables.series import fit_series_column
from lprm.tables.splits import TEST, TRAIN, VALIDATION, take_splits
from lprm.tables.statistics import fit_columns
from lprm.tables.targets import check_within, fit_target, parse_new_target, parse_target
from lprm.tables.training_data import Censored, TrainingData

LEAK_CORRELATION = 0.995  # a column whose Spearman correlation with the target is above this gets a warning


@dataclass
class TableOptions:
    """The user's choices about a table."""

    name: str
    kinds: Mapping[str, str] | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    group_column: str | None = None
    time_column: str | None = None
    like: Table | None = None  # a related table, whose statistics the columns of the same name keep
    target_kind: str = "auto"
    exposure_column: str | None = None
    constrained: Sequence[str] = ()  # the monotone columns, which stay even if they look idle
    series_column: str | None = None


def prepare(
    features: pd.DataFrame,
    target: pd.Series,
    weights: np.ndarray,
    validation: tuple[pd.DataFrame, pd.Series] | None,
    options: TableOptions,
    locale: Locale = NO_LOCALE,
    sides: np.ndarray | None = None,
) -> TrainingData:
    """Describe the columns from the training rows, and parse all rows but the test rows. `refine` does the rest.

    `sides` tells how each row is censored, the validation rows last.
    """
    kinds = dict(options.kinds or {})
    check_width(features.shape[1] - list(kinds.values()).count("drop"))
    inputs, report = list(features.columns), ParseReport()
    locale = locale_for_fit(features, locale)
    targets, format = parse_new_target(target, report, locale)
    known = ~np.isnan(targets)
    if not known.any():
        raise LprmError(f'The target "{target.name}" is empty: no row has a value.')
    if not known.all():
        warn(without_target((~known).sum()))
    kept = known & (weights > 0)
    places = np.flatnonzero(kept)  # of the rows that stay, among `sides`
    (features, splits), targets, weights = take_splits(features.loc[kept]), targets[kept], weights[kept]
    if splits is None:
        splits = np.full(len(targets), TRAIN)
    parts = (features, targets, weights, places, splits)
    features, targets, weights, places, splits = (part[splits != TEST] for part in parts)
    training = splits == TRAIN
    if training.sum() < 2:
        raise LprmError(
            f"Fine-tuning needs at least 2 training rows with a target, and got {training.sum()} sample(s)."
        )

    groups = times = time_column = None
    if options.group_column is not None:
        groups = _groups(RawColumn(features[name := find_column(features, options.group_column)]))
        kinds[str(name)] = "drop"  # the rows to be predicted come from other groups
    if options.time_column is not None:
        time_column = str(find_column(features, options.time_column))
        times, are_numbers = _times(RawColumn(features[time_column]), locale)
        if are_numbers and time_column not in [find_column(features, name) for name in kinds]:
            kinds[time_column] = "number"  # though it may look like an identifier
    series_column = None if options.series_column is None else str(find_column(features, options.series_column))
    if series_column is not None:
        if series_column == time_column:
            raise LprmError(f'"{time_column}" cannot be both the time column and the series column.')
        kinds = {str(find_column(features, name)): kind for name, kind in kinds.items()} | {series_column: "drop"}
    described = fit_target(str(target.name), targets[training], format.unit, format.decimal)
    exposure = None if options.exposure_column is None else str(find_column(features, options.exposure_column))
    described = described.model_copy(update={"bounds": options.bounds, "exposure": exposure})
    known_columns, blocks = _known_columns(options.like, exposure), times if groups is None else groups
    columns, cells = _with_texts(features, targets, weights, training, blocks, kinds, known_columns, locale, report)
    if series_column is not None:
        columns, cells = _with_column(columns, cells, *fit_series_column(features[series_column]))
    check_exposure_column(exposure, columns)
    family = options.like.family if options.like else options.name
    hides = options.like is None or options.like.hides_cells  # the related table's statistics are carried over
    table = Table(name=options.name, family=family, columns=columns, target=described, inputs=inputs, hides_cells=hides)
    check_exposure(cells, table, features.index)
    row_names = features.index.to_flat_index()
    _warn_of_leaks(table, cells[training], targets[training], time_column)
    weights = weights / weights[training].mean()

    if validation is not None:
        more = parse_target(RawColumn(validation[1]), format, report)
        if not (known := ~np.isnan(more)).any():
            raise LprmError("No row of y_val has a value.")
        cells = np.concatenate([cells, parse_cells(validation[0], table, report)[known]])
        targets, weights = np.append(targets, more[known]), np.append(weights, np.ones(known.sum()))
        places = np.append(places, len(kept) + np.flatnonzero(known))
        splits = np.append(splits, np.full(known.sum(), VALIDATION))
        row_names = pd.Index([*row_names, *(f"{name} of X_val" for name in validation[0].index[known])], dtype=object)
    check_within(targets, options.bounds)
    report.warn()
    if not table.columns:
        warn("No column has anything to learn from, so every row gets the same answer.")
    data = TrainingData(table, cells, targets, weights, splits == VALIDATION, groups, times, time_column, series_column)
    if sides is not None and sides[places].any():
        data.censoring = Censored(sides[places], targets)
    return refining.with_copies_found(refining.without_wild_targets(data, row_names))


def refine(data: TrainingData, options: TableOptions) -> TrainingData:
    """Decide the target's kind, and which labels and columns stay. Any censored targets have been drawn by now."""
    stated = [
        *(options.kinds or {}),
        *options.constrained,
        options.exposure_column,
        data.time_column,
        data.series_column,
    ]
    found = match_names([str(name) for name in stated if name is not None], data.table.inputs)
    named = [str(name) for name in found.values()]
    data = without_rare_labels(data, options.like, named)
    data = refining.with_target_kind(data, options.target_kind, options.like)
    if options.like:  # that table had the rows to learn that its columns matter
        named += map(str, match_names([column.name for column in options.like.columns], data.table.inputs).values())
        data = with_own_statistics(data, options.like)
    return refining.with_profiles(refining.without_idle_columns(data, named))


def _known_columns(like: Table | None, exposure: str | None) -> list[Column]:
    """The columns that are kept even if they are constant: those of the related table, and the exposure."""
    known = like.columns if like else []
    if exposure is None or match_names([column.name for column in known], [exposure]):
        return known
    return [*known, Column(name=exposure, kind="number")]


def _with_texts(
    features: pd.DataFrame,
    targets: np.ndarray,
    weights: np.ndarray,
    training: np.ndarray,
    blocks: np.ndarray | None,
    kinds: Mapping[str, str],
    known: list[Column],
    locale: Locale,
    report: ParseReport,
) -> tuple[list[Column], np.ndarray]:
    """The useful columns and their cells. Free text whose words tell nothing is read as any other column would be."""
    stated, plain = free_text.find_texts(features, training, kinds, known), [c for c in known if c.kind != "text"]
    if not stated:
        return _fit_and_parse(features, training, kinds, plain, locale, report)
    kinds = {str(find_column(features, name)): kind for name, kind in kinds.items()} | dict.fromkeys(stated, "drop")
    others = _fit_and_parse(features, training, kinds, plain, locale, report)
    texts = free_text.fit_texts(features[list(stated)], stated, others, targets, weights, training, blocks, known)
    unused = [name for name in stated if name not in [column.name for column, _ in texts]]
    for name in filter(stated.get, unused):
        warn(f'Column "{name}" is left out: read as text, it has no word that repeats often enough.')
    rest = _fit_and_parse(features[[name for name in unused if not stated[name]]], training, {}, [], locale, report)
    pairs = [*texts, *zip(others[0], others[1].T, strict=True), *zip(rest[0], rest[1].T, strict=True)]
    pairs.sort(key=lambda pair: (name_key(pair[0].name), pair[0].name))
    return [column for column, _ in pairs], np.column_stack([others[1][:, :0], *(cells for _, cells in pairs)])


def _fit_and_parse(
    features: pd.DataFrame,
    training: np.ndarray,
    kinds: Mapping[str, str],
    known: list[Column],
    locale: Locale,
    report: ParseReport,
) -> tuple[list[Column], np.ndarray]:
    """The useful columns and their cells. One column at a time, so that only its texts are held in memory."""
    columns: list[Column] = []
    cells = np.empty(features.shape)
    for column, raw in fit_columns(features, kinds, known, locale, training):
        cells[:, len(columns)] = parse_column(raw, column, report)
        columns.append(column)
    return columns, np.ascontiguousarray(cells[:, : len(columns)])


def _with_column(
    columns: list[Column], cells: np.ndarray, column: Column, values: np.ndarray
) -> tuple[list[Column], np.ndarray]:
    place = sum((name_key(other.name), other.name) < (name_key(column.name), column.name) for other in columns)
    return [*columns[:place], column, *columns[place:]], np.insert(cells, place, values, axis=1)


def _groups(raw: RawColumn) -> np.ndarray:
    groups = np.unique(labels_of(raw), return_inverse=True)[1][raw.codes]
    if len(np.unique(groups)) < 2:
        raise LprmError(f'Validation by group needs at least 2 groups, and column "{raw.name}" has 1.')
    return groups


def _times(raw: RawColumn, locale: Locale) -> tuple[np.ndarray, bool]:
    """Each row's time, and whether the times are plain numbers."""
    times = dates = parse_dates(raw, infer_date_format(raw, fit_order(raw, locale))).values
    if not holds_times(raw.series):
        numbers = parse_numbers(raw, infer_number_format(raw, fit_mark(raw, locale))).values
        times = min(numbers, times, key=lambda values: np.isnan(values).sum())
    if missing := np.isnan(times).sum():
        raise LprmError(
            f'Validation by time needs a date or a number in "{raw.name}", missing in {counted(missing, "row")}.'
        )
    if np.ptp(times) == 0:
        raise LprmError(f'Validation by time needs at least 2 times, and column "{raw.name}" has 1.')
    return times, times is not dates


def _warn_of_leaks(table: Table, cells: np.ndarray, targets: np.ndarray, time_column: str | None) -> None:
    stride = max(1, len(targets) // 5000)
    for values, column in zip(cells[::stride].T, table.columns, strict=True):
        pairs = pd.DataFrame({"x": values, "y": targets[::stride]}).dropna()
        comparable = (
            column.kind == "number" and column.name != time_column and len(pairs) >= 20 and pairs.nunique().min() > 1
        )
        if comparable and abs(pairs.corr("spearman").iloc[0, 1]) > LEAK_CORRELATION:
            warn(
                f'Column "{column.name}" nearly equals the target, up to scale. '
                "If it is not known when you predict, it is a leak: drop it."
            )
