"""A fitted table's columns, described for the user."""

import numpy as np

from lprm.errors import listing
from lprm.tables.cells.zones import AS_WRITTEN, UTC
from lprm.tables.schema import Column, Table, Target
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
    span = not target.censoring and _span(target.low, target.high, target.unit)  # or it would be that of drawn values
    exposure = target.exposure and f'in proportion to "{target.exposure}"'
    caps = [f"{mass:.15g}" for mass in sorted(target.masses) if target.kind != "count"]
    details = [target.kind, span, exposure, caps and f"a point mass on {', '.join(caps)}", _unobserved(target)]
    return [*rows, (target.name, "target", "; ".join(str(own) for own in details if own))]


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


def _unobserved(target: Target) -> str:
    if target.censoring is None:
        return ""
    ends = {"below": target.censoring.low, "above": target.censoring.high}
    span = target.high - target.low
    beyond = [f"{side} about {rough(end, span):.15g}" for side, end in ends.items() if end is not None]
    return f"censored, and never observed {' or '.join(beyond)}" if beyond else "censored"


def _details(column: Column, table: Table) -> str:
    missing = f"{max(column.missing, 0.001):.1%} missing" if column.missing else ""
    constraint = {1: "monotone up", -1: "monotone down", 0: ""}[table.directions().get(column.name, 0)]
    return "; ".join(filter(None, [_contents(column), missing, constraint]))


def _contents(column: Column) -> str:
    if column.kind == "category":
        return f"{len(column.categories):,} labels: {listing((label[:24] for label in column.categories), 3)}"
    if column.kind == "ordinal":
        return f'{len(column.levels):,} levels, from "{column.levels[0][:24]}" up to "{column.levels[-1][:24]}"'
    if column.kind == "text":
        ordered = sorted(column.words, key=column.words.__getitem__)
        return f'{len(ordered):,} words, from "{ordered[0][:24]}" up to "{ordered[-1][:24]}"'
    low, *_, high = column.quantiles["value"]
    if column.kind == "date":
        span = f"about {month_of(low)} to {month_of(high)}"
        return span if column.zone in (AS_WRITTEN, UTC) else f"{span} in {column.zone}"
    return "" if column.kind == "boolean" else _span(low, high, column.unit)


def month_of(seconds: float) -> str:
    """A stored date is rounded, so its day would only match some row's by chance."""
    return str(np.datetime64(int(seconds), "s").astype("datetime64[M]"))


def _span(low: float, high: float, unit: str) -> str:
    """Stored ends are rounded outward, unless they are small whole numbers or common values."""
    if low % 1 == high % 1 == 0 and max(-low, high) < 1e6:
        return f"{low:.0f} to {high:.0f} {unit}".rstrip()
    return f"about {rough(low, high - low):.15g} to {rough(high, high - low):.15g} {unit}".rstrip()


def rough(value: float, span: float) -> float:
    """With two digits, or as many more as it takes to place the value in a range of this `span`."""
    extra = np.log10(abs(value) / span) if 0 < span < abs(value) else 0
    return float(f"{value:.{min(2 + round(extra), 15)}g}")
