"""What a fit with a series column does to its table before any training."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from lprm.distributions.grid import KNOTS
from lprm.errors import LprmError
from lprm.forecasting.panels import grid
from lprm.forecasting.panels.backtests import backtests_of, n_starting_periods
from lprm.forecasting.panels.effects import fit_effects
from lprm.forecasting.panels.shocks import unknown_shock_variance
from lprm.forecasting.panels.smoothing import LEAST_SCALE, fit_states
from lprm.forecasting.preparation import with_time_described
from lprm.forecasting.special_days import find_special_days, has_enough_days, shares_of, spikes_of
from lprm.tables.panel import VARIABLES, Newcomer, Panel
from lprm.tables.schema import N_QUANTILES, Table
from lprm.tables.target_kinds import fit_labels
from lprm.tables.training_data import TrainingData

FEWEST_PERIODS = 4
MOST_CELLS = 20_000_000  # series times periods
MOST_NEWCOMER_MARGIN = 0.5  # in logs


def with_panel(data: TrainingData) -> TrainingData:
    """Give the table its panel. The earliest rows only start the forecasts, and the network learns from the others."""
    names = [column.name for column in data.table.columns]
    if data.time_column not in names or data.table.columns[names.index(data.time_column)].kind not in (
        "number",
        "date",
    ):
        raise LprmError(
            f'With series_column, "{data.time_column}" must be read as numbers or dates. Leave out its kind.'
        )
    table, cells = _with_plain_labels(with_time_described(data), data), data.cells
    time, of_series = names.index(data.time_column), names.index(str(data.series_column))
    times, series, is_date = cells[:, time], cells[:, of_series].astype(int), table.columns[time].kind == "date"
    step = grid.step_of(times, series, is_date)
    periods = np.floor((times - times.max()) / step + 0.5)
    shape = len(table.columns[of_series].categories), int(1 - periods.min())
    _check_size(data, shape, len(np.unique(periods)))

    places = series, (periods - periods.min()).astype(int)
    rates = grid.means_by_period(*places, rates_of(table, cells, data.targets), shape)
    usual_size, is_signed = float(np.nanmean(np.abs(rates))) or 1.0, grid.is_signed(rates)
    offsets = grid.offsets_of(rates, usual_size, is_signed)
    logs = grid.logs_of(rates, offsets[:, None])
    cycles = grid.cycles_of(logs, step, is_date)
    reach = grid.reach_of(cycles, shape[1])
    others = np.where(np.isin(np.arange(len(names)), [time, of_series]), np.nan, cells)
    effects = fit_effects(table, others, places, logs, grid.lags_of(cycles, shape[1]))
    for name, effect in effects.items():
        logs -= grid.means_by_period(*places, effect.at(cells[:, names.index(name)]), shape)

    special_shares = np.zeros(shape[0])
    if is_date and has_enough_days(times):
        spikes = spikes_of(grid.means_by_period(0 * series, places[1], times, (1, shape[1]))[0], logs)
        table = table.model_copy(update={"special_days": find_special_days(spikes)})
        special_shares = shares_of(table.special_days, spikes)
        logs -= grid.means_by_period(*places, special_shares[series] * table.special_effects(cells), shape)

    panel = Panel(
        column=names[of_series],
        step=step,
        anchor=float(times.max()),
        reach=reach,
        is_signed=is_signed,
        offsets=offsets,
        least_errors=grid.least_errors_of(rates, offsets, is_signed),
        states=fit_states(logs, 0, cycles, reach),
        effects=effects,
        special_shares=special_shares,
        newcomer=_newcomer(rates[:, -reach:], usual_size),
        quantiles={},
        backtests=(backtests := backtests_of(logs, cycles, reach)),
    )
    after_start = places[1] - n_starting_periods(shape[1], cycles)
    is_learned = (after_start >= 0) & (backtests[series, after_start.clip(min=0), 0] > 0)
    if len(np.unique(periods[is_learned])) < 2:
        raise LprmError(
            f'Hardly any series of "{data.series_column}" has rows at several times, so there is no history to '
            "forecast from. Leave out series_column (--series-column)."
        )
    data, table = data.take(is_learned), table.model_copy(update={"panel": panel})
    variables = np.quantile(table.series_variables(data.cells), np.linspace(0, 1, N_QUANTILES), axis=1).T
    panel = panel.model_copy(update={"quantiles": dict(zip(VARIABLES, variables.tolist(), strict=True))})
    assert table.timeline
    labels = table.target.label_map().labels(data.targets, table.exposure_of(data.cells))
    variance = unknown_shock_variance(table.detrended(labels, data.cells), periods[is_learned])
    timeline = table.timeline.model_copy(update={"level_variance": (variance, 0.0, 0.0)})
    return replace(data, table=table.model_copy(update={"panel": panel, "timeline": timeline}))


def rates_of(table: Table, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    label_map = table.target.label_map()
    return np.asarray(label_map.sign * targets / label_map.divisor(table.exposure_of(cells)))


def _with_plain_labels(table: Table, data: TrainingData) -> Table:
    """Without a power or a table-wide chance of 0, which would not suit series of all sizes."""
    target = table.target.model_copy(update={"masses": []})
    if target.labels and target.kind:
        exposure = None if target.exposure is None else np.asarray(table.exposure_of(data.cells))
        labels = fit_labels(target.sign * data.targets, target.kind, exposure, power=1.0)
        target = target.model_copy(update={"labels": labels.model_copy(update={"zero": 0.0})})
    return table.model_copy(update={"target": target})


def _check_size(data: TrainingData, shape: tuple[int, int], n_seen: int) -> None:
    if n_seen < FEWEST_PERIODS:
        raise LprmError(
            f'Forecasting each series takes at least {FEWEST_PERIODS} periods, and "{data.time_column}" has '
            f"{n_seen}. Leave out series_column (--series-column)."
        )
    if shape[0] * shape[1] > MOST_CELLS:
        raise LprmError(
            f'The table spans {shape[1]:,} periods of "{data.time_column}" for {shape[0]:,} series, and the limit of '
            f"their product is {MOST_CELLS:,}. Leave out the earliest rows, or add up each week or month."
        )


def _newcomer(recent: np.ndarray, usual_size: float) -> Newcomer:
    rates = recent[~np.isnan(recent)]
    [offset] = grid.offsets_of(rates[None], usual_size, grid.is_signed(rates[None]))
    shares = np.linspace(0, 1, N_QUANTILES)
    logs = np.quantile(grid.logs_of(rates, offset), shares)
    # A new series may lie beyond them all, the more likely and the further the fewer they are.
    beyond, margin = max(0.25 / (len(recent) + 1), 0.005), min(np.ptp(logs) / (len(recent) + 1), MOST_NEWCOMER_MARGIN)
    z = np.concatenate([KNOTS[:1], ndtri(beyond + (1 - 2 * beyond) * shares), KNOTS[-1:]])
    logs = np.concatenate([logs[:1] - margin, logs, logs[-1:] + margin])
    return Newcomer(offset=offset, z=z, logs=logs + LEAST_SCALE * z)
