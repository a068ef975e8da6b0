"""Rolling-origin forecasts of real series, beside LightGBM with MAPIE and a seasonal naive forecast.

    python -m tools.forecast [--only REGEX] [--report-only] [--development --results FOLDER]

It measures only the results that are missing, or that another version of lprm made, and writes its tables in
docs/benchmarks.md.
"""

import copy
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor, locate
from lprm.devices import keep_freed_memory
from lprm.estimator_base import DistributionRegressor
from tools import benchmark_options
from tools.forecast.baselines import LEVELS, RATE, Boosted, Conformal, Forecaster, SeasonalNaive
from tools.forecast.report import BOOSTED, IN_CONTEXT, NAIVE, OURS, PLAIN, report
from tools.forecast.scores import forecasts, score
from tools.forecast.series import DEVELOPMENT, REPORTED, Series
from tools.results import Origin, Results

Pair = tuple[Forecaster, Forecaster]  # one that is left alone, and one that is updated after each period


class Ours:
    def __init__(self, model: DistributionRegressor) -> None:
        self.model = copy.copy(model)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict_quantiles(rows, LEVELS)

    def update(self, rows: pd.DataFrame) -> None:
        self.model.recalibrate(rows.drop(columns="target"), rows.target)


def ours(
    estimator: Callable[..., NiaqueRegressor | NiaqueContextRegressor], history: pd.DataFrame, series: Series
) -> Pair:
    model = estimator(time_column="time").fit(history.drop(columns="target"), history.target)
    return Ours(model), Ours(model)


def boosted(detrends: bool, history: pd.DataFrame, series: Series) -> Pair:
    trees = Boosted.fit(history, detrends)
    return Conformal(trees), Conformal(trees, series.period, RATE / series.period)


def naive(history: pd.DataFrame, series: Series) -> Pair:
    return SeasonalNaive(history, series.season), SeasonalNaive(history, series.season)


def methods() -> dict[str, tuple[Callable[[pd.DataFrame, Series], Pair], Origin]]:
    return {
        NAIVE: (naive, Origin.of_library("numpy")),
        BOOSTED: (partial(boosted, True), Origin.of_library("lightgbm")),
        PLAIN: (partial(boosted, False), Origin.of_library("lightgbm")),
        OURS: (partial(ours, NiaqueRegressor), Origin.of_lprm(locate.DEFAULT_MODEL)),
        IN_CONTEXT: (partial(ours, NiaqueContextRegressor), Origin.of_lprm(locate.DEFAULT_MODEL)),
    }


def measure(store: Results, chosen: Sequence[Series], only: str) -> None:
    """A result's seed is the number of its origin."""
    for method, (fit, origin) in methods().items():
        for series in chosen:
            if not re.search(only, f"{method} on {series.name}"):
                continue
            for index, (history, periods) in enumerate(series.runs()):
                if series.name in store.up_to_date(method, index, origin):
                    continue
                frozen, updated = fit(history, series)
                figures = score(forecasts(frozen, periods, False), periods)
                later = score(forecasts(updated, periods, True), periods)
                store.add(method, index, origin, {series.name: figures | {f"updated_{k}": v for k, v in later.items()}})
                print(f"measured: {method} on {series.name}, origin {index}", flush=True)


def main(words: list[str] | None = None) -> None:
    arguments = benchmark_options.parse(words, "tools.forecast", __doc__, "naive on fpp2/auscafe")
    store, chosen = Results(arguments.results, "forecast"), DEVELOPMENT if arguments.development else REPORTED
    keep_freed_memory()
    torch.set_num_threads(1)
    if not arguments.report_only:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            measure(store, chosen, arguments.only)
    report(store, chosen, arguments.page)


if __name__ == "__main__":
    main()
