import numpy as np
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from lprm import LprmError, NiaqueRegressor, crps_scorer
from tests.helpers import houses

pytestmark = pytest.mark.usefixtures("small_learners")

FRAME = houses(60, seed=1)
X, Y = FRAME.drop(columns="price"), FRAME.price
NUMBERS = X[["Living area", "rooms"]].to_numpy()


def quick(**parameters):
    return NiaqueRegressor(None, n_members=1, max_steps=3, **parameters)


@pytest.mark.parametrize("routing", [False, True])
def test_quantiles_pass_through_a_pipeline(fitted, routing):
    pipeline = make_pipeline(FunctionTransformer(), fitted)
    with sklearn.config_context(enable_metadata_routing=routing):
        np.testing.assert_array_equal(
            pipeline.predict(X, quantiles=[0.9, 0.1]), fitted.predict_quantiles(X, [0.9, 0.1])
        )
        np.testing.assert_array_equal(pipeline.predict(X), fitted.predict_dist(X).mean())


def test_the_scorer_is_minus_the_crps_of_the_rows_that_have_a_target(fitted):
    draws = np.sort(fitted.predict_dist(X).sample(4000, random_state=0))
    spread = draws @ (2 * np.arange(4000) - 3999) / 4000**2  # half of E|X - X'|
    crps = np.abs(draws - Y.to_numpy()[:, None]).mean(axis=1) - spread
    assert crps_scorer(fitted, X, Y) == pytest.approx(-crps.mean(), rel=0.01)
    first = np.arange(60) < 20
    assert crps_scorer(fitted, X, Y.where(first)) == pytest.approx(-crps[first].mean(), rel=0.02)
    assert crps_scorer(fitted, X, Y, sample_weight=first) == pytest.approx(-crps[first].mean(), rel=0.02)
    with pytest.raises(LprmError, match="nothing to score"):
        crps_scorer(fitted, X, Y * np.nan)


@pytest.mark.slow
def test_the_scorer_serves_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), "passthrough", quick())
    search = GridSearchCV(pipeline, {"niaqueregressor__calibrate": [True]}, scoring=crps_scorer, cv=2).fit(NUMBERS, Y)
    best = search.best_estimator_
    assert search.best_score_ < 0
    assert crps_scorer(search, NUMBERS, Y) == -best[-1].predict_dist(best[0].transform(NUMBERS)).crps(Y).mean()


def test_the_scorer_takes_other_estimators_only_if_they_give_quantiles():
    halved = TransformedTargetRegressor(quick(), func=lambda y: y / 2, inverse_func=lambda y: 2 * y).fit(NUMBERS, Y)
    assert crps_scorer(halved, NUMBERS, Y) == pytest.approx(2 * crps_scorer(halved.regressor_, NUMBERS, Y / 2), 2e-3)
    with pytest.raises(LprmError, match=r"LinearRegression\.predict takes no quantiles"):
        crps_scorer(LinearRegression().fit(NUMBERS, Y), NUMBERS, Y)


@pytest.mark.slow
def test_only_a_verbose_fit_shows_its_progress(capsys):
    quick().fit(NUMBERS, Y)
    assert capsys.readouterr() == ("", "")
    quick(verbose=True).fit(NUMBERS, Y)
    out, err = capsys.readouterr()
    assert not out and "Fitting   0%" in err and "Fitting 100%" in err and "validation loss" in err
