"""Episodes: small new tables to train a reader on, addressed by step like the stream of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.mixture import stated_weights
from lprm.corpus.sampling.slices import even_slice
from lprm.corpus.synthetic.causal import causal_table
from lprm.errors import LprmError, listing, warn
from lprm.tables.cells.kinds import FEW_LABELS
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import N_QUANTILES, Column, Table
from lprm.tables.targets import fit_target
from lprm.tables.tokens import ABSENT, VARIABLE, Tokens, Unpacked

FEWEST_READ = 16  # rows
FLIPPED_COLUMNS, FLIPPED_TARGETS = 0.25, 0.15  # of real tables: the shares whose sign is turned
_TRIES = 10  # for a target with more than two values


@dataclass(frozen=True)
class Mix:
    """The keys `data.episode_*`, `data.synthetic_share` and `data.own_target_share` of a recipe."""

    most_read: int
    asked: int
    most_columns: int
    synthetic_share: float
    own_target_share: float


class Episodes(NamedTuple):
    tables: list[Unpacked]  # the rows to read, and then those to ask about
    levels: np.ndarray  # (tables, rows asked, levels)
    seeds: list[int]


def table_weights(blocks: Blocks, stated: Mapping[str, float], mix: Mix) -> np.ndarray:
    """Tables count alike unless the recipe weighs them. One that is too small for an episode does not count."""
    sizes, fewest = np.bincount(blocks.table, blocks.rows, len(blocks.tables)), FEWEST_READ + mix.asked
    weights = stated_weights(blocks, stated) * (sizes >= fewest) * [bool(table.columns) for table in blocks.tables]
    if not weights.any():
        raise LprmError(
            f"An episode needs a table with a column and {fewest} training rows, and there is none. "
            "Lower data.episode_queries, or add tables."
        )
    if small := [table.name for table, size in zip(blocks.tables, sizes, strict=True) if size < fewest]:
        warn(f"No episode comes from {listing(small, 3)}: an episode needs {fewest} training rows.")
    return weights


class EpisodeStream:
    """One rank's share of each step's episodes. Those of a step have one shape, so that nothing is padded."""

    def __init__(
        self,
        blocks: Blocks,
        weights: np.ndarray,
        processor: NiaqueProcessor,
        mix: Mix,
        noise: Noise,
        seed: int,
        batch_size: int,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.blocks, self.processor, self.mix, self.noise = blocks, processor, mix, noise
        self.seed, self.batch_size = seed, batch_size
        self.slots = even_slice(batch_size, rank, world_size)
        self.weights, self.sizes = weights, np.bincount(blocks.table, blocks.rows, len(blocks.tables))
        self.widths = np.array([len(table.columns) for table in blocks.tables])

    def batch(self, step: int) -> Episodes:
        """The episodes of a step, counted from 0."""
        random = np.random.default_rng([self.seed, step])
        model = random.choice(len(self.weights), p=self.weights / self.weights.sum())  # this table fits the shape
        n_read = round(FEWEST_READ * (self.mix.most_read / FEWEST_READ) ** random.random() ** 0.8)
        n_read = min(n_read, int(self.sizes[model]) - self.mix.asked)
        n_columns = int(np.clip(round(self.widths[model] * min(random.uniform(0.6, 1.2), 1)), 1, self.mix.most_columns))
        positions = [step * self.batch_size + slot for slot in self.slots]
        tables, levels, seeds = zip(*(self._episode(own, n_read, n_columns) for own in positions), strict=True)
        return Episodes(list(tables), np.stack(levels), list(seeds))

    def _episode(self, position: int, n_read: int, n_columns: int) -> tuple[Unpacked, np.ndarray, int]:
        random = np.random.default_rng([self.seed, position, 1])
        draw = causal_table if random.random() < self.mix.synthetic_share else self._real_table
        for _ in range(_TRIES):
            cells, is_category, targets = draw(random, n_read + self.mix.asked, n_columns)
            if len(np.unique(targets[:n_read])) > 2:
                break
        # As in fine-tuning, where a member reads three of the four folds that the columns were described on.
        table, cells = _described(cells, is_category, targets[:n_read], n_read + n_read // 3)
        rows = self.processor.with_tables([table]).tokenizer(table.name).unpacked(cells, targets, None)
        positions = position * self.mix.asked + np.arange(self.mix.asked)
        self._drop(rows.words[n_read:], positions)
        return rows, self.noise.levels(self.seed, positions), int(random.integers(2**31))

    def _real_table(
        self, random: np.random.Generator, n_rows: int, n_columns: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows and columns of a table that is not much wider, with any full numeric column as the target."""
        fits = (self.widths >= n_columns) & (self.sizes >= n_rows)
        odds = self.weights * fits / np.maximum(self.widths, 1) ** 2
        index, parts = random.choice(len(odds), p=odds / odds.sum()), list[np.ndarray]()
        for block in random.permutation(np.flatnonzero(self.blocks.table == index)):
            parts.append(np.column_stack(self.blocks.read(block)[:2]))
            if sum(map(len, parts)) >= n_rows:
                break
        cells = random.choice(np.concatenate(parts), n_rows, replace=False)
        is_category = np.array([column.kind == "category" for column in self.blocks.tables[index].columns] + [False])
        candidates = np.flatnonzero(~is_category & ~np.isnan(cells).any(axis=0))
        target = candidates[-1] if random.random() < self.mix.own_target_share else random.choice(candidates)
        columns = random.permutation(np.delete(np.arange(len(is_category)), target))[:n_columns]
        signs = np.where((random.random(n_columns) < FLIPPED_COLUMNS) & ~is_category[columns], -1, 1)
        sign = -1 if random.random() < FLIPPED_TARGETS else 1
        return cells[:, columns] * signs, is_category[columns], cells[:, target] * sign

    def _drop(self, words: np.ndarray, positions: np.ndarray) -> None:
        present, unused = words[..., VARIABLE] != ABSENT, np.empty(0)
        kept = self.noise.drop(
            Tokens(words[present], present.sum(axis=1), unused, unused, unused), self.seed, positions
        )
        words[..., VARIABLE] = ABSENT
        variables = kept.words[:, VARIABLE]
        words[np.repeat(np.arange(len(words)), kept.lengths), variables, VARIABLE] = variables


def _described(
    cells: np.ndarray, is_category: np.ndarray, targets: np.ndarray, n_rows: int
) -> tuple[Table, np.ndarray]:
    """What `tables/fitting.py` would make of the first rows, and all the cells by that description."""
    cells, columns = cells.copy(), []
    for index, (own, ordered) in enumerate(zip(cells.T, np.sort(cells[:n_rows].T), strict=True)):
        values = ordered[~np.isnan(ordered)]
        if not len(values) or ordered[0] == ordered[-1]:  # it tells no rows apart
            own[:], values = np.nan, np.zeros(1)
        if is_category[index]:
            labels, counts = np.unique(values, return_counts=True)
            labels = labels[(counts > 1) | (len(labels) <= FEW_LABELS) | (counts.argmax() == np.arange(len(labels)))]
            own[:] = np.where(np.isin(own, labels), np.searchsorted(labels, own), np.nan)
            columns.append(Column(name=str(index), kind="category", categories=list(map(str, labels))))
        else:
            quantiles = np.interp(np.linspace(0, len(values) - 1, N_QUANTILES), np.arange(len(values)), values)
            columns.append(Column(name=str(index), kind="number", quantiles={"value": quantiles.tolist()}))
    return Table(name="", family="", columns=columns, target=fit_target("", targets), inputs=[]), cells
