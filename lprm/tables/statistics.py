"""From training rows to a `Table`: the only place where statistics are taken."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, suggestion, warn
from lprm.tables import identifiers
from lprm.tables.cells.dates import PARTS, infer_date_format, parse_dates
from lprm.tables.cells.kinds import count_labels, infer_kind, levels_of
from lprm.tables.cells.locale import (
    NO_LOCALE,
    Locale,
    check_stated_mark,
    fit_mark,
    fit_order,
    locale_for_fit,
    warn_of_doubtful_mark,
)
from lprm.tables.cells.matrix import MAX_MAGNITUDE, parse_column
from lprm.tables.cells.numbers import NumberFormat, infer_number_format, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.schema import MAX_CATEGORIES, N_QUANTILES, Column, Kind, Table, Target, check_width
from lprm.tables.stand_ins import stand_ins

KindOrDrop = Kind | Literal["drop"]
KINDS = (*get_args(Kind), "drop")


def fit_table(name: str, features: pd.DataFrame, target: Target, locale: Locale = NO_LOCALE) -> Table:
    """Describe a table whose rows are all training rows."""
    columns = [column for column, _ in fit_columns(features, locale=locale)]
    inputs = list(map(str, features.columns))
    return Table(name=name, family=name, columns=columns, target=target, inputs=inputs, hides_cells=True)


def fit_columns(
    features: pd.DataFrame,
    kinds: Mapping[str, str] | None = None,
    known: Sequence[Column] = (),
    locale: Locale = NO_LOCALE,
    training: np.ndarray | None = None,
) -> Iterator[tuple[Column, RawColumn]]:
    """Describe each useful column from the rows that `training` marks, by default all of them.

    A column that has the name of a `known` one keeps that one's statistics. Each description comes with the column's
    cells in all rows, so that the caller can encode them without parsing them again.
    """
    chosen = {find_column(features, name): kind for name, kind in (kinds or {}).items()}
    for name, kind in chosen.items():
        if kind not in KINDS:
            raise LprmError(f'Column "{name}" cannot be of kind "{kind}". {suggestion(kind, KINDS)}')
        if kind == "text":
            raise LprmError(f'Column "{name}" cannot be of kind "text" in shards: only a fit learns words.')
    names = [name for name in features.columns if chosen.get(name) != "drop"]
    check_width(len(names))
    matches = match_names([column.name for column in known], names)
    known_by_name = {matches[column.name]: column for column in known if column.name in matches}
    locale = locale_for_fit(features, locale)
    for name in sorted(names, key=lambda name: (name_key(name), str(name))):
        whole = RawColumn(features[name])
        raw = whole if training is None else whole.take(training)
        if column := _fit_column(raw, cast(Kind | None, chosen.get(name)), known_by_name.get(name), locale):
            yield column, whole


def _fit_column(raw: RawColumn, wanted: Kind | None, known: Column | None, locale: Locale) -> Column | None:
    """None if the column has nothing to learn from."""
    if known and wanted in (None, known.kind) and (column := _extend(known, raw, locale, bool(wanted))):
        return column
    format = _number_format(raw, locale) if wanted in (None, "number", "boolean") else NumberFormat()
    if not (kind := wanted or infer_kind(raw, format)):
        return None
    column = _describe_labels(raw, bool(wanted)) if kind == "category" else _describe(raw, kind, format, locale)
    if column and not _is_constant(column):
        return column
    if wanted:
        warn(f'Column "{raw.name}" is left out: read as {wanted}, it has no values that differ or repeat.')
    return None


def _extend(known: Column, raw: RawColumn, locale: Locale, is_stated: bool) -> Column | None:
    """The known column with the labels or date parts that a new table adds. None if their kinds or units differ."""
    if known.kind == "category":
        own = _describe_labels(raw, is_stated)
        added = sorted(set(own.categories) - set(known.categories)) if own else []
        missing = own.missing if own else 1.0
        return known.model_copy(update={"name": raw.name, "categories": known.categories + added, "missing": missing})
    format = NumberFormat() if known.kind in ("date", "ordinal") else _number_format(raw, locale)
    own = _describe(raw, known.kind, format, locale, known)
    if own is None or (own.unit and known.unit and own.unit != known.unit):
        return None
    return own.model_copy(update={"quantiles": own.quantiles | known.quantiles})


def _number_format(raw: RawColumn, locale: Locale) -> NumberFormat:
    check_stated_mark(raw, locale)
    return infer_number_format(raw, fit_mark(raw, locale))


def _is_constant(column: Column) -> bool:
    if column.kind == "category":
        return len(column.categories) == 1 and not column.missing
    return column.quantiles["value"][0] == column.quantiles["value"][-1] and not column.missing


def _describe(
    raw: RawColumn, kind: Kind, format: NumberFormat, locale: Locale, known: Column | None = None
) -> Column | None:
    """For a kind that has quantiles. None if no cell holds such a value. `known` says what the cells do not show."""
    stored: dict[str, object]
    if kind == "date":
        date_format = infer_date_format(raw, fit_order(raw, locale, known.day_first if known else None))
        date_format = replace(date_format, zone=date_format.zone or known.zone) if known else date_format
        values = parse_dates(raw, date_format).values
        stored = {"day_first": date_format.day_first, "zone": date_format.zone}
    elif kind == "ordinal":
        if not (levels := known.levels if known else levels_of(raw)):
            raise LprmError(
                f'Column "{raw.name}" cannot be of kind "ordinal". Give it as an ordered pandas Categorical.'
            )
        values = parse_column(raw, Column(name=raw.name, kind=kind, levels=levels), ParseReport())
        stored = {"levels": levels}
    else:
        warn_of_doubtful_mark(raw, format.decimal, locale)
        values, stored = parse_numbers(raw, format).values, {"unit": format.unit, "decimal": format.decimal}
    if not len(values := values[~np.isnan(values)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)):
        return None
    stored["within_one"] = kind == "number" and bool(np.abs(values).max() <= 1) and (not known or known.within_one)
    parts = {part: take(values) for part, take in PARTS.items() if part == "value" or kind == "date"}
    quantiles = {part: stored_quantiles(x) for part, x in parts.items() if part == "value" or np.ptp(x) > 0}
    column = Column(name=raw.name, kind=kind, quantiles=quantiles, missing=1 - len(values) / len(raw))
    return column.model_copy(update=stored)


def stored_quantiles(values: np.ndarray) -> list[float]:
    """Of a column's present values. They are taken from stand-ins, so that a model holds no rare cell."""
    return list(np.quantile(stand_ins(values), np.linspace(0, 1, N_QUANTILES)).tolist())


def _describe_labels(raw: RawColumn, is_stated: bool) -> Column | None:
    """`is_stated` if the user chose the kind, and so vouches for labels that look like identifiers."""
    counts = count_labels(raw)
    # A rare label could only be memorised, and may name a person. Treating it as missing also teaches the model what
    # to predict for labels that it has never seen.
    kept = identifiers.are_common(counts.to_numpy())
    if not is_stated and (personal := kept & identifiers.are_identifiers(raw.name, list(counts.index))).any():
        kept &= ~personal
        warn(
            f'In column "{raw.name}", {counted(int(personal.sum()), "label")} could identify a person, and so count as '
            "missing. To store them in the model all the same, set its kind to category (kinds=, --kind)."
        )
    if len(labels := list(counts.index[kept])) > MAX_CATEGORIES:
        raise LprmError(
            f'Column "{raw.name}" has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. '
            "Group them, or drop the column."
        )
    missing = 1 - counts[labels].sum() / len(raw)
    return Column(name=raw.name, kind="category", categories=labels, missing=missing) if labels else None
