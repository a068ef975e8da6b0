"""Test NLL and CRPS on the nine UCI sets, beside the published figures. It writes its tables in docs/benchmarks.md.

    python -m tools.uci_benchmark UCI9 [--only REGEX] [--report-only]

UCI9 holds NAME.parquet for each set, with `target` and a boolean column `test_NN` for each standard split.
It measures only the results that are missing, or that another version of lprm made.
"""

import argparse
import re
import time
import warnings
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

from lprm import Distribution, LprmWarning
from lprm.devices import keep_freed_memory
from lprm.models.heads import HEADS
from tools import doc_tables, results
from tools.results import Origin, Result, Results, versions_of
from tools.short_fit import short_fit
from tools.trees import ngboost, parts_of

SETS = ("boston", "concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht")
PUBLISHED = {  # by Sick, Hothorn and Dürr
    "published transformation model": (2.42, 3.29, 1.06, -0.99, -6.54, 2.85, 2.63, 0.67, 0.004),
    "published NGBoost": (2.43, 3.04, 0.60, -0.49, -5.34, 2.79, 2.81, 0.91, 0.20),
    "best published": (2.37, 3.03, 0.60, -1.20, -6.54, 2.79, 2.63, 0.67, 0.004),
}
PUBLISHED_ERRORS = (0.05, 0.02, 0.09, 0.01, 0.03, 0.005, 0.006, 0.028, 0.046)
METHODS = ("bernstein", *(head for head in HEADS if head != "bernstein"), "NGBoost")
FIRST_SPLITS = 5  # the first method runs on every split, and the others on this many
VALIDATION_SHARE = 0.1  # of the training part


def fit(method: str, train: pd.DataFrame, validation: pd.DataFrame, test: pd.DataFrame, seed: int) -> Distribution:
    if method == "NGBoost":
        train_part, validation_part, test_part = parts_of(train, validation, test)
        return ngboost(train_part, validation_part, seed)(test_part)
    return short_fit(None, train, validation, seed, head=method).predict_dist(test.drop(columns="target"))


def measure(folder: Path, store: Results, method: str, name: str) -> None:
    """Fit one method on the splits of one set. A split's number is its seed."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    origin = Origin.of_library("ngboost") if method == "NGBoost" else Origin.of_lprm()
    splits = sorted(column for column in frame if column.startswith("test_"))
    rows, label = frame.drop(columns=splits), f"{method} on {name}"
    for seed, split in enumerate(splits if method == METHODS[0] else splits[:FIRST_SPLITS]):
        if store.up_to_date(label, seed, origin):
            continue
        test, rest = rows[frame[split]], rows[~frame[split]].sample(frac=1, random_state=seed)
        n_validation, began = round(VALIDATION_SHARE * len(rest)), time.process_time()
        predicted = fit(method, rest[n_validation:], rest[:n_validation], test, seed)
        scores = {"nll": -predicted.log_prob(test.target).mean(), "crps": predicted.crps(test.target).mean()}
        store.add(label, seed, origin, {name: scores | {"seconds": time.process_time() - began}})
    print(f"measured: {label}", flush=True)


def report(store: Results, page: Path) -> None:
    nll, nll_versions, crps, crps_versions = [], [], [], []
    for method in METHODS:
        every_split = [store.latest(f"{method} on {name}") for name in SETS]
        if method == METHODS[0]:
            nll.append([f"`{method}`, every split", *map(_nll, every_split)])
            nll_versions.append(versions_of(chain(*every_split)))
        label = method if method == "NGBoost" else f"`{method}`"
        first_splits = [[result for result in own if result.seed < FIRST_SPLITS] for own in every_split]
        minutes = sum(result.figures["seconds"] for result in chain(*first_splits)) / 60
        nll.append([label, *map(_nll, first_splits)])
        crps.append([label, *map(_crps, first_splits), f"{minutes:.0f}"])
        crps_versions.append(versions_of(chain(*first_splits)))
        nll_versions.append(crps_versions[-1])
    for index, (label, figures) in enumerate(PUBLISHED.items()):
        errors = [f" ± {error}" if index == 0 else "" for error in PUBLISHED_ERRORS]
        nll.append([label, *(f"{figure}{error}" for figure, error in zip(figures, errors, strict=True))])
        nll_versions.append("")
    names = [name.capitalize() for name in SETS]
    doc_tables.write_table(page, "uci nll", ["NLL", *names], nll, nll_versions)
    doc_tables.write_table(page, "uci crps", ["CRPS", *names, "CPU minutes"], crps, crps_versions)


def _nll(splits: list[Result]) -> str:
    values = [result.figures["nll"] for result in splits]
    return f"{np.mean(values):.2f} ± {stats.sem(values):.2f}" if len(values) > 1 else ""


def _crps(splits: list[Result]) -> str:
    return f"{np.mean([result.figures['crps'] for result in splits]):.3g}" if splits else ""


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="UCI9")
    parser.add_argument("--only", default="", metavar="REGEX", help='what to measure, such as "mixture on yacht"')
    parser.add_argument("--report-only", action="store_true", help="write the tables, and measure nothing")
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="a new folder starts afresh")
    arguments = parser.parse_args(words)
    store = Results(arguments.results, "uci")
    keep_freed_memory()
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for method in METHODS:
            for name in SETS:
                if not arguments.report_only and re.search(arguments.only, f"{method} on {name}"):
                    measure(arguments.folder, store, method, name)
    for_the_docs = arguments.results.resolve() == results.FOLDER
    report(store, doc_tables.PAGE if for_the_docs else arguments.results / "tables.md")


if __name__ == "__main__":
    main()
