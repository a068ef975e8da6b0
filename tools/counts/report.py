"""The benchmark's tables in the docs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tools.counts.baselines import BASELINES
from tools.doc_tables import write_table
from tools.lprm101.few_rows import ratio_with_interval
from tools.results import Figures, Results, versions_of

OURS = "lprm"
LOSSES = {"crps": "CRPS", "poisson_deviance": "Poisson deviance", "tweedie_deviance": "Tweedie deviance"}


def report(store: Results, names: Sequence[str], page: Path) -> None:
    """Of the tables that every method has been measured on."""
    figures = {method: {r.table: r.figures for r in store.latest(method)} for method in (OURS, *BASELINES)}
    names = [name for name in names if all(name in own for own in figures.values())]
    if not names:
        return
    ours, versions = figures.pop(OURS), versions_of(store.latest(OURS))
    figures["the best of them on each table"] = {
        name: {key: min(own[name][key] for own in figures.values()) for key in LOSSES} for name in names
    }

    rows = []
    for method, theirs in figures.items():
        logs = {key: [float(np.log(ours[name][key] / theirs[name][key])) for name in names] for key in LOSSES}
        wins = f"{sum(log < 0 for log in logs['crps'])} of {len(names)}"
        rows.append([method, wins, *map(ratio_with_interval, logs.values())])
    write_table(page, "counts beside trees", ["lprm divided by", "CRPS wins", *LOSSES.values()], rows, versions)

    best = figures["the best of them on each table"]
    header = ["Table", "CRPS / best trees'", "Total, training", "Total, test", "P(0)", "Zeros, training", "Zeros, test"]
    rows = [[name, f"{ours[name]['crps'] / best[name]['crps']:.3f}", *_checks(ours[name])] for name in names]
    write_table(page, "counts by table", [*header, "Above 99%", "Least quantile"], rows, versions)


def _checks(own: Figures) -> list[str]:
    return [
        *(f"{own[key]:.2f}" for key in ("training_total", "test_total")),
        *(f"{own[key]:.3f}" for key in ("predicted_zeros", "training_zeros", "test_zeros")),
        f"{own['above_99']:.1%}",
        f"{own['least_quantile']:g}",
    ]
