"""Trees on the benchmark's tables: a model for each (local), or one for a wide table of them all (global)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tools.lprm101.tasks import Task
from tools.trees import Part, Trees, parts_of

MOST_LABELS = 50  # of a category in the wide table: the commonest, each as a column


def local(library: str, strong: bool, task: Task, seed: int) -> np.ndarray:
    train, validation, test = parts_of(*task.splits())
    trees = Trees(library, seed)
    return (trees.location_scale if strong else trees.interpolated)(train, validation)(test)


def together(library: str, strong: bool, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
    """Larger trees than a single table gets, on targets whose training rows span [0, 10]."""
    tables = [parts_of(*task.splits()) for task in tasks]
    lows, units = np.array([(train.y.min(), np.ptp(train.y) / 10 or 1.0) for train, _, _ in tables]).T
    wide = []
    for split in range(3):
        x = sparse.block_diag([_positive(parts[split], parts[0]) for parts in tables], "csr")
        table = np.repeat(np.arange(len(tables)), [len(parts[split].y) for parts in tables])
        y = np.concatenate([parts[split].y for parts in tables])
        wide.append(Part(x, (y - lows[table]) / units[table], table))
    rate, most_trees = (0.15, 400) if strong else (0.3, 100)  # for about the same time
    trees, test = Trees(library, seed, depth=7, rate=rate, most_trees=most_trees, cautious=True), wide[2]
    answers = (trees.location_scale if strong else trees.interpolated)(wide[0], wide[1])(test)
    return [lows[index] + units[index] * answers[test.table == index] for index in range(len(tables))]


def _positive(part: Part, train: Part) -> sparse.csr_matrix:
    """A column that marks the table, then ranks from 1 up, so that 0 is left to mean absent."""
    columns = [np.ones(len(part.y))]
    for name, column in part.x.items():
        if column.dtype == "category":
            columns += [column == label for label in train.x[name].value_counts().index[:MOST_LABELS]]
        else:
            ranks = 1 + np.searchsorted(np.unique(train.x[name].dropna()), column)
            columns.append(np.where(column.isna(), 0, ranks))
    return sparse.csr_matrix(np.column_stack(columns).astype(np.float32))
