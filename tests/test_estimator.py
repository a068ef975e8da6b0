import copy
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lprm import LprmError, LprmWarning, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.fitting.folds import make_folds
from lprm.tables.dataset import TableOptions, prepare
from lprm.training.engine import Engine
from tests.helpers import houses

pytestmark = pytest.mark.usefixtures("small_learners")

FRAME = houses(120)
X, Y = FRAME.drop(columns="price"), FRAME.price
ROUNDING = "it asks for 1e-7, and float32 products round by the shape of the batch: test_promises.py asks for 1e-5"
EXPECTED_FAILURES = {
    "check_methods_subset_invariance": ROUNDING,
    "check_methods_sample_order_invariance": ROUNDING,
    "check_sample_weight_equivalence_on_dense_data": "folds and batches go by row: a repeat is not a weight",
    "check_sample_weight_equivalence_on_sparse_data": "as on dense data",
}


def quick(**options):
    return NiaqueRegressor(**{"n_members": 1, "max_steps": 12, **options})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:n_components is not used")  # the checks set it on whatever has that parameter
@pytest.mark.filterwarnings("ignore:Outside what training saw")  # the checks fit a few rows, and predict others
@parametrize_with_checks([quick(max_steps=2)], expected_failed_checks=lambda estimator: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    must_learn = check.func.__name__ == "check_regressors_train"
    check(quick(max_steps=40) if must_learn else estimator)


@pytest.mark.slow
def test_it_learns_and_its_intervals_hold(fitted):
    new = houses(2000, seed=1)
    low, high = fitted.predict_dist(new).interval(0.9).T
    assert fitted.score(new, new.price) > 0.97
    assert 0.86 < ((low <= new.price) & (new.price <= high)).mean() < 0.96
    assert (high - low)[new["Living area"] > 2000].mean() > 1.5 * (high - low)[new["Living area"] < 500].mean()


@pytest.mark.slow
def test_pipelines_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), quick(max_steps=40))
    assert cross_val_score(pipeline, X[["Living area", "rooms"]], Y, cv=2).min() > 0.5


@pytest.mark.slow
def test_every_kind_of_table_gives_the_same_model():
    expected = quick().fit(X, Y).predict(X)
    nullable = X.convert_dtypes().astype({"City": "category"})
    for same in (
        pl.from_pandas(X),
        nullable,
        X.astype(str),
        X.iloc[:, ::-1],
        X.convert_dtypes(dtype_backend="pyarrow"),
    ):
        np.testing.assert_array_equal(quick().fit(same, pl.Series(Y)).predict(same), expected)


def test_arrays_are_matched_by_position(fitted):
    np.testing.assert_array_equal(fitted.predict(X.to_numpy()), fitted.predict(X))
    with pytest.raises(LprmError, match="by position"):
        fitted.predict(np.zeros((2, 3)))


def test_pickled_and_saved_models_predict_identically(fitted, saved):
    expected = fitted.predict_quantiles(X, [0.1, 0.9])
    for twin in (pickle.loads(pickle.dumps(fitted)), NiaqueRegressor.from_pretrained(saved)):
        np.testing.assert_array_equal(twin.predict_quantiles(X, [0.1, 0.9]), expected)
    model, processor = NiaqueModel.from_pretrained(saved), NiaqueProcessor.from_pretrained(saved)
    output = model(**processor(FRAME, table="houses"), quantiles=[0.1, 0.9])
    np.testing.assert_allclose(processor.restore(output.quantiles), expected, rtol=1e-5)
    assert model.config.n_members == 2 and 0 < output.loss < 0.1


@pytest.mark.slow
def test_fitting_leaves_the_caller_alone():
    def state():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist(), torch.get_num_threads()

    AcceleratorState._reset_state(reset_partial_state=True)  # an earlier test's Trainer leaves its own
    try:
        theirs = Accelerator(mixed_precision="bf16")
        frame, before = X.copy(), state()
        with torch.no_grad():
            quick(random_state=None).fit(frame, Y)
        assert state() == before and theirs.mixed_precision == "bf16"
        pd.testing.assert_frame_equal(frame, X)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.slow
def test_validation_rows_and_test_rows_are_never_trained_on(monkeypatch):
    seen, train = [], Engine.step
    monkeypatch.setattr(
        Engine, "step", lambda self, batches: seen.append(batches[0][0]["labels"]) or train(self, batches)
    )
    split = np.array(["train", "validation", "test"] * 40)
    quick(pretrained=None, n_members=2).fit(X.assign(split=split), Y + 1e9 * (split != "train"), X_val=X, y_val=Y + 1e9)
    assert len(seen) > 2 and torch.cat(seen).abs().max() < 10


@pytest.mark.slow
def test_training_stops_when_validation_stops_improving():
    noise = np.random.default_rng(0).normal(size=len(X))
    record = quick(pretrained=None, max_steps=600).fit(X, noise)._record
    assert record.compute.rows_seen / record.recipe["batch_size"] < 300 and record.recipe["best_step"] < 150


def test_a_time_budget_cuts_training_short():
    record = quick(max_steps=10**6, time_budget=1e-3).fit(X, Y)._record
    assert record.compute.rows_seen == record.recipe["batch_size"]


@pytest.mark.slow
def test_weights_decide_which_rows_count():
    y, x = np.tile([0.0, 1.0], 100), np.zeros((200, 1))
    with pytest.warns(LprmWarning, match="No column has anything"):
        models = [quick(max_steps=60).fit(x, y, np.tile(weights, 100)) for weights in ([9, 1], [1, 9])]
    medians = [model.predict_quantiles(x[:1], [0.5]) for model in models]
    assert medians[0] < 0.3 and medians[1] > 0.7


def folds_of(n_members=4, **reading):
    data = prepare(X, Y, np.ones(len(X)), None, TableOptions("t", **reading))
    return make_folds(data, n_members, seed=0, n_backtests=3)


def test_folds_lose_no_row_and_respect_groups_and_time():
    assert sorted(np.concatenate([fold.validation for fold in folds_of()])) == list(range(len(X)))
    for fold in folds_of() + folds_of(group_column="rooms"):
        assert sorted([*fold.train, *fold.validation]) == list(range(len(X)))
    for fold in folds_of(group_column="rooms"):
        assert not set(X.rooms[fold.train]) & set(X.rooms[fold.validation])
    by_time = folds_of(time_column="sold")
    assert [len(fold.train) for fold in by_time[:4]] == [len(X)] * 4 and len(by_time) == 7
    for backtest in by_time[4:]:
        assert X.sold[backtest.train].max() < X.sold[backtest.validation].min()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"group_column": "city"}, {"time_column": "sold"}, {"time_column": "rooms"}])
def test_fitting_by_group_or_time(options):
    model = quick(n_members=2, max_steps=40, **options).fit(X, Y)
    assert model.score(X, Y) > 0.5
    assert (model.columns_.set_index("column").kind["City"] == "not used") == ("group_column" in options)


@pytest.mark.slow
def test_bounds():
    y = (Y - Y.median()).clip(lower=0)
    answer = quick(bounds=(0, None)).fit(X, y).predict_dist(X)
    assert answer.quantile(1e-6).min() == 0 and answer.sample(50).min() == 0 and (answer.cdf(-1e-9) == 0).all()
    with pytest.raises(LprmError, match="outside the bounds"):
        quick(bounds=(1, None)).fit(X, y)


@pytest.mark.slow
def test_like_keeps_the_variables_of_a_related_table(fitted, saved):
    def market(n, seed):
        frame = houses(n, seed).rename(columns={"Living area": "LIVING_AREA"}).drop(columns="rooms")
        frame = frame.assign(City=frame.City.replace("New York", "Oslo"), floors=np.arange(n) % 3)
        return frame.drop(columns="price"), 3 * frame.price

    (few, y), (many, truth) = market(30, 1), market(500, 2)
    related, scratch = (
        quick(pretrained=saved, like="houses", max_steps=40),
        quick(pretrained=None, n_members=2, max_steps=40),
    )
    scores = [model.fit(few, y).predict_dist(many).crps(truth).mean() for model in (related, scratch)]
    assert scores[0] < 0.8 * scores[1] and related.model_.config.width == fitted.model_.config.width
    assert related.like_report_ == {
        "matched": ["City", "garden", "LIVING_AREA", "sold"],
        "new": ["floors"],
        "absent": ["rooms"],
        "new_categories": ["City: oslo"],
    }
    old, new = ({c.name: c.quantiles for c in model.processor_.table().columns} for model in (fitted, related))
    assert new["LIVING_AREA"] == old["Living area"]


@pytest.mark.slow
def test_warnings():
    frame = X.assign(tax=0.1 * Y, size=["big", *range(119)])
    with pytest.warns(LprmWarning) as caught:
        quick().fit(frame, Y.mask(Y.index > 116))
    said = " ".join(str(warning.message) for warning in caught)
    assert '"tax" nearly equals the target' in said and "3 rows with no target" in said and 'such as "big"' in said
    with pytest.warns(LprmWarning, match="1 row with no target"):
        quick().fit(X, Y.mask(Y.index == 0))


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, X.City, "not numeric"),
        ({}, X.sold, "not numeric"),
        ({}, Y * np.nan, "is empty"),
        ({"like": "houses"}, Y, "needs a model that knows"),
        ({"head": "quantiles"}, Y, 'Did you mean "quantile"'),
        ({"pretrained": "no-such-folder"}, Y, "No model at"),
        ({"bounds": 0.5}, Y, "pair"),
        ({"max_steps": -1}, Y, "positive"),
        ({"device": "tpu"}, Y, "Unknown device"),
        ({"kinds": {"Cty": "drop"}}, Y, 'Did you mean "City"'),
    ],
)
def test_mistakes(options, y, message):
    with pytest.raises(LprmError, match=message):
        quick(**options).fit(X, y)


def test_a_model_for_a_gpu_predicts_without_one(fitted, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    np.testing.assert_allclose(copy.copy(fitted).set_params(device="cuda").predict(X[:5]), fitted.predict(X[:5]))


@pytest.mark.gpu
def test_a_model_fitted_on_a_gpu_holds_nothing_there():
    model = quick(device="cuda", max_steps=60).fit(X, Y)
    assert {tensor.device.type for tensor in model.model_.state_dict().values()} == {"cpu"} and model.score(X, Y) > 0.8
