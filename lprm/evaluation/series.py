"""A panel's scores by horizon and by series, and the fans of a few series."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.evaluation import groups, plots
from lprm.evaluation.outcomes import by_group
from lprm.evaluation.samples import Sample
from lprm.tables.schema import Table

NEW = "(New)"  # no label has a capital letter
FAN_LEVELS = (0.025, 0.1, 0.5, 0.9, 0.975)


class Fan(NamedTuple):
    series: str
    picture: str  # as a URI


def by_horizon(outcomes: pd.DataFrame) -> pd.DataFrame:
    """`by_group`, for the number of periods since each row's series was last known."""
    return by_group(outcomes, groups.groups_of_numbers(outcomes.periods_ahead.to_numpy()))


def by_series(outcomes: pd.DataFrame, table: Table) -> pd.DataFrame:
    """`by_group`, for each series. Those that the model does not know are one group."""
    names = _names(table)
    codes = np.nan_to_num(outcomes.series.to_numpy(), nan=len(names)).astype(int)
    return by_group(outcomes, pd.Categorical.from_codes(codes, [*names, NEW]))


def fans(predictor: Predictor, sample: Sample | None) -> list[Fan]:
    """For each series that has several rows in the sample."""
    if sample is None:
        return []
    table, found = sample.table, []
    index = table.time_index()
    assert index is not None
    codes, times = sample.cells[:, table.series_index()], sample.cells[:, index]
    for code in np.unique(codes):
        rows = np.flatnonzero((codes == code) & np.isfinite(times))
        if len(rows := rows[times[rows].argsort()]) > 1:
            quantiles = predictor.predict(sample.cells[rows]).quantiles(FAN_LEVELS)
            picture = plots.fan(table.columns[index], times[rows], quantiles, sample.targets[rows])
            found.append(Fan(_names(table)[int(code)], plots.as_uri(picture)))
    return found


def _names(table: Table) -> list[str]:
    return table.columns[table.series_index() or 0].categories
