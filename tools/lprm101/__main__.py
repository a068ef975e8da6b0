"""Run an experiment on LPRM-101, and write its tables in docs/benchmarks.md.

    python -m tools.lprm101 accuracy --data-dir LPRM101

It measures only the results that are missing or stale. A result of lprm is stale if another version made it, or
another model in the package. Several of these commands may run at once.
"""

import argparse
import re
import warnings
from pathlib import Path
from typing import Any

import torch

import lprm
from lprm import LprmError, LprmWarning
from lprm.corpus.sources.config import load_corpus
from lprm.corpus.sources.resolve import resolve_sources
from lprm.devices import keep_freed_memory
from tools import doc_tables, results
from tools.lprm101 import ablations, accuracy, few_rows, removal
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Task

EXPERIMENTS: dict[str, Any] = {
    "accuracy": accuracy,
    "few-rows": few_rows,
    "ablations": ablations,
    "importance": removal,
}


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.lprm101", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--data-dir", type=Path, help="prepared tables. Without it they are fetched")
    parser.add_argument("--corpus", default="lprm101", help="or a YAML file of your own tables, with their roles")
    parser.add_argument("--only", default="", metavar="REGEX", help='the methods to measure, as "NIAQUE.*seed 0"')
    parser.add_argument("--report-only", action="store_true", help="write the tables, and measure nothing")
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="a new folder starts afresh")
    parser.add_argument("--work", type=Path, default=Path("runs/lprm101"), help="for shards and models")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every pretraining run")
    arguments = parser.parse_args(words)
    for_the_docs = arguments.results.resolve() == results.FOLDER
    if for_the_docs and (arguments.set or arguments.corpus != "lprm101" or not arguments.data_dir):
        parser.error("other tables or settings than the docs' need a folder of their own: give --results")
    try:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            sources = load_corpus(arguments.corpus)
        tasks = [Task(source) for source in sorted(resolve_sources(sources, arguments.data_dir), key=lambda s: s.name)]
    except LprmError as error:
        parser.error(str(error))
    page = doc_tables.PAGE if for_the_docs else arguments.results / "tables.md"
    work = arguments.work / lprm.__version__  # so that a rerun never scores a model that another version trained
    bench = Bench(tasks, arguments.results, work, page, tuple(arguments.set))

    keep_freed_memory()
    torch.set_num_threads(1)  # as the trees have, so that CPU times compare
    experiment = EXPERIMENTS[arguments.experiment]
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for run in experiment.runs(bench):
            if not arguments.report_only and re.search(arguments.only, f"{run.method} seed {run.seed}"):
                run.measure(bench.results)
    experiment.report(bench)


if __name__ == "__main__":
    main()
