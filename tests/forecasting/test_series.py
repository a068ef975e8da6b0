"""The forecast of each series of a panel, before any network."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from lprm import LprmWarning
from lprm.fitting.inputs import FitInputs
from lprm.forecasting.panels.backtests import backtests_of
from lprm.forecasting.panels.preparation import with_panel
from lprm.forecasting.panels.shocks import unknown_shock_variance
from lprm.forecasting.panels.smoothing import fit_states, take_in
from lprm.forecasting.preparation import with_timeline
from lprm.tables.dataset import TableOptions
from tests.forecasting.panels import OFFER, shops

FRAME = shops(n_shops=8, n_months=48)


def parsed(frame, **options):
    return FitInputs.of(frame.drop(columns="sales"), frame.sales).parse(TableOptions("t", **options))


def prepared(frame):
    return with_panel(parsed(frame, time_column="month", series_column="shop"))


def test_a_backtest_knows_nothing_after_its_origin():
    logs = np.random.default_rng(0).normal(size=(7, 50)).cumsum(axis=1)
    first, second = (backtests_of(logs + jump * (np.arange(50) >= 40), [4], reach=6) for jump in (0, 9))
    origins = np.arange(50 - first.shape[1], 50) - first[..., 0]
    np.testing.assert_allclose(first[origins < 40], second[origins < 40], atol=1e-9)
    assert (second[origins >= 40, 1] > first[origins >= 40, 1] + 0.1).all()
    assert set(first[:, -1, 0]) == {1, 2, 3, 4, 5, 6}


def test_errors_grow_as_those_of_a_random_walk_and_of_noise_do():
    steps = np.random.default_rng(0).normal(size=(100, 120))
    for logs, growth in ((steps.cumsum(axis=1), 0.5), (steps, 0.0)):
        states = fit_states(logs, 0, [12], reach=12)
        assert np.median(states.growth) == pytest.approx(growth, abs=0.07)
        assert np.median(states.scale) == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)
        assert states.seasons[0].std() < 0.15  # the mean of each month's own values would vary by 0.3 or more


def test_a_noisy_series_among_steady_ones_has_its_own_scale_as_soon_as_its_season_has_come_round():
    noise = np.tile([0.05, 0.05, 0.05, 1.0], 25)
    scales = fit_states(noise[:, None] * np.random.default_rng(0).normal(size=(100, 15)), 0, [12], reach=12).scale
    assert (scales / noise)[noise == 1].min() > 0.3


def test_a_young_series_borrows_the_season_of_the_others():
    season = np.tile([0.0, 1.0, 0.0, -1.0], 10)
    logs = season + 0.05 * np.random.default_rng(0).normal(size=(10, 40))
    logs[0, :-2] = np.nan
    forecasts = fit_states(logs, 0, [4], reach=4).forecast(np.zeros(4), np.arange(1.0, 5))
    np.testing.assert_allclose(forecasts.center, season[:4], atol=0.15)


@pytest.mark.parametrize("persistence", [0.0, 0.8])
def test_the_unknown_shock_is_twice_the_variance_of_the_mean_shock(persistence):
    random, periods = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    histories = 0.5 * lfilter([1], [1, -persistence], random.normal(size=(150, 200)))
    found = [unknown_shock_variance(own[periods] + random.normal(size=2000), periods) for own in histories]
    assert np.mean(found) == pytest.approx(2 * histories.mean(axis=1).var(), rel=0.4)  # 150 means vary by a quarter


def test_only_a_short_panel_whose_series_move_together_gets_wider_intervals():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": np.repeat(np.arange(30), 24).astype(str), "month": np.tile(np.arange(24), 30)})
    own = 10 + 0.02 * random.normal(size=(30, 24)).cumsum(axis=1)
    apart, together = (
        prepared(frame.assign(sales=np.exp(own + common).ravel())).table.timeline.level_spread(np.array([0, 0.1]))
        for common in (0, 0.1 * random.normal(size=24).cumsum())
    )
    assert apart[1] < 0.1 and together[1] > 0.5 and together[0] == 0


def test_the_effect_of_a_column_is_found_and_that_of_an_idle_one_is_not():
    effects = prepared(FRAME.assign(idle=np.random.default_rng(1).normal(size=len(FRAME)))).table.panel.effects
    assert list(effects) == ["on offer"]
    assert np.diff(np.interp([0, 1], effects["on offer"].cells, effects["on offer"].logs)) == pytest.approx(
        OFFER, rel=0.1
    )


@pytest.mark.parametrize(
    "times",
    [
        FRAME.month.dt.to_period("M"),
        FRAME.month + pd.offsets.MonthEnd(),
        FRAME.month.dt.strftime("%b %Y"),
        (FRAME.month.dt.year + (FRAME.month.dt.month - 1) / 12).round(3),
        12 * FRAME.month.dt.year + FRAME.month.dt.month,
    ],
    ids=["periods", "ends of months", "text", "decimal years", "a running number"],
)
def test_any_spelling_of_the_months_gives_the_same_states(times):
    expected, found = (prepared(frame).table.panel.states for frame in (FRAME, FRAME.assign(month=times)))
    np.testing.assert_allclose(found.level, expected.level)
    np.testing.assert_allclose(found.seasons, expected.seasons)


@pytest.mark.parametrize(("step", "cycles"), [("28D", [13]), ("SMS", [24]), ("QS", [4]), ("B", [7]), ("YS", [])])
def test_the_cycles_follow_from_the_dates(step, cycles):
    frame = FRAME.assign(month=np.tile(pd.date_range("1970", periods=48, freq=step), 8))
    assert [profiles.shape[1] for profiles in prepared(frame).table.panel.states.seasons] == cycles


@pytest.mark.parametrize("seed", range(8))
def test_ragged_panels_get_finite_labels(seed):
    random = np.random.default_rng(seed)
    frame = shops(random.choice([1, 2, 9]), random.choice([6, 15, 40]), seed)
    kinds = [frame.sales, -frame.sales, frame.sales - 12, frame.sales.where(frame.shop == "shop 00", 7.0)]
    frame = frame.assign(sales=kinds[seed % 4]).sample(frac=0.9, replace=seed > 3, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        data = prepared(frame)
    level, unit = data.table.without_backtests().level_and_unit(data.cells)
    assert np.isfinite([level, unit, *data.table.level_and_unit(data.cells)]).all() and (unit > 0).all()


def test_a_large_series_with_few_rows_is_not_taken_for_wild_targets():
    giant = FRAME[-3:].assign(shop="giant", sales=[1e9, 1.1e9, 1.2e9])
    assert prepared(pd.concat([FRAME, giant])).targets.max() == 1.2e9


@pytest.mark.parametrize("options", [{}, {"time_column": "month"}])
def test_a_plain_panel_without_the_option_is_pointed_out(options):
    with pytest.warns(LprmWarning, match='set series_column="shop" and time_column="month"'):
        with_timeline(parsed(FRAME, **options))
    with warnings.catch_warnings(action="error"):
        with_timeline(parsed(FRAME.assign(shop=np.random.default_rng(0).permutation(FRAME.shop)), time_column="month"))


def _with_refund(sales, size):
    return sales.mask(np.arange(len(sales)) == 30, -size * sales.mean())


@pytest.mark.parametrize(
    "change",
    [lambda sales: _with_refund(sales, 0.01), lambda sales: _with_refund(sales, 3), lambda sales: sales - sales.mean()],
    ids=["a small refund", "a large refund", "a profit"],
)
def test_a_series_that_goes_below_zero_among_others_is_still_forecast_closely(change):
    """They share the effect of an offer. In the logs of a signed panel, that would be many times this one's range."""
    frame = shops(n_shops=8, n_months=60)
    is_own = frame.shop == "shop 05"
    size, frame.loc[is_own, "sales"] = frame.sales[is_own].mean(), change(frame.sales[is_own])
    table, later = prepared(frame[frame.month < "2019"]).table, frame[is_own & (frame.month >= "2019")]
    cells = np.column_stack([later.month.to_numpy("datetime64[s]").astype(float), later["on offer"], np.full(12, 5)])
    forecasts = table.target.label_map().restore(table.level_and_unit(cells)[0])
    assert np.abs(forecasts - later.sales).mean() < 0.15 * size


def test_one_wild_value_hardly_moves_a_level_and_a_lasting_jump_does():
    walks = 0.03 * np.random.default_rng(0).normal(size=(2, 60)).cumsum(axis=1)
    states = fit_states(walks, 0, [], reach=6)
    before = states.level.copy()
    take_in(states, np.arange(2), 1, before - 3, reach=6)
    assert np.abs(states.level - before).max() < 0.2
    for period in (2, 3):
        take_in(states, np.arange(2), period, before - [0, 3], reach=6)
    np.testing.assert_allclose(states.level - before, [0, -3], atol=0.4)
