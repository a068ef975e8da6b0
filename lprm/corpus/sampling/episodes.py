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

MIN_CONTEXT_ROWS = 16
FLIPPED_COLUMNS, FLIPPED_TARGETS = 0.25, 0.15  # the shares that are negated, in episodes from real tables
_TRIES = 10  # draws, to find a target with more than two values


@dataclass(frozen=True)
class EpisodeSettings:
    """The keys `data.episode_*`, `data.synthetic_share` and `data.own_target_share` of a recipe."""

    max_context_rows: int
    n_queries: int
    max_columns: int
    synthetic_share: float
    own_target_share: float


class Episodes(NamedTuple):
    tables: list[Unpacked]  # the context rows, and then the query rows
    levels: np.ndarray  # (tables, query rows, levels)
    seeds: list[int]


def table_weights(blocks: Blocks, stated: Mapping[str, float], settings: EpisodeSettings) -> np.ndarray:
    """Each table's weight in the draw: 1 unless the recipe states it, and 0 if it is too small for an episode."""
    sizes, fewest = np.bincount(blocks.table, blocks.rows, len(blocks.tables)), MIN_CONTEXT_ROWS + settings.n_queries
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
        settings: EpisodeSettings,
        noise: Noise,
        seed: int,
        batch_size: int,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.blocks, self.processor, self.settings, self.noise = blocks, processor, settings, noise
        self.seed, self.batch_size = seed, batch_size
        self.slots = even_slice(batch_size, rank, world_size)
        self.weights, self.sizes = weights, np.bincount(blocks.table, blocks.rows, len(blocks.tables))
        self.widths = np.array([len(table.columns) for table in blocks.tables])

    def batch(self, step: int) -> Episodes:
        """The episodes of a step, counted from 0."""
        random = np.random.default_rng([self.seed, step])
        # The step's shape is taken from one table, so at least that table is large enough for it.
        template = random.choice(len(self.weights), p=self.weights / self.weights.sum())
        limits = self.settings
        n_context = round(MIN_CONTEXT_ROWS * (limits.max_context_rows / MIN_CONTEXT_ROWS) ** random.random() ** 0.8)
        n_context = min(n_context, int(self.sizes[template]) - limits.n_queries)
        n_columns = round(self.widths[template] * min(random.uniform(0.6, 1.2), 1))
        n_columns = int(np.clip(n_columns, 1, limits.max_columns))
        positions = [step * self.batch_size + slot for slot in self.slots]
        tables, levels, seeds = zip(*(self._episode(own, n_context, n_columns) for own in positions), strict=True)
        return Episodes(list(tables), np.stack(levels), list(seeds))

    def _episode(self, position: int, n_context: int, n_columns: int) -> tuple[Unpacked, np.ndarray, int]:
        random = np.random.default_rng([self.seed, position, 1])
        draw = causal_table if random.random() < self.settings.synthetic_share else self._real_table
        for _ in range(_TRIES):
            cells, is_category, targets = draw(random, n_context + self.settings.n_queries, n_columns)
            if len(np.unique(targets[:n_context])) > 2:
                break
        # Column statistics use a third more rows than the context, as in fine-tuning with four folds.
        table, cells = _described(cells, is_category, targets[:n_context], n_context + n_context // 3)
        rows = self.processor.with_tables([table]).tokenizer(table.name).unpacked(cells, targets, None)
        positions = position * self.settings.n_queries + np.arange(self.settings.n_queries)
        self._drop(rows.words[n_context:], positions)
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
        target = candidates[-1] if random.random() < self.settings.own_target_share else random.choice(candidates)
        columns = random.permutation(np.delete(np.arange(len(is_category)), target))[:n_columns]
        signs = np.where((random.random(n_columns) < FLIPPED_COLUMNS) & ~is_category[columns], -1, 1)
        sign = -1 if random.random() < FLIPPED_TARGETS else 1
        return cells[:, columns] * signs, is_category[columns], cells[:, target] * sign

    def _drop(self, words: np.ndarray, positions: np.ndarray) -> None:
        """Apply feature dropout to these rows, in place."""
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
    """Describe the columns from the first `n_rows` rows, as a fit would, and encode all the cells accordingly."""
    cells, columns = cells.copy(), []
    for index, (own, ordered) in enumerate(zip(cells.T, np.sort(cells[:n_rows].T), strict=True)):
        values = ordered[~np.isnan(ordered)]
        if not len(values) or ordered[0] == ordered[-1]:  # an empty or constant column is left out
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
