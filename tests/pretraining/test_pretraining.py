import errno
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from lprm.models.heads import HEADS
from lprm.pretraining import run_folder, trainer
from lprm.pretraining.kinds.niaque import NiaqueKind
from lprm.pretraining.recipe import load_recipe
from lprm.training import checkpoints
from lprm.training.engine import INITIAL_LOSS_SCALE
from tests.helpers import about, log, losses, pretrain, stop_after, weights
from tests.warm_python import warm_python
from tools import kill_test, synthetic


@pytest.fixture
def stopped(shards, tmp_path):
    """A run with checkpoints at steps 10 and 14, of 20."""
    return pretrain(shards, tmp_path / "run", asked_to_stop=stop_after(14))


def test_a_run_folder(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert about(run).items() >= {"engine": "torch", "world_size": 1, "resumed_from": None, "optimizer": "Muon"}.items()
    assert load_recipe(run / "recipe.yaml").train.batch_size == 63
    assert [entry["step"] for entry in log(run) if "loss" in entry] == list(range(1, 21))
    assert list(log(run)[-1]["val_crps_by_table"]) == ["houses", "table00000", "table00001"]
    assert np.mean(losses(run)[-5:]) < 0.8 * np.mean(losses(run)[:5])
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(losses(run))
    assert len(Bundle.load(run / "model").model.calibration.unique(dim=0)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_resuming_gives_the_same_bits_and_each_step_once(precision, shards, tmp_path):
    settings = [f"train.precision={precision}", "train.log_every=4"]
    whole = pretrain(shards, tmp_path / "whole", *settings)
    broken = pretrain(shards, tmp_path / "broken", *settings, asked_to_stop=stop_after(14))
    with (broken / "metrics.jsonl").open("a") as file:
        file.write('{"step": 16, "loss": 9.0}\n{"step": 1')
    pretrain(shards, broken, *settings)
    assert about(broken)["resumed_from"] == 14 and weights(broken) == weights(whole) and losses(broken) == losses(whole)
    states = [json.loads((out / "checkpoints/step-00000020/state.json").read_text()) for out in (whole, broken)]
    assert states[0]["loss_scale"] == states[1]["loss_scale"] and bool(states[0]["loss_scale"]) == (precision == "fp16")


@pytest.mark.slow
def test_sigkill(tmp_path):
    outcome = kill_test.run(tmp_path, kills=3, python=warm_python())
    assert outcome.same_weights and outcome.same_log and len(set(outcome.killed_at)) == 3


@pytest.mark.slow
def test_accumulation_changes_nothing(run, shards, tmp_path):
    assert losses(pretrain(shards, tmp_path, "train.gradient_accumulation=4")) == pytest.approx(losses(run), rel=1e-3)


@pytest.mark.slow
def test_a_finished_run_is_left_alone_or_made_longer(run, shards, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    assert about(pretrain(shards, out)) == about(run)
    pretrain(shards, out, "train.steps=25")
    assert about(out)["resumed_from"] == 20 and len(losses(out)) == 25 and weights(out) != weights(run)
    rates = [entry["learning_rate"] for entry in log(out) if "loss" in entry]
    assert rates[20] == pytest.approx(1.25 * rates[19])
    broken = pretrain(shards, shutil.copytree(run, tmp_path / "broken"), "train.steps=25", asked_to_stop=stop_after(1))
    assert weights(pretrain(shards, broken, "train.steps=25")) == weights(out)


def test_a_tracker_gets_the_curves_and_its_failure_does_not_end_the_run(shards, tmp_path, monkeypatch):
    from accelerate.tracking import TensorBoardTracker
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    out = pretrain(shards, tmp_path / "run", "train.trackers=[tensorboard]", asked_to_stop=stop_after(2))
    board = EventAccumulator(str(out / "trackers" / "run")).Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(losses(out))
    monkeypatch.setattr(TensorBoardTracker, "log", lambda *arguments, **options: 1 / 0)
    with pytest.warns(LprmWarning, match='without the tracker "tensorboard"'):
        pretrain(shards, out, "train.trackers=[tensorboard]", asked_to_stop=stop_after(2))
    assert len(losses(out)) == 4
    monkeypatch.setattr("accelerate.tracking._available_trackers", [])
    for name, message in (("wandb", "pip install wandb"), ("wanbd", 'Did you mean "wandb"')):
        with pytest.raises(LprmError, match=message):
            pretrain(shards, out, f"train.trackers=[{name}]")


@pytest.mark.slow
def test_another_recipe_or_other_shards_are_refused_by_name(stopped, corpus, shards, run, tmp_path):
    with pytest.raises(LprmError, match=r"train\.steps was 20 and is now 18, train\.seed was 0 and is now 1"):
        pretrain(shards, stopped, "train.seed=1", "train.steps=18")
    write_shards(load_corpus(corpus, "pretrain"), tmp_path / "fewer", workers=1)
    with pytest.raises(LprmError, match=r'shards differ \(removed "houses"\)'):
        pretrain(tmp_path / "fewer", stopped)
    with pytest.raises(LprmError, match="--from"):
        pretrain(shards, stopped, start=str(run / "model"))
    assert about(pretrain(shards, stopped, "train.seed=1", overwrite=True))["resumed_from"] is None


def test_two_jobs_cannot_write_one_folder(stopped, shards, monkeypatch):
    monkeypatch.setattr(run_folder, "LOCK_SECONDS", 0)
    with FileLock(stopped / ".lock"), pytest.raises(LprmError, match="Another job"):
        pretrain(shards, stopped, overwrite=True)
    assert len(losses(stopped)) == 14


def test_a_folder_of_the_users_is_not_taken_over(shards, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(LprmError, match="not a run folder"):
        pretrain(shards, tmp_path, overwrite=True)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors", "state.json", "hashes.json"])
def test_a_damaged_checkpoint_falls_back(file, stopped, shards, run):
    path = stopped / "checkpoints/step-00000014" / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.warns(LprmWarning, match=f"step-00000014 is damaged.*{file}.*step 10"):
        pretrain(shards, stopped)
    assert about(stopped)["resumed_from"] == 10 and weights(stopped) == weights(run) and losses(stopped) == losses(run)


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, shards, run, monkeypatch):
    def fill(tensors, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save_file", fill)
        with pytest.raises(LprmError, match=r"step 20.*No space left"):
            pretrain(shards, stopped)
    assert sorted(path.name for path in (stopped / "checkpoints").iterdir()) == ["step-00000010", "step-00000014"]
    assert weights(pretrain(shards, stopped)) == weights(run)


@pytest.mark.slow
def test_the_last_few_and_the_best_are_kept(shards, tmp_path, monkeypatch):
    validated_steps = iter([*range(3, 20, 3), 20])
    monkeypatch.setattr(NiaqueKind, "validate", lambda *arguments: {"val_loss": abs(next(validated_steps) - 6)})
    pretrain(shards, tmp_path, "train.eval_every=3", "train.checkpoint_every=4", "train.keep_checkpoints=2")
    assert checkpoints.Checkpoints(tmp_path / "checkpoints", 2).steps() == [6, 16, 20]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_names_the_step_and_a_mended_command_runs(shards, tmp_path):
    with pytest.raises(LprmError, match=r"not finite .* at step 2\b"):
        pretrain(shards, tmp_path, "train.learning_rate=1e30")
    assert not (tmp_path / "model").exists() and len(losses(pretrain(shards, tmp_path))) == 20


@pytest.mark.slow
def test_continued_pretraining_keeps_what_was_learned(corpus, shards, tmp_path):
    write_shards(load_corpus(corpus, "pretrain"), tmp_path / "first", workers=1)
    first = pretrain(tmp_path / "first", tmp_path / "a", "train.steps=100")
    with pytest.warns(LprmWarning, match="model.width"):
        second = pretrain(
            shards, tmp_path / "b", "model.width=99", "train.learning_rate=1e-6", start=str(first / "model")
        )
    before, after = (log(out)[-1]["val_crps_by_table"] for out in (first, second))
    assert after["table00000"] == pytest.approx(before["table00000"], rel=0.01) and "houses" in after


@pytest.mark.slow
@pytest.mark.parametrize("name", ["small", "base", "paper"])
def test_every_recipe_trains(name, shards, tmp_path):
    recipe = load_recipe(name, ["train.steps=15", "train.batch_size=32", "train.log_every=5", "model.width=24"])
    recipe.data.include_held_out = True
    assert trainer.pretrain(recipe, shards, tmp_path) and len(losses(tmp_path)) == 3
    assert NiaqueRegressor.from_pretrained(tmp_path / "model", "houses").model_.config.n_blocks == recipe.model.n_blocks


@pytest.mark.slow
@pytest.mark.parametrize("setting", [*(f"model.head={head}" for head in HEADS), "model.encoder=transformer"])
def test_bf16_follows_fp32(setting, shards, tmp_path):
    """It is what a GPU from Ampere on trains in."""
    short = [setting, "train.steps=6"]
    half, full = (losses(pretrain(shards, tmp_path / p, f"train.precision={p}", *short)) for p in ("bf16", "fp32"))
    assert half != full and half == pytest.approx(full, rel=0.03, abs=0.01)


@pytest.mark.slow
def test_fp16_survives_huge_targets_and_a_thousand_columns(tmp_path):
    frame = synthetic.table(200, 1000, np.random.default_rng(0))
    (frame.assign(target=1e12 + 1e10 * frame.target, x1=1e12 * frame.x1)).to_parquet(tmp_path / "wide.parquet")
    write_shards(load_corpus(tmp_path / "wide.parquet"), tmp_path / "shards")
    runs = [
        pretrain(tmp_path / "shards", tmp_path / p, f"train.precision={p}", "train.steps=6") for p in ("fp16", "fp32")
    ]
    assert losses(runs[0]) == pytest.approx(losses(runs[1]), rel=0.03)
    scaler = json.loads((runs[0] / "checkpoints/step-00000006/state.json").read_text())["loss_scale"]
    # An overflow skips the step, halves the scale, and restarts this count of steps without one.
    assert (scaler["scale"], scaler["_growth_tracker"]) == (INITIAL_LOSS_SCALE, 6)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_deterministic_gpu_run_resumes_to_the_same_bits(precision, shards, tmp_path):
    from tests.helpers import pretrain_command, succeed

    settings = ["train.device=cuda", "train.deterministic=true", f"train.precision={precision}"]
    succeed(pretrain_command(shards, tmp_path, *settings, python=sys.executable))
    expected = weights(tmp_path)
    for made_later in ("model", "checkpoints/step-00000020"):
        shutil.rmtree(tmp_path / made_later)
    succeed(pretrain_command(shards, tmp_path, *settings, python=sys.executable))
    assert about(tmp_path)["resumed_from"] == 10 and weights(tmp_path) == expected


@pytest.mark.slow
@pytest.mark.parametrize("head", ["quantile", "mixture"])
@pytest.mark.filterwarnings("ignore:The target of .* is discrete")
def test_a_table_with_an_infinite_nll_neither_stops_a_run_nor_spoils_its_model(head, tmp_path):
    random, tables = np.random.default_rng(0), tmp_path / "tables"
    refunded = np.append([-1.0] * 3, random.lognormal(size=397) * (random.random(397) < 0.5))
    tables.mkdir()
    for name, targets in {"refunded": refunded, "plain": random.normal(size=400)}.items():
        pd.DataFrame({"x": random.random(400), "target": targets}).to_parquet(tables / f"{name}.parquet")
    write_shards(load_corpus(tables), tmp_path / "shards", workers=1)
    run = pretrain(tmp_path / "shards", tmp_path / "run", f"model.head={head}")
    scores = Bundle.load(run / "model").record.results.by_table
    assert np.isnan(scores["refunded"]["nll"]) and np.isfinite([scores["plain"]["nll"], log(run)[-1]["val_loss"]]).all()
