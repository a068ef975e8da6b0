"""Hashes of a table's rows that depend neither on its names nor on the order of its rows and columns.

Shards store them, so how they are computed is part of the format.
"""

import zlib

import numpy as np

from lprm import hashing
from lprm.corpus.blocks import Rows
from lprm.tables.schema import Table

FEWEST_KEPT, MOST_KEPT, ROWS_FOR_ONE = 32, 4_096, 64  # fingerprints of each sort in a table's sketch
PAIRED_COLUMNS = 3  # a sketch pairs the target with this many columns: those with the most distinct values
MISSING = 0  # the code of a missing cell
_NUMBER, _LABEL, _ROW, _PAIR, _TABLE = range(1, 6)  # separate hash functions
_BITS = 52  # of a hash, so that the sum of a row's codes fits in 64


class Coder:
    """Gives each cell a code that the same value has in any table."""

    def __init__(self, table: Table) -> None:
        labels = {place: column.categories or column.levels for place, column in enumerate(table.columns)}
        self._labels = {place: _label_codes(own) for place, own in labels.items() if own}

    def __call__(self, rows: Rows) -> np.ndarray:
        """(rows, columns + 1), with the target last."""
        values = np.column_stack([rows.cells, rows.targets])
        codes, is_missing = _number_codes(values), np.isnan(values)
        for place, own in self._labels.items():
            codes[:, place] = own[np.nan_to_num(values[:, place]).astype(int)]
        return np.where(is_missing, MISSING, codes)


def of_rows(codes: np.ndarray) -> np.ndarray:
    """(rows,). A copy with all the columns has the same, whichever of them is its target."""
    return _hash(_ROW, codes.sum(axis=1))


def of_pairs(codes: np.ndarray) -> np.ndarray:
    """(rows, columns): of the target with each cell. A copy that has lost or gained columns has some of them."""
    return _hash(_PAIR, codes[:, :-1] + codes[:, -1:])


class Sketch:
    """A sample of a table's fingerprints. It keeps the smallest, so it does not depend on the order of the rows."""

    def __init__(self, n_columns: int) -> None:
        self._n_rows, self._paired = 0, np.empty(0, int)
        self._rows = self._pairs = np.empty(0, np.int64)
        self._sums = np.zeros(n_columns + 1, np.int64)  # they wrap around

    def add(self, codes: np.ndarray) -> None:
        rows, pairs = of_rows(codes), of_pairs(codes)
        if not self._n_rows:
            n_values = np.count_nonzero(np.diff(np.sort(codes[:, :-1], axis=0), axis=0), axis=0)
            self._paired = np.argsort(-n_values, kind="stable")[:PAIRED_COLUMNS]
        self._n_rows += len(codes)
        self._rows, self._pairs = _smallest(self._rows, rows), _smallest(self._pairs, pairs[:, self._paired].ravel())
        self._sums += np.append(pairs.sum(axis=0), rows.sum())

    def of_table(self) -> int:
        """One hash of all the rows. It tells a whole copy even where each single row is common."""
        return int(_hash(_TABLE, self._sums).sum())

    def fingerprints(self) -> np.ndarray:
        n_kept = max(FEWEST_KEPT, self._n_rows // ROWS_FOR_ONE)
        return np.concatenate([[self.of_table()], self._rows[:n_kept], self._pairs[:n_kept]])


def _smallest(kept: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.union1d(kept, new[new < kept[-1]] if len(kept) == MOST_KEPT else new)[:MOST_KEPT]


def _number_codes(values: np.ndarray) -> np.ndarray:
    """In float32, because a copy may have been saved so. Adding 0 turns -0 into 0."""
    with np.errstate(over="ignore"):
        return _hash(_NUMBER, (values.astype(np.float32) + np.float32(0)).view(np.uint32))


def _label_codes(labels: list[str]) -> np.ndarray:
    """A label of digits has the code of its number, because a copy may read that column as numbers."""
    numbers = np.array([float(label) if label.isdecimal() else np.nan for label in labels])
    texts = np.array([zlib.crc32(label.encode()) for label in labels])
    return np.where(np.isnan(numbers), _hash(_LABEL, texts), _number_codes(numbers))


def _hash(sort: int, integers: np.ndarray) -> np.ndarray:
    return (hashing.uniform(hashing.key_of(sort), integers) * 2.0**_BITS).astype(np.int64)
