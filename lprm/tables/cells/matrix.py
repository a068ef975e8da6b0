"""From a frame to cells: one float64 for each row and column of a fitted `Table`."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, listing
from lprm.tables.cells.dates import DateFormat, order_evidence, parse_dates
from lprm.tables.cells.kinds import labels_of, levels_of
from lprm.tables.cells.locale import NO_LOCALE, Locale, mark_in_file, order_in_file
from lprm.tables.cells.numbers import Mark, NumberFormat, mark_evidence, parse_numbers, unchecked_unit
from lprm.tables.cells.raw import Parsed, RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import match_names
from lprm.tables.cells.words import score, words_of
from lprm.tables.cells.zones import AS_WRITTEN, UTC
from lprm.tables.frames import place_of
from lprm.tables.schema import Column, Table

MAX_MAGNITUDE = 1e150  # past this, squares overflow float64


def parse_cells(frame: pd.DataFrame, table: Table, report: ParseReport, locale: Locale = NO_LOCALE) -> np.ndarray:
    """(rows, columns): numbers as they are, dates in seconds, labels by index, texts by score, and NaN for missing.

    Each column is parsed by the format that the table stores, so a row's cells depend on no other row. Only the
    `locale` of a file can overrule that format, and then it does so for the whole file.
    """
    found = match_names([column.name for column in table.columns], frame.columns)
    if table.columns and not found:
        raise LprmError(
            f'None of the columns of table "{table.name}" is here. Expected {listing(c.name for c in table.columns)}, '
            f"and found {listing(frame.columns)}."
        )
    marks, known = marks_in_training(table), {*found.values(), *table.inputs, table.target.name}
    unknown = [str(name) for name in frame.columns if name not in known]
    series_index = table.series_index()
    cells = np.full((len(frame), len(table.columns)), np.nan)
    for index, column in enumerate(table.columns):
        if column.name not in found and column.name == table.target.exposure:
            raise LprmError(f'Every row needs the exposure "{column.name}", and there is no such column.')
        if column.name not in found:
            report.add_absent(column.name, unknown)
            continue
        raw = RawColumn(frame[found[column.name]])
        if index == series_index:
            cells[:, index] = _series(raw, column, report)
        else:
            cells[:, index] = parse_column(raw, _as_in_file(column, raw.name, locale, marks), report)
    check_exposure(cells, table, frame.index)
    panel = table.panel if report.warns_of_series else None
    if panel and table.timeline and np.isnan(cells[:, table.time_index()]).any():
        report.add(
            f'Some rows have no time in "{table.timeline.column}", and are forecast for the next period. Fill it in.'
        )
    if panel and panel.is_past(cells[:, series_index], cells[:, table.time_index()]).any():
        report.add(
            "Some rows are not later than the latest period of their series. The model keeps no history, so it "
            "forecasts them backward from there. Judge it on later rows."
        )
    if table.profiles:
        report.add_outside([column.name for column in table.columns], table.is_outside(cells))
    return cells


def check_exposure_column(name: str | None, columns: list[Column]) -> None:
    if name is not None and not any(column.name == name and column.kind == "number" for column in columns):
        raise LprmError(f'The exposure "{name}" must be a column of numbers, and can be neither dropped nor a group.')


def check_exposure(cells: np.ndarray, table: Table, row_names: pd.Index) -> None:
    """Any other cell may be missing, but without its exposure a row has no answer."""
    if (index := table.exposure_index()) is not None and (wrong := ~(cells[:, index] > 0)).any():
        raise LprmError(
            f'The exposure "{table.target.exposure}" must be a positive number in every row. It is missing, zero or '
            f"negative in {counted(int(wrong.sum()), 'row')}, {place_of(row_names[wrong])}. Fill in the exposure "
            "there, or remove those rows."
        )


def parse_column(raw: RawColumn, column: Column, report: ParseReport) -> np.ndarray:
    """One column of `parse_cells`."""
    if column.kind in ("category", "ordinal"):
        return _codes(raw, column, report)
    if column.kind == "text":
        return _scores(raw, column, report)
    parsed = _dates(raw, column, report) if column.kind == "date" else _numbers(raw, column, report)
    report.add_rows(column.name, len(raw), bool(parsed.failed.any()) or not np.isnan(parsed.values).all())
    return parsed.values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def marks_in_training(table: Table) -> set[Mark]:
    return {table.target.decimal, *(column.decimal for column in table.columns if column.kind == "number")}


def report_numbers(name: str, raw: RawColumn, format: NumberFormat, failed: np.ndarray, report: ParseReport) -> None:
    """Record the cells that did not parse, and those whose unit is ignored."""
    if failed.any():
        has_other_mark = mark_evidence(raw.take(failed)).proofs.keys() - {format.decimal}
        advice = f'Its decimal mark is "{format.decimal}". For a file with the other, pass --decimal.'
        report.add_failures(name, raw, failed, advice if has_other_mark else "")
    if cell := unchecked_unit(raw, format):
        report.add(f'Column "{name}" had no unit in training, so the unit of cells such as "{cell}" is ignored.', name)


def cells_to_frame(cells: np.ndarray, table: Table) -> pd.DataFrame:
    """The inverse of `parse_cells`."""
    columns = {}
    for values, column in zip(cells.T, table.columns, strict=True):
        if labels := column.categories or column.levels:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            columns[column.name] = pd.Categorical.from_codes(codes, labels, ordered=bool(column.levels))
        elif column.kind == "date":
            times = pd.to_datetime(np.round(values * 1000), unit="ms")
            if column.zone not in (AS_WRITTEN, UTC):
                times = times.tz_localize(column.zone, np.ones(len(times), bool), nonexistent="shift_forward")
            columns[column.name] = times
        elif column.kind == "boolean":
            columns[column.name] = pd.Series(values != 0, dtype="boolean").mask(np.isnan(values))
        else:
            columns[column.name] = values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(cells)))


def _as_in_file(column: Column, name: str, locale: Locale, marks: set[Mark]) -> Column:
    if column.kind == "date":
        return column.model_copy(update={"day_first": order_in_file(name, column.day_first, locale)})
    mark = mark_in_file(name, column.decimal, locale, marks)
    return column if mark == column.decimal else column.model_copy(update={"decimal": mark})


def label_codes(column: Column) -> dict[str, float]:
    """The cell of each label that a category or an ordinal knows."""
    index = {name: float(code) for code, name in enumerate(column.categories or column.levels)}
    index_of_alias: dict[str, float] = {}  # a two-valued column may come back as booleans
    for spellings in (("true", "yes", "1"), ("false", "no", "0")):
        if len(index) <= 2 and (known := [word for word in spellings if word in index]):
            index_of_alias |= dict.fromkeys(spellings, index[known[0]])
    return index_of_alias | index


def _codes(raw: RawColumn, column: Column, report: ParseReport) -> np.ndarray:
    index = _between_levels(levels_of(raw), column) | label_codes(column)
    values = np.array([index.get(label, np.nan) for label in raw.once(labels_of)])
    report.add_rows(column.name, len(raw), bool(raw.counts.any()) or not np.isnan(values).all())
    if np.count_nonzero(raw.counts) > 1 and np.isnan(values).all():
        report.add(f'Column "{column.name}" has only labels that training never saw, so they count as missing.')
    return values[raw.codes]


def _series(raw: RawColumn, column: Column, report: ParseReport) -> np.ndarray:
    codes = _codes(raw, column, ParseReport())
    if report.warns_of_series and (is_new := np.isnan(codes)).any():
        report.add(
            f'Column "{column.name}" has series that the model has no history of, such as "{raw.example(is_new)}". '
            "They get the spread of all series. Give their first rows to recalibrate (lprm recalibrate).",
            column.name,
        )
    return codes


def _between_levels(declared: list[str], column: Column) -> dict[str, float]:
    """The cell of each level of an ordered type, which may have levels between the ordinal's own, or beyond them."""
    known = [(place, column.levels.index(level)) for place, level in enumerate(declared) if level in column.levels]
    if not known:
        return {}
    places, cells = zip(*known, strict=True)
    return dict(zip(declared, np.interp(np.arange(len(declared)), places, cells).tolist(), strict=True))


def _scores(raw: RawColumn, column: Column, report: ParseReport) -> np.ndarray:
    values = np.array([score(words, column.words) for words in raw.once(words_of)])
    report.add_rows(column.name, len(raw), bool(raw.counts.any()))
    if np.count_nonzero(raw.counts) > 1 and np.isnan(values).all():
        report.add(f'Column "{column.name}" has only words that training never saw, so its cells count as missing.')
    return values[raw.codes]


def _numbers(raw: RawColumn, column: Column, report: ParseReport) -> Parsed:
    quantiles = column.quantiles["value"]
    low, high = np.clip([quantiles[0], quantiles[-1]], *((-1, 1) if column.within_one else (-np.inf, np.inf)))
    format = NumberFormat.for_range(column.decimal, column.unit, float(low), float(high))
    parsed = parse_numbers(raw, format)
    report_numbers(column.name, raw, format, parsed.failed, report)
    may_be_fractions = column.unit == "%" and quantiles[1] > 1 and (np.abs(parsed.values) < 1).any()
    if may_be_fractions and not any("%" in text for text in raw.texts):
        report.add(f'Column "{column.name}" was in per cent in training, so 0.5 is read as 0.5%, not as 50%.')
    return parsed


def _dates(raw: RawColumn, column: Column, report: ParseReport) -> Parsed:
    parsed = parse_dates(raw, DateFormat.for_quantiles(column.day_first, column.quantiles["value"], column.zone))
    if parsed.failed.any():
        advice = ""
        if order_evidence(raw.take(parsed.failed)).examples:
            order = {True: "have the day first", False: "have the month first", None: "showed no order in training"}
            advice = (
                f"Its dates {order[column.day_first]}. For a file, pass --day-first or --month-first. "
                "In Python, convert the column with pandas.to_datetime."
            )
        report.add_failures(column.name, raw, parsed.failed, advice)
    return parsed
