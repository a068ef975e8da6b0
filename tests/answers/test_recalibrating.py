"""Taking in recent rows, and saying which rows are outside what training saw."""

import copy
import io

import numpy as np
import pandas as pd
import pytest

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from tests.helpers import houses


def changed(n, seed):
    """Prices are a fifth higher, and noisier on the high side only."""
    frame = houses(n, seed)
    extra = np.random.default_rng(seed).normal(size=n).clip(min=0) * 40 * frame["Living area"]
    return frame.drop(columns="price"), 1.2 * frame.price + extra


def misses(model, X, y):
    low, high = model.predict_quantiles(X, [0.1, 0.9]).T
    return np.mean(y < low), np.mean(y > high)


@pytest.fixture(scope="module")
def in_context():
    frame = houses(100)
    return NiaqueContextRegressor().fit(frame.drop(columns="price"), frame.price)


@pytest.fixture(params=["fitted", "in_context"])
def model(request):
    return copy.copy(request.getfixturevalue(request.param))


@pytest.mark.slow
def test_a_shift_and_each_sides_spread_are_corrected_and_saved(model, tmp_path):
    X, y = changed(600, seed=2)
    original = copy.copy(model)
    assert model.recalibrate(*changed(400, seed=1)) is model
    assert misses(model, X, y) == pytest.approx((0.1, 0.1), abs=0.05) and misses(original, X, y)[1] > 0.8
    model.save_pretrained(tmp_path / "model")
    np.testing.assert_array_equal(type(model).from_pretrained(tmp_path / "model").predict(X[:9]), model.predict(X[:9]))


def test_rows_without_drift_change_little(fitted):
    frame, later = houses(60, seed=1), houses(300, seed=2)
    model = copy.copy(fitted).recalibrate(frame, frame.price)
    before, after = (each.predict_dist(later).crps(later.price).mean() for each in (fitted, model))
    assert after < 1.03 * before


def test_the_order_of_a_file_is_not_taken_for_time(fitted):
    frame = houses(300, seed=1)
    answers = [
        copy.copy(fitted).recalibrate(rows, rows.price).predict_quantiles(frame)
        for rows in (frame, frame.sort_values("price"), frame.sort_values("price", ascending=False))
    ]
    np.testing.assert_allclose(answers[1:], [answers[0]] * 2, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*outside")
def test_later_rows_count_more(fitted):
    frame = houses(200, seed=1).assign(sold=pd.date_range("2023-06-01", periods=200, freq="h"))
    step = np.where(np.arange(200) < 100, 0, 1e5)
    up, down = (copy.copy(fitted).recalibrate(frame, frame.price + own).predict(frame) for own in (step, step[::-1]))
    # With equal weights, both would move by half the step.
    assert (up - fitted.predict(frame)).mean() > 6e4 and (down - fitted.predict(frame)).mean() < 4e4


@pytest.mark.slow
def test_a_count_keeps_its_integers_and_gets_the_new_total():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.random(1500), "years": random.uniform(0.5, 2, 1500)})
    y = random.poisson(X.years * np.repeat([1, 2, 2], 500))
    model = NiaqueRegressor(None, n_members=1, max_steps=5, exposure_column="years").fit(X[:500], y[:500])
    answers = model.recalibrate(X[500:1000], y[500:1000]).predict_dist(X[1000:])
    assert answers.mean().sum() == pytest.approx(y[1000:].sum(), rel=0.08)
    assert answers.probability(0).mean() == pytest.approx(np.mean(y[1000:] == 0), abs=0.05)
    assert not (answers.quantiles([0.1, 0.9]) % 1).any()


def test_few_rows_and_rows_without_a_target(fitted):
    frame, model = houses(3, seed=1), copy.copy(fitted)
    with pytest.warns(LprmWarning, match="2 rows with no target"):
        model.recalibrate(frame, [frame.price[0], None, np.nan])
    np.testing.assert_allclose(model.predict(frame), fitted.predict(frame), rtol=0.05)
    for X, y in ((frame, [np.nan] * 3), (frame[:0], [])):
        with pytest.raises(LprmError, match="no row with a target"):
            model.recalibrate(X, y)


@pytest.mark.slow
def test_the_command_does_what_the_method_does_also_in_place(cli, fitted, saved, tmp_path):
    X, y = changed(100, seed=1)
    X.assign(price=y).to_csv(rows := tmp_path / "rows.csv", index=False)
    out, expected = tmp_path / "model", copy.copy(fitted).recalibrate(X, y).recalibrate(X, y)
    assert cli("recalibrate", saved, rows, "--out", out)[0] == 0
    assert cli("recalibrate", out, rows, "--out", out)[0] == 2
    assert cli("recalibrate", out, rows, "--out", out, "--overwrite")[0] == 0
    np.testing.assert_allclose(NiaqueRegressor.from_pretrained(out).predict(X), expected.predict(X), rtol=1e-4)


def test_a_row_outside_training_is_named_flagged_and_widened(model):
    X = houses(1).drop(columns="price").assign(**{"Living area": 45.0}).loc[[0, 0, 0]].set_axis([7, 8, 9])
    X.loc[8, "Living area"], X.loc[9, "sold"] = -5, pd.Timestamp("2200-01-01")
    flags = model.outside_training(X)
    assert flags.stack()[flags.stack()].index.tolist() == [(8, "Living area"), (9, "sold")]
    with pytest.warns(LprmWarning, match='in 2 rows: column "Living area", "sold"'):
        widths = np.diff(model.predict_quantiles(X, [0.1, 0.9]))[:, 0]
    assert (widths[1:] > 1.2 * widths[0]).all()
    assert not model.outside_training(houses(1000, seed=3)).any(axis=None)


def test_the_command_flags_them_on_request(cli, saved, tmp_path):
    houses(2).assign(rooms=[3, 400]).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(LprmWarning, match='"rooms"'):
        out = cli("predict", saved, tmp_path / "rows.csv", "--flag-outside")[1]
    assert pd.read_csv(io.StringIO(out)).outside.tolist() == [False, True]
