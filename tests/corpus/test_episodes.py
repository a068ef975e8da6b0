import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lprm import LprmError, NiaqueProcessor
from lprm.corpus.shards.folder import Shards
from lprm.corpus.synthetic.causal import causal_table
from lprm.pretraining.kinds.reader import ReaderKind
from lprm.pretraining.recipe import load_recipe
from lprm.tables.tokens import VARIABLE
from lprm.training.world import World


def stream(shards, *overrides, rank=0, world_size=1):
    recipe = load_recipe("reader", ["train.batch_size=3", "data.episode_queries=20", *overrides])
    return ReaderKind(recipe, Shards(shards)).stream(NiaqueProcessor(), World(rank, world_size)).episodes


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


@pytest.mark.slow
@given(st.integers(0, 10**6))
def test_ranks_share_out_the_same_episodes(shards, step):
    whole, parts = stream(shards).batch(step), [stream(shards, rank=rank, world_size=2).batch(step) for rank in (0, 1)]
    np.testing.assert_array_equal(whole.levels, np.concatenate([part.levels for part in parts]))
    for one, other in zip(whole.tables, parts[0].tables + parts[1].tables, strict=True):
        np.testing.assert_array_equal(one.words, other.words)
        assert np.isfinite(one.labels).all() and (one.words[..., VARIABLE] >= 0).any()
    assert whole.seeds == parts[0].seeds + parts[1].seeds and len(set(whole.seeds)) == 3


@pytest.mark.slow
def test_the_shares_and_weights_choose_the_targets(shards):
    def prices(*overrides):
        """For each episode, whether its targets are those of `houses`."""
        own = stream(shards, "data.weights={table00000: 0, table00001: 0}", *overrides)
        known, draw, found = Shards(shards).rows("houses", "train").targets, own._real_table, []

        def watched(*shape):
            found.append(np.isin(np.abs((drawn := draw(*shape))[2]), known).all())
            return drawn

        own._real_table = watched
        for step in range(10):
            own.batch(step)
        return found

    assert prices("data.synthetic_share=0", "data.own_target_share=1") == [True] * 30
    assert 0 < np.mean(prices("data.synthetic_share=0", "data.own_target_share=0")) < 0.7
    assert prices("data.synthetic_share=1") == []


def test_tables_too_small_for_an_episode_are_refused(shards):
    with pytest.raises(LprmError, match="1016 training rows"):
        stream(shards, "data.episode_queries=1000")
