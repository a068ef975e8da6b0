"""Fits with a time column: the trend, and bands that widen with the horizon."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from lprm.fitting.inputs import FitInputs
from lprm.forecasting.preparation import with_timeline
from lprm.tables.dataset import TableOptions, prepare

NOISE = 5.0


def days(n):
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=n)})


def trend_of(X, y):
    data = FitInputs.of(X, y).parse(TableOptions("t", time_column="day"))
    return with_timeline(data).table.timeline.trend


@pytest.fixture(scope="module")
def rising():
    """A model of the first 500 days of a series that rises by 1 a day, and the next 100 days."""
    X, y = days(600), 1000 + np.arange(600) + NOISE * np.random.default_rng(0).normal(size=600)
    return NiaqueRegressor(None, time_column="day", n_members=1, max_steps=30).fit(X[:500], y[:500]), X[500:], y[500:]


def test_a_straight_trend_is_followed_beyond_the_last_date(rising):
    model, X, y = rising
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 1.5 * NOISE
    low, high = model.predict_quantiles(X, [0.1, 0.9]).T
    assert 0.7 < np.mean((low <= y) & (y <= high)) < 0.92


def test_the_same_day_of_a_later_year_gets_a_wider_band(rising):
    ahead = pd.DataFrame({"day": pd.to_datetime(["2021-05-20", "2022-05-19"])})
    near, far = np.diff(rising[0].predict_quantiles(ahead, [0.1, 0.9]))[:, 0]
    assert far > 1.1 * near


def test_a_saved_model_keeps_its_trend(rising, tmp_path):
    model, X, _ = rising
    model.save_pretrained(tmp_path / "model")
    np.testing.assert_array_equal(NiaqueRegressor.from_pretrained(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_seasons_are_not_taken_for_a_trend(seed):
    noise = np.random.default_rng(seed).normal(size=900)
    for y in (noise, noise + 5 * np.sin(np.arange(900) * 2 * np.pi / 365.25)):
        trend = trend_of(days(900), y)
        assert trend is None or trend.slope == 0


@pytest.mark.parametrize("rate", [0.004, -0.004])
def test_compound_growth_and_decay_are_carried_on_as_curves(rate):
    X, truth = days(600), 100 * np.exp(rate * np.arange(600))
    y = pd.Series(truth * np.exp(0.02 * np.random.default_rng(0).normal(size=600)), name="y")
    table = with_timeline(FitInputs.of(X[:500], y[:500]).parse(TableOptions("t", time_column="day"))).table
    level = table.timeline.trend.level(np.array([X.day[599].timestamp()]))
    assert table.target.label_map().restore(level)[0] == pytest.approx(truth[599], rel=0.02)  # a tangent is 6% off


@pytest.mark.slow
def test_the_in_context_estimator_follows_a_trend_too():
    X, y = days(180), 1000 + np.arange(180) + NOISE * np.random.default_rng(0).normal(size=180)
    model = NiaqueContextRegressor(time_column="day").fit(X[:150], y[:150])
    assert np.sqrt(np.mean((model.predict(X[150:]) - y[150:]) ** 2)) < 1.5 * NOISE
    assert np.isfinite(NiaqueContextRegressor(time_column="day").fit(X[:3], y[:3]).predict(X[3:4])).all()


@pytest.mark.slow
def test_recalibrating_each_period_keeps_the_coverage_of_a_wandering_level(rising):
    model, random, X = copy.copy(rising[0]), np.random.default_rng(1), days(900)
    y = 1000 + np.arange(900) + NOISE * random.normal(size=900)
    y[500:] += 2 * random.normal(size=400).cumsum()

    def covered(forecaster, rows):
        low, high = forecaster.predict_quantiles(X[rows], [0.1, 0.9]).T
        return np.mean((low <= y[rows]) & (y[rows] <= high))

    shares = []
    for period in (slice(start, start + 20) for start in range(500, 900, 20)):
        shares.append(covered(model, period))
        model.recalibrate(X[period], y[period])
    assert covered(rising[0], slice(500, None)) < 0.5 and np.mean(shares) == pytest.approx(0.8, abs=0.08)


def test_a_table_that_changes_with_its_date_gets_a_warning_without_a_time_column():
    def parse(y):
        return with_timeline(prepare(days(400), pd.Series(y, name="y"), np.ones(400), None, TableOptions("t")))

    noise = NOISE * np.random.default_rng(0).normal(size=400)
    with pytest.warns(LprmWarning, match='set time_column="day"'):
        parse(np.arange(400) + noise)
    with warnings.catch_warnings(action="error"):
        parse(noise)
