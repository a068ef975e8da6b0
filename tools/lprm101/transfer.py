"""The model in the package against scratch and trees, on shares of the held-out tables' training rows."""

from tools.lprm101.bench import Bench, niaque_local, trees_local
from tools.lprm101.runs import Run
from tools.lprm101.tasks import pool
from tools.results import write_table
from tools.trees import LIBRARIES

SHARES = (0.05, 0.1, 0.25, 0.5, 1.0)


def runs(bench: Bench) -> list[Run]:
    return [run for share in SHARES for run in _at(bench, share)]


def report(bench: Bench) -> None:
    rows = []
    for arm in zip(*(_at(bench, share) for share in SHARES), strict=True):
        pooled = [pool(entries) for run in arm if (entries := run.entries(bench.results))]
        if len(pooled) == len(SHARES):
            cells = [f"{means['crps']:.4f} ({means['coverage95']:.1f})" for means in pooled]
            rows.append([arm[-1].method, *cells, f"{sum(means['seconds'] for means in pooled) / 60:.1f}"])
    write_table(bench.page, "transfer", ["Method", *(f"{share:.0%}" for share in SHARES), "CPU minutes"], rows)


def _at(bench: Bench, share: float) -> list[Run]:
    tasks, suffix = [task.with_share(share) for task in bench.held_out], f", {share:.0%}" * (share < 1)
    networks = [niaque_local(pretrained, tasks, suffix) for pretrained in (True, False)]
    return networks + [trees_local(library, True, tasks, suffix=suffix) for library in LIBRARIES]
