from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lprm import Distribution, LprmError, NiaqueRegressor
from lprm.answers.predictor import Predictor
from lprm.distributions.grid import KNOTS
from lprm.evaluation import shapley
from lprm.fitting.inputs import FitInputs
from lprm.tables import background
from lprm.tables.dataset import TableOptions
from tests.helpers import houses
from tools.explaining.truths import TRUTHS, Truth, exact_values, true_values


class Oracle(Predictor):
    """Answers with the true distribution, so that any error is the explanation's own."""

    model = SimpleNamespace(n_stored_rows=0, config=SimpleNamespace(n_members=1))

    def __init__(self, truth, n_columns):
        features, y = truth.draw(2000, n_columns, seed=0)
        self.truth, self.spread = truth, y.std()
        self.table = FitInputs.of(features, y).parse(TableOptions("t", dict.fromkeys(features, "number"))).table

    def predict(self, cells):
        return Distribution(self.truth.mean(cells.T)[:, None] + self.truth.noise(cells.T)[:, None] * KNOTS)


@pytest.mark.parametrize("name", TRUTHS)
def test_contributions_are_the_true_shapley_values(name):
    oracle, (rows, _) = Oracle(TRUTHS[name], 6), TRUTHS[name].draw(20, 6, seed=1)
    found = shapley.explain(oracle, rows.to_numpy())[0].contributions
    errors = (found - true_values(oracle.truth, rows)) / oracle.spread
    most = 0.05 if name == "three together" else 0.04  # the paths share out only pairs of columns exactly
    assert np.sqrt((errors**2).mean(axis=0)).max() < most and not found[:, 4:].any()


def test_pairs_are_shared_out_exactly_against_the_background():
    oracle, cells = Oracle(TRUTHS["pairs"], 4), TRUTHS["pairs"].draw(5, 4, seed=1)[0].to_numpy()
    others = background.draw(oracle.table, 12)
    exact = exact_values(lambda mask: oracle.truth.mean(np.where(mask, cells[:, None], others).T).mean(axis=0), 4)
    np.testing.assert_allclose(shapley.explain(oracle, cells, n_background=12)[0].contributions, exact, atol=1e-6)


def test_a_group_of_columns_gets_one_contribution():
    oracle, cells = Oracle(TRUTHS["pairs"], 4), TRUTHS["pairs"].draw(5, 4, seed=1)[0].to_numpy()
    [alone], [grouped] = (shapley.explain(oracle, cells, groups=groups) for groups in (None, np.array([2, 2, 0, 1])))
    expected = np.c_[alone.contributions[:, 2:], alone.contributions[:, :2].sum(axis=1)]
    np.testing.assert_allclose(grouped.contributions, expected, atol=1e-6)


def test_two_quantiles_tell_which_cell_widens_the_interval():
    oracle = Oracle(Truth(lambda x: 2 * x[0], 2, noise=lambda x: np.where(x[1] > 0, 3.0, 1.0)), 2)
    low, high = (each.contributions for each in shapley.explain(oracle, np.array([[1.0, 1], [1, -1]]), [0.1, 0.9]))
    np.testing.assert_allclose(high - low, [[0, 2.563], [0, -2.563]], atol=0.11)  # 2 * 1.2816 * (3 - 2)


@pytest.mark.parametrize("quantile", [None, 0.9])
def test_a_row_adds_up_to_its_prediction_whatever_the_other_rows(quantile, fitted, saved):
    rows = houses(3, seed=5).drop(columns="price").set_axis(["a", "b", "c"])
    rows.loc["b", "City"] = None
    told = fitted.explain(rows, quantile)
    answers = fitted.predict(rows) if quantile is None else fitted.predict_quantiles(rows, [quantile])[:, 0]
    assert list(told) == ["base", *rows] and told.index.equals(rows.index)
    np.testing.assert_allclose(told.sum(axis=1), answers, rtol=1e-6)
    alone = NiaqueRegressor.from_pretrained(saved).explain(rows.iloc[2:, ::-1], quantile)
    pd.testing.assert_frame_equal(alone, told[2:], atol=1.0)  # of prices near 500,000, in float32


def test_an_input_named_base_and_an_unused_one_get_their_columns():
    table = FitInputs.of(pd.DataFrame({"same": 1, "base": np.arange(30) / 7}), np.sin(range(30))).parse(
        TableOptions("t")
    )
    frame = shapley.Explanation(5.0, np.array([[2.0]])).frame(table.table)
    assert frame.to_dict("records") == [{"base": 5.0, "same": 0.0, "base_": 2.0}]


@pytest.mark.parametrize("quantile", [0, 90, [0.1, 0.9], "median"])
def test_a_wrong_level_is_refused(quantile, fitted):
    with pytest.raises(LprmError, match="level"):
        fitted.explain(houses(1), quantile)


def test_the_background_resembles_the_rows_and_copies_none():
    features, y = TRUTHS["correlated"].draw(2000, 3, seed=0)
    features = features.assign(
        x2=features.x2.mask(features.index < 500), x3=np.where(y > np.quantile(y, 0.75), "a", "b")
    )
    table = FitInputs.of(features, y).parse(TableOptions("t")).table
    cells = background.draw(table, 48)
    assert np.corrcoef(cells[:, :2].T)[0, 1] == pytest.approx(0.8, abs=0.05)
    assert np.isnan(cells[:, 2]).mean() == 0.25 and (cells[:, 3] == table.columns[3].categories.index("a")).sum() == 12
    assert not np.isin(cells[:, 0], features.x0).any()
