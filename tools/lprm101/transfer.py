"""The package's reader against scratch and trees, on shares of the held-out tables' training rows."""

from functools import partial
from itertools import chain

from lprm import locate
from lprm.training.niaque import reader_limits
from tools.doc_tables import write_table
from tools.lprm101 import accuracy, networks
from tools.lprm101.bench import Bench, local_scratch, local_trees
from tools.lprm101.runs import Run
from tools.lprm101.tasks import pool
from tools.results import Origin, versions_of
from tools.trees import LIBRARIES

SHARES = (0.05, 0.1, 0.25, 0.5, 1.0)


def runs(bench: Bench) -> list[Run]:
    return [run for share in SHARES for run in _runs_at(bench, share)]


def report(bench: Bench) -> None:
    rows, versions = [], []
    for one_method in zip(*(_runs_at(bench, share) for share in SHARES), strict=True):
        by_share = [results for run in one_method if (results := run.results(bench.results))]
        if len(by_share) == len(SHARES):
            pooled = [pool(results) for results in by_share]
            cells = [f"{means['crps']:.4f} ({means['coverage95']:.1f})" for means in pooled]
            rows.append([one_method[-1].method, *cells, f"{sum(means['seconds'] for means in pooled) / 60:.1f}"])
            versions.append(versions_of(chain(*by_share)))
    header = ["Method", *(f"{share:.0%}" for share in SHARES), "CPU minutes"]
    write_table(bench.page, "transfer", header, rows, versions)


def _runs_at(bench: Bench, share: float) -> list[Run]:
    tasks = [task.with_share(share) for task in bench.held_out]
    # With all the rows, scratch and the trees are runs of the accuracy experiment.
    experiment, suffix = ("transfer", f", {share:.0%}") if share < 1 else (accuracy.NAME, "")
    scratch = local_scratch(experiment, tasks, suffix)
    pretrained = Run(
        "transfer",
        f"NIAQUE local, pretrained{suffix}",
        tasks,
        fit_one=partial(networks.local, locate.DEFAULT_MODEL),
        origin=partial(Origin.of_lprm, locate.DEFAULT_MODEL),
        identical_above=(reader_limits.MOST_ROWS, scratch),
    )
    return [
        pretrained,
        scratch,
        *(local_trees(experiment, library, True, tasks, suffix=suffix) for library in LIBRARIES),
    ]
