"""Finding the columns of a new table that are in other units than those of its related table."""

from dataclasses import replace

import numpy as np

from lprm.errors import warn
from lprm.tables.schema import N_QUANTILES, Column, Table
from lprm.tables.statistics import stored_quantiles
from lprm.tables.training_data import TrainingData

UNIT_FACTOR = 1.5  # between the two medians. A later year lies outside the known range too, but has the same size.


def with_own_statistics(data: TrainingData, like: Table) -> TrainingData:
    """Such a column gets quantiles of its own, since under the related table's its values would all look alike."""
    columns = list(data.table.columns)
    for index, (column, cells) in enumerate(zip(columns, data.cells[~data.is_validation].T, strict=True)):
        if column.kind != "number" or column.name == data.time_column or np.isnan(cells).all():
            continue
        own = stored_quantiles(cells[~np.isnan(cells)])
        if _differ(own, column):
            warn(
                f'Column "{column.name}" lies far outside its range in "{like.name}". It is taken to be in other '
                "units, and matched by rank. If it is, converting it gives better answers."
            )
            columns[index] = column.model_copy(update={"quantiles": {"value": own}})
    return replace(data, table=data.table.model_copy(update={"columns": columns}))


def _differ(own: list[float], column: Column) -> bool:
    _, lower, median, upper, _ = own[:: N_QUANTILES // 4]
    least, _, known_median, _, greatest = column.quantiles["value"][:: N_QUANTILES // 4]
    smaller, larger = sorted(map(abs, (median, known_median)))
    return lower < upper and (lower < least or upper > greatest) and larger > UNIT_FACTOR * smaller
