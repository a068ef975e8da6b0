"""Forecasting each period of training from an earlier origin, so that the network learns from honest errors."""

from collections.abc import Sequence

import numpy as np

from lprm.forecasting.panels.seasons import has_come_round
from lprm.forecasting.panels.smoothing import fit_states, take_in
from lprm.tables.panel import Forecasts

FIRST_SHARE = 0.25  # of the periods, which only start the first forecasts
N_FITS = 6  # of the states. Between them they are updated, as `recalibrate` does it.


def n_starting_periods(n_periods: int, cycles: Sequence[int]) -> int:
    """They hold each cycle that the later periods go through at least half of."""
    lengths = [length for length in cycles if n_periods >= 1.6 * length + 3]
    enough = (n for n in range(1, n_periods) if all(has_come_round(length, n) for length in lengths))
    return max(next(enough), round(FIRST_SHARE * n_periods))


def backtests_of(logs: np.ndarray, cycles: Sequence[int], reach: int) -> np.ndarray:
    """`Panel.backtests` for `logs`, (series, periods).

    Each series is forecast `reach` periods ahead, again and again. The series take turns, so that every period has
    rows of all horizons, and no horizon stands for a few dates.
    """
    n_series, n_periods = logs.shape
    start = n_starting_periods(n_periods, cycles)
    backtests = np.zeros((n_series, n_periods - start, len(Forecasts._fields)))
    refits = set(np.linspace(start, n_periods, N_FITS, endpoint=False).astype(int))
    turns = np.random.default_rng(0).permutation(n_series) % reach
    for n_known in range(start, n_periods):
        origin, latest = n_known - n_periods, logs[:, n_known - 1]
        if n_known in refits:
            states = fit_states(logs[:, :n_known], origin, cycles, reach)
        else:
            take_in(states, seen := np.flatnonzero(~np.isnan(latest)), origin, latest[seen], reach)
        is_due = ((n_known - start) % reach == turns) | (backtests[:, n_known - start, 0] == 0)
        due, ahead = np.flatnonzero(is_due & ~np.isnan(states.level))[:, None], np.arange(min(reach, -origin))
        forecasts = states.forecast(*np.broadcast_arrays(due, origin + 1.0 + ahead))
        backtests[due, n_known - start + ahead] = np.stack(forecasts, axis=2)
    return backtests
