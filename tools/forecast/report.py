"""The tables of the forecasting benchmark."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from tools import doc_tables
from tools.forecast.series import N_FITS, Series
from tools.results import Results, versions_of

OURS, IN_CONTEXT = "NiaqueRegressor", "NiaqueContextRegressor"
BOOSTED, PLAIN, NAIVE = "LightGBM with a trend", "plain LightGBM", "seasonal naive"
_SETTINGS = {"": "left alone", "updated_": "updated"}


def report(store: Results, chosen: Sequence[Series], page: Path) -> None:
    """Of the series that `OURS` has finished, with each method that has them all. Losses are relative to `BOOSTED`."""
    finished = [result.table for result in store.latest(OURS)]
    chosen = [series for series in chosen if finished.count(series.name) >= N_FITS]
    names, means, versions = [series.name for series in chosen], {}, {}
    for method in (OURS, IN_CONTEXT, BOOSTED, PLAIN, NAIVE):
        own = [result for result in store.latest(method) if result.table in names and result.seed < N_FITS]
        if own and len(own) == N_FITS * len(names):
            frame = pd.DataFrame([result.figures for result in own], [result.table for result in own])
            means[method], versions[method] = frame.groupby(level=0).mean().loc[names], versions_of(own)
    if not {OURS, BOOSTED} <= means.keys():
        print(f"The tables need all the results of {OURS} and of {BOOSTED}.")
        return

    def losses(method: str, setting: str) -> pd.Series:
        return means[method][f"{setting}pinball"] / means[BOOSTED][f"{setting}pinball"]

    def summary(method: str, setting: str) -> list[str]:
        coverage = means[method][f"{setting}coverage"]
        spread = f"{coverage.mean():.1f} ({coverage.min():.1f} to {coverage.max():.1f})"
        return [f"{gmean(losses(method, setting)):.2f}", spread]

    header = [f"{what}, {words}" for words in _SETTINGS.values() for what in ("Loss", "Coverage")]
    rows = [[method, *summary(method, ""), *summary(method, "updated_")] for method in means]
    doc_tables.write_table(page, "forecast", ["Method", *header], rows, list(versions.values()))

    def cells(name: str, setting: str) -> list[str]:
        return [f"{losses(OURS, setting)[name]:.2f}", f"{means[OURS][f'{setting}coverage'][name]:.1f}"]

    rows = [[f"`{each.name}`", each.about, *cells(each.name, ""), *cells(each.name, "updated_")] for each in chosen]
    doc_tables.write_table(page, "forecast-series", ["Series", "Rows; a period", *header], rows, versions[OURS], left=2)
