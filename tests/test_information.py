"""Types, weights and columns carry information, and none of it is dropped in silence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeCV

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.fitting.inputs import FitInputs
from lprm.tables.dataset import TableOptions
from tests.helpers import houses

BOTH = pytest.mark.parametrize("make", [NiaqueRegressor, NiaqueContextRegressor])


@pytest.mark.slow
def test_a_weekday_is_the_local_one_after_the_clocks_change():
    days = pd.date_range("2022-10-31", "2023-03-25", tz="Europe/London")
    y = 100 - 60 * (days.day_of_week >= 5) + np.random.default_rng(5).normal(size=len(days))
    model = NiaqueContextRegressor(time_column="day").fit(pd.DataFrame({"day": days}), y)
    later = pd.Series(pd.date_range("2023-03-27", periods=7, tz="Europe/London"), name="day")
    for same in (later, later.dt.tz_convert("Asia/Tokyo"), later.astype(str)):
        np.testing.assert_allclose(model.predict(same.to_frame()), [100] * 5 + [40] * 2, atol=4)


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q", "Y"])
def test_a_period_is_read_as_its_start(frequency):
    periods, y = pd.period_range("2001-01-01", periods=30, freq=frequency), np.random.default_rng(0).normal(size=30)
    typed, plain = (
        FitInputs.of(pd.DataFrame({"when": when}), y).parse(TableOptions("t", time_column="when"))
        for when in (periods, periods.start_time)
    )
    assert typed.table.columns[0].kind == "date"
    np.testing.assert_array_equal([typed.cells[:, 0], typed.times], [plain.cells[:, 0], plain.times])


@pytest.mark.slow
def test_an_unseen_level_lies_between_its_neighbours():
    sizes, random = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True), np.random.default_rng(0)
    codes = random.choice([0, 1, 2, 4], 200)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, dtype=sizes)})
    model = NiaqueContextRegressor().fit(X, 10 * codes + random.normal(size=200))
    assert model.predict(pd.DataFrame({"size": ["L"]})) == pytest.approx(30, abs=4)


@pytest.mark.slow
@BOTH
def test_calibration_keeps_the_weights(make):
    random, high = np.random.default_rng(3), np.arange(300) % 2
    X = pd.DataFrame({"a": random.uniform(size=300)})
    model = make().fit(X, 50 + 4 * X.a + 10 * high + random.normal(size=300), np.where(high, 1 / 9, 1))
    answer = model.predict_dist(pd.DataFrame({"a": [0.5]}))
    assert answer.mean() == pytest.approx(53, abs=0.6) and 1 - answer.cdf(57) == pytest.approx(0.1, abs=0.04)


@pytest.mark.slow
@BOTH
def test_many_weak_columns_add_up_as_in_ridge(make):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 100)).clip(-2.5, 2.5)
    y = X @ random.normal(0, 0.27, 100) + random.normal(size=900)
    ours, ridge = (
        np.std(model.fit(X[:300], y[:300]).predict(X[300:]) - y[300:])
        for model in (make(), RidgeCV(np.logspace(-1, 3, 20)))
    )
    assert ours < 1.1 * ridge


@pytest.mark.slow
def test_the_network_and_its_processor_answer_as_the_estimator(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(200.0), "x": random.uniform(size=200)})
    y = 0.1 * X.day + X.x + random.normal(size=200)
    model = NiaqueRegressor(None, n_members=1, max_steps=20, time_column="day").fit(X[:150], y[:150])
    model.recalibrate(X[150:180], y[150:180] + 5).save_pretrained(tmp_path / "m")
    network, processor = NiaqueModel.from_pretrained(tmp_path / "m"), NiaqueProcessor.from_pretrained(tmp_path / "m")
    restored = processor.restore(network(**processor(X[180:]), quantiles=[0.1, 0.9]).quantiles)
    np.testing.assert_allclose(restored, model.predict_quantiles(X[180:], [0.1, 0.9]), rtol=1e-4)


@pytest.mark.slow
def test_a_clone_of_a_loaded_estimator_has_the_parameters_of_its_fit(tmp_path):
    frame = houses(60)
    X, y = frame.drop(columns="price"), frame.price
    stated = {"random_state": 7, "n_members": 1, "max_steps": 3, "learning_rate": 0.01, "calibrate": False}
    stated |= {"table_name": "homes", "bounds": (0.0, None), "kinds": {"rooms": "category"}, "head": "mixture"}
    NiaqueRegressor(None, **stated).fit(X, y).save_pretrained(tmp_path / "m")
    again = clone(NiaqueRegressor.from_pretrained(tmp_path / "m"))
    assert {name: again.get_params()[name] for name in stated} == stated
    with pytest.warns(LprmWarning, match="lower bound of 0 is not kept"):
        again.fit(X, y - y.mean())
