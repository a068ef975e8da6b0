"""Fits with a series column, as a user sees them."""

import copy
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from lprm.fitting import plan
from lprm.fitting.learners import members
from tests.forecasting.panels import NOISE, shops

pytestmark = pytest.mark.slow

FRAME = shops()
IS_LATE_START = (FRAME.shop == "shop 03") & (FRAME.month < "2017-07")
HISTORY = FRAME[(FRAME.month < "2020") & ~IS_LATE_START].sample(frac=0.93, random_state=0)  # with gaps, in any order
LATER = FRAME[FRAME.month >= "2020"]
COLUMNS = {"time_column": "month", "series_column": "shop"}


def fitted(frame, **parameters):
    model = NiaqueRegressor(None, **{"n_members": 1, "max_steps": 40} | COLUMNS | parameters)
    return model.fit(frame.drop(columns="sales"), frame.sales)


def errors_of(model, rows):
    """In logs, for each shop."""
    return np.abs(np.log(model.predict(rows) / rows.sales)).groupby(rows.shop).mean()


@pytest.fixture(scope="module")
def model():
    return fitted(HISTORY)


def test_each_series_follows_its_own_level_trend_and_season(model):
    errors = errors_of(model, LATER)
    assert errors.mean() < 1.7 * NOISE and errors.max() < 3 * NOISE  # the season alone would leave 5 times the noise
    low, high = model.predict_quantiles(LATER, [0.1, 0.9]).T
    assert 0.65 < LATER.sales.between(low, high).mean() < 0.95
    widths = np.log(high / low).reshape(12, -1).mean(axis=1)
    assert widths.max() < 3 * widths.min()


@pytest.mark.filterwarnings("ignore:Missing as a whole")
def test_a_missing_cell_has_the_mean_effect_of_its_column_and_widens_the_answer(model):
    off, on, blank = (model.predict_dist(LATER.assign(**{"on offer": cell})) for cell in (False, True, None))
    assert np.mean((blank.mean() - off.mean()) / (on.mean() - off.mean())) == pytest.approx(0.2, abs=0.1)
    assert (blank.interval(0.9)[:, 0] < off.quantile(0.5)).mean() > 0.9


def test_a_row_without_a_time_is_pointed_out(model):
    with pytest.warns(LprmWarning, match='no time in "month"'):
        model.predict(LATER.assign(month=LATER.month.mask(LATER.index == LATER.index[0])))


def test_a_saved_or_pickled_model_answers_alike_and_holds_no_history(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    loaded = NiaqueRegressor.from_pretrained(tmp_path / "model")
    for other in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict_quantiles(LATER), model.predict_quantiles(LATER))
        assert other.series_column == "shop" and other.processor_.table().panel.backtests is None
    assert loaded.processor_.table() == model.processor_.table()
    assert "For each of 12, the files hold its name" in (tmp_path / "model" / "README.md").read_text()


def test_a_loaded_model_is_fitted_again_as_a_panel(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    again = NiaqueRegressor(tmp_path / "model", like="table", max_steps=5, time_budget=4)
    again.fit(HISTORY.drop(columns="sales"), 50 * HISTORY.sales)
    assert errors_of(again, LATER.assign(sales=50 * LATER.sales)).mean() < 2 * NOISE


def test_a_new_series_gets_the_spread_of_all_until_its_first_rows_are_taken_in(model):
    rows = LATER[LATER.shop == "shop 08"].assign(shop="opened", sales=lambda own: 2 * own.sales)
    with pytest.warns(LprmWarning, match='no history of, such as "opened"'):
        answers, recent = model.predict_dist(rows), HISTORY.sales[HISTORY.month >= "2019"]
    low, high, top = answers.quantiles([0.1, 0.9, 0.999]).T
    assert (low < 50).all() and (high > 5_000).all() and (top < 2.5 * recent.max()).all()
    np.testing.assert_allclose(answers.mean(), recent.mean(), rtol=0.5)
    updated = copy.copy(model).recalibrate(rows[:6], rows.sales[:6])
    assert updated.predict(rows[6:7])[0] == pytest.approx(rows.sales.iloc[6], rel=0.5)
    np.testing.assert_allclose(updated.predict(LATER), model.predict(LATER), rtol=1e-3)


def test_recalibrating_moves_only_the_series_that_changed(model):
    rows = LATER.assign(sales=LATER.sales * np.where(LATER.shop == "shop 05", 1.5, 1))
    recent, rest = rows[rows.month < "2020-10"], rows[rows.month >= "2020-10"]
    updated = copy.copy(model).recalibrate(recent, recent.sales)
    before, after = errors_of(model, rest), errors_of(updated, rest)
    assert after["shop 05"] < before["shop 05"] / 3 and after.drop("shop 05").mean() < 1.7 * NOISE
    assert errors_of(model, rest).equals(before)
    with pytest.warns(LprmWarning, match="reached that period already: 108 rows"):
        twice = copy.copy(updated).recalibrate(recent, recent.sales)
    np.testing.assert_array_equal(twice.predict(rest), updated.predict(rest))


def test_past_rows_are_forecast_backward_with_a_warning(model):
    with pytest.warns(LprmWarning, match="forecasts them backward"):
        assert errors_of(model, HISTORY[HISTORY.month > "2018"]).mean() < 2 * NOISE
    assert "12, each with a level, a slope and a season of 12 periods" in str(model.plan_)


def test_a_row_is_explained_by_its_own_columns(model):
    explained = model.explain(rows := LATER[LATER["on offer"]][-2:])
    assert list(explained) == ["base", "shop", "month", "on offer"] and (explained["on offer"] > 0).all()
    np.testing.assert_allclose(explained.sum(axis=1), model.predict(rows), rtol=1e-4)


@pytest.fixture(scope="module", params=[1, 17.3], ids=["count", "amount"])
def sparse(request):
    """The true rate, the median and the mean of each later row, in events."""
    rates, is_later = np.repeat([0.0, 0.1, 0.2, 0.3, 0.4, 6.0] * 2, 72), FRAME.month >= "2020"
    frame = FRAME.assign(sales=request.param * np.random.default_rng(0).poisson(rates))
    answers = fitted(frame[~is_later], max_steps=100).predict_dist(frame[is_later])
    return rates[is_later], answers.quantiles([0.5])[:, 0] / request.param, answers.mean() / request.param


def test_series_that_are_mostly_zeros_keep_their_zeros(sparse):
    rates, medians, means = sparse
    assert np.mean(medians[rates <= 0.2] == 0) > 0.9
    assert means[rates == 0].mean() < 3 / 60  # the 95% bound of a rate, after 60 months without an event


def test_series_that_are_mostly_zeros_keep_their_totals(sparse):
    rates, _, means = sparse
    assert means[rates < 1].mean() == pytest.approx(0.2, rel=0.4)


def test_a_busy_series_among_them_keeps_its_total(sparse):
    rates, _, means = sparse
    assert means[rates > 1].mean() == pytest.approx(6, rel=0.2)


def test_the_in_context_estimator_forecasts_plain_years():
    years, slopes = np.tile(np.arange(2000, 2020), 6), np.repeat(np.arange(-3, 3), 20)
    X = pd.DataFrame({"year": years, "firm": 1_000_000 + slopes})
    y = 5 * slopes * (years - 2005) + np.random.default_rng(0).normal(size=120)
    model = NiaqueContextRegressor(time_column="year", series_column="firm").fit(X[years < 2017], y[years < 2017])
    assert np.abs(model.predict(X[years >= 2017]) - y[years >= 2017]).mean() < 4  # the latest values would be off by 15


def test_a_few_random_walks_are_not_corrected_for_their_luck():
    """Nothing can be learned of a random walk, so the best median is its latest value."""
    X, moves = pd.DataFrame({"step": np.tile(np.arange(66), 3), "walk": np.repeat(list("abc"), 66)}), []
    for seed in range(4):
        y = 100 + np.random.default_rng(seed).normal(size=(3, 66)).cumsum(axis=1).ravel()
        model = NiaqueContextRegressor(time_column="step", series_column="walk").fit(X[X.step < 60], y[X.step < 60])
        assert model.processor_.table().steps["shrinkage"]["share"] <= 0.5
        moves.append(model.predict(X[X.step == 65]) - y[X.step == 59])
    assert np.abs(moves).mean() < np.sqrt(6) / 3  # of the spread of 6 steps


def test_a_clear_effect_that_only_the_network_can_learn_is_kept_whole():
    """Each period has a row for each of two sizes, so no series' mean shows that one sells half as much again."""
    frame = pd.concat([shops(n_shops=3).assign(size=size) for size in (1.0, 1.5)], ignore_index=True)
    frame["sales"] *= frame["size"] * np.exp(NOISE * np.random.default_rng(1).normal(size=len(frame)))
    history, later = frame[frame.month < "2020"], frame[frame.month >= "2020"]
    model = NiaqueContextRegressor(**COLUMNS).fit(history.drop(columns="sales"), history.sales)
    small, large = model.predict(later).reshape(2, -1)
    assert np.mean(large / small) == pytest.approx(1.5, abs=0.07)


@pytest.mark.usefixtures("small_learners")
def test_a_large_panel_keeps_one_network_and_has_one_backtest(monkeypatch):
    monkeypatch.setattr(plan, "MOST_ROWS_FOR_SEVERAL", 100)
    frame = shops(n_shops=60)
    history, later = frame[frame.month < "2020"], frame[frame.month >= "2020"]
    with mock.patch.object(members, "train_ensemble", wraps=members.train_ensemble) as training:
        model = fitted(history, n_members=None)
    task = training.call_args.args[1]
    [_, (train, validation, _)] = task.folds
    assert model.model_.config.n_members == 1 and task.data.times[train].max() < task.data.times[validation].min()
    low, high = model.predict_quantiles(later, [0.1, 0.9]).T
    assert errors_of(model, later).mean() < 1.7 * NOISE and 0.7 < later.sales.between(low, high).mean() < 0.9


def test_the_commands_fit_and_update_a_panel(cli, tmp_path):
    HISTORY.to_csv(tmp_path / "history.csv", index=False)
    LATER.to_csv(tmp_path / "later.csv", index=False)
    flags = [
        "--target=sales",
        "--time-column=month",
        "--series-column=shop",
        "--scratch",
        "--max-steps=3",
        "--effort=quick",
    ]
    assert cli("finetune", tmp_path / "history.csv", "--out", tmp_path / "first", *flags)[0] == 0
    status, _, said = cli("recalibrate", tmp_path / "first", tmp_path / "later.csv", "--out", tmp_path / "second")
    assert status == 0 and "brought up to date by 144 rows" in said
    assert (NiaqueRegressor.from_pretrained(tmp_path / "second").processor_.table().panel.states.origin == 12).all()


@pytest.mark.parametrize(
    ("frame", "parameters", "message"),
    [
        (HISTORY, {"time_column": None}, "needs time_column too"),
        (HISTORY, {"series_column": "month"}, "both the time column and the series column"),
        (HISTORY, {"series_column": "shops"}, 'Did you mean "shop"'),
        (HISTORY, {"series_column": ["shop", "on offer"]}, "takes one column"),
        (HISTORY, {"monotone": {"on offer": 1}}, "monotone cannot be used"),
        (HISTORY, {"kinds": {"month": "category"}}, "numbers or dates"),
        (HISTORY.assign(shop=HISTORY.shop.mask(HISTORY.sales > 9_000)), {}, "Every row needs a series"),
        (HISTORY[HISTORY.month < "2015-04"], {}, "at least 4 periods"),
        (HISTORY.assign(shop=np.arange(len(HISTORY))), {}, "no history to forecast from"),
    ],
)
def test_mistakes_are_refused(frame, parameters, message):
    with pytest.raises(LprmError, match=message):
        fitted(frame, **parameters)
