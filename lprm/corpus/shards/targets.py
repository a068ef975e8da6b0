"""The target of a table that is sharded: its wild values, its kind and its exposure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm.corpus.sources.config import Source
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.matrix import check_exposure_column, parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column
from lprm.tables.schema import Table, Target
from lprm.tables.target_kinds import describe_target
from lprm.tables.targets import check_within, fit_target
from lprm.tables.wild_targets import MOST_VALUES, find_wild


class Sample(NamedTuple):
    """Some training rows of a table."""

    features: pd.DataFrame
    targets: np.ndarray
    extremes: np.ndarray  # of all training and validation targets: see `extremes_of`
    plain: Target  # without a kind
    locale: Locale


def extremes_of(targets: np.ndarray) -> np.ndarray:
    """All that rows outside a sample can say about a target: its outermost values, and whether it has fractions.

    There are enough of each that one is left when the wild ones are taken out.
    """
    distinct, n = np.unique(targets), MOST_VALUES + 1
    return np.unique(np.concatenate([distinct[:n], distinct[-n:], distinct[distinct % 1 != 0][:n]]))


def with_target(table: Table, source: Source, sample: Sample) -> tuple[Table, np.ndarray]:
    """The table with its target described as the source asks, and the wild values of that target."""
    targets, exposure = sample.targets, None
    chosen: dict[str, object] = {"bounds": source.bounds}
    if source.exposure_column is not None:
        chosen["exposure"] = str(find_column(sample.features, source.exposure_column, source.name))
        table = table.model_copy(update={"target": sample.plain.model_copy(update=chosen)})
        check_exposure_column(table.target.exposure, table.columns)
        exposure = np.asarray(table.exposure_of(parse_cells(sample.features, table, ParseReport(), sample.locale)))

    seen = np.concatenate([targets, np.setdiff1d(sample.extremes, targets)])
    check_within(seen, source.bounds)
    wild = np.unique(seen[find_wild(seen, source.bounds)])
    if exposure is not None:  # a large exposure explains a large target
        wild = np.intersect1d(wild, targets[find_wild(targets / exposure)])
    if not (kept := ~np.isin(targets, wild)).any():
        kept, wild = ~kept, wild[:0]

    plain = fit_target(sample.plain.name, targets[kept], sample.plain.unit, sample.plain.decimal)
    others, exposure = np.setdiff1d(sample.extremes, wild), None if exposure is None else exposure[kept]
    target = describe_target(plain.model_copy(update=chosen), targets[kept], others, source.target_kind, exposure)
    return table.model_copy(update={"target": target}), wild
