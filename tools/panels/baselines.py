"""The baselines of the panel benchmark. Each gives the deciles of the later rows, and tunes itself on the history."""

import itertools
import warnings

import lightgbm
import numpy as np
import pandas as pd

from lprm.distributions.pinball import pinball

LEVELS = np.arange(1, 10) / 10
MOST_EXAMPLES, MOST_TREES, LEAVES = 25_000, 400, (7, 31)


class Grid:
    """The history as a matrix of series by periods, and where each later row lies in it."""

    def __init__(self, history: pd.DataFrame, later: pd.DataFrame) -> None:
        self.rows = pd.concat([history, later.assign(target=np.nan)], ignore_index=True)
        self.series, self.periods = pd.factorize(self.rows.series)[0], pd.factorize(self.rows.time, sort=True)[0]
        self.later, self.last = np.arange(len(history), len(self.rows)), history.time.nunique() - 1
        self.values = np.full((self.series.max() + 1, self.periods.max() + 1), np.nan)
        self.values[self.series, self.periods] = self.rows.target
        self.filled = pd.DataFrame(self.values).ffill(axis=1).to_numpy()
        self.horizon = self.periods.max() - self.last

    def mean(self, window: int, of: np.ndarray | None = None) -> np.ndarray:
        """Over the `window` periods that end with each."""
        return pd.DataFrame(self.filled if of is None else of).T.rolling(window, min_periods=1).mean().T.to_numpy()

    def of_later_rows(self, forecasts: np.ndarray) -> np.ndarray:
        """From (series, horizons, levels) to (later rows, levels)."""
        return forecasts[self.series[self.later], self.periods[self.later] - self.last - 1]


def _shifted(values: np.ndarray, by: int) -> np.ndarray:
    return pd.DataFrame(values).shift(by, axis=1).to_numpy()


def naive(history: pd.DataFrame, later: pd.DataFrame, season: int) -> np.ndarray:
    """The seasonal value times recent growth, or without a season a random walk with drift.

    Backtests choose the window of the growth or the drift. Their errors, divided by each series' own size of error,
    give the quantiles of each horizon.
    """
    grid = Grid(history, later)
    horizons = np.arange(1, grid.horizon + 1)
    origins = np.arange(max(season + 1, grid.last - max(4 * grid.horizon, 2 * season)), grid.last)
    actual = grid.values[:, origins[:, None] + horizons]  # (series, origins, horizons)

    def forecasts(window: int) -> np.ndarray:
        """(series, origins, horizons), from every period."""
        if season == 1:
            drift = np.nan_to_num(grid.mean(window, grid.filled - _shifted(grid.filled, 1)))
            return grid.filled[..., None] + drift[..., None] * horizons
        recent, before = grid.mean(window), _shifted(grid.mean(window), season)
        growth = np.divide(recent, before, np.ones_like(recent), where=before > 0).clip(0.5, 2)
        cycles = -(-horizons // season)
        latest = np.stack([_shifted(grid.filled, int(lag)) for lag in cycles * season - horizons], axis=2)
        return np.where(np.isnan(latest), grid.filled[..., None], latest) * growth[..., None]

    windows = (3, 10, 1_000) if season == 1 else (max(1, season // 4), season, 4 * season)
    best = min(map(forecasts, windows), key=lambda own: np.nanmean(np.abs(actual - own[:, origins])))
    size = grid.mean(max(season, 4), np.abs(grid.filled))
    size = size + 0.05 * np.nanmean(size, axis=1, keepdims=True) + 1e-9
    errors = (actual - best[:, origins]) / size[:, origins, None]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a series that has only just begun
        scales = np.nanmean(np.abs(errors), axis=(1, 2))
    scales = np.nan_to_num(scales, nan=np.nanmedian(scales)) + 1e-9
    shapes = np.nanquantile(errors / scales[:, None, None], LEVELS, axis=(0, 1)).T  # (horizons, levels)
    forecasts = best[:, grid.last, :, None] + (scales * size[:, grid.last])[:, None, None] * shapes
    return possible(grid.of_later_rows(forecasts), history)


def boosted(history: pd.DataFrame, later: pd.DataFrame, season: int) -> np.ndarray:
    """A LightGBM model of each decile, for all series and horizons, with lags at the origin and the other columns.

    The latest periods choose the size and number of trees, and what the target is measured from. It then trains on all.
    """
    grid, random = Grid(history, later), np.random.default_rng(0)
    rows = np.repeat(np.arange(len(history)), min(grid.horizon, 6))
    origins = grid.periods[rows] - random.integers(1, grid.horizon + 1, len(rows))
    usable = np.flatnonzero((origins >= 2) & ~np.isnan(grid.filled[grid.series[rows], origins.clip(0)]))
    usable = random.permutation(usable)[:MOST_EXAMPLES]
    rows, origins = rows[usable], origins[usable]
    targets, is_late = grid.rows.target.to_numpy()[rows], grid.periods[rows] > grid.last - 2 * grid.horizon

    def trained(x: np.ndarray, y: np.ndarray, level: float, leaves: int, n_trees: int) -> lightgbm.Booster:
        settings = {"objective": "quantile", "alpha": level, "num_leaves": leaves, "learning_rate": 0.07}
        settings |= {"max_bin": 63, "feature_fraction": 0.8, "num_threads": 1, "verbose": -1}
        return lightgbm.train(settings, lightgbm.Dataset(x, y), n_trees)

    trials = []
    for anchor, leaves in itertools.product(("latest", "mean", "seasonal")[: 2 + (season > 1)], LEAVES):
        x, base, unit = _features(grid, rows, origins, season, anchor)
        model = trained(x[~is_late], ((targets - base) / unit)[~is_late], 0.5, leaves, MOST_TREES)
        for n_trees in (25, 50, 100, 200, MOST_TREES):
            medians = base[is_late] + unit[is_late] * model.predict(x[is_late], num_iteration=n_trees)
            trials.append((float(pinball(targets[is_late] - medians, 0.5).mean()), anchor, leaves, n_trees))
    _, anchor, leaves, n_trees = min(trials)

    x, base, unit = _features(grid, rows, origins, season, anchor)
    models = [trained(x, (targets - base) / unit, level, leaves, n_trees) for level in LEVELS]
    x, base, unit = _features(grid, grid.later, np.full(len(later), grid.last), season, anchor)
    return possible(base[:, None] + unit[:, None] * np.column_stack([model.predict(x) for model in models]), history)


def _features(
    grid: Grid, rows: np.ndarray, origins: np.ndarray, season: int, anchor: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features of each row as seen from its origin, and the base and the unit that they and its target are in."""
    series, periods, window = grid.series[rows], grid.periods[rows], max(season, 4)

    def at(values: np.ndarray, when: np.ndarray) -> np.ndarray:
        return np.where(when >= 0, values[series, when.clip(0)], np.nan)

    cycles = -(-(periods - origins) // season)
    seasonal = [at(grid.filled, periods - (cycles + back) * season) for back in range(3)]
    lags = [at(grid.filled, origins - lag) for lag in sorted({0, 1, 2, 3, season - 1, season})]
    means = [at(grid.mean(size), origins) for size in (window, 3, 4 * window)]
    grown = seasonal[0] + means[1] - at(grid.mean(3), origins - cycles * season)
    base = {"latest": lags[0], "mean": means[0], "seasonal": np.where(np.isnan(grown), lags[0], grown)}[anchor]
    changes = np.abs(grid.filled - _shifted(grid.filled, 1))
    unit = np.nan_to_num(at(grid.mean(4 * window, changes), origins)) + 0.01 * np.abs(means[0])
    unit = np.where(unit > 0, unit, 1.0)
    columns = [(values - base) / unit for values in (*seasonal, *lags, *means, grown)]
    columns += [periods - origins, series, base / unit]
    if pd.api.types.is_datetime64_any_dtype(times := grid.rows.time):
        columns += [times.dt.dayofyear.to_numpy()[rows], times.dt.dayofweek.to_numpy()[rows]]
    for name in grid.rows.columns.difference(["series", "time", "target"]):
        values = np.full(grid.values.shape, np.nan)
        values[grid.series, grid.periods] = grid.rows[name]
        columns += [at(values, periods), at(values, periods) - at(values, origins)]
    return np.column_stack(columns), base, unit


def possible(quantiles: np.ndarray, history: pd.DataFrame) -> np.ndarray:
    """In order, and not below 0 unless a target was."""
    return np.sort(quantiles).clip(min=0 if history.target.min() >= 0 else -np.inf)
