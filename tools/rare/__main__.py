"""Rare events, censored targets and survival, beside the usual models. It writes its tables in docs/benchmarks.md.

    python -m tools.rare [--only REGEX] [--report-only] [--development --results FOLDER]

It measures only the results that are missing, or that another version of lprm made.
"""

import re
import time
import warnings
from itertools import product

import torch

from lprm import LprmWarning, locate
from lprm.devices import keep_freed_memory
from tools import benchmark_options
from tools.rare import censoring, events, survival
from tools.rare.common import ESTIMATORS
from tools.results import Origin, Results


def main(words: list[str] | None = None) -> None:
    arguments = benchmark_options.parse(words, "tools.rare", __doc__, "events: lprm on ISLR/Default")
    keep_freed_memory()
    torch.set_num_threads(1)
    for title, part in {"events": events, "censoring": censoring, "survival": survival}.items():
        store = Results(arguments.results, title)
        names = list(part.DEVELOPMENT if arguments.development else part.BENCHMARK)
        for name, (method, measure) in product(names * (not arguments.report_only), part.METHODS.items()):
            origin = Origin.of_lprm(locate.DEFAULT_MODEL) if method in ESTIMATORS else Origin.of_library(part.LIBRARY)
            is_chosen = re.search(arguments.only, f"{title}: {method} on {name}")
            if is_chosen and name not in store.up_to_date(method, 0, origin):
                began = time.process_time()
                with warnings.catch_warnings(action="ignore", category=LprmWarning):
                    figures = measure(name)
                store.add(method, 0, origin, {name: {"seconds": time.process_time() - began, **figures}})
                print(f"measured {title}: {method} on {name}", flush=True)
        part.report(store, names, arguments.page)


if __name__ == "__main__":
    main()
