"""The two-part teacher of a target that is often zero."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from lprm import NiaqueProcessor, NiaqueRegressor
from lprm.corpus.blocks import Rows
from lprm.fitting.inputs import FitInputs
from lprm.fitting.learners import hurdle, solving
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import make_plan
from lprm.fitting.preparation import summarise
from lprm.fitting.start import Start
from lprm.models.context.modeling import NiaqueContextModel
from lprm.tables.dataset import TableOptions


def gifts(n_rows, seed):
    """A donor gives nothing, or about as much as last time. Also each one's chance to give."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"last": random.lognormal(3, 0.8, n_rows), "loyalty": random.normal(size=n_rows)})
    chances = expit(1.5 * X.loyalty.to_numpy())
    return X, (random.random(n_rows) < chances) * X["last"].to_numpy() * random.lognormal(0, 0.1, n_rows), chances


def parsed(X, y):
    data = FitInputs.of(X, y).parse(TableOptions("t"))
    return NiaqueProcessor([data.table]), Rows(data.cells, data.targets)


@pytest.fixture(scope="module")
def teachers():
    """The two parts, and one process on the same rows."""
    arguments = NiaqueContextModel.from_pretrained("default"), *parsed(*gifts(300, 0)[:2]), 0, torch.device("cpu")
    return hurdle.solve(*arguments), solving.solve(*arguments)


def test_two_parts_find_the_chance_and_the_size_where_one_process_blurs_them(teachers):
    X, y, chances = gifts(500, 1)
    predictor, cells = teachers[1].predictor, X.to_numpy()
    two, one = (predictor.to_distribution(teacher.answers(cells), cells) for teacher in teachers)
    assert np.abs(two.probability(0) - (1 - chances)).mean() < 0.06
    assert np.median(np.abs(two.quantile(0.7) / X["last"] - 1)[chances > 0.6]) < 0.1
    assert two.crps(y).mean() < 0.95 * one.crps(y).mean()


def test_a_row_that_is_left_out_gets_the_answer_of_a_new_row(teachers):
    teacher, rows = teachers[0], np.random.default_rng(0).permutation(300)[:100]
    left_out, seen = teacher.leave_one_out(rows).y, teacher.answers(teacher.rows.cells[rows]).y
    assert 0 < np.abs(left_out - seen)[:, 5:-5].mean() < 0.1


@pytest.mark.parametrize(
    ("values", "suits"),
    [
        ([0, 0, 1, 2, 7], True),
        ([0, 1], False),
        ([1, 2, 3], False),
        ([0, -1.5, 2.5], False),
        ([0, *range(1, 50)], False),
    ],
)
def test_it_needs_many_zeros_and_several_sizes(values, suits):
    data = FitInputs.of(gifts(200, 0)[0], np.resize(values, 200)).parse(TableOptions("t"))
    assert make_plan(FitOptions(), summarise(data, Start("context"))).has_two_parts == suits


@pytest.mark.slow
def test_it_teaches_fits_with_groups_and_an_exposure():
    X, y, _ = gifts(90, 0)
    X = X.assign(town=np.arange(90) % 9, years=np.linspace(0.5, 2, 90))
    model = NiaqueRegressor(group_column="town", exposure_column="years", max_steps=30).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)
