"""Real DeepSpeed ranks over gloo. The shards have one training tar, so there are fewer shards than ranks."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from lprm.training.launch import free_port
from tests.helpers import (
    SHORT,
    about,
    log,
    losses,
    pretrain,
    pretrain_arguments,
    pretrain_command,
    succeed,
    wait_for,
    weights,
)
from tests.ranks import pretrain_on_two_ranks, ranks_of
from tests.warm_python import warm_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is installed on Linux only"),
]


def rewound(run, out):
    """A copy of a finished run, as it was after the checkpoint of step 10."""
    shutil.copytree(run, out)
    for made_later in ("model", "checkpoints/step-00000020"):
        shutil.rmtree(out / made_later)
    return out


@pytest.mark.filterwarnings("ignore:Muon cannot run at ZeRO stage", "ignore:One process has nothing to partition")
@pytest.mark.parametrize(("stage", "head"), list(enumerate(["bernstein", "mixture", "gaussian-constant", "quantile"])))
def test_two_ranks_match_one_process_and_resume_on_any_number(stage, head, shards, tmp_path):
    settings = [
        f"model.head={head}",
        f"train.sparse_embeddings={stage == 0}",
        f"deepspeed.zero_stage={stage}",
        "train.gradient_clipping=0.3",
        f"train.gradient_accumulation={1 + stage // 2}",
    ]
    one, two = pretrain(shards, tmp_path / "one", *settings), tmp_path / "two"
    pretrain_on_two_ranks(shards, two, *settings)
    assert (about(two)["engine"], about(two)["world_size"]) == ("deepspeed", 2)
    assert about(two)["optimizer"] == about(one)["optimizer"] == ("AdamW" if stage else "Muon")
    assert len(losses(two)) == 20 and losses(two) == pytest.approx(losses(one), rel=1e-3, abs=5e-4)
    assert log(two)[-1]["val_crps_by_table"] == pytest.approx(log(one)[-1]["val_crps_by_table"], rel=1e-3)

    two_to_one = pretrain(shards, rewound(two, tmp_path / "two-to-one"), *settings)
    assert about(two_to_one)["resumed_from"] == 10 and losses(two_to_one) == pytest.approx(
        losses(one), rel=1e-3, abs=5e-4
    )

    if stage in (2, 3):  # stage 1 has the optimizer of stage 2, and the test of preemption under SLURM has stage 0
        again = pretrain_on_two_ranks(shards, rewound(two, tmp_path / "again"), *settings)
        assert (about(again)["resumed_from"], about(again)["world_size"]) == (10, 2)
        assert weights(again) == weights(two) and losses(again) == losses(two)

    if stage == 1:  # the test of torchrun has stage 0
        one_to_two = pretrain_on_two_ranks(shards, rewound(one, tmp_path / "one-to-two"), *settings)
        assert (about(one_to_two)["resumed_from"], about(one_to_two)["world_size"]) == (10, 2)
        assert losses(one_to_two) == pytest.approx(losses(one), rel=1e-3, abs=5e-4)


def test_torchrun_in_fp16_keeps_its_loss_scale(shards, tmp_path):
    settings = ["train.precision=fp16", "train.gradient_clipping=0"]  # which leaves the unscaling to the optimizer
    out = rewound(one := pretrain(shards, tmp_path / "one", *settings), tmp_path / "two")
    # These ranks start cold, so each has a hash seed of its own, as on a cluster.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = pretrain_arguments(shards, out, *settings)
    succeed([*torchrun, f"--master-port={free_port()}", "-m", "lprm", "pretrain", *arguments])
    assert about(out).items() >= {"engine": "deepspeed", "world_size": 2, "precision": "fp16"}.items()
    assert losses(out) == pytest.approx(losses(one), rel=0.01)
    scale = json.loads((out / "checkpoints/step-00000020/state.json").read_text())["loss_scale"]
    assert scale["_growth_tracker"] == 20  # steps without an overflow, ten of them before the resume


def test_two_ranks_in_bf16_follow_one_process(shards, tmp_path):
    settings = ["train.precision=bf16", "train.steps=6"]
    one, two = pretrain(shards, tmp_path / "one", *settings), tmp_path / "two"
    pretrain_on_two_ranks(shards, two, *settings)
    assert about(two).items() >= {"engine": "deepspeed", "precision": "bf16"}.items()
    assert losses(two) == pytest.approx(losses(one), rel=0.02)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Muon cannot run at ZeRO stage", "ignore:One process has nothing to partition")
@pytest.mark.parametrize(
    ("precision", "stage"), [("fp16", 0), ("fp16", 1), ("fp16", 2), ("fp16", 3), ("bf16", 0), ("bf16", 3)]
)
def test_a_rank_on_nccl_follows_the_cpu_and_resumes(precision, stage, shards, tmp_path):
    def on_nccl(out):
        settings = [*SHORT, zero, "train.device=cuda", f"train.precision={precision}"]
        succeed([sys.executable, "-m", "tests.one_rank", "tiny", shards, out, *settings])
        return out

    zero = f"deepspeed.zero_stage={stage}"
    on_cpu, whole = pretrain(shards, tmp_path / "cpu", zero), on_nccl(tmp_path / "whole")
    assert about(whole).items() >= {"engine": "deepspeed", "precision": precision}.items()
    # Half precision keeps three digits or fewer, and twenty steps add up its rounding.
    assert losses(whole) == pytest.approx(losses(on_cpu), rel=0.03)
    again = on_nccl(rewound(whole, tmp_path / "again"))
    assert about(again)["resumed_from"] == 10 and losses(again) == pytest.approx(losses(whole), rel=0.005)


def test_the_deepspeed_launcher(shards, tmp_path):
    settings = ["model.head=gaussian", "model.encoder=transformer", "model.query=learned"]
    run = pretrain(shards, tmp_path / "one", *settings)
    (hosts := tmp_path / "hosts").write_text("localhost slots=2\n")
    launcher = [warm_python(), "-m", "deepspeed.launcher.runner", "--hostfile", hosts, "--no_ssh", "--node_rank=0"]
    launcher += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    succeed([*launcher, "--module", "lprm", "pretrain", *pretrain_arguments(shards, tmp_path / "run", *settings)])
    assert about(tmp_path / "run")["world_size"] == 2 and losses(tmp_path / "run") == pytest.approx(
        losses(run), rel=1e-3
    )


def test_one_rank_dying_ends_the_job(shards, tmp_path):
    job = subprocess.Popen(pretrain_command(shards, tmp_path, "--nproc=2", "train.steps=100000"))
    try:
        wait_for(lambda: log(tmp_path))
        ranks = ranks_of(tmp_path)
        ranks[1].kill()
        assert job.wait(60) == 128 + signal.SIGKILL and not any(rank.is_running() for rank in ranks.values())
    finally:
        job.kill()


def test_a_mistake_on_one_rank_is_told_once(shards, tmp_path):
    damaged = shutil.copytree(shards, tmp_path / "shards")
    tar = damaged / "validation-00000.tar"  # the second shard, which the second rank checks
    tar.write_bytes(tar.read_bytes()[:-1] + b"x")
    done = subprocess.run(pretrain_command(damaged, tmp_path / "run", "--nproc=2"), capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count(tar.name) == 1 and "Traceback" not in done.stderr
