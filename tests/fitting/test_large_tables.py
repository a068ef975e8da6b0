"""Fits of over `plan.MOST_PROTOTYPE_ROWS` rows."""

import numpy as np
import pandas as pd
import pytest

from lprm import NiaqueRegressor
from lprm.fitting.hyperparameters import Stopping
from lprm.fitting.learners.training import PATIENCE, Plateau
from lprm.fitting.plan import MOST_PROTOTYPE_ROWS


def products(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 4)), columns=list("abcd"))
    return X, X.a * X.b + 2 * X.c + 0.3 * random.normal(size=n_rows)


@pytest.mark.slow
def test_two_gated_members_learn_a_product_and_pool_over_a_missing_cell(tmp_path):
    model, (X, y) = NiaqueRegressor(None, max_steps=150).fit(*products(MOST_PROTOTYPE_ROWS + 1, 0)), products(1000, 1)
    assert (model.model_.config.encoder, model.model_.config.n_members) == ("gated", 2)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 0.45  # the noise is 0.3, and the product 1
    for rows in (X, X.assign(c=X.c.where(X.index == 0))):
        low, high = model.predict_dist(rows).interval(0.9).T
        assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.96

    model.save_pretrained(tmp_path / "model")
    np.testing.assert_array_equal(NiaqueRegressor.from_pretrained(tmp_path / "model").predict(X), model.predict(X))
    related = NiaqueRegressor(tmp_path / "model", like="table", table_name="new", max_steps=5).fit(X[:50], y[:50])
    assert related.score(X, y) > 0.9


@pytest.mark.parametrize(("stopping", "ends"), [(Stopping(), False), (Stopping(least_gain=0.002, overrun=1.0), True)])
@pytest.mark.parametrize("first_loss", [1.0, -1.0])  # a likelihood's can be negative
def test_a_loss_that_only_creeps_down_is_a_plateau_if_small_gains_do_not_count(stopping, ends, first_loss):
    plateau = Plateau(stopping, first_loss + 1)
    for check in range(PATIENCE + 1):
        assert not plateau.ends_training(50 + check, 100)
        plateau.note(50 + check, first_loss - 1e-4 * check)
    assert plateau.ends_training(50 + PATIENCE, 100) == ends
