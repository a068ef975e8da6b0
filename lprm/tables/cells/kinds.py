"""Deciding what kind of column the training rows show."""

import re
from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd
from pandas.api import types

from lprm.errors import warn
from lprm.tables.cells.dates import count_dates, holds_times
from lprm.tables.cells.numbers import NumberFormat, is_plain, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import BOOLEANS, NONE_WORDS, label, tidy
from lprm.tables.schema import Kind

FEW_LABELS = 20
MOST_LEVELS = 100  # of an ordinal. An ordered type with more is a list of codes that happens to be sorted.
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|idx|index|uid|key)|row ?(names?|number)?|unnamed.*|#|no\.?|nr\.?|num)|.*[a-z]I[Dd]"
)
_DATE_NAME = re.compile(r"(?i:(.*[ _.-])?(date|datum|fecha|datetime|timestamp)([ _.-].*)?|day)|.*[a-z]Date")
_DIGITS_AND_LETTER = re.compile(r"\d+([A-Za-z])")
_SERIALS = (32_874, 54_789)  # the years 1990 to 2049, as a spreadsheet counts days


def infer_kind(raw: RawColumn, number_format: NumberFormat) -> Kind | None:
    """The kind of a column, or None, with a warning, if a model can learn nothing from it."""
    if types.is_bool_dtype(raw.series):
        return "boolean"
    if holds_times(raw.series):
        return "date"
    if isinstance(raw.series.dtype, pd.CategoricalDtype):
        return "ordinal" if 2 < len(levels_of(raw)) <= MOST_LEVELS else _text_kind(raw)
    parsed = parse_numbers(raw, number_format)
    numbers = parsed.values[~np.isnan(parsed.values)]
    share = len(numbers) / max(1, len(numbers) + parsed.failed.sum())
    n_distinct = len(np.unique(numbers))
    if types.is_numeric_dtype(raw.series) or share >= 0.9 or (share >= 0.5 and n_distinct > FEW_LABELS):
        if not types.is_numeric_dtype(raw.series):
            has_levels = n_distinct <= FEW_LABELS and (_repeats(raw, parsed.failed) or _has_none_and_gaps(raw))
            if has_levels or (not (numbers % 1).any() and (_is_zero_padded(raw) or _has_letter_codes(raw))):
                return _text_kind(raw)
            if n_distinct <= 2 and any(text.casefold() in BOOLEANS for text in compress(raw.texts, raw.counts)):
                return "boolean"
        return _number_kind(tidy(raw.name), numbers, n_distinct)
    return "date" if count_dates(raw) > 0.8 * raw.counts.sum() else _text_kind(raw)


def count_labels(raw: RawColumn) -> pd.Series:
    """How many rows hold each label, sorted by label."""
    counts = pd.Series(np.bincount(raw.codes, minlength=len(raw.texts)), index=raw.once(labels_of)).drop("")
    return counts[counts > 0].groupby(level=0).sum()


def labels_of(raw: RawColumn) -> list[str]:
    """The label of each distinct text."""
    return [label(text) for text in raw.texts]


def levels_of(raw: RawColumn) -> list[str]:
    """The labels that an ordered categorical declares, in its order. Any other column has none."""
    dtype = raw.series.dtype
    if not isinstance(dtype, pd.CategoricalDtype) or not dtype.ordered:
        return []
    return list(filter(None, dict.fromkeys(labels_of(RawColumn(pd.Series(dtype.categories))))))


def _repeats(raw: RawColumn, mask: np.ndarray) -> bool:
    """As in "1", "2", "3", "4+": a word that repeats among a few numbers is an ordinal level, not a typo."""
    return bool(mask.any() and np.bincount(raw.codes[mask]).max() > 1)


def _has_none_and_gaps(raw: RawColumn) -> bool:
    """If a column has both "None" and empty cells, they mean different things."""
    present = {raw.texts[code].casefold() for code in np.unique(raw.codes)}
    return "" in present and bool(present & NONE_WORDS)


def _is_zero_padded(raw: RawColumn) -> bool:
    """Codes such as the postcode "01234": many cells have a leading zero, or nearly all are as long as one that has."""
    counts = raw.counts
    padded = np.array([len(text) > 1 and text[0] == "0" and text.isdecimal() for text in raw.texts]) & (counts > 0)
    if not padded.any():
        return False
    lengths = np.array([len(text) for text in raw.texts])
    return bool(
        counts[padded].sum() > 0.1 * counts.sum() or counts[lengths == lengths[padded][0]].sum() > 0.9 * counts.sum()
    )


def _has_letter_codes(raw: RawColumn) -> bool:
    """Codes such as the seats "1A" and "12C": most cells end in one letter, and it varies, as a unit would not."""
    if is_plain(raw):
        return False
    letters = Counter[str]()
    for text, count in zip(raw.texts, raw.counts, strict=True):
        if count and (match := _DIGITS_AND_LETTER.fullmatch(text)):
            letters[match[1].casefold()] += count
    varies = letters.total() - max(letters.values(), default=0) > 1 and not letters.keys() <= {"k", "m"}
    return bool(varies and 2 * letters.total() > raw.counts.sum())


def _number_kind(name: str, numbers: np.ndarray, n_distinct: int) -> Kind | None:
    if len(numbers) < 10 or (numbers % 1).any():
        return "number"
    if n_distinct == len(numbers) and _ID_NAME.fullmatch(name):
        warn(
            f'Column "{name}" looks like an identifier, so it is left out. To use it, set its kind to number (--kind).'
        )
        return None
    if _SERIALS[0] <= numbers.min() < numbers.max() <= _SERIALS[1]:
        if _DATE_NAME.fullmatch(name):
            return "date"
        warn(f'Column "{name}" is read as numbers. If they are serial dates, set its kind to date (--kind).')
    elif (np.diff(numbers) == 1).all():
        warn(f'Column "{name}" counts up by one. If it is only an identifier of the row, drop it.')
    return "number"


def _text_kind(raw: RawColumn) -> Kind | None:
    counts = count_labels(raw)
    if len(counts) <= FEW_LABELS and not (len(counts) > 5 and counts.max() == 1):
        return "category"
    wordy = np.mean([name.count(" ") for name in counts.index[:1000]]) >= 3
    if counts[counts > 1].sum() < 0.1 * counts.sum():
        what = "free text" if wordy else "an identifier"
        warn(f'Column "{raw.name}" looks like {what} (its values hardly repeat), so it is left out.')
        return None
    if wordy and len(counts) > 0.25 * counts.sum():
        warn(f'Column "{raw.name}" looks like free text. Only texts that repeat exactly are used, as categories.')
    return "category"
