"""Training batches, addressed by step."""

from typing import NamedTuple

import numpy as np

from lprm.corpus.noise import Noise
from lprm.corpus.order import Order, Piece, Window
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import Tokens


class Batch(NamedTuple):
    tokens: Tokens
    levels: np.ndarray  # (rows, levels)


class Stream:
    """One rank's share of each global batch. It has no state to save: the step is its position."""

    def __init__(
        self,
        order: Order,
        processor: NiaqueProcessor,
        batch_size: int,
        noise: Noise,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.order, self.processor, self.batch_size, self.noise = order, processor, batch_size, noise
        self.slots = range(rank * batch_size // world_size, (rank + 1) * batch_size // world_size)
        self._window: Window | None = None
        self._rows: Tokens | None = None
        self._slot_starts = np.empty(0, int)
        self._buffer = np.empty((0, 4), np.int32)
        self._kept: dict[int, Tokens] = {}

    def batch(self, step: int) -> Batch:
        """The batch of a step, counted from 0."""
        positions = step * self.batch_size + np.arange(self.slots.start, self.slots.stop)
        parts, rest = [], positions
        while len(rest):
            window, rows = self._load(int(rest[0]))
            here, rest = np.split(rest, [np.searchsorted(rest, window.stop)])
            parts.append(
                rows.take(self._slot_starts[here % self.batch_size] + (here - window.start) // self.batch_size)
            )
        tokens = self.noise.drop(Tokens.concatenate(parts), self.order.seed, positions)
        return Batch(tokens, self.noise.levels(self.order.seed, positions))

    def _load(self, position: int) -> tuple[Window, Tokens]:
        """The window of this position, with the tokens of this rank's stretch of it."""
        if self._window is None or self._rows is None or not self._window.start <= position < self._window.stop:
            self._rows = None  # free the last window first
            self._window = self.order.window_at(position)
            starts = self._window.slot_starts(self.batch_size)
            self._slot_starts = starts - starts[self.slots.start]
            pieces = self._window.stretch(starts[self.slots.start], starts[self.slots.stop])
            n_tokens = sum((piece.stop - piece.start) * len(self._tokenizer(piece).columns) for piece in pieces)
            if n_tokens > len(self._buffer):  # used again for each window: fresh pages cost as much as the copying
                self._buffer = np.empty((n_tokens + n_tokens // 8, 4), np.int32)
            self._rows = Tokens.collect(map(self._tokens, pieces), self._buffer)
        return self._window, self._rows

    def _tokenizer(self, piece: Piece) -> Tokenizer:
        blocks = self.order.blocks
        return self.processor.tokenizer(blocks.tables[blocks.table[piece.block]].name)

    def _tokens(self, piece: Piece) -> Tokens:
        read, rows = self.order.blocks.read, self.order.rows_of(piece)
        if not self.order.fits_one_window:
            return self._tokenizer(piece)(*read(piece.block).take(rows))
        # A small corpus comes round every few steps, so its tokens are kept.
        if piece.block not in self._kept:
            self._kept[piece.block] = self._tokenizer(piece)(*read(piece.block))
        return self._kept[piece.block].take(rows)
