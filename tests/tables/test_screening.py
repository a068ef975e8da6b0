import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning
from lprm.fitting.inputs import FitInputs
from lprm.tables.dataset import TableOptions
from lprm.tables.screening import screen

X = np.random.default_rng(0).normal(size=(500, 120))
NOISE = np.random.default_rng(1).normal(size=500)
NUMBERS = np.zeros(120, bool)


@pytest.mark.parametrize(
    "y",
    [
        2 * X[:, 0] + X[:, 1] + 0.5 * NOISE,
        10 * X[:, 0] + 0.1 * X[:, 1] + 0.1 * NOISE,
        X[:, 0] ** 2 + np.cos(2 * X[:, 1]) + 0.3 * NOISE,
        X[:, 0] + np.exp(X[:, 1] / 2) * NOISE,
        X[:, 0] * X[:, 1] + 0.1 * NOISE,
    ],
    ids=["lines", "one faint", "curves", "spread", "product"],
)
def test_the_two_columns_that_matter_are_found(y):
    keep = screen(X, NUMBERS, y)
    assert keep[:2].all() and keep.sum() <= 5


@pytest.mark.parametrize("y", [NOISE, 3 * X[:, 0] + 0.1 * X.sum(axis=1) + NOISE], ids=["none", "all a little"])
def test_all_columns_stay_where_none_or_all_matter(y):
    assert screen(X, NUMBERS, y).all()


def test_a_category_and_the_absence_of_a_cell_can_matter():
    cells, is_category = X.copy(), np.arange(120) == 0
    cells[:, 0], cells[X[:, 1] > 0.5, 1] = np.arange(500) % 7, np.nan
    cells[X[:, 2] > 0, 3] = np.nan
    assert screen(cells, is_category, (cells[:, 0] == 3) + (X[:, 2] > 0) + 0.3 * NOISE)[[0, 2, 3]].all()


def test_a_narrow_table_is_left_alone():
    assert screen(X[:, :40], NUMBERS[:40], X[:, 0]).all()


def test_a_related_tables_columns_stay_and_the_others_are_screened_again():
    def table(y, like=None):
        with pytest.warns(LprmWarning, match="show no relation"):
            return FitInputs.of(pd.DataFrame(X).add_prefix("c"), y).parse(TableOptions("t", like=like)).table

    known = table(X[:, 0] + X[:, 1] + 0.3 * NOISE)
    names = {column.name for column in table(X[:, 0] + X[:, 2] + 0.3 * NOISE, known).columns}
    assert {"c0", "c1", "c2"} <= names and len(names) <= 6
