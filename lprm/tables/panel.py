"""What a model stores of a table of many series, and the forecast of each row that follows from it.

A series is modelled in *logs*: log(rate + offset), where the rate is the target for each unit of any exposure. The
offset is small for a positive series, and near its usual size for one with many zeros. In a *signed* panel it is so
large that the logs are all but linear. Time is counted in whole periods, and 0 is the last one of training.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from lprm.distributions.arrays import Array, interpolate, take

MOST_HORIZON = 1e5  # periods. It keeps a forecast finite for any time.
MOST_CHANGE, MOST_SPREAD = 5.0, 3.0  # in logs: of a trend over any horizon, and of the forecast's error
VARIABLES = ("horizon", "noise", "season", "trend", "residual")  # what the network sees in place of the series' name

Floats = Annotated[np.ndarray, PlainValidator(lambda x: np.asarray(x, float)), PlainSerializer(np.ndarray.tolist)]


class _Arrays(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.model_dump() == other.model_dump()


class Places(NamedTuple):
    """Where rows lie in a panel. Each array is (rows,)."""

    series: Array  # the code, or NaN for a new series
    period: Array
    horizon: Array  # periods from the forecast's origin


class Forecasts(NamedTuple):
    """Of rows, in logs, before the effects of the other columns."""

    horizon: Array  # 0 in a backtest where the series had not begun
    center: Array
    spread: Array  # the mean absolute error
    season: Array  # the part of `center` that is due to the season
    trend: Array  # and to the slope
    residual: Array  # by how much the latest value lay above the level


def damped(damping: Array, horizon: Array) -> Array:
    """How many times its slope a series has moved after so many periods."""
    return damping * (1 - damping**horizon) / (1 - damping)


class States(_Arrays):
    """Each series as it stood after its latest value. Each array is (series,), and describes the logs."""

    origin: Floats  # the period of that value
    level: Floats
    slope: Floats  # for each period
    residual: Floats
    seasons: list[Floats]  # (series, length) for each cycle. A period's phase is the period modulo that length.
    scale: Floats  # the mean absolute error, one period ahead
    growth: Floats  # the power of the horizon that the error grows with
    level_gain: Floats  # the share of an error by which the level moves
    slope_gain: Floats  # and the slope
    damping: Floats  # the share of the slope that lasts another period

    def season(self, series: Array, period: Array) -> Array:
        total = 0 * period
        for profiles in self.seasons:
            length = profiles.shape[1]
            total = total + take(profiles.ravel(), series * length + period % length)
        return total

    def forecast(self, series: Array, period: Array) -> Forecasts:
        """No history is kept, so a period before the origin is forecast backward from it."""
        ahead = period - take(self.origin, series)
        horizon, season = np.abs(ahead).clip(1, MOST_HORIZON), self.season(series, period)
        trend = take(self.slope, series) * damped(take(self.damping, series), horizon)
        trend = (np.sign(ahead) * trend).clip(-MOST_CHANGE, MOST_CHANGE)
        spread = (take(self.scale, series) * horizon ** take(self.growth, series)).clip(max=MOST_SPREAD)
        center = take(self.level, series) + trend + season
        return Forecasts(horizon, center, spread, season, trend, take(self.residual, series))


class Effect(_Arrays):
    """What a column adds to the logs of every series. It is linear between these cells.

    Its mean over the training rows is 0, which is what a missing cell gets.
    """

    cells: Floats
    logs: Floats
    spread: float = 0.0  # its mean size in the training rows

    def at(self, cells: Array) -> Array:
        return np.nan_to_num(np.interp(cells, self.cells, self.logs))


class Newcomer(_Arrays):
    """Quantiles of the recent values of all series together. They answer for a new series."""

    offset: float
    z: Floats  # their levels are Phi(z)
    logs: Floats  # they rise strictly

    def rates_at(self, z: Array) -> Array:
        """For z of (rows or 1, levels)."""
        return np.exp(interpolate(z, self.z[None], self.logs[None])) - self.offset

    def rate_and_error(self) -> tuple[float, float]:
        """The median, and half the interquartile range."""
        low, median, high = self.rates_at(np.array([[-0.67, 0.0, 0.67]]))[0].tolist()
        return median, (high - low) / 2


class Panel(_Arrays):
    column: str  # that names each row's series. Its categories are in the order of the arrays here.
    step: float  # the length of a period, in the time column's numbers or in seconds
    anchor: float  # the time of period 0
    reach: int  # the longest horizon that the network was trained on
    is_signed: bool  # whether many series go below 0
    offsets: Floats  # (series,)
    least_errors: Floats  # (series,), as rates
    states: States
    effects: dict[str, Effect]  # by column
    special_shares: Floats  # (series,), each one's share of the effects of the table's special days
    newcomer: Newcomer
    quantiles: dict[str, list[float]]  # of each of `VARIABLES`, in the training rows
    # (series, periods up to 0, the fields of `Forecasts`): each training period as it was forecast from an earlier
    # origin. They all but tell the training targets, so they are there only during the fit, and are never saved.
    backtests: Floats | None = Field(None, exclude=True)

    def periods(self, times: Array) -> Array:
        """A row without a time is taken for the first period after training."""
        periods = np.floor((times - self.anchor) / self.step + 0.5)
        return np.nan_to_num(periods, nan=1.0).clip(-1e12, 1e12)

    def forecast(self, series: Array, periods: Array) -> Forecasts:
        """`series` holds no NaN."""
        forecasts = self.states.forecast(series, periods)
        if self.backtests is None:
            return forecasts
        n_series, n_periods, _ = self.backtests.shape
        rows = np.flatnonzero((series < n_series) & (-n_periods < periods) & (periods <= 0))
        earlier = self.backtests[series[rows].astype(int), periods[rows].astype(int) - 1]
        is_made = earlier[:, 0] > 0
        for field, values in zip(forecasts, earlier[is_made].T, strict=True):
            field[rows[is_made]] = values
        return forecasts

    def is_past(self, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each row is of a known series, and not later than its latest period."""
        return np.asarray(~np.isnan(series) & (self.periods(times) <= take(self.states.origin, np.nan_to_num(series))))

    def effect(self, cells: dict[str, Array]) -> Array:
        """Of the other columns, given their cells by name."""
        return sum(own.at(cells[name]) for name, own in self.effects.items())

    def unknown_effect(self, cells: dict[str, Array]) -> Array:
        """The error that missing cells add, in logs."""
        return np.sqrt(sum(np.where(np.isnan(cells[name]), own.spread**2, 0.0) for name, own in self.effects.items()))

    def rate_and_error(self, series: Array, forecasts: Forecasts, effect: Array) -> tuple[Array, Array]:
        """The forecast, and its mean absolute error, as rates."""
        height = np.exp(forecasts.center + effect)
        error = np.maximum(height * forecasts.spread, take(self.least_errors, series))
        return height - take(self.offsets, series), error

    def variables(self, series: Array, forecasts: Forecasts) -> list[Array]:
        """The values of `VARIABLES`. The noise is relative to the forecast, so that it tells how near 0 lies."""
        rate, error = self.rate_and_error(series, forecasts, 0.0)
        parts = (forecasts.season, forecasts.trend, forecasts.residual)
        noise = np.log(error / (np.abs(rate) + error))
        return [forecasts.horizon.clip(max=self.reach), noise, *(part / forecasts.spread for part in parts)]
