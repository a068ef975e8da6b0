"""Run an experiment on LPRM-101, and write its tables in docs/benchmarks.md.

    python -m tools.lprm101 accuracy --data-dir LPRM101

What is in the results' folder already is not measured again. Several of these commands may run at once.
"""

import argparse
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from lprm import LprmError, LprmWarning
from lprm.corpus.sources.config import load_corpus
from lprm.corpus.sources.resolve import gather
from lprm.inference.devices import keep_freed_memory
from tools import results
from tools.lprm101 import ablations, accuracy, few_rows, readers, removal, transfer
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Task

EXPERIMENTS: dict[str, Any] = {
    "accuracy": accuracy,
    "transfer": transfer,
    "few-rows": few_rows,
    "readers": readers,
    "ablations": ablations,
    "importance": removal,
}


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.lprm101", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--data-dir", type=Path, help="prepared tables. Without it they are fetched")
    parser.add_argument("--corpus", default="lprm101", help="or a YAML file of your own tables, with their roles")
    parser.add_argument("--only", default="", metavar="REGEX", help='of the methods to measure: "NIAQUE.*seed 0"')
    parser.add_argument("--results", type=Path, default=results.FOLDER / "lprm101", help="a new folder starts afresh")
    parser.add_argument("--work", type=Path, default=Path("runs/lprm101"), help="for shards and models")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every pretraining run")
    arguments = parser.parse_args(words)
    own = arguments.results.resolve() == results.FOLDER / "lprm101"
    if own and (arguments.set or arguments.corpus != "lprm101" or not arguments.data_dir):
        parser.error("other tables or settings than the docs' need a folder of their own: give --results")
    try:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            sources = load_corpus(arguments.corpus)
        tasks = [Task(source) for source in sorted(gather(sources, arguments.data_dir), key=lambda s: s.name)]
    except LprmError as error:
        parser.error(str(error))
    page = results.PAGE if own else arguments.results / "tables.md"
    bench = Bench(tasks, arguments.results, arguments.work, page, tuple(arguments.set))

    keep_freed_memory()
    torch.set_num_threads(1)  # as the trees have, so that CPU times compare
    experiment = EXPERIMENTS[arguments.experiment]
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for run in experiment.runs(bench):
            if re.search(arguments.only, f"{run.method} seed {run.seed}"):
                run.measure(bench.results)
    experiment.report(bench)


if __name__ == "__main__":
    main()
