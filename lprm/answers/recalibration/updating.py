"""Updating a table's `Recalibration` from recent rows.

`recent_rows.py` finds the correction that fits the rows at hand, and the next period will differ again. So the margin
follows adaptive conformal inference (Gibbs and Candès, 2021): it grows after a period whose intervals missed too often,
and shrinks after one with too few.
"""

import math

import numpy as np
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.answers.recalibration.recent_rows import LIMIT, RecentRows
from lprm.errors import LprmError, warn, without_target
from lprm.tables.schema import Recalibration, Table
from lprm.tables.stand_ins import coarse_times
from lprm.tables.wild_targets import WildRows

MOST_ROWS = 2_000  # that are used, evenly through time
HALF_LIFE = 0.3  # a row's weight halves with each such share of the rows that is more recent
TIME_PRECISION = 1e-4  # of the span of training, to which the latest time is stored
MARGIN_RATE = 2.0  # the margin's step for each unit of excess
MOST_STEP = 0.6
SURPRISE = 0.1  # the most of a period's excess that counts, unless the period before missed too often as well


def with_targets(
    table: Table, frame: pd.DataFrame, cells: np.ndarray, targets: np.ndarray, sides: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The rows that have a target. The others get a warning, and so do wild targets, which stay."""
    labelled = ~np.isnan(targets)
    if not labelled.any():
        raise LprmError("There is no row with a target to recalibrate on.")
    if not labelled.all():
        warn(without_target(int((~labelled).sum())))
    wild = WildRows()
    wild.add(table, cells, targets, frame.index)
    wild.warn("the recalibration")
    return frame[labelled], cells[labelled], targets[labelled], sides[labelled]


def recalibrated(predictor: Predictor, cells: np.ndarray, targets: np.ndarray, sides: np.ndarray) -> Table:
    """The predictor's table, with a recalibration that has taken in these rows. `sides` are their censoring."""
    table = predictor.table
    index, times = _time_index(table, cells), times_of(table, cells)
    # The order of the rows means nothing. Those of one time, or all if they have none, are shuffled and count alike.
    order = np.lexsort([*cells.T, targets])[np.random.default_rng(0).permutation(len(targets))]
    ages = np.zeros(len(order))
    if times is not None:
        order = order[np.argsort(np.nan_to_num(times[order], nan=-np.inf), kind="stable")]
        ages = 1 - _ranks(times[order]) / len(order)
    kept = np.unique(np.linspace(0, len(order) - 1, MOST_ROWS).astype(int))
    if len(kept) < len(order):  # one row at random from each stretch, so that the sample follows no season
        kept[:-1] += np.random.default_rng(0).integers(np.diff(kept))
    cells, targets, sides = cells[order[kept]], targets[order[kept]], sides[order[kept]]

    old = table.recalibration or Recalibration(by_levels=table.target.labels is not None)
    rows = RecentRows(predictor, cells, targets, sides, 0.5 ** (ages[kept] / HALF_LIFE))
    new = old if table.panel else rows.updated(old)  # a panel's series are each updated by themselves
    new = _with_margin(new, rows.excess_misses(old, times_of(table, cells)), table.timeline is not None)
    new = new.model_copy(update={"n_rows": float(rows.n_effective + old.n_rows / 2)})
    if index is not None and times is not None:
        span = np.ptp(table.columns[index].quantiles["value"]) or 1.0
        latest = float(coarse_times(np.nanmax(times), span * TIME_PRECISION))
        new = new.model_copy(update={"known_until": max(latest, old.known_until or -math.inf)})
    return table.model_copy(update={"recalibration": new})


def times_of(table: Table, cells: np.ndarray) -> np.ndarray | None:
    return None if (index := _time_index(table, cells)) is None else cells[:, index]


def _time_index(table: Table, cells: np.ndarray) -> int | None:
    """What tells which rows are recent: the time column or, failing that, a date that has mostly passed training's."""
    for index, (column, values) in enumerate(zip(table.columns, cells.T, strict=True)):
        is_later = column.kind == "date" and np.mean(values > np.mean(column.quantiles["value"][-2:])) > 0.5
        if (index == table.time_index() if table.timeline else is_later) and not np.isnan(values).all():
            return index
    return None


def _ranks(ordered: np.ndarray) -> np.ndarray:
    """Rows of one time share a rank."""
    ordered = np.nan_to_num(ordered, nan=-np.inf)
    return np.searchsorted(ordered, ordered)


def _with_margin(recalibration: Recalibration, excess: float | None, has_timeline: bool) -> Recalibration:
    """One step of adaptive conformal inference. A first call takes none, so one correction gives plain intervals.

    A forecast makes up for every miss, a limited step at a time, so that its coverage is right in the long run. For
    any other model, a break that the correction has just mended is no reason to widen: it counts only in part.
    """
    if excess is None:
        return recalibration
    last, owed = recalibration.last_excess, recalibration.owed_margin
    if has_timeline:
        owed += MARGIN_RATE * excess
    elif last is not None:
        owed += MARGIN_RATE / 2 * min(excess, max(SURPRISE, last))
    step = 0.0 if last is None else float(np.clip(owed, -MOST_STEP, MOST_STEP))
    margin = float(np.clip(recalibration.margin + step, -LIMIT, LIMIT))
    return recalibration.model_copy(update={"margin": margin, "owed_margin": owed - step, "last_excess": excess})
