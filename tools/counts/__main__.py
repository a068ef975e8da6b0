"""Real counts and amounts, and imperfect tables, beside LightGBM. It writes its tables in docs/benchmarks.md.

    python -m tools.counts [--only REGEX] [--report-only] [--development --results FOLDER]

It measures only the results that are missing, or that another version of lprm made.
"""

import re
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import torch

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor, locate
from lprm.devices import keep_freed_memory
from tools import benchmark_options
from tools.counts import imperfect
from tools.counts.baselines import BASELINES
from tools.counts.report import IN_CONTEXT, OURS, report
from tools.counts.scores import LEVELS, Answers, score
from tools.counts.tables import BENCHMARK, DEVELOPMENT, Task, load
from tools.results import Figures, Origin, Results

ESTIMATORS = {OURS: NiaqueRegressor, IN_CONTEXT: NiaqueContextRegressor}
Methods = Mapping[str, Callable[[str], Figures]]  # each measures the table of a name


def with_defaults(make: Callable[[], Any], task: Task) -> Answers:
    model = make().fit(task.x, task.y)
    answer = model.predict_dist(task.x_test)
    return Answers(
        answer.quantiles(LEVELS), answer.mean(), answer.cdf(0), answer.quantile(0.99), model.predict(task.x).sum()
    )


def scored(answer: Callable[[Task], Answers], name: str) -> Figures:
    return score(answer(task := load(name)), task)


def measure(store: Results, methods: Methods, names: Iterable[str], only: str) -> None:
    for name, (method, figures_of) in product(names, methods.items()):
        origin = Origin.of_lprm(locate.DEFAULT_MODEL) if method in ESTIMATORS else Origin.of_library("lightgbm")
        if re.search(only, f"{method} on {name}") and name not in store.up_to_date(method, 0, origin):
            began = time.process_time()
            figures = figures_of(name)
            store.add(method, 0, origin, {name: {"seconds": time.process_time() - began, **figures}})
            print(f"measured: {method} on {name}", flush=True)


def main(words: list[str] | None = None) -> None:
    arguments = benchmark_options.parse(words, "tools.counts", __doc__, "lprm on COUNT/medpar")
    counts, imperfections = Results(arguments.results, "counts"), Results(arguments.results, "imperfect")
    names = list(DEVELOPMENT if arguments.development else BENCHMARK)
    keep_freed_memory()
    torch.set_num_threads(1)
    if not arguments.report_only:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            answers = {method: partial(with_defaults, make) for method, make in ESTIMATORS.items()} | BASELINES
            measure(counts, {method: partial(scored, own) for method, own in answers.items()}, names, arguments.only)
            if not arguments.development:
                ours = {method: partial(imperfect.of_estimator, make) for method, make in ESTIMATORS.items()}
                measure(imperfections, {**ours, imperfect.TREES: imperfect.of_trees}, imperfect.TABLES, arguments.only)
    report(counts, names, arguments.page)
    imperfect.report(imperfections, list(ESTIMATORS), arguments.page)


if __name__ == "__main__":
    main()
