"""The shipped batch scripts, on a real two-node SLURM."""

import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lprm.hub.folders import Bundle
from lprm.pretraining import trainer
from lprm.pretraining.recipe import load_recipe
from tests.helpers import about, houses, log, losses, pretrain_arguments, succeed, wait_for, weights
from tests.hub_server import WRITE_TOKEN
from tests.pretraining.test_context_kind import SHORT as CONTEXT
from tests.pretraining.test_held_out import FEW_ROWS
from tests.ranks import pretrain_on_two_ranks, ranks_of
from tests.warm_python import warm_python
from tools import local_slurm, synthetic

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
    settings, out = ["train.steps=120", "train.checkpoint_every=1000", "train.eval_every=1000"], tmp_path / "run"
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


def test_the_cluster_guide_leads_from_tables_to_a_published_model_and_two_nodes_match_one_process(
    slurm, corpus, hub, tmp_path
):
    """The commands are the guide's own. Only `sbatch` is wrapped, to ask for two ranks and for a tiny run."""
    guide = (SCRIPTS.parent / "docs" / "cluster.md").read_text("utf-8").partition("## From tables to a model")[2]
    commands = "".join(re.findall(r"```sh\n(.*?)```", guide.partition("\n## ")[0], re.S)).replace("\\\n", "")
    tiny = [*CONTEXT, *FEW_ROWS, "data.curriculum_steps=3", "train.steps=4", "train.eval_every=2", "train.workers=1"]
    wrapper = f"""
        sbatch() {{
            flags=()
            while [[ $1 == -* ]]; do flags+=("$1"); shift; done
            case $1 in
            *pretrain*) command sbatch "${{flags[@]}}" --nodes=2 --ntasks-per-node=1 "$@" {shlex.join(tiny)} ;;
            *) command sbatch "${{flags[@]}}" --array=0-1 --cpus-per-task=1 "$@" ;;
            esac
        }}
    """
    tables = shutil.copytree(corpus, tmp_path / "tables")
    synthetic.table(60, 4, np.random.default_rng(1)).to_csv(tables / "other.csv", index=False)
    (tables / "catalog.json").write_text(json.dumps([{"name": own, "role": "held_out"} for own in ("houses", "other")]))
    houses(40).to_csv(tmp_path / "houses.csv", index=False)
    (tmp_path / "slurm").symlink_to(SCRIPTS)
    path = f"{Path(slurm.env['LPRM']).parent}{os.pathsep}{slurm.env['PATH']}"
    slurm.env = slurm.env | {"PATH": path, "HF_TOKEN": WRITE_TOKEN}
    for command in commands.splitlines():
        slurm("bash", "-c", wrapper + command)
        slurm.wait()
        printed = "".join(path.read_text() for path in tmp_path.glob("*.out"))
        assert "error" not in printed.lower(), printed

    two, one, shards = tmp_path / "runs" / "context", tmp_path / "one", tmp_path / "shards"
    assert (about(two)["world_size"], about(two)["precision"]) == (2, "fp16")
    trainer.pretrain(load_recipe("context-32gpu", [*tiny, f"eval.tables={shards}"]), shards, one)
    assert losses(two) == pytest.approx(losses(one), abs=2e-3)
    assert log(two)[-1]["heldout_crps_by_table"] == pytest.approx(log(one)[-1]["heldout_crps_by_table"], abs=2e-3)
    published = hub.repos["your-name/context"].files()
    assert published["model.safetensors"] == weights(two) and b"held-out" in published["README.md"].lower()
    assert Bundle.load(tmp_path / "model").record.base_model == "your-name/context"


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
