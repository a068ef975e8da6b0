"""The ids of a model's tables, variables and categories."""

from collections.abc import Sequence

from lprm.tables.panel import VARIABLES
from lprm.tables.schema import Table

VariableKey = tuple[str, str, str]  # family, column, part


def variable_keys(table: Table) -> list[tuple[int, VariableKey]]:
    """The index of the column and the key of each variable of a table.

    Under a count law the exposure is none, since it only multiplies the rate. As a variable it could give the count
    away, as a short time at risk does a death.

    In a panel, what is known of a series stands in place of its name, and the horizon in place of the time itself.
    """
    parts = [["category"] if column.kind == "category" else list(column.quantiles) for column in table.columns]
    if table.target.has_count_law and (exposure := table.exposure_index()) is not None:
        parts[exposure] = []
    if (series := table.series_index()) is not None and (time := table.time_index()) is not None:
        parts[series], parts[time] = list(VARIABLES), [part for part in parts[time] if part != "value"]
    return [
        (index, (table.family, key, part)) for index, key in enumerate(table.column_keys()) for part in parts[index]
    ]


class Vocabulary:
    """Ids count up in order of first appearance. They are not stored, so that order is part of the model format."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = {table.name: index for index, table in enumerate(tables)}
        self.variables: dict[VariableKey, int] = {}
        self.categories: dict[tuple[VariableKey, str], int] = {}
        for table in tables:
            for index, key in variable_keys(table):
                self.variables.setdefault(key, len(self.variables))
                for label in table.columns[index].categories if key[2] == "category" else ():
                    self.categories.setdefault((key, label), len(self.categories))

    def ids_in(self, old: "Vocabulary") -> tuple[list[int], list[int], list[int]]:
        """The id that each table, variable and category had in `old`, or -1 where it is new."""
        return (
            [old.tables.get(key, -1) for key in self.tables],
            [old.variables.get(key, -1) for key in self.variables],
            [old.categories.get(key, -1) for key in self.categories],
        )
