"""Columns with hundreds of labels."""

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning, NiaqueRegressor

RANDOM, N_ROWS, N_LABELS = np.random.default_rng(0), 4_000, 250
SHOPS, TILLS, X = RANDOM.integers(N_LABELS, size=N_ROWS), np.arange(N_ROWS) % N_LABELS, RANDOM.normal(size=N_ROWS)
NAMES = np.array([f"{first}{second}x" for first in "bcdfghjklmnprstv" for second in "aeiouybcdfghjklm"])
FRAME = pd.DataFrame({"x": X, "shop": NAMES[SHOPS], "till": NAMES[TILLS]})
Y = 3 * X + RANDOM.normal(size=N_LABELS)[SHOPS] + RANDOM.normal(size=N_ROWS)


def kinds_of(**options):
    return NiaqueRegressor(None, n_members=1, max_steps=1, **options).fit(FRAME, Y).columns_.kind.tolist()[:3]


@pytest.mark.slow
def test_many_labels_stay_only_if_their_effects_show():
    with pytest.warns(LprmWarning, match='The 250 labels of "till" have too few rows each'):
        assert kinds_of() == ["number", "category", "not used"]


@pytest.mark.slow
def test_a_stated_kind_keeps_them():
    assert kinds_of(kinds={"till": "category"}) == ["number", "category", "category"]
