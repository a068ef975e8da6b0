"""What is decided from a table's parsed rows: which targets are wild, the target's kind, and which columns stay."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lprm.errors import listing, warn
from lprm.tables.profiles import fit_profile
from lprm.tables.schema import Table
from lprm.tables.screening import screen
from lprm.tables.target_kinds import describe_target
from lprm.tables.targets import fit_target
from lprm.tables.wild_targets import find_wild, warn_of_wild

if TYPE_CHECKING:
    from lprm.tables.dataset import TrainingData


def without_wild_targets(data: "TrainingData", row_names: pd.Index) -> "TrainingData":
    """Leave out the rows with wild targets, and warn."""
    target, training = data.table.target, ~data.is_validation
    wild = find_wild(data.targets, target.bounds)
    if target.exposure is not None:  # a large exposure explains a large target
        wild &= find_wild(data.targets / data.table.exposure_of(data.cells))
    if not wild.any() or (training & ~wild).sum() < 2:
        return data
    kept = ~wild
    refitted = fit_target(target.name, data.targets[training & kept])
    target = target.model_copy(update=refitted.model_dump(include={"center", "scale", "low", "high"}))
    warn_of_wild(target, data.targets[wild], row_names[wild])
    return replace(
        data,
        table=data.table.model_copy(update={"target": target}),
        cells=data.cells[kept],
        targets=data.targets[kept],
        weights=data.weights[kept] / data.weights[training & kept].mean(),
        is_validation=data.is_validation[kept],
        groups=None if data.groups is None else data.groups[kept],
        times=None if data.times is None else data.times[kept],
    )


def with_target_kind(data: "TrainingData", kind: str, like: Table | None) -> "TrainingData":
    """The labels of a table that starts from a related one take the same power as that one's."""
    table, training = data.table, ~data.is_validation
    exposure = None if table.target.exposure is None else np.asarray(table.exposure_of(data.cells))[training]
    power = like.target.label_map().power if like else None
    target = describe_target(table.target, data.targets[training], data.targets[~training], kind, exposure, power)
    return replace(data, table=table.model_copy(update={"target": target}))


def without_idle_columns(data: "TrainingData", named: Collection[str]) -> "TrainingData":
    """Leave out the columns of a wide table that show no relation to the target, but for those that the user named."""
    table, training = data.table, ~data.is_validation
    cells = data.cells[training] if data.is_validation.any() else data.cells
    labels = table.target.label_map().labels(data.targets[training], table.exposure_of(cells))
    keep = screen(cells, np.array([column.kind == "category" for column in table.columns], bool), labels)
    keep |= np.array([column.name in named for column in table.columns], bool)
    if keep.all():
        return data
    columns = [column for column, kept in zip(table.columns, keep, strict=True) if kept]
    warn(
        f"Of the {len(keep):,} columns, {(~keep).sum():,} show no relation to the target and are left out. The model "
        f"uses {listing(column.name for column in columns)}. To keep another, state its kind (kinds=, --kind)."
    )
    cells = np.ascontiguousarray(data.cells[:, keep])
    return replace(data, table=table.model_copy(update={"columns": columns}), cells=cells)


def with_profiles(data: "TrainingData") -> "TrainingData":
    """Store what each column looked like in the training rows. Any exposure is in range, since it only scales."""
    table, training = data.table, ~data.is_validation
    profiles = {
        column.name: fit_profile(values[training], column.kind)
        for column, values in zip(table.columns, data.cells.T, strict=True)
    }
    if (exposure := table.target.exposure) is not None:
        profiles[exposure] = profiles[exposure].model_copy(update={"limits": None})
    return replace(data, table=table.model_copy(update={"profiles": profiles}))
