"""A fit with `like` to few rows, which corrects the related model's answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.answers.predictor import Predictor
from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.plan import CORRECTED
from lprm.fitting.related.asking import RelatedModel
from lprm.fitting.related.correction import Correction, Inputs, View
from tests.helpers import houses

VIEWS = [View(is_aligned=False), View(is_aligned=False, floor=0.0, offset=0.01)]
NOISE = 0.3


def known_rows(n, seed):
    """The related model answers a wavy function of four columns, which 50 rows alone could not show."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, 4))
    centres = 10 + np.sin(3 * x).sum(axis=1)
    inputs = Inputs({False: QuantileFunction(centres[:, None] + NOISE * KNOTS)}, x / 2, np.zeros((n, 1)))
    return inputs, x, centres, NOISE * random.normal(size=n)


@pytest.mark.parametrize(
    ("market", "most_excess"),
    [
        (lambda x, centres, noise: centres + noise, 0.03),
        (lambda x, centres, noise: centres + 3 + noise, 0.08),
        (lambda x, centres, noise: 2.5 * (centres + noise), 0.08),
        (lambda x, centres, noise: centres + x[:, 0] + noise, 0.12),
        (lambda x, centres, noise: 10 + x[:, 1] + noise, 0.12),
    ],
    ids=["the same", "dearer by a constant", "dearer by a factor", "with a slope of its own", "unrelated"],
)
def test_fifty_rows_come_close_to_the_true_answers_of_each_kind_of_market(market, most_excess):
    excesses, covered = [], []
    for seed in range(6):
        (few, *train), (many, x, centres, noise) = known_rows(50, seed), known_rows(500, seed + 100)
        answers = Distribution.of(Correction(VIEWS, few, market(*train), np.ones(50)).answers(many))
        truth = Distribution.of(QuantileFunction(np.column_stack([market(x, centres, NOISE * z) for z in KNOTS])))
        (low, high), y = answers.interval(0.9).T, market(x, centres, noise)
        excesses.append(answers.crps(y).mean() / truth.crps(y).mean() - 1)
        covered.append(((low <= y) & (y <= high)).mean())
    assert np.mean(excesses) < most_excess and 0.86 < np.mean(covered) < 0.94


def test_one_wild_target_hardly_moves_the_centres():
    (few, _, centres, noise), (many, _, truth, _) = known_rows(50, 0), known_rows(200, 1)
    labels = centres + noise + 30 * (np.arange(50) == 0)
    medians = Correction(VIEWS, few, labels, np.ones(50)).answers(many).at(0.0)[:, 0]
    assert np.abs(medians - truth).mean() < 30 / 50 / 2  # half of what it adds to the mean


def test_a_row_far_dearer_than_the_labelled_ones_keeps_its_known_price_times_their_factor():
    def rows(centres):
        answers = QuantileFunction(centres[:, None] * np.exp(0.1 * KNOTS))
        return Inputs({False: answers}, np.zeros((len(centres), 1)), np.zeros((len(centres), 1)))

    centres, noise = np.exp(np.random.default_rng(0).normal(0, [[0.7], [0.1]], (2, 50)))
    correction = Correction(VIEWS, rows(centres), 0.8 * centres * noise, np.ones(50))
    assert correction.answers(rows(np.array([100.0]))).at(0.0)[0, 0] == pytest.approx(80, rel=0.15)


@settings(max_examples=25)
@given(st.integers(1, 12), st.sampled_from([0, 1e-9, 1, 1e6]), st.sampled_from([1e-12, 1, 1e3]), st.integers(0, 99))
def test_any_rows_give_finite_and_rising_answers(n_rows, size, spread, seed):
    inputs, _, centres, noise = known_rows(n_rows, seed)
    inputs = inputs._replace(answers={False: QuantileFunction(centres[:, None] + spread * KNOTS)})
    far = inputs._replace(columns=100 * inputs.columns)
    quantiles = Correction(VIEWS, inputs, 1 + size * (centres + noise), np.ones(n_rows)).answers(far).y
    assert np.isfinite(quantiles).all() and (np.diff(quantiles) > 0).all()


def test_the_related_model_is_asked_by_names_and_labels_and_not_by_their_places(fitted, saved):
    frame = houses(40, 5).drop(columns="price")
    theirs = frame.rename(columns={"Living area": "living_area"}).drop(columns="rooms")
    theirs = theirs.assign(City=frame.City.replace("New York", "Aarhus"), age=np.arange(40) % 11)
    new = NiaqueRegressor(saved, like="houses", max_steps=1).fit(theirs, np.arange(40.0) % 7)
    known, table = Predictor(fitted.model_, fitted.processor_), new.processor_.table()
    found = RelatedModel(known, table).embed(Predictor(new.model_, new.processor_).parse(theirs))
    with pytest.warns(LprmWarning, match="Missing as a whole"):
        expected = known.embed(frame.assign(rooms=np.nan, City=frame.City.replace("New York", None)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def adapted(saved, X, y, **options):
    model = NiaqueRegressor(saved, like="houses", **{"max_steps": 30, **options}).fit(X, y)
    assert CORRECTED in str(model.plan_)
    return model


@pytest.mark.slow
def test_values_that_the_related_table_had_are_not_outside_what_training_saw(saved):
    frame, large = houses(200, 1), houses(300, 2).query("`Living area` > 2000")
    small = frame[frame["Living area"] < 600]
    model = adapted(saved, small.drop(columns="price"), small.price)
    low, high = model.predict_dist(large).interval(0.95).T  # a warning would fail the test
    assert ((low < large.price) & (large.price < high)).mean() > 0.7
    with pytest.warns(LprmWarning, match="Outside what training saw"):
        model.predict(large.assign(**{"Living area": 50_000}))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Outside what training saw")
@pytest.mark.parametrize(
    ("target", "options"),
    [
        (lambda frame: frame.price / 1000, {}),
        (lambda frame: 1e6 - frame.price, {}),
        (lambda frame: -frame.price * (frame.rooms > 1), {}),
        (lambda frame: frame.price // 1e5, {"exposure_column": "years"}),
        (lambda frame: frame.price, {"group_column": "street", "head": "mixture"}),
    ],
    ids=["thousands", "reversed", "negative with zeros", "count", "groups"],
)
def test_every_kind_of_target_is_adapted(saved, target, options):
    few, many = (houses(n, n).assign(years=1 + np.arange(n) % 2 / 10, street=np.arange(n) % 9) for n in (60, 300))
    model = adapted(saved, few.drop(columns="price"), target(few), max_steps=150, **options)
    assert np.corrcoef(model.predict(many.drop(columns="price")), target(many))[0, 1] > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("factor", [10.76, 1 / 100])
def test_a_column_in_other_units_is_named_and_matched_by_rank(saved, factor):
    few, many = houses(60, 1), houses(300, 2)
    same = adapted(saved, few.drop(columns="price"), few.price, max_steps=150).predict_dist(many)
    few, many = (frame.assign(**{"Living area": factor * frame["Living area"]}) for frame in (few, many))
    with pytest.warns(LprmWarning, match='"Living area" lies far outside its range in "houses"'):
        model = adapted(saved, few.drop(columns="price"), few.price, max_steps=150)
    assert model.predict_dist(many).crps(many.price).mean() < 1.3 * same.crps(many.price).mean()


def test_a_fitted_estimator_is_no_pretrained_model(fitted):
    frame = houses(20)
    with pytest.raises(LprmError, match=r"not a NiaqueRegressor\. Save a fitted model"):
        NiaqueRegressor(fitted, like="houses").fit(frame.drop(columns="price"), frame.price)


@pytest.mark.slow
def test_a_table_of_nothing_but_an_exposure_is_adapted(saved):
    X = pd.DataFrame({"years": np.linspace(0.1, 1, 80)})
    y = (np.arange(80) % 8 == 7).astype(int)
    with pytest.warns(LprmWarning, match="No column has the name"):
        model = adapted(saved, X, y, exposure_column="years")
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)
