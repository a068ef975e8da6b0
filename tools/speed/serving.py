"""Predicting and serving, side by side with nine LightGBM quantiles that stop early.

    OMP_NUM_THREADS=1 python -m tools.speed.serving LPRM101

Each table gives up to 10,000 training rows. Both models stop on its validation rows, and predict its test rows. All
times are CPU time on one thread. It writes its tables in docs/benchmarks.md.
"""

import copy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import torch
from scipy.stats import gmean

from lprm import LprmWarning, NiaqueRegressor, __version__
from lprm.export.cells import takes_text
from lprm.models import dense
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from tools.doc_tables import PAGE, write_table
from tools.speed.tables import parse_arguments, splits_of
from tools.trees import NINE, Trees, parts_of

PERCENTILES = np.arange(1, 100) / 100
SPOILED_SHARE = 0.1  # of the cells, which are missing or hold an unseen label when the file is compared
FIRST_ANSWER = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {i.name: numpy.array([""] if "string" in i.type else [1.0]) for i in session.get_inputs()})
print(time.process_time())
"""


class Fits(NamedTuple):
    ours: NiaqueRegressor
    trees: list[Any]


def fit_both(frames: list[pd.DataFrame], steps: int | None) -> Fits:
    (train, validation, _), trees, parts = frames, Trees(most_trees=steps or 1000), parts_of(*frames)
    ours = NiaqueRegressor(device="cpu", max_steps=steps)
    ours.fit(train.drop(columns="target"), train.target, X_val=validation, y_val=validation.target)
    return Fits(ours, [trees.booster(*parts[:2], objective="quantile", alpha=level) for level in NINE])


def measure(fits: Fits, frames: list[pd.DataFrame], folder: Path) -> dict[str, float]:
    ours, test, tree_rows = fits.ours, frames[2].drop(columns="target"), parts_of(*frames)[2].x
    slower = copy.deepcopy(ours)
    slower.model_.set_decoder_levels(41)

    def the_slower_way() -> np.ndarray:
        with mock.patch.object(dense, "suits", return_value=False):
            return slower.predict_quantiles(test, PERCENTILES)

    ours.export(path := folder / "model.onnx", PERCENTILES, overwrite=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = feed_of(ours, test)
    works: dict[str, Callable[[], object]] = {
        "trees": lambda: [tree.predict(tree_rows, num_threads=1) for tree in fits.trees],
        "ours": partial(ours.predict_quantiles, test, PERCENTILES),
        "slower": the_slower_way,
        "file": partial(session.run, None, feed),
    }
    figures = {name: 1e6 * seconds / len(test) for name, seconds in cpu_seconds(works, 3).items()}
    one_row = partial(session.run, None, {name: values[:1] for name, values in feed.items()})
    calls = [1e3 * cpu_seconds({"": one_row}, 1)[""] for _ in range(200)]
    figures |= {"one row": float(np.median(calls)), "fastest": min(calls)}
    child = subprocess.run([sys.executable, "-c", FIRST_ANSWER, path], capture_output=True, text=True, check=True)

    y, random = frames[2].target.to_numpy(float), np.random.default_rng(0)
    spoiled = test.astype(dict.fromkeys(test.select_dtypes("category"), object))
    for name in ours.columns_.column[ours.columns_.kind.isin(["category", "text"])]:
        spoiled[name] = spoiled[name].mask(random.random(len(test)) < SPOILED_SHARE, "never seen")
    spoiled = spoiled.mask(random.random(test.shape) < SPOILED_SHARE)
    distribution = ours.predict_dist(spoiled)
    expected = np.column_stack([distribution.mean(), distribution.quantiles(PERCENTILES)])
    differences = np.abs(np.column_stack(session.run(None, feed_of(ours, spoiled))) - expected) / y.std()
    return figures | {
        "levels": ours.model_.config.decoder_levels,
        "crps": ours.predict_dist(test).crps(y).mean() / slower.predict_dist(test).crps(y).mean(),
        "first": float(child.stdout),
        "difference": differences.max(),
        "beyond": (differences > 1e-3).mean(),
    }


def feed_of(regressor: NiaqueRegressor, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Labels as they are, and numbers and dates as the estimator parses them."""
    table = regressor.processor_.table()
    return {
        column.name: frame[column.name].astype("string").fillna("").to_numpy(object) if takes_text(column) else cells
        for column, cells in zip(table.columns, parse_cells(frame, table, ParseReport()).T.copy(), strict=True)
    }


def cpu_seconds(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's median. They take turns, so that a slow spell of the machine hits all."""
    taken: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            began = time.process_time()
            work()
            taken[name].append(time.process_time() - began)
    return {name: float(np.median(seconds)) for name, seconds in taken.items()}


def write_tables(page: Path, by_table: dict[str, dict[str, float]]) -> None:
    figures = pd.DataFrame(by_table).T
    figures = figures.assign(
        speedup=figures.trees / figures.ours,
        file_speedup=figures.trees / figures.file,
    )
    figures.loc["Geometric mean"] = figures.drop(columns=["levels", "difference", "beyond"]).apply(gmean)
    tables = {
        "predicting beside trees": {
            "trees": ("LightGBM's 9, µs a row", ".0f"),
            "ours": ("lprm's 99", ".0f"),
            "speedup": ("Times as fast", ".1f"),
            "slower": ("The slower way, µs", ".0f"),
            "levels": ("Levels computed", ".0f"),
            "crps": ("CRPS over the slower way's", ".4f"),
        },
        "serving the exported file": {
            "file": ("µs a row", ".0f"),
            "file_speedup": ("Times as fast as LightGBM", ".1f"),
            "one row": ("One row, median ms", ".2f"),
            "fastest": ("Its fastest of 200", ".2f"),
            "first": ("First answer, s", ".2f"),
            "difference": ("Largest difference", ".1e"),
            "beyond": ("Share above 0.001", ".1g"),
        },
    }
    for name, columns in tables.items():
        rows = [
            [table, *("" if np.isnan(row[key]) else format(row[key], spec) for key, (_, spec) in columns.items())]
            for table, row in figures.iterrows()
        ]
        write_table(page, name, ["Table", *(title for title, _ in columns.values())], rows, __version__)


def main(words: list[str] | None = None) -> None:
    arguments, by_table = parse_arguments(words, __doc__), {}
    torch.set_num_threads(1)
    print(f"LightGBM {lightgbm.__version__}, onnxruntime {onnxruntime.__version__}")
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=LprmWarning):
        for name in arguments.tables:
            frames = splits_of(arguments.folder, name)
            by_table[name] = measure(fit_both(frames, arguments.steps), frames, Path(scratch))
            print(name, {key: float(f"{value:.4g}") for key, value in by_table[name].items()}, flush=True)
    write_tables(arguments.page or PAGE, by_table)


if __name__ == "__main__":
    main()
