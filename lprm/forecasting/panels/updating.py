"""Bringing the series of a fitted panel up to date, and adding new ones."""

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, warn
from lprm.forecasting.panels import grid
from lprm.forecasting.panels.preparation import rates_of
from lprm.forecasting.panels.smoothing import take_in
from lprm.tables.cells.text import find_column
from lprm.tables.panel import States
from lprm.tables.schema import Table
from lprm.tables.series import check_count, series_labels

NEWCOMER_GAIN, NEWCOMER_SCALE = 0.3, 1.5  # a new series' least level gain, and its errors over those of a usual one


def with_rows_taken_in(table: Table, frame: pd.DataFrame, cells: np.ndarray, targets: np.ndarray) -> Table:
    """Each of these rows has a target. Only those after their series' latest period count."""
    panel, index = table.panel, table.series_index()
    assert panel and table.timeline and index is not None
    if np.isnan(times := cells[:, table.time_index()]).any():
        raise LprmError(f'To bring the series up to date, every row needs a time in "{table.timeline.column}".')
    labels, series = series_labels(frame[find_column(frame, panel.column)]), cells[:, index].copy()
    rates, column, is_new = rates_of(table, cells, targets), table.columns[index], np.isnan(series)
    if n_past := int(panel.is_past(series, times).sum()):
        warn(
            f"Left out, because their series has reached that period already: {counted(n_past, 'row')}. "
            "To revise the history, fit again."
        )
    new_names, codes = np.unique(labels[is_new], return_inverse=True)
    series[is_new] = len(column.categories) + codes
    column = column.model_copy(update={"categories": [*column.categories, *new_names.tolist()]})
    check_count(column)

    usual_size = abs(panel.newcomer.rate_and_error()[0]) or 1.0
    offsets, least_errors = panel.offsets, panel.least_errors
    for _, own in pd.Series(rates[is_new]).groupby(codes):
        offsets = np.append(offsets, grid.offsets_of(history := own.to_numpy()[None], usual_size, panel.is_signed))
        least_errors = np.append(least_errors, grid.least_errors_of(history, offsets[-1:], panel.is_signed))
    states = _with_new_series(panel.states, len(new_names))
    effect = panel.effect({own.name: values for own, values in zip(table.columns, cells.T, strict=True)})
    special_shares = np.append(panel.special_shares, np.zeros(len(new_names)))
    effect = effect + special_shares[series.astype(int)] * table.special_effects(cells)
    rows = pd.DataFrame({"rate": rates, "effect": effect, "period": panel.periods(times), "series": series.astype(int)})
    for period, own in rows.groupby(["period", "series"], as_index=False).mean().groupby("period"):
        codes = own.series.to_numpy()
        logs = grid.logs_of(own.rate.to_numpy(), offsets[codes]) - own.effect.to_numpy()
        take_in(states, codes, int(period), logs, panel.reach)
    columns = [column if place == index else own for place, own in enumerate(table.columns)]
    changes = {"states": states, "offsets": offsets, "least_errors": least_errors, "special_shares": special_shares}
    return table.model_copy(update={"columns": columns, "panel": panel.model_copy(update=changes)})


def _with_new_series(states: States, count: int) -> States:
    """A copy. The new series have the panel's usual season and settings, and as yet no level."""

    def extended(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.repeat(np.median(values, axis=0, keepdims=True), count, axis=0)])

    arrays = {name: extended(values) for name, values in states if name != "seasons"}
    states, new = States(**arrays, seasons=list(map(extended, states.seasons))), slice(len(states.level), None)
    states.level[new] = np.nan
    states.scale[new] *= NEWCOMER_SCALE
    states.level_gain[new] = states.level_gain[new].clip(min=NEWCOMER_GAIN)
    return states
