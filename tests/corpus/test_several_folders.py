import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from lprm import LprmError, LprmWarning
from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.chooser import TableChooser
from lprm.corpus.shards.folder import Shards, open_shards
from lprm.corpus.shards.parts import OpenPart
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.pretraining.kinds import niaque
from lprm.pretraining.recipe import load_recipe
from lprm.pretraining.starting_model import StartingModel
from tests.test_formats import V2
from tools.synthetic import table

OLD = V2 / "shards"  # "rooms" and "table00000"


def test_folders_are_one_corpus(shards):
    new, old, both = Shards(shards), Shards(OLD), open_shards([shards, f"{OLD}:0.5"])
    assert both.names == new.names + old.names and both.weights.tolist() == [1, 1, 1, 0.5, 0.5]
    assert both.table_weights({"table00000": 4}).tolist() == [1, 4, 1, 0.5, 2]
    blocks = pickle.loads(pickle.dumps(both.blocks("train")))
    for number, (own, name) in enumerate((one, name) for one in (new, old) for name in one.names):
        (block,) = np.flatnonzero(blocks.table == number)
        np.testing.assert_array_equal(blocks.read(block).cells, own.rows(name, "train").cells)
        assert blocks.tables[number] == own.entry(name).table
        np.testing.assert_array_equal(blocks.is_category(number), blocks.tables[number].is_category())


def test_the_fingerprint_changes_with_all_that_changes_a_run(shards):
    several = [[shards], [shards, OLD], [OLD, shards], [shards, f"{OLD}:2"]]
    variants = [*map(open_shards, several), Shards(shards).for_training(), Shards(shards).without([1])]
    assert len({own.fingerprint for own in variants}) == len(variants)
    assert open_shards([f"{OLD}:3"]).for_training().fingerprint == Shards(OLD).fingerprint


def test_wrong_values_of_data(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "at 12:30")
    assert open_shards([str(copy)]).names == open_shards([f"{copy}:2"]).names
    with pytest.raises(LprmError, match="the same shards twice"):
        open_shards([shards, copy])
    for weight in ("0", "-1", "nan", "inf", "half", ""):
        with pytest.raises(LprmError, match="a number above 0"):
            open_shards([OLD, f"{shards}:{weight}"])
    with pytest.raises(LprmError, match="no such folder"):
        open_shards([f"{tmp_path / 'gone'}:2"])


def test_held_out_tables_are_left_out(shards):
    whole = Shards(shards)
    training = whole.for_training()
    assert training.names == ["table00000", "table00001"] and whole.held_out().names == ["houses"]
    assert training.blocks("train").rows.sum() == 800 and "houses" not in training.entries
    assert training.frame(0, ["test"]).equals(whole.frame("table00000", ["test"]))
    with pytest.raises(LprmError, match="none to train on"):
        whole.held_out().for_training()


def test_opening_and_choosing_read_no_table(shards, monkeypatch):
    monkeypatch.setattr(OpenPart, "read", lambda *arguments: pytest.fail("a table was read"))
    both = open_shards([shards, OLD]).for_training()
    chooser = TableChooser(both.blocks("train"), both.table_weights({"rooms": 2}))
    assert chooser.choose(np.random.default_rng(0), 400, 4) in (0, 1) and len(both.checksums()) == 3
    assert both.licenses() == {"unknown": 4}


def test_the_record_gets_the_largest_tables(shards):
    assert [entry.table.name for entry in Shards(shards).largest(2)] == ["table00000", "table00001"]


@pytest.mark.parametrize("n_tables", [1, 70, 5_000])
def test_the_chooser_draws_what_a_scan_of_all_tables_would(n_tables):
    random = np.random.default_rng(n_tables)
    owners = random.permutation(np.append(np.arange(n_tables), random.integers(n_tables, size=n_tables)))
    widths, weights = random.integers(1, 12, n_tables), random.random(n_tables) * (np.arange(n_tables) % 5 != 4)
    tables = [SimpleNamespace(columns=range(width)) for width in widths]
    blocks = Blocks(tables, owners, random.integers(1, 100, len(owners)), None)
    chooser, rows = TableChooser(blocks, weights), np.bincount(owners, blocks.rows)
    for seed in range(200):
        n_rows, n_columns = random.integers(1, 300), random.integers(1, 13)
        odds = weights * (rows >= n_rows) * (widths >= n_columns) / widths
        assert chooser.share(n_rows, n_columns) == np.count_nonzero(odds) / n_tables
        if odds.any():
            table = chooser.choose(np.random.default_rng(seed), n_rows, n_columns)
            assert table == np.random.default_rng(seed).choice(n_tables, p=odds / odds.sum())
            np.testing.assert_array_equal(chooser.blocks_of(table), np.flatnonzero(owners == table))


def test_a_niaque_run_weighs_folders_and_refuses_equal_names(shards):
    recipe, both = load_recipe("tiny", ["data.temperature=1e9"]), open_shards([shards, f"{OLD}:3"])
    with pytest.raises(LprmError, match='a table named "table00000"'):
        niaque.NiaqueKind(recipe, both)
    quotas = niaque.NiaqueKind(recipe, both.without([4])).order.quotas
    assert quotas / quotas[0] == pytest.approx([1, 1, 1, 3], rel=0.01)


@pytest.mark.parametrize("embedding", ["tuned", "paper"])
def test_a_niaque_run_refuses_more_than_its_embeddings_hold(embedding, shards, monkeypatch):
    recipe = load_recipe("tiny", [f"model.embedding={embedding}", "model.n_members=2"])
    model = niaque.NiaqueKind(recipe, Shards(shards)).first_bundle(None).model
    size = sum(own.numel() for name, own in model.named_parameters() if name.endswith("embedding.weight"))
    monkeypatch.setattr(niaque, "MAX_EMBEDDING_NUMBERS", size - 1)
    with pytest.raises(LprmError, match=f"would have {size:,} numbers.*about 2 such tables"):
        niaque.NiaqueKind(recipe, Shards(shards))
    monkeypatch.setattr(niaque, "MAX_TABLES", 2)
    monkeypatch.setattr(OpenPart, "read", lambda *arguments: pytest.fail("a table was read"))
    with pytest.raises(LprmError, match=r"3 tables.*at most 2"):
        niaque.NiaqueKind(recipe, Shards(shards))


def test_continuing_on_another_table_of_a_known_name_warns(shards, tmp_path):
    recipe = load_recipe("tiny")
    base = niaque.NiaqueKind(recipe, Shards(shards).without([0, 2])).first_bundle(None)
    table(100, 2, np.random.default_rng(0)).to_parquet(file := tmp_path / "table00000.parquet")
    write_shards(load_corpus(file), tmp_path / "other")
    with pytest.warns(LprmWarning, match='"table00000" will be replaced'):
        niaque.NiaqueKind(recipe, Shards(tmp_path / "other")).first_bundle(StartingModel(base, "base", ""))
