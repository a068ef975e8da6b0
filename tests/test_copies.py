"""Rows that give each other away must not narrow the intervals, and honest repeats must not be taken for them."""

import numpy as np
import pandas as pd
import pytest

from lprm import NiaqueContextRegressor, NiaqueRegressor
from lprm.fitting.folds import make_folds
from lprm.fitting.inputs import FitInputs
from lprm.tables.copies import find_copies
from lprm.tables.dataset import TableOptions


def noisy(n, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 4))).add_prefix("x")
    return X, (X.x0 + X.x1 / 2 + random.normal(size=n)).to_numpy()


def repeated(how, n=200):
    """The table, its targets, and the original row of each. These rows' noise has the deviation of fresh rows'."""
    (X, y), random = noisy(n, seed=1), np.random.default_rng(1)
    rows = random.integers(n, size=2 * n) if how == "resampled" else np.tile(np.arange(n), 2 if how == "doubled" else 3)
    X = X.iloc[rows].reset_index(drop=True)
    return X.assign(x3=random.normal(size=len(rows))) if how == "joined" else X, y[rows], rows


@pytest.mark.parametrize("how", ["doubled", "resampled", "joined"])
def test_copies_are_found_exactly(how):
    X, y, rows = repeated(how)
    codes = find_copies(X.to_numpy(), np.zeros(4, bool), y)
    np.testing.assert_array_equal(codes[:, None] == codes, rows[:, None] == rows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise, step", [(1.0, 1.0), (0.3, 1.0), (0.0, 1e-9)], ids=["rounded", "coarse", "no noise"])
def test_honest_repeats_are_no_copies(noise, step, seed):
    random = np.random.default_rng(seed)
    cells = random.integers(4, size=(400, 3)).astype(float)
    targets = np.round((cells @ [1.0, 0.6, -0.3] + noise * random.normal(size=400)) / step) * step
    assert find_copies(cells, np.ones(3, bool), targets) is None


def test_the_lines_of_a_join_share_a_fold():
    X, y, _ = repeated("joined")
    data = FitInputs.of(X, y).parse(TableOptions("t"))
    for fold in make_folds(data, 4, seed=0, n_backtests=0):
        assert len(fold.validation) and not np.isin(data.targets[fold.validation], data.targets[fold.train]).any()


def test_a_validation_row_that_copies_a_training_row_is_left_out():
    (X, y), (fresh, fresh_y) = noisy(100), noisy(30, seed=1)
    inputs = FitInputs.of(X, y, None, pd.concat([X[:30], fresh]), np.append(y[:30], fresh_y))
    data = inputs.parse(TableOptions("t"))
    np.testing.assert_array_equal(data.targets[data.is_validation], fresh_y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "how, estimator",
    [
        *((how, NiaqueContextRegressor()) for how in ("doubled", "resampled", "joined")),
        ("joined", NiaqueRegressor(max_steps=150)),
        ("joined", NiaqueRegressor(None, n_members=2)),
    ],
)
def test_intervals_hold_on_fresh_rows(how, estimator):
    fresh, y = noisy(1000, seed=2)
    low, high = estimator.fit(*repeated(how)[:2]).predict_quantiles(fresh.clip(-2.5, 2.5), [0.1, 0.9]).T
    assert 0.72 < np.mean((low <= y) & (y <= high)) < 0.88
