import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.finetuning.lattice import constrained_table
from lprm.inference import monotone
from lprm.inference.predictor import Predictor
from tests.helpers import houses

LEVELS = [1e-12, 0.001, 0.05, 0.3, 0.5, 0.9, 0.999, 1 - 1e-12]
CONSTRAINTS = [
    {"Living area": 1},
    {"Living area": -1, "rooms": 1},  # the first is false, so the network breaks it everywhere
    {"Living area": 1, "rooms": -1, "garden": 1, "sold": -1},  # more columns than the lattice has axes
]


@pytest.fixture(scope="module", params=CONSTRAINTS, ids=["one", "false", "four"])
def constrained(request, fitted):
    """A predictor, its constraints, and cells of its table."""
    free = Predictor(fitted.model_, fitted.processor_)
    cells = free.parse(houses(40, seed=2))
    if request.param["Living area"] < 0:
        with pytest.warns(LprmWarning, match='does not only fall as "Living area" grows'):
            table = constrained_table(free, cells, request.param)
    else:
        table = constrained_table(free, cells, request.param)
    return Predictor(fitted.model_, fitted.processor_.with_tables([table])), request.param, cells


@given(seed=st.integers(0, 10**6))
def test_no_answer_moves_against_a_constraint(constrained, seed):
    (predictor, directions, cells), random = constrained, np.random.default_rng(seed)
    names, name = [column.name for column in predictor.table.columns], random.choice(list(directions))
    row, place = np.where(random.random(5) < 0.2, np.nan, random.choice(cells)), names.index(name)
    own = cells[:, place]
    values = random.choice(own, 60) + np.ptp(own) * random.normal(size=60) * 10 ** random.uniform(-6, 3, 60)
    rows = np.tile(row, (60, 1))
    rows[:, place] = np.sort(values)[:: directions[name]]
    answers = predictor.predict(rows)
    quantiles = answers.quantiles(LEVELS)
    assert (np.diff(quantiles, axis=0) >= 0).all() and (np.diff(quantiles, axis=1) >= 0).all()
    assert (np.diff(answers.mean()) >= -1e-8).all()  # a sum in float64 of prices near 500,000


@given(seed=st.integers(0, 10**6))
def test_isotonic_regression_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=(3, 7)), random.uniform(0.1, 1, 7)
    expected = [isotonic_regression(row, weights=weights).x for row in values]
    np.testing.assert_allclose(monotone.isotonic(values, weights, axis=1), expected)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"Living aera": 1}, 'Did you mean "Living area"'),
        ({"rooms": 2}, 'must be 1 or "up"'),
        ({"rooms": True}, 'must be 1 or "up"'),
        ({"City": 1}, "labels, which have no order"),
        ([1, -1], "each of the 5 columns"),
        ("rooms", "must give columns a direction"),
    ],
)
def test_a_wrong_constraint_is_refused(stated, words):
    frame = houses(50)
    with pytest.raises(LprmError, match=words):
        NiaqueRegressor(None, monotone=stated).fit(frame.drop(columns="price"), frame.price)
