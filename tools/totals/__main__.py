"""How often the 90% intervals of totals hold, beside those of summed independent draws.

    python -m tools.totals --keep FOLDER [--panels FOLDER] [--development]

It fits the tables without time, unless `--keep` has their models already. `--panels` is the folder that
`python -m tools.panels --keep` filled. It writes its table in docs/totals.md.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lprm import LprmWarning, NiaqueRegressor, __version__
from lprm.distributions.ties import share_below
from lprm.evaluation.metrics import levels_of
from tools.doc_tables import markdown, write_table
from tools.results import ROOT
from tools.totals.tables import DEVELOPMENT, REPORTED, Case

ENDS, N_DRAWS, FEWEST_ROWS = np.array([0.05, 0.95]), 1_000, 3
MOST_TOTALS = 60  # of one model by one column, so that no table outweighs the others


def covered(model: NiaqueRegressor, rows: pd.DataFrame, by: pd.Series | None) -> pd.DataFrame:
    """For each total, whether it is inside: ours, and that of independent draws. One on a point mass counts in part."""
    codes = np.zeros(len(rows), int) if by is None else pd.factorize(by, sort=True)[0]
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.bincount(codes) >= FEWEST_ROWS))[:MOST_TOTALS]
    rows, codes = rows[np.isin(codes, chosen)], codes[np.isin(codes, chosen)]
    actual, features = rows.target.groupby(codes).sum().to_numpy(), rows.drop(columns="target")
    draws = pd.DataFrame(model.predict_dist(features).sample(N_DRAWS, 0)).groupby(codes).sum().to_numpy()
    levels = {
        "ours": levels_of(model.predict_total(features, codes), actual),
        "independent": np.mean([draws < actual[:, None], draws <= actual[:, None]], axis=2, keepdims=True),
    }
    return pd.DataFrame({name: np.diff(share_below(ENDS, *own))[:, 0] for name, own in levels.items()})


def of_tables(cases: Sequence[Case], keep: Path) -> Iterator[pd.DataFrame]:
    for case in cases:
        (train, test), folder = case.halves(), keep / case.name.replace("/", "-")
        if not folder.exists():
            NiaqueRegressor().fit(train.drop(columns="target"), train.target).save_pretrained(folder)
        model = NiaqueRegressor.from_pretrained(folder)
        for column in case.by:
            yield covered(model, test, test[column]).assign(kind="Groups, without time", table=case.name)


def of_panels(folder: Path) -> Iterator[pd.DataFrame]:
    for file in sorted(folder.glob("*.parquet")):
        model, later = NiaqueRegressor.from_pretrained(file.with_suffix("")), pd.read_parquet(file)
        for kind, by in {"by period": later.time, "by series": later.series, "overall": None}.items():
            yield covered(model, later, by).assign(kind=f"Panels, {kind}", table=file.stem.rpartition("-")[0])


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.totals", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--panels", type=Path)
    parser.add_argument("--development", action="store_true", help="other tables, whose figures are only printed")
    arguments = parser.parse_args(words)
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        parts = [*of_panels(arguments.panels)] if arguments.panels else []
        parts += of_tables(DEVELOPMENT if arguments.development else REPORTED, arguments.keep) if arguments.keep else []
    if not parts:
        parser.error("give --keep, --panels or both")
    rows = []
    for kind, own in pd.concat(parts).groupby("kind", sort=False):
        by_table = 100 * own.groupby("table").ours.mean()
        print(kind, by_table.round().to_dict())
        extremes = f"{by_table.min():.0f} to {by_table.max():.0f}"
        rows.append([kind, len(own), f"{100 * own.ours.mean():.1f}", extremes, f"{100 * own.independent.mean():.1f}"])
    header = ["Totals", "Number", "Inside the 90% interval, %", "By table", "If rows were independent"]
    if arguments.development:
        print(markdown(header, rows, __version__))
    else:
        write_table(ROOT / "docs" / "totals.md", "totals", header, rows, __version__)


if __name__ == "__main__":
    main()
