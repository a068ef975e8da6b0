"""CRPS beside TabICLv2's, on the 34 tables that LPRM-101 shares with ScoringBench (arXiv 2603.29928).

    OMP_NUM_THREADS=1 python -m tools.scoringbench LPRM101 PUBLISHED.csv

PUBLISHED.csv has a row for each table, with the columns `table`, `tabicl_v2` (its mean CRPS over five folds) and
`log_target` (1 where ScoringBench takes the log of our target). Results are stored, so an interrupted run goes on,
and several can share the work. It writes its tables in docs/benchmarks.md.

The limits of the comparison:
- The published scores come from a third party's copy of ScoringBench's results, and were not rerun.
- Our copies of the tables are shuffled, so the folds are not theirs. One table's ratio can be far off.
- They score a histogram and we score quantiles, which favours us on integer and noiseless targets.
- A pretrained model must not have seen these tables or their twins. `tools.build_default` leaves them out.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch

from tools import doc_tables, results
from tools.scoringbench import report
from tools.scoringbench.methods import METHODS, measure
from tools.scoringbench.tables import N_FOLDS, TABLES


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m tools.scoringbench", None, __doc__, None, [], argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS), help="none: only the report")
    parser.add_argument("--folds", nargs="+", type=int, choices=range(N_FOLDS), default=range(N_FOLDS))
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="a new folder starts afresh")
    arguments = parser.parse_args(words)
    torch.set_num_threads(1)
    published = pd.read_csv(arguments.published, index_col="table")
    published = published[published.index.isin(TABLES)]
    store = results.Results(arguments.results, "scoringbench")
    for fold in arguments.folds:
        for table in published.index:
            for method in arguments.methods:
                measure(store, method, arguments.folder, table, fold, bool(published.log_target[table]))
    for_the_docs = arguments.results.resolve() == results.FOLDER
    report.write(doc_tables.PAGE if for_the_docs else arguments.results / "tables.md", store, published.tabicl_v2)


if __name__ == "__main__":
    main()
