"""Tables and runs that several tests use."""

import json
import subprocess
import time

import numpy as np
import pandas as pd

from lprm.pretraining import trainer
from lprm.pretraining.recipe import load_recipe
from tests.warm_python import warm_python

SHORT = ["model.width=16", "model.embedding_size=8", "train.batch_size=63", "train.steps=20", "train.device=cpu"]
SHORT += ["train.log_every=1", "train.checkpoint_every=10", "train.eval_every=10", "data.include_held_out=true"]


def houses(n, seed=0):
    """Every kind of column. The noise grows with the area."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Living area": random.uniform(40, 2500, n).round(1),
            "City": random.choice(["Zürich", "São Paulo", "New York"], n),
            "rooms": random.integers(1, 6, n),
            "garden": random.random(n) < 0.5,
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
        }
    )
    price = 300 * frame["Living area"] + 2e5 * (frame.City == "Zürich") + 5e4 * frame.garden + 1e5
    return frame.assign(price=(price + 20 * frame["Living area"] * random.normal(size=n)).round(2))


def pretrain(shards, out, *overrides, **options):
    trainer.pretrain(load_recipe("tiny", [*SHORT, *overrides]), shards, out, **options)
    return out


def stop_after(steps):
    """For `asked_to_stop`."""
    calls = iter(range(1, 10**6))
    return lambda: next(calls) >= steps


def pretrain_arguments(shards, out, *more):
    return ["tiny", "--data", str(shards), "--out", str(out), *SHORT, *map(str, more)]


def pretrain_command(shards, out, *more, python=None):
    return [python or warm_python(), "-m", "lprm", "pretrain", *pretrain_arguments(shards, out, *more)]


def succeed(command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_for(ready, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)


def log(out):
    path = out / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def losses(out):
    return [entry["loss"] for entry in log(out) if "loss" in entry]


def about(out):
    return json.loads((out / "run.json").read_text())


def weights(out):
    return (out / "model" / "model.safetensors").read_bytes()


def assert_one_message(result, *words):
    status, _, err = result
    errors = [line for line in err.splitlines() if line.startswith("error: ")]
    assert status == 2 and len(errors) == 1 and "Traceback" not in err, err
    for word in words:
        assert str(word) in errors[0]
