"""Numbers as people write them: "1.234,5", "$12", "40%", "998 CC"."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from lprm.errors import LprmError
from lprm.tables.cells.locale import Mark
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import BOOLEANS, tidy

EVIDENCE_ROWS = 1000  # cells of a column that are searched for its decimal mark

_SYMBOLS = "$€£¥₹₩₽₺₪฿₫"
_NUMBER = re.compile(
    rf"""(?P<debit>\()? (?P<sign>[-+−])? \ ?
    (?P<currency>[a-z]{{0,2}}[{_SYMBOLS}] | (?:usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sar|rs\.?|kr\.?))? \ ?
    (?P<late_sign>[-−])? (?P<digits>\d(?:[\d.,'’ ]*\d)?\.?|[.,]\d+) (?P<exponent>e[-+]?\d+)? \ ?
    (?P<unit>[%‰°{_SYMBOLS}][a-z]? | /?[^\W\d_](?:[^\W\d_]|[./ ]){{0,14}}?[23]?)?
    (?:\ ?@.*)? (?(debit)\))""",
    re.VERBOSE,
)
_DIGITS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,'’ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.'’ ]\d{3})+)(,\d+)?"),
}
# Next to "1.5k", a bare "900" is on another scale. Next to "87 bhp", a bare "90" is not.
_MAGNITUDES = frozenset({"k", "m", "mn", "mio", "million", "b", "bn", "billion", "lakh", "lac", "cr", "crore"})


@dataclass
class Parsed:
    values: np.ndarray  # (rows,) float64, NaN where the cell is missing or did not parse
    failed: np.ndarray  # (rows,) bool: the cell holds something, but not what the column holds
    unit: str = ""
    decimal: Mark = "."
    day_first: bool | None = None


class _Cell(NamedTuple):
    sign: float
    digits: str
    exponent: str
    unit: str


def parse_numbers(raw: RawColumn, decimal: Mark = ".", unit: str = "") -> Parsed:
    """Parse a column as numbers. `decimal` is used if the cells show no mark, and `unit` is the one to expect."""
    if types.is_complex_dtype(raw.series):
        raise LprmError(f'Complex data not supported: column "{raw.name}" holds complex numbers.')
    is_typed = types.is_numeric_dtype(raw.series) or types.is_timedelta64_dtype(raw.series)
    if (is_typed or decimal == ".") and (plain := raw.once(_plain)) is not None:
        return _finite(plain[raw.rows], decimal)

    codes, texts, counts = raw.codes, raw.texts, raw.counts
    cells = raw.once(_split_texts)
    decimal = _winner(_votes(compress(cells, counts))) or decimal
    units: Counter[str] = Counter()
    for cell, count in zip(cells, counts, strict=True):
        if cell and count:
            units[cell.unit] += count
    unit = unit or next((name for name, _ in units.most_common() if name), "")
    accepted = {unit, ""}
    if unit in _MAGNITUDES and units[unit] and units[""]:
        unit = max(unit, "", key=lambda name: units[name])
        accepted = {unit}
    values = np.where(
        [cell is not None and cell.unit in accepted for cell in cells], raw.once(_values, decimal), np.nan
    )
    if not units:
        values = np.array([BOOLEANS.get(text.casefold(), np.nan) for text in texts])
    failed = ~np.isfinite(values) & raw.is_filled
    return Parsed(np.where(failed, np.nan, values)[codes], failed[codes], unit if units[unit] else "", decimal)


def decimal_mark(frame: pd.DataFrame) -> Mark | None:
    """The mark that most cells of the frame prove, if any does."""
    votes: Counter[Mark] = Counter()
    for _, series in frame.items():
        if not types.is_numeric_dtype(series):
            cells = [_split(text) for text in _marked_texts(series)]
            # Dates and labels with a number here and there have no say.
            if sum(cell is not None for cell in cells) > 0.8 * len(cells):
                votes += _votes(cells)
    return _winner(votes)


def ambiguous_cell(frame: pd.DataFrame) -> tuple[object, str] | None:
    """A column and its cell, such as "1.234", that has another value under each decimal mark."""
    for name, series in frame.items():
        for text in _marked_texts(series):
            if (cell := _split(text)) and abs(_value(cell, ".") - _value(cell, ",")) > 0:
                return name, text
    return None


def is_number(text: str) -> bool:
    return _split(text) is not None


def _marked_texts(series: pd.Series) -> list[str]:
    cells = series.iloc[:: max(1, len(series) // EVIDENCE_ROWS)].tolist()
    marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
    return [tidy(cell) for cell in dict.fromkeys(marked)]


def _split_texts(raw: RawColumn) -> list[_Cell | None]:
    return [_split(text) for text in raw.texts]


def _values(raw: RawColumn, decimal: Mark) -> np.ndarray:
    return np.array([_value(cell, decimal) if cell else np.nan for cell in raw.once(_split_texts)])


def _plain(raw: RawColumn) -> np.ndarray | None:
    """The fast path, for a column of nothing but plain numbers and empty cells."""
    series = raw.series.dt.total_seconds() if types.is_timedelta64_dtype(raw.series) else raw.series
    if types.is_numeric_dtype(series):
        return series.to_numpy(np.float64, na_value=np.nan)
    try:
        texts = pa.array(series, from_pandas=True)
        if pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type):
            texts = pc.if_else(pc.equal(texts, ""), None, texts)
        elif pa.types.is_temporal(texts.type):
            return None
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, OverflowError):
        return None


def _finite(values: np.ndarray, decimal: Mark) -> Parsed:
    failed = np.isinf(values)
    return Parsed(np.where(failed, np.nan, values), failed, decimal=decimal)


def _split(text: str) -> _Cell | None:
    match = _NUMBER.fullmatch(text.casefold())
    if not match or not any(digits.fullmatch(match["digits"]) for digits in _DIGITS.values()):
        return None
    negative = match["debit"] or match["late_sign"] or match["sign"] in ("-", "−")
    unit = (match["unit"] or match["currency"] or "").strip(" .")
    return _Cell(-1.0 if negative else 1.0, match["digits"], match["exponent"] or "", unit)


def _value(cell: _Cell, decimal: Mark) -> float:
    if not _DIGITS[decimal].fullmatch(cell.digits):
        return np.nan
    plain = "".join(c for c in cell.digits if c.isdigit() or c == decimal).replace(",", ".")
    return cell.sign * float(plain + cell.exponent)


def _votes(cells: Iterable[_Cell | None]) -> Counter[Mark]:
    """Count the cells that make sense under only one decimal mark."""
    votes: Counter[Mark] = Counter()
    for cell in cells:
        if cell and len(marks := [mark for mark, digits in _DIGITS.items() if digits.fullmatch(cell.digits)]) == 1:
            votes[marks[0]] += 1
    return votes


def _winner(votes: Counter[Mark]) -> Mark | None:
    return votes.most_common(1)[0][0] if votes else None
