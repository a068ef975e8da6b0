"""Test NLL and CRPS on the nine UCI sets, beside the published figures. It writes its tables in docs/benchmarks.md.

    python -m tools.uci_benchmark UCI9 [--only REGEX]

UCI9 holds NAME.parquet for each set, with `target` and a boolean column `test_NN` for each standard split.
What is in the results' folder already is not measured again.
"""

import argparse
import re
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

from lprm import Distribution, LprmWarning, NiaqueRegressor
from lprm.finetuning.defaults import default_hyperparameters
from lprm.inference.devices import keep_freed_memory
from lprm.models.heads import HEADS
from tools import results
from tools.results import Results, write_table
from tools.trees import ngboost, parts_of

SETS = ("boston", "concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht")
PUBLISHED = {  # by Sick, Hothorn and Dürr
    "published transformation model": (2.42, 3.29, 1.06, -0.99, -6.54, 2.85, 2.63, 0.67, 0.004),
    "published NGBoost": (2.43, 3.04, 0.60, -0.49, -5.34, 2.79, 2.81, 0.91, 0.20),
    "best published": (2.37, 3.03, 0.60, -1.20, -6.54, 2.79, 2.63, 0.67, 0.004),
}
PUBLISHED_ERRORS = (0.05, 0.02, 0.09, 0.01, 0.03, 0.005, 0.006, 0.028, 0.046)
METHODS = ("bernstein", *(head for head in HEADS if head != "bernstein"), "NGBoost")
FIRST_SPLITS = 5  # for all methods but the first
MOST_STEPS = 300  # with one member, so that all 345 fits take under an hour
VALIDATION_SHARE = 0.1  # of the training part


def fit(method: str, train: pd.DataFrame, validation: pd.DataFrame, test: pd.DataFrame, seed: int) -> Distribution:
    x_train, x_val, x_test = (part.drop(columns="target") for part in (train, validation, test))
    if method != "NGBoost":
        steps = default_hyperparameters(len(train), x_train.shape[1], seed).settings.steps
        model = NiaqueRegressor(None, head=method, random_state=seed, n_members=1, max_steps=min(steps, MOST_STEPS))
        return model.fit(x_train, train.target, X_val=x_val, y_val=validation.target).predict_dist(x_test)
    *seen, unseen = parts_of(train, validation, test)
    return ngboost(seen[0], seen[1], seed)(unseen)


def measure(folder: Path, store: Path, method: str, name: str) -> None:
    frame, kept = pd.read_parquet(folder / f"{name}.parquet"), Results(store, method)
    splits = sorted(column for column in frame if column.startswith("test_"))
    rows = frame.drop(columns=splits)
    for seed, split in enumerate(splits if method == METHODS[0] else splits[:FIRST_SPLITS]):
        if (key := f"{name}/{split}") in kept.read():
            continue
        test, rest = rows[frame[split]], rows[~frame[split]].sample(frac=1, random_state=seed)
        cut, began = round(VALIDATION_SHARE * len(rest)), time.process_time()
        answer = fit(method, rest[cut:], rest[:cut], test, seed)
        scores = {"nll": -answer.log_prob(test.target).mean(), "crps": answer.crps(test.target).mean()}
        kept.add({key: scores | {"seconds": time.process_time() - began}})
    print(f"measured: {method} on {name}", flush=True)


def report(store: Path, page: Path) -> None:
    nll, crps = [], []
    for method in METHODS:
        entries = Results(store, method).read()
        sets = [[entry for key, entry in sorted(entries.items()) if key.startswith(f"{name}/")] for name in SETS]
        if method == METHODS[0]:
            nll.append([f"`{method}`, every split", *(_nll(own) for own in sets)])
        label, first = method if method == "NGBoost" else f"`{method}`", [own[:FIRST_SPLITS] for own in sets]
        seconds = sum(entry["seconds"] for own in first for entry in own)
        nll.append([label, *(_nll(own) for own in first)])
        crps.append([label, *(f"{np.mean([e['crps'] for e in own]):.3g}" if own else "" for own in first)])
        crps[-1].append(f"{seconds / 60:.0f}")
    for index, (label, figures) in enumerate(PUBLISHED.items()):
        errors = [f" ± {error}" * (index == 0) for error in PUBLISHED_ERRORS]
        nll.append([label, *(f"{figure}{error}" for figure, error in zip(figures, errors, strict=True))])
    names = [name.capitalize() for name in SETS]
    write_table(page, "uci nll", ["NLL", *names], nll)
    write_table(page, "uci crps", ["CRPS", *names, "CPU minutes"], crps)


def _nll(entries: list[dict[str, float]]) -> str:
    values = [entry["nll"] for entry in entries]
    return f"{np.mean(values):.2f} ± {stats.sem(values):.2f}" if len(values) > 1 else ""


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="UCI9")
    parser.add_argument("--only", default="", metavar="REGEX", help='of what to measure, such as "mixture on yacht"')
    parser.add_argument("--results", type=Path, default=results.FOLDER / "uci9", help="a new folder starts afresh")
    arguments = parser.parse_args(words)
    keep_freed_memory()
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for method in METHODS:
            for name in SETS:
                if re.search(arguments.only, f"{method} on {name}"):
                    measure(arguments.folder, arguments.results, method, name)
    own = arguments.results.resolve() == results.FOLDER / "uci9"
    report(arguments.results, results.PAGE if own else arguments.results / "tables.md")


if __name__ == "__main__":
    main()
