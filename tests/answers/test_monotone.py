import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueProcessor, NiaqueRegressor
from lprm.answers import monotone
from lprm.answers.predictor import Predictor
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.monotone import lattice
from lprm.fitting.monotone.lattice import constrained_table
from lprm.tables.schema import Target
from tests.helpers import assert_one_message, houses

pytestmark = pytest.mark.usefixtures("small_learners")

LEVELS = [1e-12, 0.001, 0.05, 0.3, 0.5, 0.9, 0.999, 1 - 1e-12]
CONSTRAINTS = [
    {"Living area": 1},
    {"Living area": -1, "rooms": 1},  # the first is false, so the network breaks it everywhere
    {"Living area": 1, "rooms": -1, "garden": 1, "sold": -1},  # more columns than the coarsest lattice has axes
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
@example(seed=80)  # beyond the outer vertices, where only one side of the median moves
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


def test_the_lattice_is_as_fine_as_the_answers_need(fitted):
    """Made-up answers with a known form stand in for the network's."""

    class Known(torch.nn.Module):
        device = torch.device("cpu")

        def predict_cells(self, cells, tokenizer):
            area, rooms = cells[:, places].T
            return QuantileFunction(self.mean(area / 2500, rooms / 5)[:, None] + 0.03 * KNOTS)

    table = fitted.processor_.table()
    plain = table.model_copy(
        update={"target": Target(name="y", center=5e5, scale=2e5, low=0, high=1e6), "profiles": {}}
    )
    known, sizes = Predictor(Known(), NiaqueProcessor([plain])), []
    places = [[column.name for column in known.table.columns].index(name) for name in ("Living area", "rooms")]
    cells = known.parse(houses(200, seed=2))
    for known.model.mean in (lambda a, r: a**2 + r, lambda a, r: np.tanh(5 * (a + r - 1))):
        table = constrained_table(known, cells, {"Living area": 1, "rooms": 1})
        answers = Predictor(known.model, NiaqueProcessor([table])).predict(cells)
        sizes.append(table.monotone.n_vertices())
        assert np.abs(answers.mean() - known.predict(cells).mean()).mean() < 0.03 * 2e5
    assert sizes[0] == 16 < sizes[1]


@pytest.mark.slow
def test_tuning_to_the_vertices_keeps_more_of_the_answers(monkeypatch):
    monkeypatch.setitem(lattice.SHAPES, 2, [(3, 3)])
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 1)) + 0.3 * random.normal(size=(600, 2))  # so most vertices lie far from any row
    y = np.exp(0.4 * X.sum(axis=1)) + 0.1 * random.normal(size=600)
    model = NiaqueRegressor(None, n_members=1, max_steps=100, target_kind="continuous").fit(X[:300], y[:300])
    free, before = Predictor(model.model_, model.processor_), model.predict(X)
    untuned, tuned = (lattice.constrained(free, X[:300], {"x0": 1, "x1": 1}, n_steps) for n_steps in (0, 150))
    assert tuned.predict(X[300:]).crps(y[300:]).mean() < 0.98 * untuned.predict(X[300:]).crps(y[300:]).mean()
    np.testing.assert_array_equal(model.predict(X), before)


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


def falls(model, name, values):
    """The largest fall of a mean or a quantile, as the cell of a few houses goes through these values."""
    rows = houses(3, seed=7).drop(columns="price").loc[np.repeat(range(3), len(values))]
    with pytest.warns(LprmWarning, match="Outside what training saw"):
        answers = model.predict_dist(rows.assign(**{name: np.tile(values, 3)}))
    return -np.diff(np.c_[answers.mean(), answers.quantiles(LEVELS)].reshape(3, len(values), -1), axis=1).min()


@pytest.mark.slow
def test_the_in_context_model_obeys_also_after_saving(tmp_path):
    frame, rooms = houses(60), np.linspace(-20, 20, 81)
    X, y = frame.drop(columns="price"), frame.price + 3e4 * np.sin(2 * frame.rooms)
    with pytest.warns(LprmWarning, match="Check the direction"):
        NiaqueContextRegressor(monotone={"rooms": "up"}).fit(X, y).save_pretrained(tmp_path / "model")
    loaded = NiaqueContextRegressor.from_pretrained(tmp_path / "model")
    assert loaded.monotone == {"rooms": 1} and loaded.score(X, y) > 0.9
    assert falls(loaded, "rooms", rooms) <= 1e-8 and falls(NiaqueContextRegressor().fit(X, y), "rooms", rooms) > 1e3
    np.testing.assert_allclose(loaded.explain(X[:1]).sum(axis=1), loaded.predict(X[:1]), rtol=1e-6)


@pytest.mark.slow
def test_a_constraint_of_the_command_goes_with_like(cli, tmp_path):
    (frame := houses(60)).to_csv(tmp_path / "houses.csv", index=False)
    fit = ["finetune", tmp_path / "houses.csv", "--target", "price", "--scratch", "--max-steps", 10]
    assert_one_message(cli(*fit, "--monotone", "rooms", "--out", tmp_path / "a"), "COLUMN=up")
    status, _, err = cli(*fit, "--monotone", "rooms=down", "--monotone", "garden=up", "--out", tmp_path / "a")
    assert status == 0 and "monotone down" in err
    related = NiaqueRegressor(tmp_path / "a", like="houses", n_members=1, max_steps=5)
    with pytest.warns(LprmWarning, match='constraint on "garden" is not kept'):
        related.fit(frame.drop(columns=["price", "garden"]), frame.price)
    assert falls(related, "rooms", np.linspace(20, -20, 81)) <= 1e-8
    assert related.set_params(monotone={}).fit(frame[["rooms"]], frame.price).processor_.table().monotone is None


@pytest.mark.slow
def test_a_distilled_fit_obeys():
    frame, areas = houses(60), np.linspace(-5000, 9000, 141)
    model = NiaqueRegressor(max_steps=20, monotone={"Living area": 1}).fit(frame.drop(columns="price"), frame.price)
    assert "student" in str(model.plan_) and falls(model, "Living area", areas) <= 1e-8
