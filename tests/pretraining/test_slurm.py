"""The shipped batch scripts, on a real two-node SLURM."""

import json
import os
import shlex
import tempfile
from pathlib import Path

import pytest

from tests.helpers import about, log, losses, pretrain_arguments, succeed, wait_for, weights
from tests.ranks import pretrain_on_two_ranks, ranks_of
from tests.warm_python import warm_python
from tools import local_slurm

SCRIPTS = Path(__file__).parents[2] / "slurm"
WHY_NOT = None if os.environ.get("LPRM_REQUIRE_SLURM") else local_slurm.why_not()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(WHY_NOT is not None, reason=str(WHY_NOT))]


class Cluster:
    def __init__(self, env, folder):
        self.env, self.folder = env, folder

    def __call__(self, *command):
        return succeed(command, env=self.env, cwd=self.folder).strip()

    def pretrain(self, *arguments):
        """The script's two nodes, with one task on each, since the machine may have two cores."""
        return self("sbatch", "--parsable", "--ntasks-per-node=1", SCRIPTS / "pretrain.sbatch", *arguments)

    def wait(self, seconds=300):
        wait_for(lambda: not self("squeue", "--noheader"), seconds, pause=0.3)

    def show(self, job):
        return self("scontrol", "show", "job", job) + "".join(path.read_text() for path in self.folder.glob("*.out"))


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    lprm = tmp_path_factory.mktemp("bin") / "lprm"
    lprm.write_text(f'#!/bin/sh\nexec {shlex.quote(warm_python())} -m lprm "$@"\n')
    lprm.chmod(0o700)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # a socket's path must be short
        yield os.environ | local_slurm.start(Path(folder)) | {"LPRM": str(lprm)}
        local_slurm.stop(Path(folder))


@pytest.fixture
def slurm(env, tmp_path):
    yield (cluster := Cluster(env, tmp_path))
    cluster("scancel", "--partition=local")


def has_checkpoint_of_last_step(out):
    return (out / "checkpoints" / f"step-{log(out)[-1]['step']:08d}").is_dir()


def test_a_preempted_job_requeues_and_ends_with_the_bits_of_an_unbroken_one(slurm, shards, tmp_path):
    settings, out = ["train.steps=200", "train.checkpoint_every=1000", "train.eval_every=1000"], tmp_path / "run"
    job = slurm.pretrain(*pretrain_arguments(shards, out, *settings))
    wait_for(lambda: log(out))
    slurm("scancel", "--signal=USR1", job)
    wait_for(lambda: about(out)["resumed_from"] and len(log(out)) > about(out)["resumed_from"])
    slurm("scancel", "--batch", "--signal=TERM", job)
    slurm.wait()
    assert "JobState=COMPLETED" in slurm.show(job) and "Restarts=2" in slurm.show(job), slurm.show(job)
    assert (about(out)["engine"], about(out)["world_size"]) == ("deepspeed", 2)
    pretrain_on_two_ranks(shards, tmp_path / "whole", *settings)
    assert weights(out) == weights(tmp_path / "whole") and losses(out) == losses(tmp_path / "whole")


@pytest.mark.parametrize("state", ["CANCELLED", "FAILED"])
def test_a_cancelled_job_or_a_dead_rank_is_not_requeued(state, slurm, shards, tmp_path):
    out = tmp_path / "run"
    job = slurm.pretrain(*pretrain_arguments(shards, out, "train.steps=1000000", "train.checkpoint_every=1000000"))
    wait_for(lambda: log(out))
    if state == "CANCELLED":
        slurm("scancel", job)
    else:
        ranks_of(out, "SLURM_PROCID")[1].kill()
    slurm.wait(60)
    assert f"JobState={state}" in slurm.show(job) and "Restarts=0" in slurm.show(job), slurm.show(job)
    assert state == "FAILED" or has_checkpoint_of_last_step(out)


def test_a_term_to_the_whole_job_reaches_the_ranks_and_not_srun(slurm, shards, tmp_path):
    """srun would answer with a KILL. With requeueing off, this is also the way to stop that has no time limit."""
    out = tmp_path / "run"
    job = slurm.pretrain(*pretrain_arguments(shards, out, "train.steps=1000000", "train.checkpoint_every=1000000"))
    wait_for(lambda: log(out))
    slurm("scontrol", "update", f"JobId={job}", "Requeue=0")
    slurm("scancel", "--full", "--signal=TERM", job)
    slurm.wait(120)
    assert "ExitCode=75:0" in slurm.show(job) and has_checkpoint_of_last_step(out), slurm.show(job)


def test_the_array_fine_tunes_every_held_out_table(slurm, run, shards, tmp_path):
    script = SCRIPTS / "finetune.sbatch"
    job = slurm("sbatch", "--parsable", "--array=1-2", script, run / "model", shards, tmp_path / "out", "--max-steps=5")
    slurm.wait()
    assert slurm.show(job).count("JobState=COMPLETED") == 2, slurm.show(job)
    assert [list(json.loads(path.read_text())["tables"]) for path in tmp_path.glob("out/*/scores.json")] == [["houses"]]
