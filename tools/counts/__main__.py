"""Real counts and amounts, beside LightGBM. It writes its tables in docs/benchmarks.md.

    python -m tools.counts [--only REGEX] [--report-only] [--development --results FOLDER]

It measures only the results that are missing, or that another version of lprm made.
"""

import argparse
import re
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import torch

from lprm import LprmWarning, NiaqueRegressor, locate
from lprm.inference.devices import keep_freed_memory
from tools import doc_tables, results
from tools.counts.baselines import BASELINES
from tools.counts.report import OURS, report
from tools.counts.scores import LEVELS, Answers, score
from tools.counts.tables import BENCHMARK, DEVELOPMENT, Task, load
from tools.results import Origin, Results


def with_defaults(task: Task) -> Answers:
    model = NiaqueRegressor().fit(task.x, task.y)
    answer = model.predict_dist(task.x_test)
    return Answers(
        answer.quantiles(LEVELS), answer.mean(), answer.cdf(0), answer.quantile(0.99), model.predict(task.x).sum()
    )


def measure(store: Results, names: Iterable[str], only: str) -> None:
    for name in names:
        for method, answer in {OURS: with_defaults, **BASELINES}.items():
            origin = Origin.of_lprm(locate.DEFAULT_MODEL) if method == OURS else Origin.of_library("lightgbm")
            if not re.search(only, f"{method} on {name}") or name in store.up_to_date(method, 0, origin):
                continue
            task, began = load(name), time.process_time()
            answers = answer(task)
            store.add(method, 0, origin, {name: {"seconds": time.process_time() - began, **score(answers, task)}})
            print(f"measured: {method} on {name}", flush=True)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.counts", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help='what to measure, such as "lprm on COUNT/medpar"')
    parser.add_argument("--report-only", action="store_true", help="write the tables, and measure nothing")
    parser.add_argument("--development", action="store_true", help="use the tables that ideas may be tried on")
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="a new folder starts afresh")
    arguments = parser.parse_args(words)
    for_the_docs = arguments.results.resolve() == results.FOLDER
    if arguments.development and for_the_docs:
        parser.error("--development needs --results, so that its figures stay out of the docs")
    store, names = Results(arguments.results, "counts"), list(DEVELOPMENT if arguments.development else BENCHMARK)
    keep_freed_memory()
    torch.set_num_threads(1)
    if not arguments.report_only:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            measure(store, names, arguments.only)
    report(store, names, doc_tables.PAGE if for_the_docs else arguments.results / "tables.md")


if __name__ == "__main__":
    main()
