"""Rolling-origin forecasts of real panels, beside a seasonal naive forecast, LightGBM, AutoETS and Chronos-Bolt.

    python -m tools.panels [--walmart FILE] [--keep FOLDER] [--only REGEX] [--development --results FOLDER]

It measures only the results that are missing, or that another version of lprm made, and writes its tables in
docs/forecasting.md. `--keep` saves each fitted model in FOLDER, with its later rows in a Parquet file beside it.
"""

import argparse
import re
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lprm import LprmWarning, NiaqueRegressor, locate
from lprm.devices import keep_freed_memory
from lprm.distributions.pinball import pinball
from lprm.distributions.ties import share_below
from tools import benchmark_options, results
from tools.panels import baselines, univariate
from tools.panels.baselines import LEVELS
from tools.panels.panels import DEVELOPMENT, REPORTED, Panel, walmart
from tools.panels.report import BOOSTED, CHRONOS, ETS, NAIVE, OURS, PAGE, report
from tools.results import Figures, Origin, Results

BASELINES = {  # each with its library
    NAIVE: (baselines.naive, "numpy"),
    BOOSTED: (baselines.boosted, "lightgbm"),
    ETS: (univariate.auto_ets, "statsforecast"),
    CHRONOS: (univariate.chronos_bolt, "chronos"),
}


def score(quantiles: np.ndarray, targets: np.ndarray) -> Figures:
    """The mean pinball loss over the deciles, and the per cent of targets in the 80% interval, with its ends."""
    return {
        "pinball": float(pinball(targets[:, None] - quantiles, LEVELS).mean()),
        "coverage": 100 * float(np.mean((quantiles[:, 0] <= targets) & (targets <= quantiles[:, -1]))),
    }


def ours(history: pd.DataFrame, later: pd.DataFrame, folder: Path | None) -> Figures:
    """An interval of a count holds its ends whole. So "shared coverage" spreads each target over its point mass."""
    model = NiaqueRegressor(time_column="time", series_column="series")
    model.fit(history.drop(columns="target"), history.target)
    if folder:
        model.save_pretrained(folder, overwrite=True)
        later.to_parquet(f"{folder}.parquet")
    answers, targets = model.predict_dist(later), later.target.to_numpy()
    below, up_to = (answers.cdf(values)[:, None] for values in (targets - 1e-9 * (1 + np.abs(targets)), targets))
    shared = np.diff(share_below(LEVELS[[0, -1]], below, up_to)).mean()
    return score(answers.quantiles(LEVELS), targets) | {"shared coverage": 100 * float(shared)}


def measure(store: Results, chosen: Sequence[Panel], only: str, keep: Path | None) -> None:
    """A result's seed is the number of its origin."""
    origins = {name: Origin.of_library(library) for name, (_, library) in BASELINES.items()}
    for method, origin in (origins | {OURS: Origin.of_lprm(locate.DEFAULT_MODEL)}).items():
        for panel in (panel for panel in chosen if re.search(only, f"{method} on {panel.name}")):
            for index, (history, later) in enumerate(panel.runs()):
                if panel.name in store.up_to_date(method, index, origin):
                    continue
                began = time.process_time()
                if method == OURS:
                    figures = ours(history, later, keep and keep / re.sub(r"\W", "-", f"{panel.name} {index}"))
                else:
                    figures = score(BASELINES[method][0](history, later, panel.season), later.target.to_numpy())
                store.add(method, index, origin, {panel.name: figures | {"seconds": time.process_time() - began}})
                print(f"measured: {method} on {panel.name}, origin {index}", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--walmart", type=Path)
    parser.add_argument("--keep", type=Path)
    own, others = parser.parse_known_args(words)
    arguments = benchmark_options.parse(others, "tools.panels", __doc__, "naive on plm/Cigar")
    chosen = DEVELOPMENT if arguments.development else (*REPORTED, walmart(own.walmart))
    store = Results(arguments.results, "panels")
    keep_freed_memory()
    torch.set_num_threads(1)
    if not arguments.report_only:
        at_hand = [panel for panel in chosen if own.walmart or panel in (*REPORTED, *DEVELOPMENT)]
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            measure(store, at_hand, arguments.only, own.keep)
    report(store, chosen, PAGE if arguments.results.resolve() == results.FOLDER else arguments.page)


if __name__ == "__main__":
    main()
