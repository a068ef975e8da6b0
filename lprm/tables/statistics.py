"""From training rows to a `Table`: the only place where statistics are taken."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd

from lprm.errors import LprmError, suggestion, warn
from lprm.tables.cells.dates import PARTS, parse_dates
from lprm.tables.cells.kinds import FEW_LABELS, count_labels, infer_kind
from lprm.tables.cells.locale import NO_LOCALE, Locale
from lprm.tables.cells.matrix import MAX_MAGNITUDE, complete_locale
from lprm.tables.cells.numbers import parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.schema import MAX_CATEGORIES, MAX_COLUMNS, N_QUANTILES, Column, Kind, Table, Target

KindOrDrop = Kind | Literal["drop"]
KINDS = (*get_args(Kind), "drop")


def fit_table(name: str, features: pd.DataFrame, target: Target, locale: Locale = NO_LOCALE) -> Table:
    """Describe a table whose rows are all training rows."""
    columns = [column for column, _ in fit_columns(features, locale=locale)]
    return Table(name=name, family=name, columns=columns, target=target, inputs=list(map(str, features.columns)))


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
    names = [name for name in features.columns if chosen.get(name) != "drop"]
    check_width(len(names))
    matches = match_names([column.name for column in known], names)
    known_by_name = {matches[column.name]: column for column in known if column.name in matches}
    locale = complete_locale(features, locale)
    for name in sorted(names, key=lambda name: (name_key(name), str(name))):
        whole = RawColumn(features[name])
        raw = whole if training is None else whole.take(training)
        related, wanted = known_by_name.get(name), cast(Kind | None, chosen.get(name))
        if related and wanted in (None, related.kind) and (column := _extend(related, raw, locale)):
            yield column, whole
        elif kind_ := wanted or infer_kind(raw, locale.decimal or "."):
            if column := _fit_column(raw, kind_, locale):
                yield column, whole
            elif wanted:
                warn(f'Column "{name}" is left out: read as {wanted}, it has no values that differ or repeat.')


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise LprmError(f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")


def _fit_column(raw: RawColumn, kind: Kind, locale: Locale, keep_constant: bool = False) -> Column | None:
    """None if the column is empty, or if it is constant and `keep_constant` is false."""
    name = raw.name
    if kind == "category":
        counts = count_labels(raw)
        # A label seen once could only be memorised. Treating it as missing teaches the model what to predict for
        # labels that it has never seen.
        labels = list((counts if len(counts) <= FEW_LABELS else counts[counts > 1]).index)
        if len(labels) > MAX_CATEGORIES:
            raise LprmError(
                f'Column "{name}" has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. '
                "Group them, or drop the column."
            )
        useless = not labels or (counts.max() == len(raw) and not keep_constant)
        missing = 1 - counts[labels].sum() / len(raw)
        return None if useless else Column(name=name, kind=kind, categories=labels, missing=missing)

    parsed = parse_dates(raw, locale.day_first) if kind == "date" else parse_numbers(raw, locale.decimal or ".")
    values = parsed.values[~np.isnan(parsed.values)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if not len(values) or (len(values) == len(raw) and np.ptp(values) == 0 and not keep_constant):
        return None
    parts = {part: take(values) for part, take in PARTS.items() if part == "value" or kind == "date"}
    quantiles = {
        part: np.quantile(x, np.linspace(0, 1, N_QUANTILES)).tolist()
        for part, x in parts.items()
        if part == "value" or np.ptp(x) > 0
    }
    return Column(
        name=name,
        kind=kind,
        quantiles=quantiles,
        missing=1 - len(values) / len(raw),
        unit=parsed.unit,
        decimal=parsed.decimal,
        day_first=parsed.day_first,
    )


def _extend(known: Column, raw: RawColumn, locale: Locale) -> Column | None:
    """The known column with the labels or date parts that a new table adds. None if their kinds or units differ."""
    if locale.day_first is None:
        locale = Locale(locale.decimal, known.day_first)
    own = _fit_column(raw, known.kind, locale, keep_constant=True)
    if known.kind == "category":
        added = sorted(set(own.categories) - set(known.categories)) if own else []
        missing = own.missing if own else 1.0
        return known.model_copy(update={"name": raw.name, "categories": known.categories + added, "missing": missing})
    if own is None or (own.unit and known.unit and own.unit != known.unit):
        return None
    return own.model_copy(update={"quantiles": own.quantiles | known.quantiles})
