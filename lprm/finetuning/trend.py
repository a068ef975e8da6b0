"""Finding how a target's level moves with time, and whether that movement carries on after the last row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lprm.finetuning.levels import LevelModel, Posterior, Variances, hats, kernels
from lprm.finetuning.terms import additive_terms
from lprm.tables.schema import Table
from lprm.tables.timeline import Timeline, Trend

FEWEST_ROWS, FEWEST_TIMES = 12, 4  # with fewer, no trend is looked for
MOST_ROWS, MOST_CELLS, MOST_KNOTS = 20_000, 1_000_000, 100
HORIZON = 0.2  # in spans: how far ahead the backtests look
N_ORIGINS = 16  # of the backtests, over the later half of the knots
EVIDENCE = 3.0  # the gain in log likelihood that a moving level, and a changing slope, must bring
SLOPE_EVIDENCE = 1.5  # and a constant slope. About one random walk in 50 reaches it.
LEAST_SIZE = 0.1  # of the unit, as a share of its mean
_ACCOUNTS = (["walk"], ["walk", "line"], ["walk", "line", "bend"])
_OUTLIER = 3.0  # a residual of more standard deviations than this counts less


@dataclass(frozen=True)
class _Series:
    times: np.ndarray  # (rows,) from 0 to 1
    labels: np.ndarray
    precisions: np.ndarray
    knots: np.ndarray  # the last one lies HORIZON after the last row
    sizes: np.ndarray  # (knots,) the unit at each, with a mean near 1

    def model(self, others: np.ndarray | None = None, until: float = 1.0) -> LevelModel:
        rows = self.times <= until
        others = np.empty((rows.sum(), 0)) if others is None else others
        parts = kernels(self.knots, self.sizes)
        return LevelModel(hats(self.times[rows], self.knots), others, self.labels[rows], self.precisions[rows], parts)

    def at_rows(self, at_knots: np.ndarray) -> np.ndarray:
        return np.interp(self.times, self.knots, at_knots)


class _Backtest(NamedTuple):
    error: float  # the mean absolute error of the level's forecasts
    variance_ratio: float  # their squared error, over the variance that was claimed for them


class _Outlook(NamedTuple):
    levels: np.ndarray  # (knots,)
    slope: float  # for each span
    variance: np.ndarray  # as `Timeline.level_variance`, in labels


def fit_timeline(table: Table, column: str, cells: np.ndarray, times: np.ndarray, targets: np.ndarray) -> Timeline:
    """The timeline of a table, from its training rows."""
    first, last = float(times.min()), float(times.max())
    steady = Timeline(column=column, first=first, last=last)
    rows = np.random.default_rng(0).permutation(len(times))[: min(MOST_ROWS, MOST_CELLS // cells.shape[1])]
    cells, times, label_map = cells[rows], (times[rows] - first) / (last - first), table.target.label_map()
    labels = label_map.labels(targets[rows], table.exposure_of(cells))
    distinct = np.unique([0.0, *times, 1.0])
    if len(rows) < FEWEST_ROWS or len(distinct) < FEWEST_TIMES or np.ptp(labels) == 0:
        return steady

    knots = np.append(np.quantile(distinct, np.linspace(0, 1, min(MOST_KNOTS, len(distinct)))), 1 + HORIZON)
    series = _Series(times, labels, np.ones(len(rows)), knots, np.ones(len(knots)))
    zero = (label_map.zero - label_map.center) / label_map.scale if table.target.labels else None
    adjusted, growth = _without_other_effects(series, additive_terms(table, cells, times, labels), zero)
    if (outlook := _outlook(adjusted)) is None:
        return steady

    mean = float(labels.mean())
    levels = outlook.levels + mean - series.at_rows(outlook.levels).mean()
    least_level = None if zero is None else zero + LEAST_SIZE * (mean - zero)
    levels = levels if least_level is None else levels.clip(min=least_level)
    sizes = _sizes(levels, mean, growth)
    scale = max(float(np.std((labels - series.at_rows(levels)) / series.at_rows(sizes))), 1e-6)
    trend = Trend(
        knots=(first + knots[:-1] * (last - first)).tolist(),
        levels=levels[:-1].tolist(),
        slope=outlook.slope / (last - first),
        unit_intercept=scale * (1 - growth * mean),
        unit_gain=scale * growth,
        least_unit=scale * LEAST_SIZE,
        least_level=least_level,
    )
    polynomial = outlook.variance / (scale * sizes[-2]) ** 2
    return Timeline(column=column, first=first, last=last, trend=trend, level_variance=tuple(polynomial))


def _without_other_effects(series: _Series, terms: np.ndarray, zero: float | None) -> tuple[_Series, float]:
    """The series less the other columns' effects, and by what share its unit grows for each unit of level.

    A first pass finds the level. The second scales the effects and the noise by the unit, and discounts outliers.
    `zero` is the label of 0 for a count or an amount, whose unit is in proportion to its level.
    """
    mean, growth, adjusted = float(series.labels.mean()), 0.0, series
    for is_first in (True, False):
        scaled = terms * series.at_rows(series.sizes)[:, None]
        model = series.model(scaled)
        variances, _ = model.fit(["noise", "walk", "line", "bend"])
        adjusted = replace(series, labels=series.labels - scaled @ model.coefficients(variances))
        if is_first:
            levels = adjusted.model().posterior(variances).mean
            level = series.at_rows(levels)
            growth = _growth(series.times, level, series.labels - level) if zero is None else 1 / (mean - zero)
            sizes = _sizes(np.append(levels[:-1], levels[-2]), mean, growth)
            distances = np.abs(adjusted.labels - level) / series.at_rows(sizes)
            limit = _OUTLIER * np.sqrt(np.mean(distances**2)) + 1e-12
            precisions = (limit / distances.clip(min=limit)) ** 2 / series.at_rows(sizes) ** 2
            series = replace(series, sizes=sizes, precisions=precisions)
    return adjusted, growth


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


def _outlook(series: _Series) -> _Outlook | None:
    """The level and its forecast, or None if it does not move.

    Three accounts of it are weighted by how well they have forecast: it wanders, it has a slope, or its slope changes.
    A slope counts only if it is likelier than wandering alone. One that is left out still adds to the uncertainty.
    """
    model = series.model()
    still = model.fit(["noise"])[1]
    candidates, likelihoods = zip(*(model.fit(["noise", *parts]) for parts in _ACCOUNTS), strict=True)
    if max(likelihoods) < still + EVIDENCE:
        return None
    wandering, sloping, bending = likelihoods
    is_bent = bending > max(wandering, sloping) + EVIDENCE
    is_likely = [True, is_bent or sloping > wandering + SLOPE_EVIDENCE, is_bent]

    posteriors = [model.posterior(variances) for variances in candidates]
    errors, ratios = np.array(_backtests(series, candidates, posteriors)).T
    merits = (errors + 1e-12) ** -2
    weights = merits * is_likely / (merits @ is_likely)
    means = np.array([posterior.mean for posterior in posteriors])
    slopes = (means[:, -1] - means[:, -2]) / HORIZON * ["line" in variances for variances in candidates]
    walks = [model.noise(variances) * variances["walk"] * series.sizes[-1] ** 2 for variances in candidates]
    variance = (weights * ratios) @ np.array(list(map(_variance_polynomial, posteriors, walks)))
    variance[2] += merits @ (slopes - weights @ slopes) ** 2 / merits.sum()
    return _Outlook(weights @ means, float(weights @ slopes), variance)


def _backtests(series: _Series, candidates: Sequence[Variances], actual: Sequence[Posterior]) -> list[_Backtest]:
    """Forecast the level from many origins, and compare that with the `actual` one, as all the rows show it."""
    knots = series.knots
    origins = np.unique(np.linspace((len(knots) - 1) // 2, len(knots) - 3, N_ORIGINS).astype(int))
    errors, ratios = np.zeros((2, len(candidates)))
    for origin in origins:
        model = series.model(until=knots[origin])
        ahead = np.arange(origin + 1, max(origin + 2, np.searchsorted(knots[:-1], knots[origin] + HORIZON)))
        for index, variances in enumerate(candidates):
            forecast = model.posterior(variances)
            misses = (forecast.mean - actual[index].mean)[ahead]
            errors[index] += np.mean(np.abs(misses) / series.sizes[ahead])
            ratios[index] += np.mean(misses**2 / forecast.variance[ahead].clip(min=1e-12))
    # The model's own variance counts as much as the backtests, which overlap and so amount to few.
    return [_Backtest(*pair) for pair in zip(errors / len(origins), (1 + ratios / len(origins)) / 2, strict=True)]


def _variance_polynomial(posterior: Posterior, walk: float) -> np.ndarray:
    """The level's variance at the last row, what its walk adds for each span, and what its slope adds to that."""
    at_end, at_horizon = posterior.variance[-2:]
    return np.array([at_end, walk, max(at_horizon - at_end - walk * HORIZON, 0.0) / HORIZON**2])
