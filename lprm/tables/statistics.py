"""From training rows to a `Table`: the only place where statistics are taken."""

from collections.abc import Mapping, Sequence
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd

from lprm.errors import LprmError, suggestion, warn
from lprm.tables.cells.dates import PARTS, parse_dates
from lprm.tables.cells.kinds import FEW_LABELS, count_labels, infer_kind
from lprm.tables.cells.matrix import MAX_MAGNITUDE
from lprm.tables.cells.numbers import Mark, decimal_mark, parse_numbers
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.schema import MAX_CATEGORIES, MAX_COLUMNS, N_QUANTILES, Column, Kind, Table, Target

KindOrDrop = Kind | Literal["drop"]
KINDS = (*get_args(Kind), "drop")


def fit_table(
    name: str, features: pd.DataFrame, target: Target, kinds: Mapping[str, str] | None = None, like: Table | None = None
) -> Table:
    """Describe a table. With `like`, the columns that the two have in common keep that table's statistics."""
    return Table(
        name=name,
        family=like.family if like else name,
        columns=fit_columns(features, kinds, like.columns if like else ()),
        target=target,
        inputs=[str(column) for column in features.columns],
    )


def fit_columns(
    features: pd.DataFrame, kinds: Mapping[str, str] | None = None, known: Sequence[Column] = ()
) -> list[Column]:
    chosen = {find_column(features, name): kind for name, kind in (kinds or {}).items()}
    for name, kind in chosen.items():
        if kind not in KINDS:
            raise LprmError(f'Column "{name}" cannot be of kind "{kind}". {suggestion(kind, KINDS)}')
    names = [name for name in features.columns if chosen.get(name) != "drop"]
    check_width(len(names))
    matches = match_names([column.name for column in known], names)
    twins = {matches[column.name]: column for column in known if column.name in matches}
    decimal = decimal_mark(features) or "."
    columns = []
    for name in sorted(names, key=lambda name: (name_key(name), str(name))):
        series, twin = features[name], twins.get(name)
        wanted = cast(Kind | None, chosen.get(name))
        if twin and wanted in (None, twin.kind) and (column := _adopt(series, twin, decimal)):
            columns.append(column)
        elif kind_ := wanted or infer_kind(series, decimal):
            if column := _fit_column(series, kind_, decimal):
                columns.append(column)
            elif wanted:
                warn(f'Column "{name}" is left out: read as {wanted}, it has no values that differ or repeat.')
    return columns


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise LprmError(f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")


def _fit_column(series: pd.Series, kind: Kind, decimal: Mark, constant: bool = False) -> Column | None:
    """None if the column has nothing to tell rows apart by, unless it may be `constant`."""
    name = str(series.name)
    if kind == "category":
        counts = count_labels(series)
        # A label seen once can only be memorised. As an absent token, it teaches the answer for unseen labels.
        labels = list((counts if len(counts) <= FEW_LABELS else counts[counts > 1]).index)
        if len(labels) > MAX_CATEGORIES:
            raise LprmError(
                f'Column "{name}" has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. '
                "Group them, or drop the column."
            )
        useless = not labels or (counts.max() == len(series) and not constant)
        missing = 1 - counts[labels].sum() / len(series)
        return None if useless else Column(name=name, kind=kind, categories=labels, missing=missing)

    parsed = parse_dates(series, series.attrs.get("day_first")) if kind == "date" else parse_numbers(series, decimal)
    values = parsed.values[~np.isnan(parsed.values)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if not len(values) or (len(values) == len(series) and np.ptp(values) == 0 and not constant):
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
        missing=1 - len(values) / len(series),
        unit=parsed.unit,
        decimal=parsed.decimal,
        day_first=parsed.day_first,
    )


def _adopt(series: pd.Series, twin: Column, decimal: Mark) -> Column | None:
    """The known column, with what the new table adds to it. None if the two do not hold the same thing."""
    if twin.kind == "date" and twin.day_first is not None:
        series = series.copy()
        series.attrs.setdefault("day_first", twin.day_first)
    own = _fit_column(series, twin.kind, decimal, constant=True)
    if twin.kind == "category":
        added = sorted(set(own.categories) - set(twin.categories)) if own else []
        missing = own.missing if own else 1.0
        return twin.model_copy(
            update={"name": str(series.name), "categories": twin.categories + added, "missing": missing}
        )
    if own is None or (own.unit and twin.unit and own.unit != twin.unit):
        return None
    return own.model_copy(update={"quantiles": own.quantiles | twin.quantiles})
