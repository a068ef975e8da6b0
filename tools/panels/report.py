"""The table of the panel benchmark."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from tools import doc_tables
from tools.panels.panels import N_ORIGINS, Panel
from tools.results import ROOT, Results, versions_of

PAGE = ROOT / "docs" / "forecasting.md"
OURS, BOOSTED, NAIVE = "NiaqueRegressor", "LightGBM with lags", "seasonal naive with growth"
ETS, CHRONOS = "AutoETS", "Chronos-Bolt"
COLUMNS = {NAIVE: "Loss / naive", BOOSTED: "/ LightGBM", ETS: "/ AutoETS", CHRONOS: "/ Chronos"}


def report(store: Results, chosen: Sequence[Panel], page: Path) -> None:
    """Of the panels that every method has finished. Each figure is a mean over the origins."""
    results = {method: store.latest(method) for method in (OURS, *COLUMNS)}
    tables = [[result.table for result in own] for own in results.values()]
    if not (chosen := [panel for panel in chosen if all(own.count(panel.name) == N_ORIGINS for own in tables)]):
        print("The table needs the results of all methods on a panel.")
        return
    ours, *baselines = (
        pd.DataFrame([result.figures for result in own], names).groupby(level=0).mean().loc[[p.name for p in chosen]]
        for own, names in zip(results.values(), tables, strict=True)
    )
    ratios = pd.concat([ours.pinball / own.pinball for own in baselines], axis=1)
    coverages = ours[["coverage", "shared coverage"]]

    def cells(losses: Sequence[float], shares: Sequence[float]) -> list[str]:
        return [*(f"{loss:.2f}" for loss in losses), *(f"{share:.1f}" for share in shares)]

    rows = [
        [f"`{panel.name}`", panel.about, str(panel.horizon), *cells(ratios.loc[panel.name], coverages.loc[panel.name])]
        for panel in chosen
    ]
    rows.append(["Mean", "", "", *cells(gmean(ratios), coverages.mean())])
    header = ["Panel", "Rows", "Horizon", *COLUMNS.values(), "Coverage", "Coverage, ties shared"]
    doc_tables.write_table(page, "panels", header, rows, versions_of(results[OURS]), left=2)
