"""The time of a fit against its CRPS, beside LightGBM and CatBoost.

    OMP_NUM_THREADS=1 python -m tools.speed.frontier LPRM101

Each table gives up to 10,000 training rows. Every model stops on its validation rows, and is scored on its test rows.
Times are CPU time on one thread. It writes its tables in docs/benchmarks.md, and its plot in docs/images.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy.stats import gmean

from lprm import LprmWarning, NiaqueRegressor, __version__
from lprm.evaluation.metrics import LEVELS, quantile_errors
from lprm.fitting import plan
from tools.doc_tables import PAGE, write_table
from tools.speed.tables import parse_arguments, splits_of
from tools.trees import NINE, Trees, parts_of

DEFAULT, SLOWER, RIVAL = ("lprm", "default"), ("lprm", "four prototype members"), ("LightGBM", "9 quantiles")
Answer = Callable[[], np.ndarray]  # the test rows' quantiles at `LEVELS`


class Method(NamedTuple):
    key: tuple[str, str]  # the library and the setting
    fit: Callable[[list[pd.DataFrame]], Answer]


def ours(splits: list[pd.DataFrame], **parameters: Any) -> Answer:
    train, validation, test = splits
    model = NiaqueRegressor(device="cpu", **parameters)
    model.fit(train.drop(columns="target"), train.target, X_val=validation, y_val=validation.target)
    return partial(model.predict_quantiles, test, LEVELS)


def with_prototype_members(splits: list[pd.DataFrame], **parameters: Any) -> Answer:
    """The members that a small table gets."""
    with mock.patch.object(plan, "MOST_PROTOTYPE_ROWS", math.inf):
        return ours(splits, **parameters)


def nine_quantiles(trees: Trees, splits: list[pd.DataFrame]) -> Answer:
    train, validation, test = parts_of(*splits)
    return partial(trees.interpolated(train, validation, NINE), test)


def mean_and_spread(trees: Trees, splits: list[pd.DataFrame]) -> Answer:
    train, validation, test = parts_of(*splits)
    return partial(trees.location_scale(train, validation), test)


def methods(steps: int | None) -> Iterator[Method]:
    """A library that is not installed is left out."""
    yield Method(("lprm", "1 member, 200 steps"), partial(ours, n_members=1, max_steps=steps or 200))
    yield Method(("lprm", "1 member"), partial(ours, n_members=1, max_steps=steps))
    yield Method(DEFAULT, partial(ours, max_steps=steps))
    yield Method(SLOWER, partial(with_prototype_members, max_steps=steps))
    for library in ("LightGBM", "CatBoost"):
        if find_spec(library.lower()):
            trees = partial(Trees, library, most_trees=steps or 1000)
            yield Method((library, "mean and spread"), partial(mean_and_spread, trees()))
            yield Method((library, "9 quantiles, 4 times the rate"), partial(nine_quantiles, trees(rate=0.2)))
            yield Method((library, "9 quantiles"), partial(nine_quantiles, trees()))


def measure(method: Method, splits: list[pd.DataFrame]) -> dict[str, float]:
    began = time.process_time()
    answer = method.fit(splits)
    seconds = time.process_time() - began
    return {"seconds": seconds, "crps": quantile_errors(answer(), splits[2].target.to_numpy(float))["crps"].mean()}


def report(seconds: pd.DataFrame, crps: pd.DataFrame, page: Path) -> None:
    """Both frames have a row for each table, and a column for each method."""
    columns = {
        "LightGBM's 9, s": (seconds[RIVAL], ".1f"),
        "lprm, s": (seconds[DEFAULT], ".1f"),
        "Times as long": (seconds[DEFAULT] / seconds[RIVAL], ".2f"),
        "CRPS / LightGBM's": (crps[DEFAULT] / crps[RIVAL], ".3f"),
        "The slower way, s": (seconds[SLOWER], ".1f"),
        "CRPS / the slower way's": (crps[DEFAULT] / crps[SLOWER], ".3f"),
    }
    rows = [[table, *(format(values[table], spec) for values, spec in columns.values())] for table in seconds.index]
    rows.append(["Geometric mean", *(format(gmean(values), spec) for values, spec in columns.values())])
    write_table(page, "fitting beside trees", ["Table", *columns], rows, __version__)

    ratios = crps.div(crps[RIVAL], axis=0)
    points = pd.DataFrame({"seconds": seconds.apply(gmean), "crps": ratios.apply(gmean), "median": ratios.median()})
    rows = [[*key, f"{own.seconds:.1f}", f"{own.crps:.3f}", f"{own['median']:.3f}"] for key, own in points.iterrows()]
    header = ["Library", "Setting", "Fit, s", "CRPS / that of LightGBM's 9", "On the median table"]
    write_table(page, "frontier", header, rows, __version__, left=2)
    (page.parent / "images").mkdir(exist_ok=True)
    plot(points).savefig(page.parent / "images" / "frontier.png", dpi=100)


def plot(points: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    for library, own in points.groupby(level=0, sort=False):
        axes.plot(own.seconds, own.crps, "o", label=library)
        for (_, setting), point in own.iterrows():
            axes.annotate(setting, (point.seconds, point.crps), (5, 4), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlabel="CPU seconds of a fit", ylabel="CRPS / that of LightGBM's 9 quantiles")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(points.seconds.min() / 1.5, points.seconds.max() * 3)
    axes.legend()
    return figure


def main(words: list[str] | None = None) -> None:
    arguments, measured = parse_arguments(words, __doc__), {}
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        ours(splits_of(arguments.folder, arguments.tables[0]), max_steps=1)  # so that no fit is charged for imports
        for table in arguments.tables:
            splits = splits_of(arguments.folder, table)
            for method in methods(arguments.steps):
                measured[table, *method.key] = figures = measure(method, splits)
                print(table, *method.key, *(f"{name} {value:.5g}" for name, value in figures.items()), flush=True)
    frame = pd.DataFrame(measured).T
    seconds, crps = (frame[name].unstack([1, 2], sort=False) for name in ("seconds", "crps"))
    report(seconds, crps, arguments.page or PAGE)


if __name__ == "__main__":
    main()
