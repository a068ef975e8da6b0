"""Rows a second in training."""

import copy
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from lprm import devices
from lprm.corpus.sampling.stream import Stream
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.tables.tokens import Tokens
from tools import synthetic
from tools.speed import padded
from tools.speed.setting import TOY, Setting, Table
from tools.timing import generated, in_turns, seconds, stream_of, training, useful_flops

WIDE = "model.width=256"
SAMPLED_STEPS = 8


def against_peers(setting: Setting) -> Table:
    device = devices.pick_device(setting.device)
    precisions = ["fp32"] if not setting.on_gpu else ["bf16"] * devices.is_ampere_or_later(device) + ["fp16"]
    header = ["Width 256", "Rows/s", "Times the padded", "Share of the peak", "Share spent on data"]
    return [[*header], *(row for precision in precisions for row in _contest(setting, device, precision))]


def _contest(setting: Setting, device: torch.device, precision: str) -> Table:
    blocks, common = setting.shards.blocks("train"), (WIDE, f"train.precision={precision}")
    recipes = {name: setting.recipe(name, *common) for name in ("small", "base")}
    if devices.is_ampere_or_later(device):
        recipes["base, compiled"] = setting.recipe("base", *common, "train.compile=true")
    batch = f"train.batch_size={setting.size(128, 1024, 32)}"
    recipes["small, Transformer"] = setting.recipe("small", *common, "model.encoder=transformer", batch)
    side = setting.size(1024, 8192, 64)
    square = torch.randn(side, side, device=device, dtype=devices.DTYPES[precision])
    with ExitStack() as stack:
        runs = {name: stack.enter_context(training(recipe, blocks)) for name, recipe in recipes.items()}
        streams = {name: stream_of(recipe, blocks) for name, recipe in recipes.items()}
        small, rows = (
            recipes["small"],
            Tokens.concatenate([streams["small"].batch(s).tokens for s in range(SAMPLED_STEPS)]),
        )
        network = copy.deepcopy(runs["small"].engine.model.members[0])
        works: dict[str, Callable[[], object]] = {name: run.step for name, run in runs.items()}
        works["padded"] = padded.stepper(network, rows, small.train.batch_size, small.data.levels_per_row, precision)
        works["peak"] = partial(torch.mm, square, square)
        taken = in_turns(works, setting.size(11, 5, 1), setting.size(1, 20, 1))
        flops = {name: useful_flops(run.engine.model, streams[name]) for name, run in runs.items()}

    peak, plain = 2 * side**3 / taken["peak"], small.train.batch_size / taken["padded"]
    table: Table = []
    for name, recipe in recipes.items():
        rate, data = recipe.train.batch_size / taken[name], _data_seconds(stream_of(recipe, blocks))
        shares = [f"{flops[name] / taken[name] / peak:.0%}", f"{data / taken[name]:.1%}"]
        table.append([f"{name}, {precision}", f"{rate:,.0f}", f"{rate / plain:.1f}" * (name == "small"), *shares])
    share = f"{flops['small'] / taken['padded'] / peak:.0%}"
    return [
        *table,
        [f"small, padded, {precision}", f"{plain:,.0f}", 1, share, ""],
        [f"the peak: {peak / 1e9:,.0f} GFLOP/s", *[""] * 4],
    ]


def _data_seconds(stream: Stream) -> float:
    """Of a batch, over a first epoch, so that reading and tokenising count. On a GPU a thread does this meanwhile."""
    steps = iter(range(n_steps := -(-min(stream.order.epoch_rows, 2_000_000) // stream.batch_size)))
    return seconds(lambda: stream.batch(next(steps)).tokens.tensors(labels=True), n_steps)


def against_shapes(setting: Setting) -> Table:
    cases = [(columns, 4) for columns in (4, 16, 64, 256)] + [(16, 1), (16, 16)]
    with ExitStack() as stack:
        works = {}
        for columns, levels in cases[:2] if setting.toy else cases:
            recipe = setting.recipe("small", f"data.levels_per_row={levels}", "train.batch_size=512")
            works[f"{columns} | {levels}"] = stack.enter_context(
                training(recipe, generated(1, 8 * recipe.train.batch_size, columns))
            ).step
        taken = in_turns(works, setting.size(5, 5, 1), setting.size(1, 20, 1))
    rows: Table = [[*case.split(" | "), f"{time / taken['16 | 4']:.2f}"] for case, time in taken.items()]
    return [["Columns", "Levels for each row", "Cost of a step"], *rows]


def against_ranks(setting: Setting) -> Table:
    """Real runs of `small` on generated tables, with one thread for each rank."""
    if setting.on_gpu and torch.cuda.device_count() < 2:
        return [["Ranks"], ["not measured: there is one GPU"]]
    rates = []
    with tempfile.TemporaryDirectory() as name:
        folder, steps = Path(name), setting.size(80, 400, 20)
        write_shards(load_corpus(synthetic.write_corpus(folder / "tables", 4, 8_000)), folder / "shards", workers=1)
        for ranks in (1, 2):
            command = [sys.executable, "-m", "lprm", "pretrain", "small", f"--nproc={ranks}", *TOY * setting.toy]
            command += [f"--data={folder / 'shards'}", f"--out={folder / str(ranks)}", f"train.device={setting.device}"]
            command += [f"train.steps={steps}", "train.log_every=10"]
            subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
            log = map(json.loads, (folder / str(ranks) / "metrics.jsonl").read_text().splitlines())
            rates.append(np.median([entry["rows_per_second"] for entry in log if "loss" in entry][1:]))
    rows: Table = [[ranks, f"{rate:,.0f}", f"{rate / rates[0]:.2f}"] for ranks, rate in enumerate(rates, 1)]
    return [["Ranks", "Rows/s", "Times one rank's"], *rows]
