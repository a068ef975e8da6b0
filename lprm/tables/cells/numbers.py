"""Numbers as people write them: "1.234,5", "$12", "40%", "8k", "998 CC"."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Number
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from lprm.errors import LprmError
from lprm.tables.cells.evidence import Evidence
from lprm.tables.cells.raw import Parsed, RawColumn
from lprm.tables.cells.text import BOOLEANS

Mark = Literal[".", ","]

_SYMBOLS = "$€£¥₹₩₽₺₪฿₫"
_CURRENCY = re.compile(rf"[a-z]{{0,2}}[{_SYMBOLS}]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sar|rs\.?|kr\.?")
_NUMBER = re.compile(
    rf"""(?P<debit>\()? (?P<sign>[-+−])? \ ? (?P<currency>{_CURRENCY.pattern})? \ ?
    (?P<late_sign>[-−])? (?P<digits>\d(?:[\d.,'’ ]*\d)?\.?|[.,]\d+) (?:e(?P<exponent>[-+]?\d{{1,9}}))?
    (?P<last_sign>(?<=\d)-(?!\S))? (?P<gap>\ ?)
    (?P<unit>[%‰°{_SYMBOLS}][a-z]? | /?[^\W\d_](?:[^\W\d_]|[./ ]){{0,14}}?[23]?)?
    (?:\ ?@.*)? (?(debit)\))""",
    re.VERBOSE | re.IGNORECASE,
)
_DIGITS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,'’ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.'’ ]\d{3})+)(,\d+)?"),
}
# Suffixes that multiply a number, each with its power of ten.
_WORD_POWERS = {"thousand": 3, "lakh": 5, "lac": 5, "mn": 6, "mio": 6, "million": 6}
_WORD_POWERS |= {"cr": 7, "crore": 7, "bn": 9, "billion": 9}
_LETTER_POWERS = {"k": 3, "m": 6, "b": 9}


@dataclass(frozen=True)
class NumberFormat:
    """All that decides the value of a cell, besides the cell itself."""

    decimal: Mark = "."
    unit: str = ""  # the values are counted in it, and a cell with no unit is taken to have it
    booleans: bool = False  # whether "yes" and "no" are 1 and 0
    fractions: bool = False  # whether "40%" is 0.4 rather than 40

    @classmethod
    def for_range(cls, decimal: Mark, unit: str, low: float, high: float) -> "NumberFormat":
        """The format of a column whose training values ran from `low` to `high`."""
        return cls(decimal, unit, {low, high} <= {0, 1}, fractions=not unit and max(-low, high) <= 1)


class _Cell(NamedTuple):
    sign: float
    digits: str
    exponent: int
    marks: tuple[Mark, ...]  # the decimal marks under which the digits are valid
    currency: str
    unit: str  # the suffix, or else the currency
    power: int | None  # of ten, by which the suffix multiplies. None if it may be a unit instead, as in "2m".


def parse_numbers(raw: RawColumn, format: NumberFormat) -> Parsed:
    """Each cell's value depends on that cell and on `format` alone."""
    if (plain := _plain_numbers(raw, format.decimal)) is not None:
        values = plain[raw.rows]
        return Parsed(np.where(np.isinf(values), np.nan, values), np.isinf(values))
    values = raw.once(_values, format.decimal, format.unit)
    if format.fractions:
        values = np.where([bool(cell and cell.unit == "%") for cell in raw.once(_split_texts)], values / 100, values)
    if format.booleans:
        values = np.array([BOOLEANS.get(text.casefold(), value) for text, value in zip(raw.texts, values, strict=True)])
    values = values[raw.codes]
    if not types.is_string_dtype(raw.series):
        typed = raw.once(_typed_cells)[raw.rows]
        values = np.where(np.isnan(typed), values, typed)
    failed = ~np.isfinite(values) & raw.is_filled[raw.codes]
    return Parsed(np.where(failed, np.nan, values), failed)


def infer_number_format(raw: RawColumn, decimal: Mark) -> NumberFormat:
    """The format of a column of training rows, whose decimal mark has been chosen."""
    if _plain_numbers(raw, decimal) is not None:
        return NumberFormat(decimal)
    unit = _infer_unit([(cell, count) for cell, count in zip(raw.once(_split_texts), raw.counts, strict=True) if cell])
    values = parse_numbers(raw, NumberFormat(decimal, unit)).values
    if np.isnan(values).all():
        return NumberFormat(decimal, unit, booleans=True)
    return NumberFormat.for_range(decimal, unit, np.nanmin(values), np.nanmax(values))


def mark_evidence(raw: RawColumn) -> Evidence[Mark]:
    """What a column's text says about its decimal mark."""
    if _is_typed(raw.series):
        return Evidence()
    marks = (cell.marks if cell and has_mark(cell.digits) else () for cell in raw.once(_split_texts))
    return Evidence.of(zip(raw.texts, marks, raw.counts, strict=True))


def is_plain(raw: RawColumn) -> bool:
    """Whether every cell is a number as Python writes it, or is empty."""
    return raw.once(_plain) is not None


def unchecked_unit(raw: RawColumn, format: NumberFormat) -> str | None:
    """The first cell whose unit is ignored, because the column had no unit in training to compare it with."""
    if format.unit or is_plain(raw):
        return None
    values = raw.once(_values, format.decimal, format.unit)
    for text, cell, value in zip(raw.texts, raw.once(_split_texts), values, strict=True):
        if cell and cell.power == 0 and cell.unit not in ("", "%") and not cell.currency and not np.isnan(value):
            return text
    return None


def is_number(text: str) -> bool:
    return _split(text) is not None


def has_mark(text: str) -> bool:
    return "." in text or "," in text


def _is_typed(series: pd.Series) -> bool:
    """Whether the column holds numbers rather than text, so that no decimal mark applies."""
    kinds = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "timedelta64")
    return types.infer_dtype(series) in kinds


def _plain_numbers(raw: RawColumn, decimal: Mark) -> np.ndarray | None:
    """The fast path: the values of all rows, if Arrow can convert them."""
    return raw.once(_plain) if decimal == "." or _is_typed(raw.series) else None


def _plain(raw: RawColumn) -> np.ndarray | None:
    series = raw.series.dt.total_seconds() if types.is_timedelta64_dtype(raw.series) else raw.series
    if types.is_complex_dtype(series):
        raise LprmError(f'Complex data not supported: column "{raw.name}" holds complex numbers.')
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


def _typed_cells(raw: RawColumn) -> np.ndarray:
    """The cells that are numbers already, in a column that also holds text. NaN for the others."""
    typed = (cell if isinstance(cell, Number | np.bool_) else None for cell in raw.series.tolist())
    return pd.to_numeric(pd.Series(typed, dtype=object), errors="coerce").to_numpy(np.float64)


def _split_texts(raw: RawColumn) -> list[_Cell | None]:
    return [_split(text) for text in raw.texts]


def _split(text: str) -> _Cell | None:
    if not (match := _NUMBER.fullmatch(text)):
        return None
    if not (marks := tuple(mark for mark, digits in _DIGITS.items() if digits.fullmatch(match["digits"]))):
        return None
    if match["last_sign"] and not has_mark(match["digits"]):  # "7.50-" is a debit, but "2-" a grade and "2015-" a span
        return None
    sign = -1.0 if any(match.group("debit", "late_sign", "last_sign")) or match["sign"] in ("-", "−") else 1.0
    currency, suffix = ((match[name] or "").casefold().strip(" .") for name in ("currency", "unit"))
    if _CURRENCY.fullmatch(suffix):
        currency = suffix
    power: int | None = _WORD_POWERS.get(suffix, 0)
    if suffix in _LETTER_POWERS:
        spelling = match["gap"] + match["unit"][0]
        if currency or spelling in ("k", " k", "K", "M"):
            power = _LETTER_POWERS[suffix]
        elif spelling != " m":  # "85 m" is in metres
            power = None
    return _Cell(sign, match["digits"], int(match["exponent"] or 0), marks, currency, suffix or currency, power)


def _infer_unit(cells: Iterable[tuple[_Cell, int]]) -> str:
    """The most common unit. Multipliers such as "k" are no units: they are multiplied out."""
    units, multipliers, n_bare = Counter[str](), Counter[str](), 0
    for cell, count in cells:
        if cell.power:
            multipliers[cell.unit] += count
        if unit := cell.currency if cell.power else cell.unit:
            units[unit] += count
        elif not cell.power:
            n_bare += count
    unit, multiplier = (next(iter(dict((+counts).most_common(1))), "") for counts in (units, multipliers))
    if multiplier in _WORD_POWERS and not n_bare and units.total() <= multipliers.total():
        return multiplier  # a column of "12 Lakh" and "1.2 Cr" is counted in lakh
    if unit in _LETTER_POWERS and (multipliers.total() or n_bare > units[unit]):
        return ""  # beside "900k" or "950000", "1.2m" is not 1.2
    return unit


def _values(raw: RawColumn, decimal: Mark, unit: str) -> np.ndarray:
    return np.array([_value(cell, decimal, unit) if cell else np.nan for cell in raw.once(_split_texts)])


def _value(cell: _Cell, decimal: Mark, unit: str) -> float:
    if decimal not in cell.marks or (power := _power_in(cell, unit)) is None:
        return np.nan
    digits = "".join(c for c in cell.digits if c.isdigit() or c == decimal).replace(",", ".")
    return cell.sign * float(f"{digits}e{cell.exponent + power}")


def _power_in(cell: _Cell, unit: str) -> int | None:
    """The power of ten that converts a cell to its column's unit. None if it cannot be converted."""
    if cell.unit in ("", unit):
        return 0
    if not unit or (cell.power and (cell.currency == unit or (not cell.currency and _CURRENCY.fullmatch(unit)))):
        return cell.power
    if (cell.power or cell.currency) and (unit in _WORD_POWERS or unit == "k"):
        return (cell.power or 0) - (_WORD_POWERS | _LETTER_POWERS)[unit]
    return None
