"""Fitting, predicting and serving, side by side with nine LightGBM quantiles that stop early.

    OMP_NUM_THREADS=1 python -m tools.speed.serving LPRM101

Each table gives up to 10,000 training rows. Both models stop on its validation rows, and predict its test rows. All
times are CPU time on one thread. It writes its tables in docs/benchmarks.md.
"""

import argparse
import copy
import pickle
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
from lprm.inference.export.cells import takes_text
from lprm.models import dense
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from tools.doc_tables import PAGE, write_table
from tools.speed.fitting import NINE, ROWS
from tools.trees import Trees, parts_of

TABLES = ("MiamiHousing", "APARTMENTS", "Kinematics", "VisualizingSoil", "1199_BNG_echoMonths")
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
    our_seconds: float
    trees: list[Any]
    tree_seconds: float


def fit_both(train: pd.DataFrame, validation: pd.DataFrame, test: pd.DataFrame, steps: int | None) -> Fits:
    began = time.process_time()
    ours = NiaqueRegressor(device="cpu", max_steps=steps)
    ours.fit(train.drop(columns="target"), train.target, X_val=validation, y_val=validation.target)
    our_seconds, parts = time.process_time() - began, parts_of(train, validation, test)
    began = time.process_time()
    trees = [Trees(most_trees=steps or 1000).booster(*parts[:2], objective="quantile", alpha=level) for level in NINE]
    return Fits(ours, our_seconds, trees, time.process_time() - began)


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
        "fit": fits.our_seconds,
        "tree fit": fits.tree_seconds,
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
        fit_ratio=figures.fit / figures["tree fit"],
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
        "fitting beside trees": {
            "tree fit": ("LightGBM's 9, s", ".1f"),
            "fit": ("lprm, s", ".1f"),
            "fit_ratio": ("Times as long", ".1f"),
        },
    }
    for name, columns in tables.items():
        rows = [
            [table, *("" if np.isnan(row[key]) else format(row[key], spec) for key, (_, spec) in columns.items())]
            for table, row in figures.iterrows()
        ]
        write_table(page, name, ["Table", *(title for title, _ in columns.values())], rows, __version__)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="LPRM101")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--page", type=Path, help="another Markdown file for the tables")
    parser.add_argument("--fits", type=Path, help="a folder that keeps the fits, to time prediction again without them")
    parser.add_argument("--steps", type=int, help="of each fit, which only shows that this runs. It needs --page")
    arguments = parser.parse_args(words)
    if arguments.steps and not arguments.page:
        parser.error("--steps needs --page, so that its figures stay out of the docs")
    torch.set_num_threads(1)
    print(f"LightGBM {lightgbm.__version__}, onnxruntime {onnxruntime.__version__}")
    by_table = {}
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=LprmWarning):
        (kept := arguments.fits or Path(scratch)).mkdir(exist_ok=True)
        for name in arguments.tables:
            frame = pd.read_parquet(next(arguments.folder.rglob(f"{name}.parquet")))
            frames = [frame[frame.split == s].drop(columns="split")[:ROWS] for s in ("train", "validation", "test")]
            if not (file := kept / f"{name}.pkl").exists():
                file.write_bytes(pickle.dumps(tuple(fit_both(frames[0], frames[1], frames[2], arguments.steps))))
            by_table[name] = measure(Fits(*pickle.loads(file.read_bytes())), frames, Path(scratch))
            print(name, {key: float(f"{value:.4g}") for key, value in by_table[name].items()}, flush=True)
    write_tables(arguments.page or PAGE, by_table)


if __name__ == "__main__":
    main()
