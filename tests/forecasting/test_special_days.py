"""Holidays and other special days, which a fit finds in the history."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from lprm import NiaqueRegressor
from lprm.fitting.inputs import FitInputs
from lprm.forecasting.panels.preparation import with_panel
from lprm.forecasting.panels.updating import with_rows_taken_in
from lprm.forecasting.preparation import with_timeline
from lprm.forecasting.special_days import find_special_days, spikes_of
from lprm.tables.dataset import TableOptions
from lprm.tables.special_days import Calendar, effect_of
from tests.forecasting.panels import NOISE, daily_shops, holidays

DAYS = pd.date_range("2016", "2019-12-31")


def seconds_of(days):
    return np.asarray(days, "datetime64[s]").astype(float)


def found_in(values):
    return find_special_days(spikes_of(seconds_of(DAYS), values[None]))


def parsed(frame, **options):
    return FitInputs.of(frame.drop(columns=["sales", "expected"]), frame.sales).parse(TableOptions("t", **options))


def test_the_calendar_agrees_with_the_gregorian_one():
    days = np.arange("1583-03-01", "2500-03-01", dtype="datetime64[D]")
    calendar, years = Calendar.of(seconds_of(days) + 86_399), range(1583, 2500)
    assert days[calendar.after_easter == 0].tolist() == [easter(year) for year in years]
    assert days[calendar.date == 0].astype(str).tolist() == [f"{year}-03-01" for year in years]
    assert set(calendar.weekday[calendar.after_easter == 0]) == {6}


def test_fixed_and_moving_holidays_are_found_and_fall_on_the_right_days_of_later_years():
    found = found_in(np.random.default_rng(0).normal(size=len(DAYS)) - 10 * holidays(DAYS))
    later = pd.date_range("2020", "2021-11-30")  # the next Christmas is on a Saturday, as none of the history's was
    np.testing.assert_allclose(effect_of(found, seconds_of(later)), -10 * holidays(later), atol=2.5)
    assert effect_of(found, np.array([np.nan])) == 0


def test_black_friday_is_not_taken_for_the_fourth_friday():
    """They are the same day in 2022 and in 2023, and a week apart in 2024."""
    days, november = pd.date_range("2022", "2023-12-31"), pd.date_range("2024-11-01", "2024-12-05")
    peaks = days.isin(pd.to_datetime(["2022-11-25", "2022-11-28", "2023-11-24", "2023-11-27"]))
    values = np.random.default_rng(0).normal(size=len(days)) + 20 * peaks
    found = find_special_days(spikes_of(seconds_of(days), values[None]))
    assert november[effect_of(found, seconds_of(november)) > 10].astype(str).tolist() == ["2024-11-29", "2024-12-02"]
    assert {"Fri of 23 Nov to 29 Nov", "Mon of 26 Nov to 02 Dec"} <= set(map(str, found))


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, n: random.normal(size=n),
        lambda random, n: random.standard_t(2, size=n),
        lambda random, n: random.poisson(0.05, size=n).astype(float),
        lambda random, n: np.where(np.arange(n) == 400, 100, random.normal(size=n)),
        lambda random, n: np.zeros(n),
    ],
    ids=["normal", "heavy tails", "rare events", "one storm", "constant"],
)
def test_noise_seldom_gets_a_special_day(draw):
    """A false discovery rate of 10% lets one such series in ten have some. More than three would be rare."""
    assert sum(bool(found_in(draw(np.random.default_rng(seed), len(DAYS)))) for seed in range(10)) <= 3


def test_a_column_that_marks_the_holidays_keeps_their_effect():
    frame = daily_shops(drops=[0.6]).drop(columns="shop")
    marked = frame.assign(closed=holidays(pd.DatetimeIndex(frame.day)))
    sizes = [
        [abs(day.effect) for day in with_timeline(parsed(own, time_column="day")).table.special_days]
        for own in (frame, marked)
    ]
    assert len(sizes[0]) >= 4 and max(sizes[1], default=0) < 0.2 * max(sizes[0])


@pytest.mark.slow
@pytest.mark.parametrize("drop", [0.5, 1.0])
def test_one_series_is_forecast_on_its_holidays_also_after_it_is_saved(drop, tmp_path):
    frame = daily_shops(drops=[drop])
    history, later = frame[frame.day < "2020"], frame[frame.day >= "2020"]
    model = NiaqueRegressor(None, time_column="day", n_members=1, max_steps=60).fit(history[["day"]], history.sales)
    model.save_pretrained(tmp_path / "model")
    medians = NiaqueRegressor.from_pretrained(tmp_path / "model").predict_quantiles(later[["day"]], [0.5])[:, 0]
    assert "Easter -2" in str(model.plan_)
    is_holiday = holidays(pd.DatetimeIndex(later.day))
    np.testing.assert_allclose(medians[is_holiday], later.expected[is_holiday], atol=15)  # of about 135


def test_each_series_of_a_panel_has_its_own_share_of_the_effect():
    frame = daily_shops(drops=[0.6, 0.6, 0.6, 0.3, 0.0]).query("day < '2020'")
    frame.loc[frame.shop == "shop 4", "sales"] -= 120  # a profit, whose logs hardly move
    data = with_panel(parsed(frame, time_column="day", series_column="shop"))
    table, cells = data.table, np.column_stack([seconds_of(["2020-04-03", "2020-04-10"] * 5), np.arange(10) // 2])
    usual, good_friday = table.target.label_map().restore(table.level_and_unit(cells)[0]).reshape(5, 2).T
    np.testing.assert_allclose(good_friday[:4] / usual[:4], [0.4, 0.4, 0.4, 0.7], atol=2 * NOISE)
    assert good_friday[4] == pytest.approx(usual[4], abs=5)


def test_the_effect_of_a_column_is_right_on_days_that_follow_a_holiday():
    frame = daily_shops(drops=[0.9] * 4)
    is_fair = frame.day.isin(pd.to_datetime(["2016-12-26", "2017-08-09", "2018-05-29", "2019-02-12"]))
    frame = frame.assign(fair=is_fair.astype(float), sales=frame.sales * (1 + is_fair))
    effect = with_panel(parsed(frame, time_column="day", series_column="shop")).table.panel.effects["fair"]
    assert np.diff(effect.at(np.array([0.0, 1.0]))) == pytest.approx(np.log(2), abs=0.1)


def test_a_holiday_does_not_move_a_level_that_is_brought_up_to_date():
    frame = daily_shops()
    table = with_panel(parsed(frame.query("day < '2019-12-25'"), time_column="day", series_column="shop")).table
    rows = frame.query("'2019-12-24' < day < '2019-12-26'")
    cells = np.column_stack([seconds_of(rows.day), np.arange(4)])
    updated = with_rows_taken_in(table, rows, cells, rows.sales.to_numpy())
    assert np.abs(updated.panel.states.residual).max() < 4 * NOISE  # Christmas itself is -0.9
