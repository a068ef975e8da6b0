"""Held-out tables: kept out of training, scored during it, and choosing its model."""

import shutil
import statistics

import numpy as np
import pytest

from lprm import LprmError, LprmWarning, NiaqueContextRegressor
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from lprm.hub.record import HeldOut
from lprm.pretraining.held_out import FLOOR, HeldOutTables
from lprm.pretraining.kinds.sections import EvalSettings
from lprm.pretraining.recipe import load_recipe
from lprm.pretraining.run_tables import RunTables
from lprm.training.world import World
from tests import helpers
from tests.helpers import about, houses, log, stop_after, weights
from tests.pretraining.test_context_kind import SHORT, pretrain
from tools import ladder, synthetic

FEW_ROWS = ["eval.rows=20", "eval.scored_rows=30", "eval.max_steps=3"]


def shard(folder, **frames):
    (tables := folder / "tables").mkdir(parents=True)
    for name, frame in frames.items():
        frame.to_parquet(tables / f"{name}.parquet")
    write_shards(load_corpus(tables), folder / "shards", workers=1)
    return folder / "shards"


def generated(n_rows, seed):
    return synthetic.table(n_rows, 4, np.random.default_rng(seed))


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return shard(tmp_path_factory.mktemp("unseen"), first=generated(90, 1), second=generated(90, 2))


def scores(out):
    return {entry["step"]: entry["heldout_crps"] for entry in log(out) if "heldout_crps" in entry}


def script(monkeypatch, *values):
    """The held-out scores of the coming validations."""
    coming = iter(values)
    monkeypatch.setattr(HeldOutTables, "_crps", lambda *arguments: 1.0)
    monkeypatch.setattr(HeldOutTables, "score", lambda *arguments: HeldOut(crps=next(coming), baseline="b", rows=20))


@pytest.mark.slow
@pytest.mark.parametrize("train", [pretrain, helpers.pretrain], ids=["context", "niaque"])
def test_scores_reach_the_log_the_board_and_the_card_and_leave_the_training_alone(train, shards, unseen, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    short, out = ["train.steps=4", "train.eval_every=2"], tmp_path / "scored"
    scored = [*short, f"eval.tables={unseen}", *FEW_ROWS]
    train(shards, train(shards, out, *scored, asked_to_stop=stop_after(3)), *scored)
    last, plain = "checkpoints/step-00000004/model.safetensors", train(shards, tmp_path / "plain", *short)
    assert (out / last).read_bytes() == (plain / last).read_bytes()

    found, by_table = scores(out), log(out)[-1]["heldout_crps_by_table"]
    assert list(found) == [2, 4] and found[2] != found[4] and list(by_table) == ["first", "second"]
    assert found[4] == pytest.approx(statistics.geometric_mean(by_table.values()))
    events = EventAccumulator(str(out / "tensorboard")).Reload().Scalars("heldout_crps")
    assert {event.step: event.value for event in events} == pytest.approx(found)
    record, card = Bundle.load(out / "model").record, (out / "model" / "README.md").read_text("utf-8")
    assert record.heldout.crps == min(found.values()) == found[about(out)["model_step"]]
    assert record.heldout.baseline in card and str(unseen.parent) not in card


@pytest.mark.slow
def test_a_ratio_is_that_of_the_estimators_own_fits(unseen, tmp_path):
    own = pretrain(None, tmp_path, "data.synthetic_share=1", "train.steps=1") / "model"
    tables = HeldOutTables(Shards(unseen), EvalSettings(rows=20, scored_rows=30), World())
    fitted, scored = (part.drop(columns="split") for part in tables._split("first"))
    assert (len(fitted), len(scored)) == (20, 30) and not set(fitted.target) & set(scored.target)
    assert not {*fitted.target, *scored.target} & set(Shards(unseen).rows("first", "test").targets)

    def crps(source):
        model = NiaqueContextRegressor(source).fit(fitted.drop(columns="target"), fitted.target)
        return model.predict_dist(scored).crps(scored.target).mean() + FLOOR * scored.target.std(ddof=0)

    assert tables.score(Bundle.load(own)).tables["first"] == pytest.approx(crps(own) / crps("default"))


@pytest.mark.slow
def test_the_model_is_the_best_checkpoint_even_after_resuming(shards, unseen, tmp_path, monkeypatch, cli):
    script(monkeypatch, 3, 1, 2, 4, 5, 6)
    keys = [f"eval.tables={unseen}", "train.steps=6", "train.eval_every=1", "train.checkpoint_every=1"]
    keys += ["train.keep_checkpoints=2", "train.eval_rows=1"]
    out = pretrain(shards, tmp_path / "run", *keys, asked_to_stop=stop_after(4))
    status, _, err = cli("pretrain", "context", "--data", shards, "--out", out, *SHORT, *keys)
    assert status == 0 and "Step 2 did best" in err and Bundle.load(out / "model").record.heldout.crps == 1
    assert weights(out) == (out / "checkpoints/step-00000002/model.safetensors").read_bytes()

    script(monkeypatch, 7, 8)
    other = shutil.copytree(out, tmp_path / "other")
    assert about(pretrain(shards, other, *keys, "train.steps=7", "eval.rows=30"))["model_step"] == 7  # another measure
    (out / "checkpoints/step-00000002/model.safetensors").write_bytes(b"")
    with pytest.warns(LprmWarning, match="best checkpoint, of step 2, is damaged"):
        pretrain(shards, out, *keys, "train.steps=7")
    assert about(out)["model_step"] == 7 and Bundle.load(out / "model").record.heldout is None


def test_a_table_that_cannot_be_scored_is_named(tmp_path):
    mixed = shard(tmp_path / "mixed", tiny=generated(12, 1), fine=generated(40, 2))
    with pytest.warns(LprmWarning, match='"tiny" could not be scored: it needs 20'):
        tables = HeldOutTables(Shards(mixed), EvalSettings(), World())
    assert tables.score(Bundle.load("default")).tables == {"fine": 1}
    with pytest.raises(LprmError, match=r"No table of eval\.tables"):
        HeldOutTables(Shards(shard(tmp_path / "only", tiny=generated(12, 1))), EvalSettings(), World())


def chosen(data, *overrides):
    return RunTables.choose(load_recipe("context", overrides), data, World())


def test_held_out_tables_are_scored_and_not_trained_on(shards):
    tables = chosen([shards], f"eval.tables={shards}")
    assert (tables.training.names, tables.scored.names) == (["table00000", "table00001"], ["houses"])
    assert "houses" in chosen([shards], "data.include_held_out=true").training.names
    assert len(chosen([shards], "data.max_tables=1").training.names) == 1


def test_copies_of_held_out_and_of_scored_tables_are_left_out(shards, unseen, tmp_path):
    homes = houses(300).rename(columns={"price": "target", "City": "town"}).sample(200, random_state=0)
    more = shard(tmp_path, homes=homes, twin=generated(90, 2)[::-1], other=generated(90, 3))
    with pytest.warns(LprmWarning) as caught:
        tables = chosen([shards, f"{more}:2"], f"eval.tables={unseen}")
    said = " ".join(str(warning.message) for warning in caught)
    assert '"twin" has rows of "second"' in said and '"homes" has rows of "houses"' in said
    assert dict(zip(tables.training.names, tables.training.weights, strict=True)) == {
        "table00000": 1,
        "table00001": 1,
        "other": 2,
    }
    with pytest.raises(LprmError, match="Every table of --data has rows of a held-out table"):
        chosen([unseen], f"eval.tables={unseen}")


def test_every_folder_is_trained_on_and_a_held_out_table_may_have_a_weight(shards, unseen, tmp_path, cli):
    keys = [*SHORT, "train.steps=1", "train.eval_rows=1", "data.weights.houses=0"]
    assert cli("pretrain", "context", "--data", shards, "--data", unseen, "--out", tmp_path, *keys)[0] == 0
    record = Bundle.load(tmp_path / "model").record
    assert [table.name for table in record.tables] == ["table00000", "table00001", "first", "second"]


def test_the_keys_that_the_warning_of_small_tables_gives_do_cure_it(tmp_path):
    from lprm.pretraining.kinds.context import ContextKind

    small = Shards(shard(tmp_path, first=generated(60, 1), second=generated(60, 2)))
    with pytest.warns(LprmWarning, match="2 of 2 have under 80 training rows.* About 0% .* asks for 30%") as caught:
        ContextKind(load_recipe("context"), small)
    keys = str(caught[0].message).rpartition(": ")[2].rstrip(".").split()
    assert ContextKind(load_recipe("context", keys), small).episodes.real_share() == pytest.approx(0.3)


@pytest.mark.slow
def test_the_ladder_runs_and_then_resumes_without_work(shards, unseen, tmp_path, capsys, monkeypatch):
    words = [shards, unseen, *SHORT, *FEW_ROWS, "train.eval_rows=1", "--out", tmp_path, "--steps", 0, 2, "--rows", 20]
    words = list(map(str, [*words, "--tables", 0, 1, "--table-steps", 2, "--draws", 1]))
    ladder.main(words)
    printed = capsys.readouterr().out
    assert [line.split()[1] for line in printed.splitlines() if line[2:3].isdigit()] == ["0", "2", "0", "1", "2"]
    assert [len(about(tmp_path / f"steps-2{own}-seed-0")["shards"]["tables"]) for own in ("-tables-1", "")] == [1, 2]
    monkeypatch.setattr(HeldOutTables, "_crps", lambda *arguments: pytest.fail("it was scored again"))
    ladder.main(words)
    assert capsys.readouterr().out == printed and (tmp_path / "ladder.png").exists()
