"""From a frame to cells: one float64 for each row and column, read the way that training read it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lprm.errors import LprmError, listing, warn
from lprm.tables.cells.dates import parse_dates
from lprm.tables.cells.numbers import Mark, Parsed, decimal_mark, parse_numbers
from lprm.tables.cells.text import MISSING, distinct_texts, label, match_names, tidy
from lprm.tables.schema import Column, Table

MAX_MAGNITUDE = 1e150  # past this, squares overflow float64
MANY_ROWS = 10


@dataclass
class Notes:
    """What went wrong in reading, gathered over all the chunks of a file so that each is said once."""

    absent: dict[str, None] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    empty: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)

    def count_filled(self, name: str, series: pd.Series) -> None:
        """A column that is there, but empty in many rows and filled in none, is missing as a whole too."""
        if name not in self.filled:
            self.empty[name] += len(series)
            if any(tidy(cell).casefold() not in MISSING for cell in series.array):
                self.filled.add(name)

    def record(self, name: str, series: pd.Series, failed: np.ndarray) -> None:
        if failed.any():
            self.failed[name] += int(failed.sum())
            self.examples.setdefault(name, tidy(series.iloc[int(failed.argmax())])[:40])

    def warn(self) -> None:
        self.absent |= {name: None for name, n in self.empty.items() if n >= MANY_ROWS and name not in self.filled}
        if self.absent:
            warn(f"Missing as a whole, so the answers do without: column {listing(self.absent, 20)}.")
        for name, count in self.failed.items():
            warn(
                f'In column "{name}", cells that did not parse (or have another unit) count as missing: {count:,}, '
                f'such as "{self.examples[name]}".'
            )
        for remark in self.remarks:
            warn(remark)


def read_cells(frame: pd.DataFrame, table: Table, notes: Notes) -> np.ndarray:
    """Numbers as they are, dates as seconds, categories as their index. NaN is absent."""
    found = match_names([column.name for column in table.columns], frame.columns)
    if table.columns and not found:
        raise LprmError(
            f'None of the columns of table "{table.name}" is here. Expected {listing(c.name for c in table.columns)}, '
            f"and found {listing(frame.columns)}."
        )
    decimal = decimal_mark(frame)
    cells = np.full((len(frame), len(table.columns)), np.nan)  # (rows, columns)
    for index, column in enumerate(table.columns):
        if column.name not in found:
            notes.absent[column.name] = None
            continue
        series = frame[found[column.name]]
        notes.count_filled(column.name, series)
        if column.kind == "category":
            cells[:, index] = _codes(series, column, notes)
            continue
        if column.kind == "date":
            parsed = parse_dates(series, frame.attrs.get("day_first", column.day_first))
        else:
            parsed = _numbers(series, column, decimal or column.decimal, notes)
            if decimal and parsed.decimal != decimal:
                remark = f'Column "{column.name}" is read with the decimal mark "{parsed.decimal}", unlike the others.'
                notes.remarks[f"{remark} Check it: a spreadsheet may have mangled it."] = None
        cells[:, index] = parsed.values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        notes.record(column.name, series, parsed.failed)
    return cells


def cells_to_frame(cells: np.ndarray, table: Table) -> pd.DataFrame:
    """The inverse of `read_cells`."""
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


def _codes(series: pd.Series, column: Column, notes: Notes) -> np.ndarray:
    codes, texts = distinct_texts(series)
    index = {name: float(code) for code, name in enumerate(column.categories)}
    index_of_alias: dict[str, float] = {}  # a two-valued column may come back as booleans
    for spellings in (("true", "yes", "1"), ("false", "no", "0")):
        if len(index) <= 2 and (known := [word for word in spellings if word in index]):
            index_of_alias |= dict.fromkeys(spellings, index[known[0]])
    index = index_of_alias | index
    values = np.array([index.get(label(text), np.nan) for text in texts])
    if len(texts) > 2 and np.isnan(values).all() and any(texts):
        notes.remarks[f'Column "{column.name}" has only labels that training never saw, so they count as missing.'] = (
            None
        )
    return values[codes]


def _numbers(series: pd.Series, column: Column, decimal: Mark, notes: Notes) -> Parsed:
    parsed = parse_numbers(series, decimal, column.unit)
    quantiles = column.quantiles["value"]
    if parsed.unit == "%" and column.unit != "%" and max(-quantiles[0], quantiles[-1]) <= 1:
        parsed.values /= 100  # training had fractions
    elif column.unit == "%" and parsed.unit != "%" and quantiles[1] > 1 and (np.abs(parsed.values) < 1).any():
        notes.remarks[f'Column "{column.name}" was in per cent in training, so 0.5 is read as 0.5%, not as 50%.'] = None
    return parsed
