"""The order of the rows, as a pure function of the seed.

The stream is an endless sequence of positions, and step t takes positions [t B, (t + 1) B) for its B slots.

1. A table's rows repeat in *passes*, each with its blocks shuffled and each block's rows shuffled.
2. An *epoch* takes each table's next quota of rows. These *pieces* of blocks are shuffled and laid end to end.
3. That sequence is cut into *windows* that fit in memory.
4. Each slot reads its own stretch of a window, one row a step. So a batch has rows from all over the window, while
   a rank, which owns neighbouring slots, needs only one stretch of it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lprm import hashing
from lprm.corpus.blocks import Blocks

WINDOW_CELLS = 16_000_000  # of all ranks together. A cell takes 16 bytes as a token.
_EPOCH, _BLOCKS, _ROWS = range(3)  # separate streams of random numbers


class Piece(NamedTuple):
    """Rows [start, stop) of a block, as shuffled for a pass."""

    block: int
    pass_: int
    start: int
    stop: int


@dataclass(frozen=True)
class Window:
    start: int  # positions in the stream
    stop: int
    pieces: np.ndarray  # (pieces, 4), the fields of `Piece`

    def slot_starts(self, batch_size: int) -> np.ndarray:
        """Where in the window each slot's stretch starts: (batch_size + 1,)."""
        slots = np.arange(batch_size)
        counts = (self.stop - 1 - slots) // batch_size - (self.start - 1 - slots) // batch_size
        return np.concatenate([[0], np.cumsum(counts)])

    def stretch(self, start: int, stop: int) -> list[Piece]:
        """The pieces that make up rows [start, stop) of the window."""
        lengths = self.pieces[:, 3] - self.pieces[:, 2]
        ends = np.cumsum(lengths)
        cut = self.pieces.copy()
        cut[:, 2] += (start - ends + lengths).clip(min=0)
        cut[:, 3] -= (ends - stop).clip(min=0)
        return [Piece(*piece) for piece in cut[cut[:, 2] < cut[:, 3]].tolist()]


class Order:
    def __init__(self, blocks: Blocks, quotas: np.ndarray, seed: int, window_cells: int = WINDOW_CELLS) -> None:
        self.blocks, self.quotas, self.seed, self.window_cells = blocks, quotas, seed, window_cells
        self.epoch_rows = int(quotas.sum())
        counts = np.bincount(blocks.table, minlength=len(blocks.tables))
        self._by_table = np.split(np.argsort(blocks.table, kind="stable"), np.cumsum(counts)[:-1])
        self._widths = blocks.widths() + 2  # in tokens, with the label
        self.fits_one_window = bool(blocks.rows @ self._widths[blocks.table] <= window_cells)
        self._keys = [hashing.key_of(seed, stream) for stream in (_EPOCH, _BLOCKS, _ROWS)]
        self._epoch, self._windows = -1, list[Window]()

    def window_at(self, position: int) -> Window:
        if (epoch := position // self.epoch_rows) != self._epoch:
            self._epoch, self._windows = epoch, self._plan(epoch)
        return next(window for window in self._windows if position < window.stop)

    def rows_of(self, piece: Piece) -> np.ndarray:
        shuffle = np.random.default_rng([self._keys[_ROWS], piece.block, piece.pass_])
        return shuffle.permutation(self.blocks.rows[piece.block])[piece.start : piece.stop]

    def _plan(self, epoch: int) -> list[Window]:
        pieces = np.concatenate([self._pieces(table, epoch) for table in np.flatnonzero(self.quotas).tolist()])
        pieces = pieces[np.random.default_rng([self._keys[_EPOCH], epoch]).permutation(len(pieces))]
        lengths = pieces[:, 3] - pieces[:, 2]
        cells = np.cumsum(lengths * self._widths[self.blocks.table[pieces[:, 0]]])
        # Windows of equal size, because a small last window would be poorly mixed.
        n_windows = -(-cells[-1] // self.window_cells)
        cuts = np.flatnonzero(np.diff((cells - 1) * n_windows // cells[-1])) + 1
        windows, start = [], epoch * self.epoch_rows
        for part in np.split(pieces, cuts):
            windows.append(Window(start, start + int((part[:, 3] - part[:, 2]).sum()), part))
            start = windows[-1].stop
        return windows

    def _pieces(self, table: int, epoch: int) -> np.ndarray:
        own = self._by_table[table]
        size, quota = int(self.blocks.rows[own].sum()), int(self.quotas[table])
        first, last = epoch * quota, (epoch + 1) * quota
        passes = np.arange(first // size, (last - 1) // size + 1)[:, None]
        shuffled = own[hashing.uniform(self._keys[_BLOCKS], passes * len(self.blocks.rows) + own).argsort(axis=1)]
        rows = self.blocks.rows[shuffled]  # (passes, blocks)
        begins = passes * size + np.cumsum(rows, axis=1) - rows
        start, stop = (first - begins).clip(0, rows), (last - begins).clip(0, rows)
        return np.stack([shuffled, np.broadcast_to(passes, rows.shape), start, stop], axis=-1)[start < stop]
