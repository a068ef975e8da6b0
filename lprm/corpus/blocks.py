"""Rows grouped in blocks, from shards or from memory. Streams draw from these."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lprm.distributions.levels import even_levels
from lprm.distributions.weights import effective_rows, fair_sample, normalised
from lprm.tables.schema import Table


class Rows(NamedTuple):
    cells: np.ndarray  # (rows, columns)
    targets: np.ndarray  # (rows,)
    weights: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Rows":
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(rows, axis=0)
        return Rows(cells, self.targets[rows], None if self.weights is None else self.weights[rows])

    def effective_size(self) -> float:
        return effective_rows(self.weights, len(self.targets))

    def systematic_sample(self, size: int) -> "Rows":
        """Up to `size` rows whose weighted targets have nearly the same total. Rare targets are all among them."""
        if len(self.targets) <= size:
            return self
        weights, order = normalised(self.weights, len(self.targets)), np.argsort(self.targets, kind="stable")
        distances = np.abs(self.targets - np.median(self.targets))
        shares = weights * (1 + distances / (distances.mean() or 1.0))  # a row that moves the total more is likelier
        ends = shares[order].cumsum()
        chosen, times = np.unique(order[np.searchsorted(ends, even_levels(size) * ends[-1])], return_counts=True)
        return self.take(chosen)._replace(weights=times * weights[chosen] / shares[chosen])

    def fair_sample(self, size: int, seed: int) -> "Rows":
        """Up to `size` rows without weights, which stand for these."""
        chosen = fair_sample(normalised(self.weights, len(self.targets)), size, np.random.default_rng(seed))
        return self.take(chosen)._replace(weights=None)


class StoredTables(Sequence[Table]):
    """Tables that are read when they are looked up. They answer what an episode asks at less cost."""

    @abstractmethod
    def widths(self) -> np.ndarray: ...

    @abstractmethod
    def is_category(self, table: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Blocks:
    tables: Sequence[Table]
    table: np.ndarray  # (blocks,) index into `tables`
    rows: np.ndarray  # (blocks,)
    read: Callable[[int], Rows]

    def widths(self) -> np.ndarray:
        """The number of columns of each table."""
        tables = self.tables
        return tables.widths() if isinstance(tables, StoredTables) else np.array([len(own.columns) for own in tables])

    def is_category(self, table: int) -> np.ndarray:
        tables = self.tables
        return tables.is_category(table) if isinstance(tables, StoredTables) else tables[table].is_category()

    @classmethod
    def in_memory(cls, table: Table, rows: Rows, chosen: np.ndarray, block_rows: int = 16_384) -> "Blocks":
        """Blocks of the chosen rows. Rows are dealt to blocks in turn, so that sorted input gives mixed blocks."""
        n_blocks = -(-len(chosen) // block_rows)
        parts = [chosen[first::n_blocks] for first in range(n_blocks)]
        sizes = np.array([len(part) for part in parts])
        return cls([table], np.zeros(n_blocks, int), sizes, lambda block: rows.take(parts[block]))
