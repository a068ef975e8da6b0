"""A model that starts from a related table has seen that table's values too."""

from lprm.tables.schema import Table


def with_related_limits(table: Table, related: Table) -> Table:
    """The table, with each column's limits widened to those of the related table's column of that name."""
    known, profiles = dict(zip(related.column_keys(), related.columns, strict=True)), dict(table.profiles)
    for key, column in zip(table.column_keys(), table.columns, strict=True):
        own = profiles[column.name]
        if own.limits is None or key not in known or not column.has_statistics_of(known[key]):
            continue
        least, *_, greatest = known[key].quantiles["value"]
        profile = related.profiles.get(known[key].name)  # a table of a pretraining run has none
        low, high = profile.limits if profile and profile.limits else (least, greatest)
        limits = min(own.limits[0], low), max(own.limits[1], high)
        profiles[column.name] = own.model_copy(update={"limits": limits, "width": max(own.width, greatest - least)})
    return table.model_copy(update={"profiles": profiles})
