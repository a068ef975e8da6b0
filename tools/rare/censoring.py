"""Complete tables whose targets are censored on purpose, so that a fit can be judged against the true targets."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tools.doc_tables import write_table
from tools.rare.common import ESTIMATORS, OURS, geometric_mean, shown, shuffled, stored
from tools.results import Figures, Results

LIBRARY = "numpy"
TRAINING_ROWS, TEST_ROWS, SHARE = 1_000, 3_000, 1 / 3

# A name gives the table, the target, and how it is censored: at "random" times, at a "top" code or at a "floor".
BENCHMARK = [
    "made weibull random",
    "made lognormal top",
    "AER/CPS1988 wage top",
    "mosaicData/SaratogaHouses price random",
    "Ecdat/Computers price floor",
    "COUNT/medpar los random",
]
DEVELOPMENT = [
    "made lognormal random",
    "made weibull top",
    "ISLR/Wage wage top",
    "ggplot2/diamonds price random",
    "modeldata/concrete compressive_strength floor",
    "modeldata/concrete compressive_strength top",
    "COUNT/azpro los random",
]
_DROPPED = ["logwage", "provnum"]


def load(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table, target, _ = name.split()
    if table != "made":
        x = shuffled(table).drop(columns=_DROPPED, errors="ignore")[: TRAINING_ROWS + TEST_ROWS]
        return x.drop(columns=target), x[target].to_numpy(float)
    random, n = np.random.default_rng(0), TRAINING_ROWS + TEST_ROWS
    x = pd.DataFrame(random.normal(size=(n, 5))).add_prefix("x")
    noise = random.weibull(1.5, n) if target == "weibull" else random.lognormal(0, 0.5, n)
    return x, 100 * np.exp(0.5 * x.x0 + 0.3 * np.sin(2 * x.x1) + 0.2 * x.x0 * x.x2).to_numpy() * noise


def censored(y: np.ndarray, how: str) -> tuple[np.ndarray, np.ndarray]:
    """What is recorded, and each row's side, with a third of the rows censored."""
    if how == "floor":
        return y.clip(min=(limit := np.quantile(y, SHARE, method="lower"))), -(y < limit).astype(int)
    ends = np.random.default_rng(1).permutation(y) if how == "random" else np.ones(len(y))
    limits = ends * np.quantile(y / ends, 1 - SHARE)
    limits = limits if (y % 1).any() else np.ceil(limits)
    return np.minimum(y, limits), (y > limits).astype(int)


def of_estimator(method: str, name: str) -> Figures:
    x, y = load(name)
    n = min(TRAINING_ROWS, round(0.7 * len(y)))
    recorded, sides = censored(y[:n], name.split()[2])

    def crps(targets: np.ndarray, sides: np.ndarray | None) -> float:
        return float(ESTIMATORS[method]().fit(x[:n], targets, censored=sides).predict_dist(x[n:]).crps(y[n:]).mean())

    figures = {"complete": crps(y[:n], None), "censored": crps(recorded, sides)}
    return figures if method == OURS else figures | {"ignored": crps(recorded, None)}


METHODS = {method: partial(of_estimator, method) for method in ESTIMATORS}


def report(store: Results, names: list[str], page: Path) -> None:
    figures, versions = stored(store, METHODS)
    if not (names := [name for name in names if any(name in own for own in figures.values())]):
        return
    ours, in_context = figures.values()
    columns = [
        [own[name][key] / own[name]["complete"] if name in own else math.nan for name in names]
        for own, key in ((ours, "censored"), (in_context, "censored"), (in_context, "ignored"))
    ]
    rows = [[*name.split(), *map(shown, ratios)] for name, *ratios in zip(names, *columns, strict=True)]
    rows.append(["Geometric mean", "", "", *map(geometric_mean, columns)])
    header = ["Table", "Target", "Censored at", *METHODS, "In context, taken as exact"]
    write_table(page, "censoring", header, rows, versions, left=3)
