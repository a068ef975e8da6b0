"""The level and the slope of each series, by exponential smoothing with a damped trend.

A set of smoothers, from sluggish to quick, runs over every series. A series gets their average, weighted by how well
each has forecast that series and the whole panel, up to `reach` periods ahead.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from lprm.forecasting.panels.seasons import fit_season, has_come_round
from lprm.tables.panel import States, damped

LEVEL_GAINS = (0.03, 0.08, 0.2, 0.4, 0.7, 1.0)
SLOPES = ((0.0, 0.9), (0.01, 0.995), (0.1, 0.97), (0.3, 0.85), (0.6, 0.7))  # gain and damping
SLOPE_PRIOR_PERIODS = 4  # a slope starts as if the series had been flat for so long
OWN_EVIDENCE, POOLED_EVIDENCE = 0.5, 30.0  # the powers of the errors that make the weights: see `_weights`
MEMORY_REACHES, LEAST_MEMORY = 3, 12  # an error's weight falls by e in so many reaches, or periods
PRIOR_ERRORS = 2.0  # how many errors it counts as, that all smoothers are equally good
SCALE_PRIOR_ERRORS = 8.0  # and that a series has the panel's usual scale
GROWTH_PRIOR_REACHES = 4.0
ROBUST, ROBUST_AFTER = 3.5, 8  # after so many periods, an error counts as at most so many usual ones
LEAST_SCALE = 1e-7
MOST_PERIODS, SERIES_AT_ONCE = 500, 512  # the latest periods that are smoothed, and what stays in a CPU's cache

_CANDIDATES = np.array([(gain, gain * own, damping) for gain, (own, damping) in itertools.product(LEVEL_GAINS, SLOPES)])


def memory_of(reach: int) -> int:
    return max(MEMORY_REACHES * reach, LEAST_MEMORY)


def fit_states(logs: np.ndarray, last: int, cycles: Sequence[int], reach: int) -> States:
    """`logs` is (series, periods), with NaN for a gap, and ends with the period `last`.

    A series without any value gets a level of NaN.
    """
    n_periods, seasons, roughness = logs.shape[1], [], _roughness(logs, reach)
    is_checked = np.ones(n_periods, bool)
    for length in (length for length in cycles if has_come_round(length, n_periods)):
        season = fit_season(logs, length)
        logs, is_checked = logs - season.left_out, is_checked & season.is_checked
        seasons.append(np.roll(season.profiles, last + 1 - n_periods, axis=1))

    logs, is_checked = logs[:, -MOST_PERIODS:], is_checked[-MOST_PERIODS:]
    horizons = np.unique([1, max(1, min(reach, n_periods // 2) // 2), max(1, min(reach, n_periods // 2))])
    recency = is_checked * np.exp((np.arange(len(is_checked)) + 1 - len(is_checked)) / memory_of(reach))
    chunks = np.array_split(logs, -(-len(logs) // SERIES_AT_ONCE))
    parts = [_smoothed(chunk, horizons, recency) for chunk in chunks]
    levels, slopes, errors, counts = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))

    weights = _weights(errors, counts, horizons)  # (candidates, series)
    level_gain, slope_gain, damping = _CANDIDATES.T @ weights
    level, moves = (weights * levels).sum(axis=0), damped(_CANDIDATES[:, 2:], reach) * slopes
    scale, growth = _scale_and_growth((weights * errors).sum(axis=1), counts, horizons, roughness)
    age = (~np.isnan(logs))[:, ::-1].argmax(axis=1)
    return States(
        origin=last - age,
        level=level,
        slope=(weights * moves).sum(axis=0) / damped(damping, reach),
        residual=logs[np.arange(len(logs)), -1 - age] - level,
        seasons=seasons,
        scale=scale,
        growth=growth,
        level_gain=level_gain,
        slope_gain=slope_gain,
        damping=damping,
    )


def take_in(states: States, series: np.ndarray, period: int, logs: np.ndarray, reach: int) -> None:
    """Update `states` in place with one period's logs of these series. Only a later period counts.

    A wild value, such as a stock-out or a slip, moves the level only as far as the value before it lay that way too.
    """
    is_new = np.isnan(states.level[series])
    starting, periods = series[is_new], np.full(len(series), float(period))
    states.level[starting] = (logs - states.season(series, periods))[is_new]
    states.origin[starting], states.residual[starting], states.slope[starting] = period, 0, 0

    is_later = period > states.origin[series]
    series, forecasts = series[is_later], states.forecast(series[is_later], periods[is_later])
    errors, gaps = logs[is_later] - forecasts.center, forecasts.horizon
    gain = 1 - (1 - states.level_gain[series].clip(max=1)) ** gaps
    limits = ROBUST * forecasts.spread + (np.sign(errors) * forecasts.residual).clip(min=0)
    trusted = errors.clip(-limits, limits)
    states.level[series] += forecasts.trend + gain * trusted
    states.slope[series] *= states.damping[series] ** gaps
    states.slope[series] += states.slope_gain[series] * trusted / gaps
    states.scale[series] *= 1 + (np.abs(errors) / forecasts.spread - 1) / memory_of(reach)
    states.scale[series] = states.scale[series].clip(min=LEAST_SCALE)
    states.residual[series], states.origin[series] = errors - gain * trusted, period


def _smoothed(logs: np.ndarray, horizons: np.ndarray, recency: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each candidate's level and slope at each series' latest value, and its absolute errors.

    Those are summed with the weights `recency`, as (horizons, candidates, series). Last comes the sum of these weights.
    """
    level_gain, slope_gain, damping = _CANDIDATES.T[..., None]
    has_slope = slope_gain > 0
    seen, values = ~np.isnan(logs.T), np.nan_to_num(logs.T)  # (periods, series)
    n_seen, is_latest = seen.cumsum(axis=0), seen & (seen[::-1].cumsum(axis=0)[::-1] == 1)
    level, slope, usual = np.zeros((3, len(_CANDIDATES), len(logs)))
    final = np.full((2, *level.shape), np.nan)
    errors, counts = np.zeros((len(horizons), *level.shape)), np.zeros((len(horizons), len(logs)))
    for period, n in enumerate(n_seen.clip(min=1)):
        slope *= damping
        level += slope
        error = (values[period] - level) * seen[period]
        sizes = np.abs(error) * (n > 1)
        error = np.where(n > ROBUST_AFTER, error.clip(-ROBUST * usual, ROBUST * usual), error)
        usual += (sizes - usual) * (seen[period] * np.maximum(0.1, 1 / n))
        # At first the gains are those of a running mean, or of a least-squares line: the start is soon forgotten.
        gain, later = (
            np.maximum(level_gain, np.where(has_slope, (4 * n - 2) / (n * n + n), 1 / n)),
            n + SLOPE_PRIOR_PERIODS,
        )
        level += gain * error
        slope += np.maximum(slope_gain, np.maximum(level_gain, 6 / (later + 1)) / later) * has_slope * (error * (n > 1))
        if is_latest[period].any():
            final = np.where(is_latest[period], [level, slope], final)
        for place, horizon in enumerate(horizons[horizons < len(seen) - period]):
            weights = recency[period + horizon] * (seen[period] & seen[period + horizon])
            errors[place] += weights * np.abs(values[period + horizon] - level - damped(damping, horizon) * slope)
            counts[place] += weights
    return final[0], final[1], errors, counts


def _weights(errors: np.ndarray, counts: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """A candidate's weight falls with a power of its errors, as a likelihood does. Overlapping errors count less."""
    floor = 1e-3 * errors.mean(axis=1, keepdims=True) + 1e-300
    costs = np.log(errors + floor).mean(axis=0)
    costs -= costs.mean(axis=0)
    n_errors = counts.mean(axis=0)
    pooled = costs @ n_errors / (n_errors.sum() + PRIOR_ERRORS)
    costs = OWN_EVIDENCE * n_errors / np.sqrt(horizons.mean()) * costs * 2 + POOLED_EVIDENCE * pooled[:, None]
    weights = np.exp(costs.min(axis=0) - costs)
    return np.asarray(weights / weights.sum(axis=0))


def _roughness(logs: np.ndarray, reach: int) -> np.ndarray:
    """Each series' recent mean absolute change from one period to the next, shrunk toward that of the panel."""
    changes = np.abs(np.diff(logs[:, -MOST_PERIODS:], axis=1))
    recency = np.exp(np.arange(-changes.shape[1], 0) / memory_of(reach))
    sums, counts = np.nan_to_num(changes) @ recency, ~np.isnan(changes) @ recency
    usual = np.median(sums[sums > 0] / counts[sums > 0]) if sums.any() else 1.0
    return _shrunk(sums / counts.clip(min=1e-300), counts, usual, prior_count=1)


def _shrunk(sizes: np.ndarray, counts: np.ndarray, usual: np.ndarray | float, prior_count: float) -> np.ndarray:
    """The weighted geometric mean of each series' size and the usual one. A size of 0 must not decide it."""
    trust = counts / (counts + prior_count)
    return np.asarray(sizes.clip(min=0.02 * usual) ** trust * usual ** (1 - trust))


def _scale_and_growth(
    errors: np.ndarray, counts: np.ndarray, horizons: np.ndarray, roughness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean absolute error at a horizon h is scale * h ** growth. Both are shrunk toward those of the panel.

    Series differ in their noise, so the panel lends its ratio of the scale to the roughness, and not the scale itself.
    """
    means = errors / counts.clip(min=1e-300)  # (horizons, series)
    is_known = means[0] > LEAST_SCALE
    usual = np.full(len(is_known), LEAST_SCALE if counts.any() else 0.1)
    if is_known.any():
        usual = roughness * np.median((means[0] / roughness)[is_known])
    has_both = is_known & (means[-1] > 0) & (horizons[-1] > 1)
    growth = np.full(len(is_known), 0.5)
    if has_both.any():
        own = np.log(means[-1, has_both] / means[0, has_both]) / np.log(horizons[-1])
        trust = counts[-1, has_both] / (counts[-1, has_both] + GROWTH_PRIOR_REACHES * horizons[-1] / 2)
        growth[:] = np.median(own)
        growth[has_both] += trust * (own - np.median(own))
    growth = growth.clip(0, 1)
    scale = (errors / horizons[:, None] ** growth).sum(axis=0) / counts.sum(axis=0).clip(min=1e-300)
    return _shrunk(scale, counts[0], usual, SCALE_PRIOR_ERRORS).clip(min=LEAST_SCALE), growth
