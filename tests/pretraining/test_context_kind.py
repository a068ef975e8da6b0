"""Pretraining the in-context model."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from lprm import LprmError, NiaqueContextRegressor
from lprm.corpus.sampling.context_episodes import ContextEpisodes
from lprm.corpus.shards.folder import Shards
from lprm.models.context.modeling import NiaqueContextModel
from lprm.pretraining import trainer
from lprm.pretraining.kinds.context import ContextBatches, ContextKind, ContextObjective, episode_tensors
from lprm.pretraining.recipe import load_recipe
from tests.helpers import about, houses, log, losses, stop_after, succeed, wait_for, weights
from tests.ranks import run_on_two_ranks
from tests.test_formats import EXPECTED_2, V2
from tests.warm_python import warm_python
from tools import episode_sizing

SHORT = ["model.width=24", "model.n_layers=1", "model.search_width=8", "model.search_steps=2", "data.episode_rows=24"]
SHORT += ["data.episode_queries=16", "data.episode_columns=4", "train.batch_size=5", "train.steps=12"]
SHORT += ["train.log_every=1", "train.checkpoint_every=6", "train.eval_every=6", "train.eval_rows=80"]
SHORT += ["train.device=cpu"]
SYNTHETIC = "data.synthetic_share=1"


def pretrain(shards, out, *overrides, **options):
    trainer.pretrain(load_recipe("context", [*SHORT, *overrides]), shards, out, **options)
    return out


@pytest.fixture(scope="module")
def context_run(shards):
    return pretrain(shards, shards.parent / "context")


@given(st.integers(0, 10**6), st.integers(16, 60), st.integers(1, 12))
def test_an_episode_depends_on_its_position_alone_and_has_finite_targets(position, n_rows, n_columns):
    first, again = (ContextEpisodes(3, 60, 8, 12).episode(position, n_rows, n_columns) for _ in range(2))
    np.testing.assert_array_equal(first.cells, again.cells)
    assert first.cells.shape == (n_rows + 8, n_columns) and not np.isinf(first.cells).any()
    assert np.isfinite(first.targets).all() and np.ptp(first.targets[:n_rows]) > 0


def test_real_episodes_hold_training_rows_only(shards):
    folder = Shards(shards)
    episodes = ContextKind(load_recipe("context", [*SHORT, "data.synthetic_share=0"]), folder).episodes
    drawn = np.concatenate([episodes.episode(position, 24, 3).targets for position in range(60)])

    def targets(split):
        blocks = folder.blocks(split)
        return np.concatenate([blocks.read(block).targets for block in range(len(blocks.rows))])

    assert np.isin(drawn, targets("train")).sum() > 200
    assert not np.isin(drawn, np.concatenate([targets("validation"), targets("test")])).any()


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        return operation(*args, **(kwargs or {}))


@pytest.mark.slow
def test_a_step_reads_nothing_back_and_takes_no_more_operations_for_more_episodes():
    """A tensor on the meta device has no values, so any read raises."""
    config = NiaqueContextModel.config_class(width=24, n_layers=1, search_steps=2, rich_process=True)
    objective, counts = ContextObjective(NiaqueContextModel(config)).to("meta"), []
    for n_episodes in (12, 96):
        inputs = episode_tensors(ContextEpisodes(0, 24, 8, 4), 0, range(n_episodes))
        with Operations() as operations:
            objective(**{name: tensor.to("meta") for name, tensor in inputs.items()}).backward()
        counts.append(operations.count)
        objective.zero_grad()
    assert counts[0] == counts[1] > 100


@pytest.mark.slow
def test_it_learns_from_synthetic_tables_with_no_shards_and_its_model_is_used(tmp_path, cli, monkeypatch):
    """Beating the hand-set priors on new episodes takes hundreds of steps, so here one batch is repeated."""
    batches = ContextBatches.micro_batches
    monkeypatch.setattr(ContextBatches, "micro_batches", lambda self, step, *rest: batches(self, 1, *rest))
    arguments = ["pretrain", "context", "--out", tmp_path, *SHORT, SYNTHETIC]
    assert cli(*arguments, "train.steps=20", "train.eval_every=20", "train.learning_rate=0.01")[0] == 0
    scores = [entry["loss"] for entry in log(tmp_path) if "loss" in entry]
    assert scores[-1] < scores[0] - 0.1
    frame = houses(80)
    model = NiaqueContextRegressor(tmp_path / "model").fit(frame.drop(columns="price")[:60], frame.price[:60])
    assert model.score(frame[60:], frame.price[60:]) > 0.9


def test_a_run_can_continue_the_model_in_the_package(context_run, tmp_path):
    shape = [key for key in SHORT if not key.startswith("model.")]
    recipe = load_recipe("context", [*shape, SYNTHETIC, "train.steps=1", "train.learning_rate=1e-6"])
    trainer.pretrain(recipe, None, tmp_path, start="default-context")
    assert log(tmp_path)[-1]["val_loss"] < log(context_run)[-1]["val_loss"]


@pytest.mark.parametrize("override", ["deepspeed.zero_stage=1", "train.sparse_embeddings=true", "model.width=50"])
def test_what_it_cannot_train_with(override):
    with pytest.raises(LprmError, match=override.partition("=")[0]):
        load_recipe("context", [override])


def test_the_curriculum_starts_small_and_ends_in_the_plain_stream():
    plain, growing = ContextEpisodes(0, 1024, 8, 9), ContextEpisodes(0, 1024, 8, 9, curriculum_steps=1000)
    most = [max(growing.shape(step)[0] for step in range(first, first + 100)) for first in (0, 450, 900)]
    assert most[0] < 110 < most[1] < 400 < most[2]
    assert all(growing.shape(step) == plain.shape(step) for step in range(1000, 1050))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision_reaches_the_corrector_alone_and_keeps_the_gradient(dtype):
    """With the trained model, since an untrained one's answers do not depend on its corrector."""
    objective, seen = ContextObjective(NiaqueContextModel.from_pretrained("default")), {}
    network, inputs = objective.model.network, episode_tensors(ContextEpisodes(0, 24, 8, 4), 0, range(2))
    inputs["query_cells"][0, 0] = 1e9
    for name, layer in (("search", network.search.mix), ("corrector", network.corrector.head)):
        layer.register_forward_hook(lambda layer, given, output, name=name: seen.update({name: output.dtype}))
    found = []
    for enabled in (False, True):
        with torch.autocast("cpu", dtype, enabled):
            loss = objective(**inputs)
        gradients = torch.autograd.grad(1024 * loss, list(objective.parameters()))
        found.append((loss.item(), torch.cat([gradient.flatten() for gradient in gradients])))
    assert seen == {"search": torch.float32, "corrector": dtype}
    assert found[1][0] == pytest.approx(found[0][0], abs=0.01)
    assert torch.cosine_similarity(found[0][1], found[1][1], dim=0) > 0.99


def test_a_run_of_an_earlier_release_keeps_its_stream_however_often_it_resumes(tmp_path):
    """Today's recipes have keys that it knew nothing of."""
    run = shutil.copytree(V2 / "runs" / "context", tmp_path / "run")
    recipe = load_recipe(run / "recipe.yaml", ["model.rich_process=true", "data.curriculum_steps=100"])
    for n_steps in (1, 100):
        trainer.pretrain(recipe, V2 / "shards", run, asked_to_stop=stop_after(n_steps))
    assert about(run)["resumed_from"] == 5 and losses(run) == pytest.approx(EXPECTED_2["losses"]["context"], rel=1e-3)


def test_the_sizing_tool_counts_a_product_and_its_memory():
    def work():
        left, right = torch.empty(4, 10, 20, device="meta"), torch.empty(4, 20, 30, device="meta")
        for _ in range(3):
            left @ right

    counts = episode_sizing.count(work)
    assert (counts.flops, counts.peak) == (3 * 2 * 4 * 10 * 20 * 30, 4 * 4 * (200 + 600 + 300))


def test_the_recipes_for_gpus_are_valid():
    sizes = [load_recipe(name).train.batch_size for name in ("context", "context-gpu", "context-32gpu")]
    assert sizes == sorted(sizes) and sizes[-1] % 32 == 0


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bits_with_any_number_of_workers(shards, tmp_path):
    longer = "train.steps=40"
    command = [warm_python(), "-m", "lprm", "pretrain", "context", "--data", shards, "--out", tmp_path / "killed"]
    with subprocess.Popen([*map(str, command), *SHORT, longer, "train.workers=2"]) as process:
        wait_for(lambda: len(losses(tmp_path / "killed")) >= 8, pause=0.005)
        process.send_signal(signal.SIGKILL)
    resumed = pretrain(shards, tmp_path / "killed", longer, "train.workers=3")
    assert 6 <= about(resumed)["resumed_from"] < 40
    assert weights(resumed) == weights(pretrain(shards, tmp_path / "whole", longer))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is installed on Linux only")
def test_two_ranks_match_one_process_and_resume_to_the_same_bits(context_run, shards, tmp_path):
    def on_two_ranks(out):
        run_on_two_ranks("lprm", "pretrain", "context", "--data", shards, "--out", out, *SHORT)
        return out

    two = on_two_ranks(tmp_path / "two")
    assert about(two)["engine"] == "deepspeed" and losses(two) == pytest.approx(losses(context_run), abs=2e-3)
    assert log(two)[-1]["val_loss"] == pytest.approx(log(context_run)[-1]["val_loss"], abs=2e-3)
    again = shutil.copytree(two, tmp_path / "again", ignore=shutil.ignore_patterns("model", "step-00000012"))
    assert weights(on_two_ranks(again)) == weights(two) and about(again)["resumed_from"] == 6


@pytest.mark.gpu
def test_it_trains_on_a_gpu_as_on_a_cpu(context_run, shards, tmp_path):
    assert losses(pretrain(shards, tmp_path, "train.device=cuda")) == pytest.approx(losses(context_run), abs=0.02)


@pytest.mark.gpu
def test_it_trains_in_fp16_on_nccl_as_on_a_cpu(context_run, shards, tmp_path):
    on_gpu = ["train.device=cuda", "train.precision=fp16"]
    succeed([sys.executable, "-m", "tests.one_rank", "context", shards, tmp_path, *SHORT, *on_gpu])
    assert about(tmp_path)["engine"] == "deepspeed" and losses(tmp_path) == pytest.approx(losses(context_run), abs=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("n_rows", [40, 200, 600])
def test_the_host_never_waits_for_the_gpu_within_a_step(n_rows, monkeypatch):
    monkeypatch.setattr(ContextEpisodes, "shape", lambda self, step: (n_rows, 5))
    objective = ContextObjective(NiaqueContextModel.from_pretrained("default")).cuda()
    inputs = {name: x.cuda() for name, x in episode_tensors(ContextEpisodes(0, n_rows, 8, 5), 0, range(12)).items()}
    torch.cuda.set_sync_debug_mode("error")
    try:
        (loss := objective(**inputs)).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    on_cpu = objective.cpu()(**{name: x.cpu() for name, x in inputs.items()})
    assert loss.item() == pytest.approx(on_cpu.item(), abs=0.01)
