"""Choosing a column's decimal mark, or its order of day and month: once in a fit, and once for each file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pandas as pd
from pandas.api import types

from lprm.errors import LprmError, warn
from lprm.tables.cells.dates import is_date, order_evidence
from lprm.tables.cells.evidence import Evidence, pooled
from lprm.tables.cells.numbers import Mark, has_mark, is_number, is_plain, mark_evidence
from lprm.tables.cells.raw import RawColumn

SAMPLE_ROWS = 1000  # about so many cells of each column are looked at to find a table's locale
PROBE_TEXTS = 20  # of them, these decide whether the column holds numbers or dates at all
# The arguments of `Evidence.winner`: the fewest proofs, and their least share. One or two proofs may be typos.
FIT_MARK = (3, 0.08)  # of numbers with three decimals that drop their last zeros, only a tenth are proofs
TABLE_MARK = (3, 0.6)  # for a column to speak for the other columns of its table
OVERRULE_MARK = (2, 0.6)  # for a file to overrule what a model has stored
OVERRULE_ORDER = (2, 0.1)  # dates early in a month prove nothing, so the share is lower
MAX_STRAY_DATES = 0.2  # with a larger share of the proofs in the other order, a column mixes two formats


@dataclass(frozen=True)
class Locale:
    """What the user states about a table's formats, and what a sample of its cells shows.

    The empty locale is that of rows given in Python for prediction, which are parsed by the stored formats alone.
    """

    decimal: Mark | None = None  # stated, and so obeyed
    day_first: bool | None = None
    shown_decimal: Mark | None = None  # by the table as a whole
    shown_day_first: bool | None = None
    marks: Mapping[str, Evidence[Mark]] = field(default_factory=dict)  # by column
    orders: Mapping[str, Evidence[bool]] = field(default_factory=dict)


NO_LOCALE = Locale()


def infer_locale(
    frame: pd.DataFrame, decimal: Mark | None = None, day_first: bool | None = None, usual: Mark | None = None
) -> Locale:
    """Look at a sample of a table's rows. `usual` is the mark that such files mostly have, which needs less proof."""
    marks, orders = {}, {}
    for name, series in frame.iloc[:: max(1, len(frame) // SAMPLE_ROWS)].items():
        if types.is_numeric_dtype(series) or types.is_datetime64_any_dtype(series):
            continue
        raw = RawColumn(pd.Series([cell for cell in series.tolist() if isinstance(cell, str)], dtype=object))
        filled = [text for text, count in zip(raw.texts, raw.counts, strict=True) if count]
        probe = filled[:: max(1, len(filled) // PROBE_TEXTS)]
        if 2 * sum(map(is_date, probe)) > len(probe):
            orders[str(name)] = order_evidence(raw)
        elif 2 * sum(map(is_number, probe)) > len(probe) and any(map(has_mark, filled)):
            marks[str(name)] = mark_evidence(raw)
    shown = pooled(evidence for evidence in marks.values() if evidence.winner(*TABLE_MARK)).winner()
    if usual and not shown and pooled(marks.values()).winner() == usual:
        shown = usual
    order = pooled(evidence for evidence in orders.values() if evidence.winner(*OVERRULE_ORDER) is not None).winner()
    return Locale(decimal, day_first, shown, order, marks, orders)


def with_locale(
    chunks: Iterable[pd.DataFrame], decimal: Mark | None, day_first: bool | None, usual: Mark | None
) -> Iterator[tuple[pd.DataFrame, Locale]]:
    """Each chunk of a table, with the locale that the first one shows."""
    locale = None
    for frame in chunks:
        locale = locale or infer_locale(frame, decimal, day_first, usual)
        yield frame, locale


def locale_for_fit(frame: pd.DataFrame, locale: Locale) -> Locale:
    """A file's locale as it is. Training rows that come from no file are looked at now."""
    return locale if locale.marks or locale.orders else infer_locale(frame, locale.decimal, locale.day_first)


def check_decimal_is_known(locale: Locale, where: object) -> None:
    """For a file with semicolons, in which either mark is common: refuse to guess."""
    if locale.decimal or pooled(locale.marks.values()).winner():
        return
    for name, evidence in locale.marks.items():
        if evidence.n_ambiguous:
            raise LprmError(
                f'In column "{name}" of {where}, "{evidence.examples[None]}" could have a decimal mark or a thousands '
                'separator. Pass --decimal "." or --decimal ",".'
            )


def fit_mark(raw: RawColumn, locale: Locale) -> Mark:
    """The decimal mark to store for a column of training rows."""
    default = locale.decimal or locale.shown_decimal or "."
    if locale.decimal or (default == "." and is_plain(raw)):
        return default
    evidence = mark_evidence(raw)
    return evidence.winner(min_share=0.5) or evidence.winner(*FIT_MARK) or default


def warn_of_doubtful_mark(raw: RawColumn, mark: Mark, locale: Locale) -> None:
    """For a column of numbers whose own cells gave it another mark than the table's."""
    if mark == (locale.decimal or locale.shown_decimal or "."):
        return
    examples = mark_evidence(raw).examples
    choice = (
        f'Column "{raw.name}" is parsed with the decimal mark "{mark}", because of cells such as "{examples[mark]}".'
    )
    if locale.shown_decimal:
        warn(f"{choice} That is unlike the others. Check it: a spreadsheet may have mangled it.")
    elif None in examples:
        warn(f'{choice} That also decides the value of "{examples[None]}". If it is wrong, pass --decimal ".".')


def check_stated_mark(raw: RawColumn, locale: Locale) -> None:
    """Under the wrong mark, a column of numbers would pass for one of labels."""
    if not locale.decimal or (locale.decimal == "." and is_plain(raw)):
        return
    evidence = mark_evidence(raw)
    if (own := evidence.winner()) and own != locale.decimal and 2 * evidence.proofs[own] > raw.counts.sum():
        example = evidence.examples[own]
        warn(f'Column "{raw.name}" has cells such as "{example}", which do not fit --decimal "{locale.decimal}".')


def fit_order(raw: RawColumn, locale: Locale, default: bool | None = None) -> bool | None:
    """Whether the day comes first in a column of training rows. None if no cell depends on it."""
    if locale.day_first is not None:
        return locale.day_first
    evidence = order_evidence(raw)
    if min(evidence.proofs[True], evidence.proofs[False]) > MAX_STRAY_DATES * evidence.proofs.total():
        first, second = evidence.examples[True], evidence.examples[False]
        raise LprmError(f'Column "{raw.name}" mixes dates like "{first}" and "{second}". Write them one way.')
    own = _first_known(evidence.winner(min_proofs=2), evidence.winner(min_share=0.1))
    return _settled(_first_known(own, locale.shown_day_first, _usual_order(evidence), default), evidence, raw.name)


def mark_in_file(name: str, stored: Mark, locale: Locale, marks_in_training: set[Mark]) -> Mark:
    """The decimal mark of a fitted column in a file: the stored one, unless the file clearly has another."""
    if locale.decimal:
        return locale.decimal
    evidence, shown = locale.marks.get(name, Evidence()), locale.shown_decimal
    if own := evidence.winner(*OVERRULE_MARK):
        return own
    # If training mixed the two marks, the file's other columns say nothing about this one.
    return shown if shown and (shown not in marks_in_training or evidence.winner() == shown) else stored


def order_in_file(name: str, stored: bool | None, locale: Locale) -> bool | None:
    """Whether the day comes first in a fitted column of a file: as stored, unless the file clearly shows otherwise."""
    if locale.day_first is not None or name not in locale.orders:
        return _first_known(locale.day_first, stored)
    evidence = locale.orders[name]
    # A proof of the stored order keeps the file's other columns from overruling it.
    others = None if stored is not None and evidence.proofs[stored] else locale.shown_day_first
    order = _first_known(evidence.winner(*OVERRULE_ORDER), others, _usual_order(evidence), stored, evidence.winner())
    return _settled(order, evidence, name)


def _usual_order(evidence: Evidence[bool]) -> bool | None:
    """Dates with dots, as in 01.02.2024, have the day first unless a cell proves otherwise."""
    dotted = any("." in example[:3] for example in evidence.examples.values())
    return True if dotted and not evidence.proofs[False] else None


def _first_known(*orders: bool | None) -> bool | None:
    return next((order for order in orders if order is not None), None)


def _settled(order: bool | None, evidence: Evidence[bool], name: str) -> bool | None:
    if order is None and evidence.n_ambiguous:
        raise LprmError(
            f'In column "{name}", the date "{evidence.examples[None]}" could have the day or the month first. '
            "Pass --day-first or --month-first. In Python, convert the column with pandas.to_datetime."
        )
    return order
