"""Fitting and predicting one table, beside boosted trees."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import torch

from lprm import NiaqueRegressor
from lprm.evaluation.metrics import LEVELS, quantile_errors, unit_of
from tools import synthetic
from tools.speed.setting import Setting, Table
from tools.timing import in_turns
from tools.trees import NINE, Trees, ngboost, parts_of

ROWS, USUAL_COLUMNS = 10_000, 8  # of the table that is picked, at least
Fit = Callable[[], Callable[[], np.ndarray]]  # it returns what predicts the test rows


def against_trees(setting: Setting) -> Table:
    """All stop on the same validation rows. A peer that is not installed is left out."""
    entries = setting.shards.entries.values()
    entry = min(entries, key=lambda e: (len(e.table.columns) < USUAL_COLUMNS, abs(sum(e.rows.values()) - ROWS)))
    target, name = entry.table.target.name, entry.table.name
    frames = [setting.shards.frame(name, [split]).drop(columns="split") for split in ("train", "validation", "test")]
    train, validation, test = parts_of(*frames, target=target)
    model = NiaqueRegressor(device=setting.device, max_steps=2 if setting.toy else None)

    def ours() -> Callable[[], np.ndarray]:
        model.fit(frames[0].drop(columns=target), frames[0][target], X_val=frames[1], y_val=frames[1][target])
        return partial(model.predict_quantiles, frames[2], LEVELS)

    def nine(library: str) -> Callable[[], np.ndarray]:
        trees = Trees(library, most_trees=setting.size(1000, 1000, 2), threads=torch.get_num_threads())
        return partial(trees.interpolated(train, validation, NINE), test)

    def normal() -> Callable[[], np.ndarray]:
        answer = ngboost(train, validation, most_trees=setting.size(400, 400, 2))
        return lambda: answer(test).quantiles(LEVELS)

    peers: dict[str, tuple[str, Fit]] = {
        "LightGBM, 9 quantiles": ("lightgbm", partial(nine, "LightGBM")),
        "CatBoost MultiQuantile, 9": ("catboost", partial(nine, "CatBoost")),
        "NGBoost": ("ngboost", normal),
    }
    fits: dict[str, Fit] = {"lprm, 99 quantiles": ours} | {
        label: fit for label, (module, fit) in peers.items() if find_spec(module)
    }
    rows, works = {}, dict[str, Callable[[], object]]()
    for label, fit in fits.items():
        began = time.perf_counter()
        works[label] = answer = fit()
        rows[label] = [f"{time.perf_counter() - began:.1f}"]
        rows[label].append(f"{quantile_errors(answer(), test.y)['crps'].mean() / unit_of(entry.target_range):.4f}")
    for count, label in ((99, "lprm, 99 quantiles"), (1, "lprm, 1 quantile"), (999, "lprm, 999 quantiles")):
        works[label] = partial(model.predict_quantiles, frames[2], (np.arange(count) + 1) / (count + 1))
    taken = in_turns(works, setting.size(3, 3, 1))
    header = [f"{name}, {sum(entry.rows.values()):,} rows", "Fit, s", "CRPS", "Predict, µs a row"]
    return [[*header], *([key, *rows.get(key, ["", ""]), round(1e6 * taken[key] / len(test.y))] for key in works)]


def commands(setting: Setting) -> Table:
    """`lprm --help`, and the peak memory of `lprm predict` with a model of one member."""
    lprm, random = [sys.executable, "-m", "lprm"], np.random.default_rng(0)
    taken = in_turns({"help": partial(subprocess.run, [*lprm, "--help"], capture_output=True, check=True)}, 3)
    table: Table = [["Command", "Seconds", "Peak memory, MB"], ["`lprm --help`", f"{taken['help']:.2f}", ""]]
    with tempfile.TemporaryDirectory() as name:
        model, frame = Path(name) / "model", synthetic.table(99, 8, random)
        NiaqueRegressor(n_members=1, max_steps=5).fit(frame.drop(columns="target"), frame.target).save_pretrained(model)
        for n_rows in [100] if setting.toy else [250_000, 1_000_000]:
            (file,) = synthetic.write_corpus(Path(name) / str(n_rows), 1, n_rows, 8).iterdir()
            began, peak = time.perf_counter(), 0
            job = psutil.Popen([*lprm, "predict", model, file, "--device", setting.device], stdout=subprocess.DEVNULL)
            while job.poll() is None:
                peak = max(peak, job.memory_info().rss)
                time.sleep(0.02)
            if job.returncode:
                raise subprocess.CalledProcessError(job.returncode, "lprm predict")
            table.append([f"`lprm predict`, {n_rows:,} rows", f"{time.perf_counter() - began:.0f}", peak >> 20])
    return table
