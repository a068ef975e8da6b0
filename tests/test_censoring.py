"""Whole fits on censored targets. `tools.rare` measures the defaults on real tables."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueRegressor, crps_scorer
from lprm.evaluation.metrics import concordance
from lprm.evaluation.report import _pooled
from lprm.fitting.inputs import FitInputs
from lprm.tables.censoring import sides_of
from tests.helpers import assert_one_message
from tests.test_targets import quick, table

pytestmark = [pytest.mark.usefixtures("small_learners"), pytest.mark.filterwarnings("ignore:Outside what training saw")]


def durations(n, seed=0):
    """The rows, the true times, the recorded ones, and which are censored: about a third."""
    X, random = table(n, seed)
    times, ends = 100 * np.exp(0.6 * X.a.to_numpy()) * random.weibull(1.5, n), random.exponential(250, n)
    return X, times, np.minimum(times, ends), times > ends


def as_survival(recorded, censored):
    return np.array(list(zip(~censored, recorded, strict=True)), [("died", bool), ("days", float)])


@pytest.fixture(scope="module")
def survived():
    X, _, recorded, censored = durations(800)
    return quick(max_steps=60).fit(X, pd.Series(recorded, name="days"), censored=pd.Series(censored, name="alive"))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["random", "top", "floor"])
def test_a_third_censored_costs_little(how):
    (X, times, recorded, sides), (X_new, times_new, _, _) = durations(800), durations(2000, seed=1)
    if how != "random":
        side = 1 if how == "top" else -1
        limit = side * np.quantile(side * times, 2 / 3)
        sides = side * (side * times > side * limit)
        recorded = np.where(sides, limit, times)

    def crps(*targets, **options):
        model = NiaqueContextRegressor(effort="quick").fit(X, *targets, **options)
        return model.predict_dist(X_new).crps(times_new).mean()

    assert crps(recorded, censored=sides) < 1.05 * crps(times)
    assert how == "floor" or crps(recorded) > 1.1 * crps(times)


@pytest.mark.slow
def test_the_answer_is_for_the_true_target(survived):
    X, times, _, _ = durations(2000, seed=1)
    answers = survived.predict_dist(X)
    assert [(answers.cdf(times) < level).mean() for level in (0.1, 0.5, 0.9)] == pytest.approx(
        [0.1, 0.5, 0.9], abs=0.04
    )


@pytest.mark.slow
def test_the_answer_says_how_much_of_it_was_never_observed():
    X, times, _, _ = durations(500)
    model = NiaqueContextRegressor().fit(X, times.clip(max=120), censored=times > 120)
    unobserved = model.predict_dist(X).unobserved()
    assert (
        unobserved.mean() == pytest.approx((times > 120).mean(), abs=0.04) and np.corrcoef(unobserved, X.a)[0, 1] > 0.8
    )
    assert "never observed above about 120" in model.columns_.details.iloc[-1]
    assert not NiaqueContextRegressor().fit(X[:50], times[:50]).predict_dist(X[:50]).unobserved().any()


@pytest.mark.slow
def test_early_events_are_resolved_when_most_rows_never_have_one():
    X, random = table(1500)
    chances = expit(X.a.to_numpy() - 2)
    times = np.where(random.random(1500) < chances, random.exponential(300, 1500), np.inf)
    ends = random.uniform(500, 6000, 1500)
    model = NiaqueContextRegressor().fit(X, np.minimum(times, ends), censored=times > ends)
    answer = model.predict_dist(X)
    for time in (200, 1000, 4000):
        assert 1 - answer.exceedance(time).mean() == pytest.approx(np.mean(times <= time), abs=0.025)
    assert "far beyond the data" in str(model.plan_)


@pytest.mark.slow
def test_the_y_of_scikit_survival_is_taken_as_it_is():
    X, times, recorded, censored = durations(150)
    y = as_survival(recorded, censored)
    model = NiaqueContextRegressor().fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    validation = {"X_val": X[100:], "y_val": recorded[100:], "censored_val": censored[100:]}
    same = NiaqueContextRegressor().fit(X[:100], recorded[:100], censored=censored[:100], **validation)
    np.testing.assert_array_equal(model.predict(X), same.predict(X))
    assert max(crps_scorer(model, X, recorded), crps_scorer(model, X, times)) < crps_scorer(model, X, y) < 0
    assert 0.65 < model.score(X, y) == model.score(X, recorded, censored=censored) < 0.8
    assert f"{censored[:100].mean():.1%} of the targets are only bounds" in str(model.plan_)
    with pytest.warns(LprmWarning, match="taken as exact"):
        model.score(X, recorded)


@pytest.mark.slow
def test_negating_a_censored_target_mirrors_the_answer():
    X, _, recorded, censored = durations(200)
    plain, negated = (
        NiaqueContextRegressor(target_kind="amount").fit(X, s * recorded, censored=s * censored) for s in (1, -1)
    )
    np.testing.assert_allclose(negated.predict(X), -plain.predict(X), rtol=1e-6)


@pytest.mark.parametrize("marks", [("Y", "N"), ("TRUE", "FALSE"), (" 1", ""), (1.0, np.nan), ("yes", None)])
def test_a_mask_is_read_as_spreadsheets_save_it(marks):
    assert sides_of([marks[0], marks[1], marks[1]], np.zeros(3, bool)).tolist() == [1, 0, 0]


def test_a_mask_that_is_named_for_events_is_doubted():
    X, _, recorded, censored = durations(40)
    with pytest.warns(LprmWarning, match='"Event" marks count as censored'):
        FitInputs.of(X, recorded, censored=pd.Series(~censored, name="Event"))


def test_wrong_censoring_is_refused():
    X, _, recorded, censored = durations(40)
    flagged = X.assign(alive=censored)
    for arguments, options, words in (
        ((X, recorded), {"censored": censored[1:]}, "one value for each of the 40 rows"),
        ((X, recorded), {"censored": 2 * censored}, 'Got "2"'),
        ((X, recorded), {"censored": np.where(censored, np.nan, 0)}, "Got nothing"),
        ((X, recorded), {"censored": "alive"}, "not a name"),
        ((flagged, recorded), {"censored": censored}, '"alive" tells which'),
        ((flagged, as_survival(recorded, ~censored)), {}, '"alive" tells which'),
        ((X, recorded), {"censored": np.ones(40)}, "0 different values"),
        ((X, as_survival(recorded, censored)), {"censored": censored}, "already tells"),
        ((X, np.zeros(40, [("a", float), ("b", float)])), {}, "as in scikit-survival"),
        ((flagged, recorded), {"censored": flagged.alive}, "gives them away"),
        ((X, recorded), {"censored": censored, "X_val": X, "y_val": recorded}, "censored_val"),
    ):
        with pytest.raises(LprmError, match=words):
            NiaqueRegressor().fit(*arguments, **options)


@pytest.mark.slow
def test_recalibrate_respects_censoring(survived, tmp_path):
    survived.save_pretrained(tmp_path / "m")
    X, _, recorded, censored = durations(1500, seed=1)

    def change(*arguments, **options):
        model = NiaqueRegressor.from_pretrained(tmp_path / "m").recalibrate(X, *arguments, **options)
        return model.predict(X).mean() / survived.predict(X).mean()

    assert change(recorded, censored=censored) == pytest.approx(1, abs=0.1)
    assert change(as_survival(2 * recorded, censored)) == pytest.approx(2, abs=0.25)
    with pytest.warns(LprmWarning, match="taken as exact"):
        assert change(recorded) < 0.8


@pytest.mark.slow
def test_the_commands_respect_censoring(cli, tmp_path):
    for name, seed in (("old", 0), ("new", 1)):
        X, _, recorded, censored = durations(800, seed)
        X.assign(days=recorded, alive=np.where(censored, "Yes", "no")).to_csv(tmp_path / f"{name}.csv", index=False)
    fit = "finetune", tmp_path / "old.csv", "--target", "days", "--scratch", "--max-steps", 60, "--out", tmp_path / "m"
    assert_one_message(cli(*fit, "--censored", "days"), "names the target")
    assert cli(*fit, "--censored", "alive")[0] == 0
    assert NiaqueRegressor.from_pretrained(tmp_path / "m").feature_names_in_.tolist() == ["a", "b"]
    assert "p_unobserved" in pd.read_csv(io.StringIO(cli("predict", tmp_path / "m", tmp_path / "new.csv")[1]))

    status, out, _ = cli("evaluate", tmp_path / "m", tmp_path / "new.csv", "--check", "--json")
    scores = json.loads(out)
    assert status == 0 and scores["total_ratio"] is None
    assert (scores["below80"], scores["above80"]) == pytest.approx((10, 10), abs=4)
    pd.read_csv(tmp_path / "new.csv").rename(columns={"alive": "open"}).to_csv(tmp_path / "other.csv", index=False)
    stated = cli("evaluate", tmp_path / "m", tmp_path / "other.csv", "--json", "--censored", "open")[1]
    assert json.loads(stated)["crps"] == pytest.approx(scores["crps"])
    with pytest.warns(LprmWarning, match="--censored"):
        assert cli("evaluate", tmp_path / "m", tmp_path / "other.csv", "--check")[0] == 1

    assert cli("recalibrate", tmp_path / "m", tmp_path / "new.csv", "--out", tmp_path / "m2")[0] == 0
    assert cli("explain", tmp_path / "m", tmp_path / "new.csv", "--out", tmp_path / "page.html")[0] == 0
    assert f"For {censored.sum()} rows, only a bound" in (tmp_path / "page.html").read_text()


def test_the_reports_baseline_is_the_kaplan_meier_estimate():
    values, chances = _pooled(np.array([1.0, 2, 3, 4, 5]), np.array([0, 1, 0, 1, 0]))
    np.testing.assert_allclose(chances[[0, 2, 4]], [1 / 5, 4 / 15, 8 / 15], atol=0.01)
    np.testing.assert_allclose(_pooled(-values, np.array([0, -1, 0, -1, 0]))[1], chances[::-1])


def test_the_concordance_counts_only_the_pairs_whose_order_is_known():
    times, censored = np.array([1.0, 2, 2, 4]), np.array([False, True, False, False])
    assert concordance(np.array([2.0, 1, 3, 3]), times, censored, np.ones(4)) == pytest.approx(
        (0 + 1 + 1 + 0 + 0.5) / 5
    )


def test_the_concordance_mirrors_with_the_targets():
    random = np.random.default_rng(0)
    means, targets, sides = random.normal(size=50), random.integers(9, size=50), random.integers(-1, 2, size=50)
    weights = np.ones(50)
    assert concordance(means, targets, sides, weights) == pytest.approx(concordance(-means, -targets, -sides, weights))
