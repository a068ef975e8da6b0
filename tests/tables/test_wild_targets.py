import numpy as np
import pytest

from lprm.tables.wild_targets import find_wild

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
