"""The benchmark's table for the docs."""

from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from tools.doc_tables import write_table
from tools.results import Results, versions_of
from tools.scoringbench.methods import IN_CONTEXT, METHODS

N_WORST = 5


def by_fold(store: Results, method: str) -> pd.DataFrame:
    """The figures, indexed by table and fold."""
    return pd.DataFrame.from_dict({(own.table, own.seed): own.figures for own in store.latest(method)}, "index")


def ratios(ours: pd.Series, in_context: pd.Series, published: pd.Series) -> pd.Series:
    """Each table's CRPS over the published one, which is a mean over five folds.

    Folds differ in how hard they are. A method that lacks some is scaled by the in-context model's scores.
    """
    shared = ours.index.intersection(in_context.index)
    own, on_shared, on_all = (part.groupby(level=0).mean() for part in (ours[shared], in_context[shared], in_context))
    return (own * on_all / on_shared / published).dropna()


def write(page: Path, store: Results, published: pd.Series) -> None:
    rows, worst, versions = [], [], []
    anchor = by_fold(store, IN_CONTEXT)
    for method in METHODS:
        if (figures := by_fold(store, method)).empty or anchor.empty:
            continue
        own, means = ratios(figures.crps, anchor.crps, published), figures.groupby(level=0).mean()
        rows.append(
            [
                *(method, f"{len(figures) / len(published):.2g}", f"{gmean(own):.3f}", f"{own.median():.3f}"),
                f"{(own < 1).sum()} of {len(own)}",
                f"{means.coverage95.mean():.1f}",
                f"{means.coverage80.min():.0f} to {means.coverage80.max():.0f}",
                f"{gmean(means.seconds):.1f}",
            ]
        )
        worst.append([method, ", ".join(f"`{name}` {ratio:.2f}" for name, ratio in own.nlargest(N_WORST).items())])
        versions.append(versions_of(store.latest(method)))
    header = ["Model", "Folds", "CRPS / TabICLv2's", "Median", "Wins", "Coverage", "Of 80% intervals", "Seconds"]
    write_table(page, "scoringbench", header, rows, versions)
    write_table(page, "scoringbench worst", ["Model", "Its worst tables"], worst, versions, left=2)
