"""A fitted table's columns, described for the user."""

import numpy as np

from lprm.errors import listing
from lprm.tables.schema import Column, Table
from lprm.tables.splits import is_split
from lprm.tables.vocabulary import variable_keys


def describe_columns(table: Table) -> list[tuple[str, str, str]]:
    """The name, the kind and some details of each column that training was given."""
    used = {column.name: column for column in table.columns}
    rows = [
        (name, used[name].kind, _details(used[name], table)) if name in used else (name, "not used", "")
        for name in table.inputs
        if not is_split(name)
    ]
    target = table.target
    span = f"{target.low:.6g} to {target.high:.6g} {target.unit}".rstrip()
    exposure = target.exposure and f'in proportion to "{target.exposure}"'
    return [*rows, (target.name, "target", "; ".join(filter(None, [target.kind, span, exposure])))]


def compare(table: Table, like: Table) -> dict[str, list[str]]:
    """Which columns a new table shares with a known one, and which columns and categories it adds."""
    known = {key: like.columns[index] for index, key in variable_keys(like)}
    matched = {table.columns[index].name: known[key] for index, key in variable_keys(table) if key in known}
    return {
        "matched": list(matched),
        "new": [column.name for column in table.columns if column.name not in matched],
        "absent": [column.name for column in like.columns if column not in matched.values()],
        "new_categories": [
            f"{column.name}: {category}"
            for column in table.columns
            if column.name in matched
            for category in column.categories[len(matched[column.name].categories) :]
        ],
    }


def _details(column: Column, table: Table) -> str:
    missing = f"{max(column.missing, 0.001):.1%} missing" if column.missing else ""
    curve = table.monotone.curves.get(column.name) if table.monotone else None
    constraint = f"monotone {'up' if curve.direction > 0 else 'down'}" if curve else ""
    return "; ".join(filter(None, [_contents(column), missing, constraint]))


def _contents(column: Column) -> str:
    if column.kind == "category":
        return f"{len(column.categories):,} labels: {listing((label[:24] for label in column.categories), 3)}"
    if column.kind == "text":
        ordered = sorted(column.words, key=column.words.__getitem__)
        return f'{len(ordered):,} words, from "{ordered[0][:24]}" up to "{ordered[-1][:24]}"'
    low, *_, high = column.quantiles["value"]
    if column.kind == "date":
        return " to ".join(str(np.datetime64(int(seconds), "s"))[:10] for seconds in (low, high))
    return "" if column.kind == "boolean" else f"{low:.6g} to {high:.6g} {column.unit}".rstrip()
