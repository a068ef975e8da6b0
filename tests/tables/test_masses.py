import numpy as np
import pytest

from lprm.tables.target_kinds import masses_of
from lprm.tables.wild_targets import find_wild
from tests.tables.test_target_kinds import NORMAL, UNIFORM, described


@pytest.mark.parametrize(
    ("values", "masses"),
    [
        (NORMAL, []),
        ((50 + 10 * NORMAL).round(1), []),
        ((5000 + 900 * NORMAL).round(-2), []),
        (NORMAL.clip(-1, 2), [-1, 2]),
        (np.where(UNIFORM < 0.2, 0.5, NORMAL), [0.5]),
        ((UNIFORM < 0.3) * np.exp(NORMAL).clip(max=3), [0, 3]),
        (-1 * (UNIFORM < 0.3) * np.exp(NORMAL).clip(max=3), [0, -3]),
        (1 * (UNIFORM < 0.01), [0, 1]),
    ],
)
def test_piles_are_masses_and_rounding_makes_none(values, masses):
    assert masses_of(described(values), values.astype(float)) == masses


@pytest.mark.parametrize(("value", "n_rows", "is_wild"), [(5e4, 12, False), (5e4, 1, True), (999_999, 12, True)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_pile_at_an_end_is_a_cap_unless_it_is_a_code(value, n_rows, is_wild, sign):
    values = sign * np.append(100 + 10 * NORMAL, [value] * n_rows)
    assert find_wild(values).sum() == n_rows * is_wild
