"""The benchmark's tables in the docs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tools.counts.baselines import BASELINES
from tools.doc_tables import write_table
from tools.lprm101.few_rows import ratio_with_interval
from tools.results import Figures, Results, versions_of

OURS, IN_CONTEXT, BEST = "lprm", "lprm in context", "the best of them on each table"
LOSSES = {"crps": "CRPS", "poisson_deviance": "Poisson deviance", "tweedie_deviance": "Tweedie deviance"}


def report(store: Results, names: Sequence[str], page: Path) -> None:
    """Of the tables that every method has been measured on."""
    methods = (OURS, IN_CONTEXT, *BASELINES)
    figures = {method: {r.table: r.figures for r in store.latest(method)} for method in methods}
    names = [name for name in names if all(name in own for own in figures.values())]
    if not names:
        return
    versions = versions_of([*store.latest(OURS), *store.latest(IN_CONTEXT)])
    figures[BEST] = {
        name: {key: min(figures[method][name][key] for method in BASELINES) for key in LOSSES} for name in names
    }

    rows = []
    for ours, theirs in [*((OURS, method) for method in (*BASELINES, BEST)), (IN_CONTEXT, BEST)]:
        logs = {
            key: [float(np.log(figures[ours][name][key] / figures[theirs][name][key])) for name in names]
            for key in LOSSES
        }
        wins = f"{sum(log < 0 for log in logs['crps'])} of {len(names)}"
        rows.append([ours, theirs, wins, *map(ratio_with_interval, logs.values())])
    write_table(page, "counts beside trees", ["", "Divided by", "CRPS wins", *LOSSES.values()], rows, versions, left=2)

    header = ["Table", "CRPS / best trees'", "Total, training", "Total, test", "P(0)", "Zeros, training", "Zeros, test"]
    for method, title in ((OURS, "counts by table"), (IN_CONTEXT, "counts by table, in context")):
        own, best = figures[method], figures[BEST]
        rows = [[name, f"{own[name]['crps'] / best[name]['crps']:.3f}", *_checks(own[name])] for name in names]
        write_table(page, title, [*header, "Above 99%", "Least quantile"], rows, versions)


def _checks(own: Figures) -> list[str]:
    return [
        *(f"{own[key]:.2f}" for key in ("training_total", "test_total")),
        *(f"{own[key]:.3f}" for key in ("predicted_zeros", "training_zeros", "test_zeros")),
        f"{own['above_99']:.1%}",
        f"{own['least_quantile']:g}",
    ]
