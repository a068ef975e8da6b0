"""The baselines: LightGBM with MAPIE's conformal intervals, and the seasonal naive forecast."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator, RegressorMixin

LEVELS = np.arange(1, 10) / 10
COVERAGES = [0.2, 0.4, 0.6, 0.8]  # of the central intervals whose ends are those levels
HELD_OUT, LEAST_ERRORS = 0.2, 20  # the latest share of the history, and the fewest errors that MAPIE is left with
TRENDS = (None, 1.0, 0.3)  # the latest share of the history that a straight trend is fitted to
LEAVES = ((4, 5), (31, 20))  # of a tree, and the fewest rows in one
RATE = 0.2  # of MAPIE's adaptation, for each period


class Forecaster(Protocol):
    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """The quantiles at `LEVELS`: (rows, levels). The rows have no target."""

    def update(self, rows: pd.DataFrame) -> None:
        """Take in a period that has passed, without a refit."""


class SeasonalNaive:
    """The value a whole number of seasons before, with the spread that such a forecast had in the recent history."""

    def __init__(self, history: pd.DataFrame, season: int) -> None:
        self.known, self.season = history.target.to_numpy(float), season

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        known, steps = self.known, np.arange(len(rows))
        changes = (known[self.season :] - known[: -self.season])[-len(known) // 3 :]
        spread = np.sqrt(np.mean(changes**2) * (1 + steps // self.season))
        return known[-self.season :][steps % self.season, None] + spread[:, None] * ndtri(LEVELS)

    def update(self, rows: pd.DataFrame) -> None:
        self.known = np.append(self.known, rows.target)


@dataclass(frozen=True)
class Boosted:
    """LightGBM's point forecasts, and its errors on the latest fifth of the history before it was refitted on all."""

    forecast: Callable[[pd.DataFrame], np.ndarray]  # of the target, or of its log
    errors: np.ndarray
    is_log: bool

    @classmethod
    def fit(cls, history: pd.DataFrame, detrends: bool = True) -> "Boosted":
        """The latest fifth chooses the trees' size, whether to take logs and, if `detrends`, a trend to take out."""
        trends = TRENDS if detrends else (None,)
        cut = round((1 - HELD_OUT) * len(history))
        early, late, trials = history[:cut], history[cut:], []
        for is_log in (False, True)[: 1 + (history.target > 0).all()]:
            for settings in [(is_log, share, *leaves) for share in trends for leaves in LEAVES]:
                forecast, n_trees = _trees(early, *settings, validation=late)
                values = forecast(late)
                loss = np.abs(late.target - (np.exp(values) if is_log else values)).mean()
                trials.append((loss, settings, n_trees, _labels(late, is_log) - values))
        _, settings, n_trees, errors = min(trials, key=lambda trial: trial[0])
        return cls(_trees(history, *settings, n_trees=n_trees)[0], errors, settings[0])


class Conformal:
    """MAPIE's time-series regressor around those forecasts, with adaptive conformal inference.

    Without a `window`, the intervals are symmetric and come from all the held-out errors. With one, they come from so
    many of the latest signed errors, and so follow a shift. `rate` is the step of the adaptation for each row.
    """

    def __init__(self, boosted: Boosted, window: int | None = None, rate: float = 0.0) -> None:
        from mapie.conformity_scores import AbsoluteConformityScore
        from mapie.regression import TimeSeriesRegressor

        self.boosted, self.rate, errors = boosted, rate, boosted.errors
        if window is not None:  # the shift in these errors was mended by the refit
            errors = errors[-max(window, LEAST_ERRORS) :]
            errors = errors - np.median(errors)
        score, zeros = AbsoluteConformityScore(sym=window is None), np.zeros((len(errors), 1))
        self.mapie = TimeSeriesRegressor(_Given().fit(zeros, errors), "aci", "prefit", conformity_score=score)
        self.mapie.fit(zeros, errors)
        self.is_signed = window is not None

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        forecasts = self.boosted.forecast(rows)[:, None]
        middle, ends = self.mapie.predict(forecasts, confidence_level=COVERAGES, allow_infinite_bounds=True)
        errors = self.mapie.conformity_scores_
        reach = (errors.min(), errors.max()) if self.is_signed else (-errors.max(), errors.max())
        middle = middle + self.is_signed * np.median(errors)
        # MAPIE's interval becomes infinite after many misses. The largest error so far stands in, for a finite loss.
        values = np.column_stack([middle, ends.reshape(len(rows), -1)]).clip(forecasts + reach[0], forecasts + reach[1])
        return np.sort(np.exp(values) if self.boosted.is_log else values, axis=1)

    def update(self, rows: pd.DataFrame) -> None:
        forecasts, labels = self.boosted.forecast(rows)[:, None], _labels(rows, self.boosted.is_log)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a change in an earlier MAPIE
            if self.rate:
                self.mapie.adapt_conformal_inference(forecasts, labels, self.rate, COVERAGES)
            self.mapie.update(forecasts, labels)


class _Given(RegressorMixin, BaseEstimator):
    """Returns its one column. MAPIE adapts a row at a time, which would be slow with the trees inside it."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Given":
        self.n_features_in_ = 1
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


def _labels(rows: pd.DataFrame, is_log: bool) -> np.ndarray:
    targets = rows.target.to_numpy(float)
    return np.log(targets.clip(min=1e-9)) if is_log else targets


def _features(rows: pd.DataFrame) -> np.ndarray:
    """The time in days, its parts, and the other columns: what lprm is given."""
    time = rows.time.dt
    days = (time.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    parts = [days, time.day_of_year, time.month, time.day_of_week, time.hour + time.minute / 60]
    return np.column_stack([*parts, rows.drop(columns=["time", "target"], errors="ignore")]).astype(float)


def _trees(
    rows: pd.DataFrame,
    is_log: bool,
    share: float | None,
    n_leaves: int,
    leaf_rows: int,
    validation: pd.DataFrame | None = None,
    n_trees: int = 600,
) -> tuple[Callable[[pd.DataFrame], np.ndarray], int]:
    """A forecast, and its number of trees. With `validation`, that number is chosen on those rows."""
    import lightgbm

    x, y = _features(rows), _labels(rows, is_log)
    latest = slice(-round((share or 1) * len(y)), None)
    line = np.polyfit(x[latest, 0], y[latest], 1) if share else np.zeros(2)

    def dataset(own: pd.DataFrame) -> Any:
        features = _features(own)
        return lightgbm.Dataset(features, _labels(own, is_log) - np.polyval(line, features[:, 0]))

    settings = {"num_leaves": n_leaves, "min_data_in_leaf": leaf_rows, "learning_rate": 0.1, "metric": "l1"}
    stopping: dict[str, Any] = {}
    if validation is not None:
        stopping = {"valid_sets": [dataset(validation)], "callbacks": [lightgbm.early_stopping(50, verbose=False)]}
    model = lightgbm.train(settings | {"num_threads": 1, "verbose": -1}, dataset(rows), n_trees, **stopping)

    def forecast(later: pd.DataFrame) -> np.ndarray:
        features = _features(later)
        return np.polyval(line, features[:, 0]) + np.asarray(model.predict(features, num_threads=1))

    return forecast, model.best_iteration or n_trees
