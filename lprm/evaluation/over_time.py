"""The report page's view of a model's scores over time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lprm.distributions.distribution import Distribution
from lprm.evaluation import groups, plots
from lprm.evaluation.drift import Drift, Histograms
from lprm.evaluation.outcomes import by_group, date_index, outcomes_of
from lprm.tables.schema import Table

MOST_TICKS = 12


class OverTime(NamedTuple):
    column: str
    periods: list[Any]  # the rows of `by_group`, as named tuples
    coverage: str  # the pictures, as URIs
    bias: str
    drifted: list[Drift]


def over_time(
    table: Table, cells: np.ndarray, answers: Distribution, targets: np.ndarray, sides: np.ndarray
) -> OverTime | None:
    """None, unless the rows span several periods."""
    if (index := date_index(table)) is None:
        return None
    column, histograms = table.columns[index], Histograms(table)
    grouped = groups.groups_of_dates if column.kind == "date" else groups.groups_of_numbers
    periods = by_group(outcomes_of(table, cells, answers, targets, sides), grouped(cells[:, index]))
    dated = periods[periods.index != groups.MISSING]
    if len(dated) < 2:
        return None
    histograms.add(cells)
    coverage = _lines(dated, {"coverage80": ("80% range", 80), "coverage95": ("95% range", 95)}, "Coverage, %")
    bias = _lines(dated, {"bias": ("median less target", 0), "crps": ("CRPS", None)}, "In the target's units")
    return OverTime(column.name, list(periods.itertuples()), coverage, bias, histograms.drifted())


def _lines(periods: pd.DataFrame, series: dict[str, tuple[str, int | None]], title: str) -> str:
    """`series` gives each column's label, and the value that it should have."""
    axes, places = plots.new_axes(4.9, 3.2), np.arange(len(periods))
    for (name, (label, goal)), colour in zip(series.items(), (plots.BLUE, plots.ORANGE), strict=True):
        axes.plot(places, periods[name], ".-", color=colour, label=label)
        if goal is not None:
            axes.axhline(goal, color=colour, linestyle="--", linewidth=0.8)
    ticks = places[:: -(-len(places) // MOST_TICKS)]
    axes.set_xticks(ticks, [name[: plots.LABEL_LENGTH] for name in periods.index[ticks]], rotation=40, ha="right")
    axes.set_ylabel(title)
    axes.tick_params(labelsize=8)
    axes.legend(frameon=False, fontsize=8, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return plots.as_uri(axes)
