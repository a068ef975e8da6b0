"""What is decided from a table's parsed rows: its wild targets, its copies, the target's kind, and what stays."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from lprm.errors import listing, warn
from lprm.tables.copies import find_copies, gathered_weights, pairs_of
from lprm.tables.profiles import fit_profile
from lprm.tables.schema import Table
from lprm.tables.screening import screen
from lprm.tables.target_kinds import describe_target, masses_of
from lprm.tables.targets import fit_target
from lprm.tables.training_data import TrainingData
from lprm.tables.wild_targets import find_wild, warn_of_wild

WILD_IN_SERIES = 4.0  # in a panel, a wild target is also this many times the usual size of its own series


def without_wild_targets(data: TrainingData, row_names: pd.Index) -> TrainingData:
    """Leave out the rows with wild targets, and warn."""
    target, training = data.table.target, ~data.is_validation
    wild = find_wild(data.targets, target.bounds)
    if target.exposure is not None:  # a large exposure explains a large target
        wild &= find_wild(data.targets / data.table.exposure_of(data.cells))
    if wild.any() and (series := data.series()) is not None:  # and so does a large series
        wild &= (
            np.abs(data.targets)
            > WILD_IN_SERIES * pd.Series(np.abs(data.targets)).groupby(series).transform("median").to_numpy()
        )
    if data.censoring:  # such a target is a limit, and no slip
        wild &= data.censoring.sides == 0
    if not wild.any() or (training & ~wild).sum() < 2:
        return data
    kept = ~wild
    refitted = fit_target(target.name, data.targets[training & kept])
    target = target.model_copy(update=refitted.model_dump(include={"center", "scale", "low", "high"}))
    warn_of_wild(target, data.targets[wild], row_names[wild])
    return replace(data.take(kept), table=data.table.model_copy(update={"target": target}))


def with_copies_found(data: TrainingData) -> TrainingData:
    """Merge rows that are exact copies, adding up their weights, and mark those that only share a key.

    A validation row that copies a training row would flatter the model, so it is left out.
    """
    if (copies := find_copies(data.cells, data.table.is_category(), data.targets)) is None:
        return data
    # A value that lasts from one day to the next is no copy, and nor is a limit that two rows reached.
    at_limits = data.censoring and (data.censoring.sides != 0) * np.arange(1, len(copies) + 1)
    for apart in (data.groups, data.times, data.series(), at_limits):
        copies = copies if apart is None else pairs_of(copies, pd.factorize(apart)[0])
    exact = copies
    for cells in data.cells.T:
        exact = pairs_of(exact, pd.factorize(cells, use_na_sentinel=False)[0])
    is_leaked = data.is_validation & np.isin(copies, copies[~data.is_validation])
    weights = gathered_weights(pairs_of(exact, is_leaked), data.weights) * ~is_leaked
    if np.count_nonzero(weights[~data.is_validation]) < 2:
        return data
    merged = replace(data, copies=copies, n_copies=int(len(copies) - copies.max() - 1)).take(weights > 0, weights)
    return replace(merged, copies=None) if copies.max() == exact.max() else merged


def with_target_kind(data: TrainingData, kind: str, like: Table | None) -> TrainingData:
    """The labels of a table that starts from a related one take the same power as that one's."""
    table, training = data.table, ~data.is_validation
    exposure = None if table.target.exposure is None else np.asarray(table.exposure_of(data.cells))[training]
    power = like.target.label_map().power if like else None
    target = describe_target(table.target, data.targets[training], data.targets[~training], kind, exposure, power)
    target = target.model_copy(update={"masses": masses_of(target, data.targets[training])})
    return replace(data, table=table.model_copy(update={"target": target}))


def without_idle_columns(data: TrainingData, named: Collection[str]) -> TrainingData:
    """Leave out the columns of a wide table that show no relation to the target, but for those that the user named."""
    table, training = data.table, ~data.is_validation & (data.independent_weights() > 0)
    cells = data.cells if training.all() else data.cells[training]
    labels = table.target.label_map().labels(data.targets[training], table.exposure_of(cells))
    keep = screen(cells, table.is_category(), labels)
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


def with_profiles(data: TrainingData) -> TrainingData:
    """Store what each column looked like in the training rows. Any exposure is in range, since it only scales."""
    table, training = data.table, ~data.is_validation
    profiles = {
        column.name: fit_profile(values[training], column.kind, data.weights[training])
        for column, values in zip(table.columns, data.cells.T, strict=True)
    }
    if (exposure := table.target.exposure) is not None:
        profiles[exposure] = profiles[exposure].model_copy(update={"limits": None})
    return replace(data, table=table.model_copy(update={"profiles": profiles}))
