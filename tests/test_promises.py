"""The promises of a prediction, as properties."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from tests.helpers import houses

pytestmark = pytest.mark.usefixtures("small_learners")

X = houses(200, seed=5).drop(columns="price")
LEVELS = [0.05, 0.5, 0.95]
levels = st.lists(st.floats(1e-9, 1 - 1e-9), min_size=2, max_size=12)
rows = st.lists(
    st.fixed_dictionaries(
        {
            "Living area": st.none() | st.floats() | st.floats(0, 3000),
            "City": st.none() | st.sampled_from(["Zürich", "new york"]) | st.text(max_size=5),
            "rooms": st.none() | st.integers(-(10**6), 10**6),
            "garden": st.none() | st.booleans(),
            "sold": st.none() | st.datetimes(),
        }
    ),
    min_size=1,
    max_size=6,
).map(pd.DataFrame)


@pytest.fixture(
    scope="module", params=["fitted", "read", "in context", pytest.param("distilled", marks=pytest.mark.slow)]
)
def model(request, quick_student_steps):
    """Every way to fit keeps the promises."""
    frame = houses(600)
    if request.param == "in context":
        return NiaqueContextRegressor().fit(frame[:90].drop(columns="price"), frame.price[:90])
    if request.param == "read":
        with mock.patch("lprm.fitting.hyperparameters.QUICK_STUDENT_STEPS", quick_student_steps):
            return NiaqueRegressor(n_members=2, max_steps=0).fit(frame.drop(columns="price"), frame.price)
    return request.getfixturevalue(request.param)


def quick(**options):
    return NiaqueRegressor(**{"n_members": 1, "max_steps": 10, **options})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Outside what training saw")  # most of these rows are, on purpose
@pytest.mark.filterwarnings("ignore:.*(only labels that training never saw|cells that did not parse)")
@given(rows, levels)
def test_quantiles_are_finite_never_cross_and_ignore_the_other_levels(model, frame, asked):
    asked = sorted(asked)
    quantiles = model.predict_quantiles(frame, asked)
    assert np.isfinite(quantiles).all() and (np.diff(quantiles) >= 0).all() and np.isfinite(model.predict(frame)).all()
    np.testing.assert_array_equal(model.predict_quantiles(frame, asked[-1:]), quantiles[:, -1:])


@pytest.mark.slow
@given(st.lists(st.integers(0, len(X) - 1), min_size=1, max_size=20), st.permutations(list(X.columns)))
def test_a_row_ignores_other_rows_and_the_order_of_columns(model, chosen, columns):
    alone = model.predict_quantiles(X.iloc[chosen][columns], LEVELS)
    np.testing.assert_allclose(alone, model.predict_quantiles(X, LEVELS)[chosen], rtol=1e-5)


@pytest.mark.slow
@given(st.text(min_size=1).map("new {}!".format))
def test_an_unseen_category_is_a_missing_cell(model, label):
    np.testing.assert_array_equal(model.predict(X[:3].assign(City=label)), model.predict(X[:3].assign(City=None)))


@pytest.mark.slow
@given(st.sampled_from(["Living area", "City"]), st.integers(0, 150))
def test_a_missing_column_widens_the_answer_and_is_named(model, column, first):
    frame = X[first : first + 50]
    with pytest.warns(LprmWarning, match=column):
        without = model.predict_dist(frame.drop(columns=column))
    assert np.diff(without.interval(0.9)).mean() > np.diff(model.predict_dist(frame).interval(0.9)).mean()


@pytest.fixture(scope="module")
def unmoved():
    return quick().fit(X, houses(200, seed=5).price).predict_quantiles(X, LEVELS)


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(-12, 12), st.floats(-1e4, 1e4))
def test_shifting_and_rescaling_the_target_does_the_same_to_the_answer(unmoved, power, shift):
    y, scale = houses(200, seed=5).price, 10.0**power
    moved = quick().fit(X, scale * (y + 1e6 * shift)).predict_quantiles(X, LEVELS) / scale - 1e6 * shift
    # A positive target's answers stop at 0, and that floor does not move with it.
    np.testing.assert_allclose(moved.clip(min=0), unmoved, atol=1e-3 * y.std())


@pytest.mark.slow
def test_a_column_may_change_its_type_after_fitting():
    frame = X.assign(zip=pd.Categorical(np.tile([1010, 2020], 100)))
    model = quick().fit(frame, X["Living area"] + 900 * X.garden + frame.zip.astype(int))
    for changed in (
        frame.astype(str),
        frame.astype(object),
        frame.astype({"zip": float, "garden": int, "rooms": "category", "Living area": "Float64"}),
        frame.assign(garden=frame.garden.map({True: "Yes", False: "no"}), sold=frame.sold.dt.date),
    ):
        np.testing.assert_array_equal(model.predict(changed), model.predict(frame))


@pytest.mark.slow
@pytest.mark.parametrize(
    "y",
    [np.zeros(60), np.full(60, 7.5e11), np.arange(60) % 2 == 0, np.r_[np.zeros(59), 5], np.r_[np.arange(59.0), 1e100]],
    ids=["zero", "constant", "boolean", "nearly constant", "wild outlier"],
)
def test_degenerate_targets(y):
    with pytest.warns(LprmWarning, match="wild values") if y.max() == 1e100 else nullcontext():
        answer = quick().fit(X[:60], y).predict_dist(X)
    assert np.isfinite([answer.mean(), answer.crps(1.0), answer.log_prob(float(y[0]))]).all()
    if np.ptp(y.astype(float)) == 0:
        np.testing.assert_allclose(answer.interval(0.99), y[0], rtol=1e-7, atol=1e-7)


@pytest.mark.slow
def test_degenerate_columns():
    odd = pd.DataFrame({"same": 1.0, "empty": np.nan, "none": None, "inf": np.inf, "list": [[1]] * 60, "one": "a"})
    y = np.arange(60.0)
    with pytest.warns(LprmWarning, match="No column has anything"):
        blind = quick().fit(odd, y).predict(odd)
    assert np.ptp(blind) < 1e-3 and 15 < blind[0] < 45
    extreme = odd.assign(huge=1e300 * (y - 30), tiny=1e-300 * y, rare=y == 3, lone=np.where(y == 5, 1, np.nan))
    with pytest.warns(LprmWarning, match="nearly equals the target"):
        assert np.isfinite(quick().fit(extreme, y).predict(extreme)).all()
    with pytest.warns(LprmWarning, match="Outside what training saw"):
        assert np.isfinite(quick().fit(extreme[:2], y[:2]).predict(extreme)).all()


@pytest.mark.slow
def test_missingness_can_be_learned():
    absent = np.arange(300) % 2 == 0
    frame = pd.DataFrame({"x": np.where(absent, np.nan, np.random.default_rng(0).normal(size=300))})
    answers = quick(max_steps=60).fit(frame, 10.0 * absent).predict(frame[:2])
    assert answers[0] > 8 and answers[1] < 2
