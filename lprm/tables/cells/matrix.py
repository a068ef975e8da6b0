"""From a frame to cells: one float64 for each row and column of a fitted `Table`."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, listing
from lprm.tables.cells.dates import parse_dates
from lprm.tables.cells.kinds import labels_of
from lprm.tables.cells.locale import NO_LOCALE, Locale, Mark
from lprm.tables.cells.numbers import Parsed, decimal_mark, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import match_names
from lprm.tables.schema import Column, Table

MAX_MAGNITUDE = 1e150  # past this, squares overflow float64


def complete_locale(frame: pd.DataFrame, locale: Locale) -> Locale:
    """`locale`, with the decimal mark that the frame's cells show if it has none."""
    return locale if locale.decimal else Locale(decimal_mark(frame), locale.day_first)


def parse_cells(frame: pd.DataFrame, table: Table, report: ParseReport, locale: Locale = NO_LOCALE) -> np.ndarray:
    """(rows, columns): numbers as they are, dates as seconds, categories as their index, and NaN for missing."""
    found = match_names([column.name for column in table.columns], frame.columns)
    if table.columns and not found:
        raise LprmError(
            f'None of the columns of table "{table.name}" is here. Expected {listing(c.name for c in table.columns)}, '
            f"and found {listing(frame.columns)}."
        )
    locale = complete_locale(frame, locale)
    cells = np.full((len(frame), len(table.columns)), np.nan)
    for index, column in enumerate(table.columns):
        if column.name in found:
            cells[:, index] = parse_column(RawColumn(frame[found[column.name]]), column, report, locale)
        else:
            report.add_absent(column.name)
    check_exposure(cells, table, frame.index)
    return cells


def check_exposure(cells: np.ndarray, table: Table, row_names: pd.Index) -> None:
    """Any other cell may be missing, but without its exposure a row has no answer."""
    if (index := table.exposure_index()) is not None and (wrong := ~(cells[:, index] > 0)).any():
        raise LprmError(
            f'The exposure "{table.target.exposure}" must be a positive number in every row. It is missing, zero or '
            f"negative in {counted(int(wrong.sum()), 'row')}, at index {listing(row_names[wrong])}."
        )


def parse_column(raw: RawColumn, column: Column, report: ParseReport, locale: Locale = NO_LOCALE) -> np.ndarray:
    """One column of `parse_cells`."""
    if column.kind == "category":
        report.add_rows(column.name, len(raw), raw.counts.any())
        return _codes(raw, column, report)
    if column.kind == "date":
        parsed = parse_dates(raw, column.day_first if locale.day_first is None else locale.day_first)
    else:
        parsed = _numbers(raw, column, locale.decimal or column.decimal, report)
        if locale.decimal and parsed.decimal != locale.decimal:
            report.add(
                f'Column "{column.name}" is read with the decimal mark "{parsed.decimal}", unlike the others. '
                "Check it: a spreadsheet may have mangled it."
            )
    report.add_rows(column.name, len(raw), parsed.failed.any() or not np.isnan(parsed.values).all())
    report.add_failures(column.name, raw, parsed.failed)
    return parsed.values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def cells_to_frame(cells: np.ndarray, table: Table) -> pd.DataFrame:
    """The inverse of `parse_cells`."""
    columns = {}
    for values, column in zip(cells.T, table.columns, strict=True):
        if column.kind == "category":
            columns[column.name] = pd.Categorical.from_codes(
                np.nan_to_num(values, nan=-1).astype(int), column.categories
            )
        elif column.kind == "date":
            columns[column.name] = pd.to_datetime(np.round(values * 1000), unit="ms")
        elif column.kind == "boolean":
            columns[column.name] = pd.Series(values != 0, dtype="boolean").mask(np.isnan(values))
        else:
            columns[column.name] = values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(cells)))


def _codes(raw: RawColumn, column: Column, report: ParseReport) -> np.ndarray:
    index = {name: float(code) for code, name in enumerate(column.categories)}
    index_of_alias: dict[str, float] = {}  # a two-valued column may come back as booleans
    for spellings in (("true", "yes", "1"), ("false", "no", "0")):
        if len(index) <= 2 and (known := [word for word in spellings if word in index]):
            index_of_alias |= dict.fromkeys(spellings, index[known[0]])
    index = index_of_alias | index
    values = np.array([index.get(label, np.nan) for label in raw.once(labels_of)])
    if np.count_nonzero(raw.counts) > 1 and np.isnan(values).all():
        report.add(f'Column "{column.name}" has only labels that training never saw, so they count as missing.')
    return values[raw.codes]


def _numbers(raw: RawColumn, column: Column, decimal: Mark, report: ParseReport) -> Parsed:
    parsed = parse_numbers(raw, decimal, column.unit)
    quantiles = column.quantiles["value"]
    if parsed.unit == "%" and column.unit != "%" and max(-quantiles[0], quantiles[-1]) <= 1:
        parsed.values /= 100  # training had fractions
    elif column.unit == "%" and parsed.unit != "%" and quantiles[1] > 1 and (np.abs(parsed.values) < 1).any():
        report.add(f'Column "{column.name}" was in per cent in training, so 0.5 is read as 0.5%, not as 50%.')
    return parsed
