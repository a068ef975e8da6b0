from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lprm import LprmError, NiaqueProcessor
from lprm.corpus.blocks import Blocks, Rows
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.mixture import quotas, weighted_by_range
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.tables.schema import Target
from lprm.tables.statistics import fit_table
from lprm.tables.tokens import Tokens

WIDTH = 6
TABLE = fit_table("t", pd.DataFrame(np.eye(WIDTH)).add_prefix("c"), Target(name="y", center=0, scale=1, low=0, high=10))
NOISE = Noise(4, feature_dropout=0.2, single_feature_rows=0.1)


def make_blocks(sizes, block_rows=16, reads=None):
    """Each row's target is its number."""
    owners, rows = np.array(
        [(t, min(block_rows, n - s)) for t, n in enumerate(sizes) for s in range(0, n, block_rows)]
    ).T
    firsts = np.cumsum(rows) - rows

    def read(block):
        if reads is not None:
            reads.append(block)
        return Rows(np.ones((rows[block], WIDTH)), firsts[block] + np.arange(rows[block], dtype=float))

    return Blocks([TABLE.model_copy(update={"name": f"t{t}"}) for t in range(len(sizes))], owners, rows, read)


def make_stream(blocks, batch_size, noise=NOISE, rank=0, world=1, seed=0, window=10**6, **mixing):
    order = Order(blocks, quotas(blocks, **mixing), seed, window)
    return Stream(order, NiaqueProcessor(blocks.tables), batch_size, noise, rank, world)


def take(stream, steps):
    return Tokens.concatenate([stream.batch(step).tokens for step in range(steps)])


sizes = st.lists(st.integers(1, 90), min_size=1, max_size=5)
windows = st.sampled_from([1, 300, 10**6])


@pytest.mark.slow
@given(sizes, st.integers(1, 70), windows, st.integers(0, 99))
def test_every_row_comes_once_an_epoch(sizes, batch_size, window, seed):
    n = sum(sizes)
    labels = take(make_stream(make_blocks(sizes), batch_size, seed=seed, window=window), 3 * n // batch_size + 1).labels
    for epoch in labels[: 3 * n].reshape(3, n):
        assert sorted(epoch) == list(range(n))


@pytest.mark.slow
@given(sizes, st.integers(5, 70), windows, st.integers(2, 5), st.integers(0, 10**9), st.sampled_from([1.0, 3.0]))
def test_ranks_share_one_global_batch_that_needs_no_history(sizes, batch_size, window, world, step, temperature):
    blocks, options = make_blocks(sizes), {"window": window, "temperature": temperature}
    single = make_stream(blocks, batch_size, **options)
    single.batch(step + 7)
    whole = single.batch(step)
    parts = [make_stream(blocks, batch_size, rank=rank, world=world, **options).batch(step) for rank in range(world)]
    joined = Tokens.concatenate([part.tokens for part in parts])
    for field in fields(Tokens):
        np.testing.assert_array_equal(getattr(joined, field.name), getattr(whole.tokens, field.name))
    np.testing.assert_array_equal(np.concatenate([part.levels for part in parts]), whole.levels)


def test_seeds_and_epochs_shuffle_differently():
    first, second = take(make_stream(make_blocks([200]), 50), 8).labels.reshape(2, 200)
    other = take(make_stream(make_blocks([200]), 50, seed=1), 4).labels
    assert (first == second).mean() < 0.1 and (first == other).mean() < 0.1


@pytest.mark.parametrize(
    ("mixing", "shares"),
    [({}, [1, 4, 16]), ({"temperature": 2}, [1, 2, 4]), ({"weights": {"t0": 3, "t2": 0}}, [3, 1, 0])],
)
def test_every_batch_has_the_asked_mix(mixing, shares):
    stream = make_stream(make_blocks([100, 400, 1600]), 210, **mixing)
    counts = np.array([np.bincount(stream.batch(step).tokens.table_ids, minlength=3) for step in range(30)]) / 210
    expected = np.array(shares) / sum(shares)
    np.testing.assert_allclose(counts.mean(axis=0), expected, atol=0.001)
    assert np.abs(counts - expected).max() < 0.06


def test_a_weight_for_an_unknown_table_is_refused():
    with pytest.raises(LprmError, match='"t9"'):
        quotas(make_blocks([5, 5]), weights={"t9": 1})


def test_a_rank_reads_only_its_share_of_one_window():
    reads = []
    stream = make_stream(make_blocks([8000, 8000], reads=reads), 64, rank=1, world=4, window=1600 * (WIDTH + 2))
    stream.batch(0)
    assert len(reads) <= 1600 / 16 / 4 + 1
    take(stream, 250)
    assert len(reads) <= 1000 / 4 + 10


def test_the_rates_of_noise():
    def lengths(noise):
        return make_stream(make_blocks([500], 500), 20_000, noise).batch(0).tokens.lengths

    assert (lengths(Noise()) == WIDTH).all()
    dropped = lengths(Noise(feature_dropout=0.2))
    assert dropped.min() == 1 and 1 - dropped.mean() / WIDTH == pytest.approx(0.2, abs=0.01)
    assert (dropped == WIDTH).mean() == pytest.approx(1 - 0.2**0.5 * (1 - (1 - 0.2**0.5) ** WIDTH), abs=0.015)
    assert (lengths(Noise(single_feature_rows=0.05)) == 1).mean() == pytest.approx(0.05, abs=0.005)


def test_levels_are_uniform_with_one_in_each_quarter():
    levels = Noise(4).levels(0, np.arange(20_000))
    assert (np.floor(4 * levels) == np.arange(4)).all()
    np.testing.assert_allclose(np.histogram(levels, 20, (0, 1))[0] / levels.size, 0.05, atol=0.003)


def test_range_weighting_favours_a_target_that_fills_its_range():
    blocks = make_blocks([16, 16])
    blocks.tables[1] = TABLE.model_copy(update={"target": TABLE.target.model_copy(update={"high": 30})})
    assert [weighted_by_range(blocks, 1).read(block).weights[0] for block in (0, 1)] == pytest.approx([1.5, 0.5])


@pytest.mark.slow
@given(st.integers(0, 99), st.integers(1, 50), windows)
def test_a_row_of_the_stream_has_the_tokens_that_prediction_gives_it(seed, batch_size, window):
    random = np.random.default_rng(seed)
    tables = [TABLE.model_copy(update={"name": str(n), "columns": TABLE.columns[:n]}) for n in (0, 1, WIDTH)]
    cells = np.where(random.random((20, WIDTH)) < 0.4, np.nan, random.random((20, WIDTH)))
    parts = [Rows(cells[:, : len(table.columns)], np.arange(20.0), 1 + np.arange(20.0)) for table in tables]
    stream = make_stream(
        Blocks(tables, np.arange(3), np.full(3, 20), parts.__getitem__), batch_size, Noise(), window=window
    )
    got = take(stream, 3)
    rows = zip(got.table_ids, got.labels.astype(int), strict=True)
    expected = Tokens.concatenate(
        [stream.processor.tokenizer(tables[t].name)(*parts[t].take([row])) for t, row in rows]
    )
    for field in fields(Tokens):
        np.testing.assert_array_equal(getattr(got, field.name), getattr(expected, field.name))
