"""Drawing a table that is large enough for an episode, without a look at every table."""

from typing import NamedTuple

import numpy as np

from lprm.corpus.blocks import Blocks

_ROW_BITS = 40  # a table has fewer rows than 2 ** this


class _Sums(NamedTuple):
    """Running sums over the sorted tables, from 0, of those that have some number of columns."""

    odds: np.ndarray
    counts: np.ndarray


class TableChooser:
    """A table's odds are its weight over its width, because a wide table would lose most of its columns.

    The n tables are cut into about sqrt(n) groups of neighbours, and each group is sorted by rows. One binary search in
    each group gives the odds of its tables that are large enough, and only the group that is drawn is scanned. The
    result is the table that `random.choice` would draw from all the odds.
    """

    def __init__(self, blocks: Blocks, weights: np.ndarray) -> None:
        self.blocks, self.widths, n_tables = blocks, blocks.widths(), len(blocks.tables)
        self.rows = np.bincount(blocks.table, blocks.rows, n_tables).astype(np.int64)
        self._odds = weights / np.maximum(self.widths, 1)
        self._by_table = np.argsort(blocks.table, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(blocks.table, minlength=n_tables)))

        self._group_size = max(64, int(n_tables**0.5))
        groups = np.arange(n_tables) // self._group_size
        self._order = np.lexsort([self.rows, groups])
        self._keys = ((groups << _ROW_BITS) + self.rows)[self._order]
        self._group_keys = np.unique(groups) << _ROW_BITS
        self._group_ends = np.cumsum(np.bincount(groups))
        self._distinct_widths = np.unique(self.widths)
        self._sums: dict[int, _Sums] = {}

    def share(self, n_rows: int, n_columns: int) -> float:
        """Of all tables, those that have a weight and are at least this large."""
        counts = self._sums_for(n_columns).counts
        return int((counts[self._group_ends] - counts[self._firsts(n_rows)]).sum()) / len(self.rows)

    def choose(self, random: np.random.Generator, n_rows: int, n_columns: int) -> int:
        """The number of a table that is at least this large. `share` tells whether there is one."""
        sums = self._sums_for(n_columns).odds
        group, rest = _place(sums[self._group_ends] - sums[self._firsts(n_rows)], random.random())
        own = slice(group * self._group_size, self._group_ends[group])
        fits = (self.rows[own] >= n_rows) & (self.widths[own] >= n_columns)
        return own.start + _place(self._odds[own] * fits, rest)[0]

    def blocks_of(self, table: int) -> np.ndarray:
        return self._by_table[self._starts[table] : self._starts[table + 1]]

    def _firsts(self, n_rows: int) -> np.ndarray:
        """In each group, the place of the first sorted table with this many rows."""
        return np.searchsorted(self._keys, self._group_keys + n_rows)

    def _sums_for(self, n_columns: int) -> _Sums:
        if (key := int(np.searchsorted(self._distinct_widths, n_columns))) not in self._sums:
            odds = np.append(0, (self._odds * (self.widths >= n_columns))[self._order])
            self._sums[key] = _Sums(np.cumsum(odds), np.cumsum(odds > 0, dtype=np.int32))
        return self._sums[key]


def _place(odds: np.ndarray, draw: float) -> tuple[int, float]:
    """The item in whose stretch of [0, 1) the draw falls, and how far into that stretch, again in [0, 1)."""
    ends = np.cumsum(odds)
    ends /= ends[-1]
    place = int(np.searchsorted(ends, draw, side="right"))
    start = ends[place - 1] if place else 0.0
    return place, min((draw - start) / (ends[place] - start), np.nextafter(1, 0))
