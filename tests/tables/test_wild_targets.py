from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning
from lprm.tables.schema import Column, Table
from lprm.tables.targets import fit_target
from lprm.tables.wild_targets import WildRows, find_wild

RANDOM = np.random.default_rng(0)
NORMAL, COUNTS, AMOUNTS = RANDOM.normal(50, 11, 300), RANDOM.poisson(3, 300), RANDOM.lognormal(7, 1, 300)


@pytest.mark.parametrize(
    ("ordinary", "wild"),
    [
        (NORMAL, [999_999, 999_999]),
        (NORMAL, [-999] * 10),
        (NORMAL, [48_200, 53_100, -1e9]),
        (NORMAL[:15], [1e6]),
        (COUNTS, [99, 99, 99]),
        (AMOUNTS, [999_999]),
        (AMOUNTS * (COUNTS > 5), [9_999_999] * 2),
    ],
)
def test_codes_and_slips_are_found(ordinary, wild):
    assert np.flatnonzero(find_wild(np.r_[wild, ordinary])).tolist() == list(range(len(wild)))


@pytest.mark.parametrize("n", [50, 2_000])
def test_real_heavy_tails_stay(n):
    random = np.random.default_rng(n)
    tails = [
        *random.lognormal(0, 2.5, (100, n)),
        *random.pareto(1.0, (100, n)),
        *random.standard_cauchy((100, n)),
        *(random.random((100, n)) < 0.07) * random.lognormal(7, 1.5, (100, n)),
    ]
    assert sum(find_wild(y).any() for y in tails) <= 2  # of 400 tables


@pytest.mark.parametrize("y", [np.zeros(50), np.r_[np.zeros(59), 5], np.r_[NORMAL, 1e4 + NORMAL[:9]], [1.0, 1e9]])
def test_rare_events_and_second_populations_stay(y):
    assert not find_wild(np.asarray(y)).any()


@pytest.mark.parametrize(
    ("new", "stated", "words"),
    [
        (np.r_[np.nan, 9999, COUNTS], {}, '1 row: 9999, at index "1"'),
        ([0, 2, 5000], {}, '5000, at index "2"'),
        (np.r_[np.zeros(200), 1, 5000], {}, '5000, at index "201"'),
        (np.r_[COUNTS, np.full(100, 9999)], {}, "100 rows: 9999"),
        (np.r_[9999, COUNTS], {"bounds": (None, 20)}, "9999"),
        (np.r_[9999, COUNTS], {"bounds": (None, 1e4)}, None),
        (np.r_[5000, COUNTS], {"exposure": "years"}, None),
        (np.r_[1, 9999, COUNTS], {"exposure": "years"}, "9999"),
        (COUNTS + 996, {}, None),  # a new level, at which 999 is an ordinary value
        (np.r_[COUNTS, 100 * COUNTS], {}, None),
        ([], {}, None),
    ],
)
def test_new_rows_are_judged_beside_training(new, stated, words):
    target = fit_target("y", COUNTS).model_copy(update=stated)
    table = Table(name="t", family="t", columns=[Column(name="years", kind="number")], target=target, inputs=["years"])
    years, wild = np.where(np.arange(len(new)) == 0, 2000.0, 1.0), WildRows()
    wild.add(table, years[:, None], np.array(new, float), pd.RangeIndex(len(new)))
    with pytest.warns(LprmWarning, match=words) if words else nullcontext():  # any other warning is an error
        wild.warn("the scores")
