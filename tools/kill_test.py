"""SIGKILL one run at seeded random moments, and check that it ends with the bits of an unbroken run.

    python -m tools.kill_test --kills 20 [--nproc 2] [KEY=VALUE ...]

Every other kill is aimed into the writing of a checkpoint. The run is several epochs long, and each kill after the
first hits a run that has itself resumed.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.storage import PARTIAL
from tools.synthetic import write_corpus

STEPS_PER_KILL = 24
ROWS, BATCH_SIZE = 900, 64  # an epoch is 11.25 steps
PATIENCE_SECONDS = 300


@dataclass
class Outcome:
    killed_at: list[int]  # the last logged step at each kill
    during_write: int  # kills that left a checkpoint half written
    same_weights: bool
    same_log: bool  # whether each step is logged once, with the unbroken run's losses


def run(scratch: Path, kills: int, seed: int = 0, more: Sequence[str] = (), python: str = sys.executable) -> Outcome:
    """`python` starts the run that is killed. This process's own interpreter starts the unbroken one."""
    write_shards(load_corpus(write_corpus(scratch / "tables", 3, ROWS, 5)), scratch / "shards", workers=1)
    settings = [f"train.steps={STEPS_PER_KILL * (kills + 2)}", f"train.batch_size={BATCH_SIZE}", "model.width=32"]
    settings += ["train.log_every=1", "train.checkpoint_every=5", "train.eval_every=17", "train.device=cpu", *more]

    def launch(python: str, out: Path) -> subprocess.Popen[bytes]:
        command = [python, "-m", "lprm", "pretrain", "tiny", f"--data={scratch / 'shards'}", f"--out={out}", *settings]
        return subprocess.Popen(command, start_new_session=True, env=os.environ | {"OMP_NUM_THREADS": "1"})

    whole, broken = scratch / "whole", scratch / "broken"
    moments, killed_at, during_write = random.Random(seed), list[int](), 0
    for kill in range(kills):
        step = kill * STEPS_PER_KILL + moments.randrange(STEPS_PER_KILL // 2, STEPS_PER_KILL)
        process = launch(python, broken)
        try:
            _wait(process, partial(_has_passed, broken, max([step, *killed_at])), pause=0.01)
            if kill % 2 == 0:
                _wait(process, lambda: _is_writing(broken), pause=0.001)
            else:
                time.sleep(moments.uniform(0, 0.02))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        killed_at.append(_last_step(broken))
        during_write += _is_writing(broken)
    for interpreter, out in ((python, broken), (sys.executable, whole)):
        if launch(interpreter, out).wait():
            raise SystemExit(f"The run in {out} failed.")
    weights = [(out / "model" / "model.safetensors").read_bytes() for out in (whole, broken)]
    return Outcome(killed_at, during_write, weights[0] == weights[1], _losses(whole) == _losses(broken))


def _wait(process: subprocess.Popen[bytes], ready: Callable[[], bool], pause: float) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("The run ended or hung before its kill.")
        time.sleep(pause)


def _is_writing(out: Path) -> bool:
    step = f"step-{_last_step(out):08}"  # a partial name with an older step is a checkpoint being removed
    return any((out / "checkpoints").glob(f"{PARTIAL}*{step}"))


def _has_passed(out: Path, step: int) -> bool:
    return _last_step(out) > step


def _last_step(out: Path) -> int:
    lines = (out / "metrics.jsonl").read_text().split("\n")[:-1] if (out / "metrics.jsonl").exists() else []
    return json.loads(lines[-1])["step"] if lines else 0


def _losses(out: Path) -> list[tuple[int, float | None, float | None]]:
    entries = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [(entry["step"], entry.get("loss"), entry.get("val_loss")) for entry in entries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcome = run(Path(scratch), arguments.kills, arguments.seed, more)
    print(outcome)
    sys.exit(not (outcome.same_weights and outcome.same_log and outcome.during_write))


if __name__ == "__main__":
    main()
