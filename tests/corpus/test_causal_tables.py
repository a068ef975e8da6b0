import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lprm.corpus.synthetic.causal import causal_table


@given(st.integers(0, 10**6), st.integers(2, 200), st.integers(1, 40))
def test_a_causal_table_has_the_shape_asked_for(seed, n_rows, n_columns):
    cells, is_category, targets = causal_table(np.random.default_rng(seed), n_rows, n_columns)
    assert cells.shape == (n_rows, n_columns) and targets.shape == (n_rows,) and np.isfinite(targets).all()
    assert not np.isinf(cells).any() and not np.nan_to_num(cells[:, is_category] % 1).any()


def test_causal_tables_run_from_noise_to_nearly_linear():
    explained = []
    for seed in range(60):
        cells, _, targets = causal_table(np.random.default_rng(seed), 300, 4)
        terms = np.c_[np.nan_to_num(cells), np.ones(300)]
        explained.append(1 - np.var(targets - terms @ np.linalg.lstsq(terms, targets)[0]) / (np.var(targets) + 1e-12))
    assert np.quantile(explained, 0.1) < 0.2 and np.quantile(explained, 0.9) > 0.7
