"""Training batches, addressed by step."""

from typing import NamedTuple

import numpy as np
import torch

from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.order import Order, Piece, Window
from lprm.corpus.sampling.slices import even_slice, even_slices
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import CATEGORY, Tokens, Unpacked

SIZES_PER_DOUBLING = 8  # a padded batch has one of this many token counts between two powers of two


class Batch(NamedTuple):
    tokens: Tokens
    levels: np.ndarray  # (rows, levels)


class Stream:
    """One rank's share of each global batch. It has no state to save: the step is its position.

    A window's rows are stored in the order of their steps, so a batch is one contiguous slice.
    """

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
        self.slots = np.array(even_slice(batch_size, rank, world_size))
        self._window: Window | None = None
        self._rows: Tokens | None = None
        self._rows_before = 0  # this rank's, before the window
        self._buffer = np.empty((0, 4), np.int32)
        self._kept: dict[int, Unpacked] = {}

    def batch(self, step: int) -> Batch:
        """The batch of a step, counted from 0."""
        positions = step * self.batch_size + self.slots
        parts, done = [], 0
        while done < len(positions):
            window, rows = self._load(int(positions[done]))
            first, stop = step * len(self.slots) - self._rows_before, int(np.searchsorted(positions, window.stop))
            parts.append(rows.between(first + done, first + stop).present())
            done = stop
        tokens = self.noise.drop(Tokens.concatenate(parts), self.order.seed, positions)
        return Batch(tokens, self.noise.levels(self.order.seed, positions))

    def micro_batches(self, step: int, count: int, fixed_shapes: bool) -> list[tuple[dict[str, torch.Tensor], float]]:
        """The step's batch as `count` sets of arguments for `NiaqueModel`, each with its share of the global batch."""
        batch, parts = self.batch(step), []
        for rows in even_slices(len(batch.tokens), count):
            part = batch
            if count > 1:
                part = Batch(batch.tokens.between(rows.start, rows.stop), batch.levels[rows.start : rows.stop])
            tokens, levels = _padded(part) if fixed_shapes else part
            inputs = tokens.tensors(labels=True) | {"quantiles": torch.from_numpy(levels).contiguous()}
            parts.append((inputs, len(rows) / self.batch_size))
        return parts

    def _load(self, position: int) -> tuple[Window, Tokens]:
        """The window of this position, with this rank's rows of it in the order of their positions."""
        if self._window is None or self._rows is None or not self._window.start <= position < self._window.stop:
            self._rows = None  # free the last window first
            self._window = self.order.window_at(position)
            starts = self._window.slot_starts(self.batch_size)[self.slots[0] : self.slots[-1] + 2]
            # A slot's stretch gives one row to each step, from the first whose position is in the window.
            firsts = (
                -((self.slots - self._window.start) // self.batch_size) * len(self.slots) + self.slots - self.slots[0]
            )
            self._rows_before = int(firsts.min())
            places = np.repeat(firsts - self._rows_before - starts[:-1] * len(self.slots), np.diff(starts))
            places += np.arange(starts[0], starts[-1]) * len(self.slots)
            self._rows = self._laid_out(self._window.stretch(starts[0], starts[-1]), places)
        return self._window, self._rows

    def _laid_out(self, pieces: list[Piece], places: np.ndarray) -> Tokens:
        tokenizers = [self._tokenizer(piece) for piece in pieces]
        sizes = [piece.stop - piece.start for piece in pieces]
        owners = np.empty(len(places), np.int32)
        owners[places] = np.repeat(np.arange(len(pieces), dtype=np.int32), sizes)
        lengths = np.array([len(tokenizer.columns) for tokenizer in tokenizers]).take(owners)
        table_ids = np.array([tokenizer.table_id for tokenizer in tokenizers], np.int32).take(owners)
        if (n_tokens := int(lengths.sum())) > len(self._buffer):  # reused: page faults cost as much as copying
            self._buffer = np.empty((n_tokens + n_tokens // 8, 4), np.int32)
        targets = np.empty((len(places), 2), np.float32)  # a row's label and weight share a cache line
        rows = Tokens(self._buffer[:n_tokens], lengths, table_ids, targets[:, 0], targets[:, 1])
        for piece, tokenizer, own in zip(pieces, tokenizers, np.split(places, np.cumsum(sizes)[:-1]), strict=True):
            rows.put(own, self._unpacked(piece, tokenizer))
        return rows

    def _tokenizer(self, piece: Piece) -> Tokenizer:
        blocks = self.order.blocks
        return self.processor.tokenizer(blocks.tables[blocks.table[piece.block]].name)

    def _unpacked(self, piece: Piece, tokenizer: Tokenizer) -> Unpacked:
        read, rows = self.order.blocks.read, self.order.rows_of(piece)
        if not self.order.fits_one_window:
            return tokenizer.unpacked(*read(piece.block).take(rows))
        # A small corpus repeats every few steps, so its tokens are cached.
        if piece.block not in self._kept:
            self._kept[piece.block] = tokenizer.unpacked(*read(piece.block))
        return Unpacked(*(part.take(rows, axis=0) for part in self._kept[piece.block]))


def _padded(batch: Batch) -> Batch:
    """Add one unlabelled row, with enough tokens to bring the batch to one of a few fixed sizes."""
    n_tokens = len(batch.tokens.words)
    unit = max(1, (1 << n_tokens.bit_length()) // (2 * SIZES_PER_DOUBLING))
    words = np.zeros((-n_tokens % unit, 4), np.int32)
    words[:, CATEGORY] = -1
    labels, weights = np.array([[np.nan], [0]], np.float32)
    filler = Tokens(words, np.array([len(words)]), batch.tokens.table_ids[:1], labels, weights)
    return Batch(Tokens.concatenate([batch.tokens, filler]), np.concatenate([batch.levels, batch.levels[:1]]))
