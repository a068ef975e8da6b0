"""Finding how a target's level moves with time, and how that movement carries on after the last row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lprm.forecasting.level_forecast import HORIZON, Outlook, Series, outlook_of
from lprm.forecasting.levels import Variances
from lprm.forecasting.terms import additive_terms
from lprm.tables.schema import Table
from lprm.tables.stand_ins import coarse_times
from lprm.tables.timeline import Timeline, Trend

FEWEST_ROWS, FEWEST_TIMES = 12, 4  # with fewer, no trend is looked for
MOST_ROWS, MOST_CELLS, MOST_KNOTS = 20_000, 1_000_000, 100
LEAST_SIZE = 0.1  # of the unit, as a share of its mean
AHEAD = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0])  # the knots after the last row, in spans
SHARPNESS = 8  # the odds of compound growth against a straight line are the ratio of their errors to this power
MOST_LOG_GROWTH = 5.0  # in a span
_OUTLIER = 3.0  # a residual of more standard deviations than this counts less


class _Forecast(NamedTuple):
    changes: np.ndarray  # of the level, from the last row to each of `AHEAD`
    variance: np.ndarray  # as `Outlook.variance`


def fit_timeline(table: Table, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Timeline:
    """The table's timeline, with any trend that its training rows show."""
    steady, times = table.timeline, cells[:, table.time_index()]
    assert steady
    first, last = float(times.min()), float(times.max())
    spacing = (last - first) / (len(np.unique(times)) - 1)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isin(targets, table.target.apart)))
    rows = rows[: min(MOST_ROWS, MOST_CELLS // cells.shape[1])]
    cells, times, label_map = cells[rows], (times[rows] - first) / (last - first), table.target.label_map()
    labels = label_map.labels(targets[rows], table.exposure_of(cells))
    distinct = np.unique([0.0, *times, 1.0])
    if len(rows) < FEWEST_ROWS or len(distinct) < FEWEST_TIMES or np.ptp(labels) == 0:
        return steady

    knots = np.append(np.quantile(distinct, np.linspace(0, 1, min(MOST_KNOTS, len(distinct)))), 1 + HORIZON)
    weights = weights[rows] / weights[rows].mean()
    series = Series(times, labels, weights, knots, np.ones(len(knots)))
    mean, terms = float(np.average(labels, weights=weights)), additive_terms(table, cells, times, labels)
    # The unit of a count or an amount is in proportion to its level, as measured from the label of 0.
    zero = (label_map.zero - label_map.center) / label_map.scale if table.target.labels else None
    adjusted, growth = _without_other_effects(series, terms, None if zero is None else 1 / (mean - zero))
    if (outlook := outlook_of(adjusted)) is None:
        return steady

    levels = outlook.levels + mean - np.average(series.at_rows(outlook.levels), weights=weights)
    least_level = None if zero is None else zero + LEAST_SIZE * (mean - zero)
    levels = levels if least_level is None else levels.clip(min=least_level)
    sizes = _sizes(levels, mean, growth)
    scale = max(float(np.std((labels - series.at_rows(levels)) / series.at_rows(sizes))), 1e-6)
    forecast = _forecast(series, terms, outlook._replace(levels=levels), origin=-label_map.center / label_map.scale)
    exact_knots = first + np.append(knots[:-1], 1 + AHEAD) * (last - first)
    stored_knots = np.unique([steady.first, *coarse_times(exact_knots, spacing)])
    trend = Trend(
        knots=stored_knots.tolist(),
        levels=np.interp(stored_knots, exact_knots, np.append(levels[:-1], levels[-2] + forecast.changes)).tolist(),
        slope=np.diff(forecast.changes)[-1] / np.diff(AHEAD)[-1] / (last - first),
        unit_intercept=scale * (1 - growth * mean),
        unit_gain=scale * growth,
        least_unit=scale * LEAST_SIZE,
        least_level=least_level,
    )
    polynomial = forecast.variance / (scale * sizes[-2]) ** 2
    return steady.model_copy(update={"trend": trend, "level_variance": tuple(polynomial.tolist())})


def _forecast(series: Series, terms: np.ndarray, plain: Outlook, origin: float) -> _Forecast:
    """A straight line, blended with compound growth or decay as far as the backtests favour that.

    Compound growth is a straight line in the log of the labels' heights above `origin`, where the target is 0.
    """
    straight, heights = _Forecast(plain.slope * AHEAD, plain.variance), plain.levels[:-1] - origin
    if min(heights.min(), series.labels.min() - origin) <= 1e-9:
        return straight
    logs = np.log(series.labels - origin)
    spread = max(float(logs.std()), 1e-12)
    adjusted, _ = _without_other_effects(replace(series, labels=(logs - logs.mean()) / spread), terms, growth=0.0)
    if (in_logs := outlook_of(adjusted)) is None:
        return straight

    log_growth = min(in_logs.slope * spread, MOST_LOG_GROWTH)
    compound = _Forecast(heights[-1] * np.expm1(log_growth * AHEAD), in_logs.variance * (spread * heights[-1]) ** 2)
    relative_errors = np.array([np.mean(plain.misses / heights[plain.missed_knots]), spread * in_logs.misses.mean()])
    share = expit(-SHARPNESS * np.diff(np.log(relative_errors + 1e-12))[0])
    return _Forecast(*(own + share * (other - own) for own, other in zip(straight, compound, strict=True)))


def _without_other_effects(series: Series, terms: np.ndarray, growth: float | None) -> tuple[Series, float]:
    """The series less the other columns' effects, and by what share its unit grows for each unit of level.

    A first pass finds the level, and that `growth` if it is not given. The second scales the effects and the noise by
    the unit, and discounts outliers.
    """
    adjusted, variances = _less_terms(series, terms)
    levels = adjusted.model().posterior(variances).mean
    level = series.at_rows(levels)
    growth = _growth(series.times, level, series.labels - level) if growth is None else growth
    sizes = _sizes(np.append(levels[:-1], levels[-2]), float(series.labels.mean()), growth)
    distances = np.abs(adjusted.labels - level) / series.at_rows(sizes)
    limit = _OUTLIER * np.sqrt(np.mean(distances**2)) + 1e-12
    precisions = series.precisions * (limit / distances.clip(min=limit)) ** 2 / series.at_rows(sizes) ** 2
    return _less_terms(replace(series, sizes=sizes, precisions=precisions), terms)[0], growth


def _less_terms(series: Series, terms: np.ndarray) -> tuple[Series, Variances]:
    scaled = terms * series.at_rows(series.sizes)[:, None]
    model = series.model(scaled)
    variances, _ = model.fit(["noise", "walk", "line", "bend"])
    return replace(series, labels=series.labels - scaled @ model.coefficients(variances)), variances


def _growth(times: np.ndarray, level: np.ndarray, residuals: np.ndarray) -> float:
    """By what share the residuals grow for each unit of level, or 0 unless blocks of time show that clearly."""
    blocks = np.array_split(np.argsort(times), min(12, len(times) // 8 or 1))
    levels, spreads = np.array([(level[rows].mean(), np.abs(residuals[rows]).mean()) for rows in blocks]).T
    if len(blocks) < 5 or np.ptp(levels) < 1e-6 or spreads.min() < 1e-6:
        return 0.0
    (gain, _), covariance = np.polyfit(levels, spreads / spreads.mean(), 1, w=spreads**-0.5, cov=True)
    return float(gain) if gain > 4 * np.sqrt(covariance[0, 0]) else 0.0


def _sizes(levels: np.ndarray, mean: float, growth: float) -> np.ndarray:
    return (1 + growth * (levels - mean)).clip(min=LEAST_SIZE)
