"""Episodes for the in-context model: small tables of raw cells, each a pure function of the seed and its position."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lprm.corpus.sampling.chooser import TableChooser
from lprm.corpus.synthetic.causal import causal_table
from lprm.corpus.synthetic.columns import causes_of, random_columns
from lprm.corpus.synthetic.functions import Random, log_uniform
from lprm.corpus.synthetic.targets import random_target

FEWEST_CONTEXT_ROWS = 16
FIRST_REACH = 0.4  # of a curriculum: how far its first contexts go from the fewest rows to the most, on a log scale
TYPICAL_COLUMNS = 9
CAUSAL_SHARE = 0.2  # of the synthetic tables: those whose target is a node of a causal network, with effects of its own
MADE_TARGET_SHARE = 0.4  # of the real tables: those whose cells get a synthetic target
FORECAST_SHARE, MISSING_SHARE, TYPO_SHARE = 0.04, 0.15, 0.04  # of all tables
_SAMPLED_SHAPES = 200
_TRIES = 10  # for a target that varies among the context rows


class Episode(NamedTuple):
    """One table, or several of one shape on a first axis. The context rows come first, and the query rows last."""

    cells: np.ndarray  # (rows, columns), with NaN for absent
    is_category: np.ndarray  # (columns,)
    targets: np.ndarray  # (rows,)


@dataclass(frozen=True)
class ContextEpisodes:
    seed: int
    most_context_rows: int
    n_query_rows: int
    most_columns: int
    synthetic_share: float = 1.0
    own_target_share: float = 0.3  # of the real tables that keep a real target: those that keep their own
    tables: TableChooser | None = None  # the real ones
    curriculum_steps: int = 0  # over which the most context rows grow to `most_context_rows`

    def shape(self, step: int) -> tuple[int, int]:
        """The context rows and the columns of all episodes of a step, so that none is padded."""
        random = np.random.default_rng([self.seed, step])
        reach = np.interp(step, [0, self.curriculum_steps], [FIRST_REACH, 1]) if self.curriculum_steps else 1
        # Large contexts are rare, because their cost grows with the cube of their rows.
        n_rows = FEWEST_CONTEXT_ROWS * (self.most_context_rows / FEWEST_CONTEXT_ROWS) ** (reach * random.beta(1.3, 1.6))
        n_columns = np.clip(round(TYPICAL_COLUMNS * np.exp(random.normal(0, 0.75))), 1, self.most_columns)
        return round(n_rows), int(n_columns)

    def episodes(self, step: int, positions: range) -> Episode:
        drawn = [self.episode(position, *self.shape(step)) for position in positions]
        return Episode(*map(np.stack, zip(*drawn, strict=True)))

    def episode(self, position: int, n_context_rows: int, n_columns: int) -> Episode:
        random, n_rows = np.random.default_rng([self.seed, position, 1]), n_context_rows + self.n_query_rows
        for _ in range(_TRIES):
            real = random.random() >= self.synthetic_share and self._real_table(random, n_rows, n_columns)
            episode = _with_flaws(random, real or _synthetic_table(random, n_rows, n_columns), n_context_rows)
            context_targets = episode.targets[:n_context_rows]
            if (context_targets != np.median(context_targets)).sum() >= 2:
                break
        return episode

    def real_share(self) -> float:
        """The share of the episodes after the curriculum that come from real tables, estimated from some shapes."""
        shapes = map(self.shape, range(self.curriculum_steps, self.curriculum_steps + _SAMPLED_SHAPES))
        chances = [self._chance_of_table(n_rows + self.n_query_rows, n_columns) for n_rows, n_columns in shapes]
        return (1 - self.synthetic_share) * float(np.mean(chances))

    def _chance_of_table(self, n_rows: int, n_columns: int) -> float:
        """Where few tables are large enough, they come less often: the network could learn them by heart."""
        return min(1.0, 4 * self.tables.share(n_rows, n_columns)) if self.tables else 0.0

    def _real_table(self, random: Random, n_rows: int, n_columns: int) -> Episode | None:
        """Some rows and columns of a table in the shards, if one is large enough."""
        if self.tables is None or random.random() >= self._chance_of_table(n_rows, n_columns):
            return None
        blocks, table, parts = self.tables.blocks, self.tables.choose(random, n_rows, n_columns), list[np.ndarray]()
        for block in random.permutation(self.tables.blocks_of(table)):
            parts.append(np.column_stack(blocks.read(block)[:2]))
            if sum(map(len, parts)) >= n_rows:
                break
        cells = random.choice(np.concatenate(parts), n_rows, replace=False)  # the table's own target is the last column
        is_category = np.append(blocks.is_category(table), False)
        complete = np.flatnonzero(~is_category & ~np.isnan(cells).any(axis=0))
        candidates = [column for column in complete[:-1] if len(np.unique(cells[:, column])) > 4] + [complete[-1]]
        target = candidates[-1] if random.random() < self.own_target_share else random.choice(candidates)
        columns = random.permutation(np.delete(np.arange(len(is_category)), target))[:n_columns]
        episode = Episode(cells[:, columns], is_category[columns], cells[:, target])
        if random.random() < MADE_TARGET_SHARE:
            return episode._replace(targets=random_target(random, causes_of(random, *episode[:2])))
        return episode


def _synthetic_table(random: Random, n_rows: int, n_columns: int) -> Episode:
    if random.random() < CAUSAL_SHARE:
        return Episode(*causal_table(random, n_rows, n_columns))
    cells, is_category, causes = random_columns(random, n_rows, n_columns)
    return Episode(cells, is_category, random_target(random, causes))


def _with_flaws(random: Random, episode: Episode, n_context_rows: int) -> Episode:
    """Now and then with missing cells, a typing error, or query rows beyond the context rows, as in a forecast."""
    cells, targets, column = episode.cells.copy(), episode.targets.copy(), random.integers(len(episode.is_category))
    is_number = not episode.is_category[column]
    if random.random() < FORECAST_SHARE and is_number:
        order = np.argsort(cells[:, column], kind="stable")
        cells, targets = cells[order], targets[order]
    if random.random() < MISSING_SHARE:
        chances = 0.6 * random.random(cells.shape[1]) ** 2 * (random.random(cells.shape[1]) < random.uniform(0.1, 1))
        # In some tables, a cell is likelier to be missing where the target is high, or where it is low.
        tilts = random.standard_normal(cells.shape[1]) * (random.random() < 0.3)
        factors = np.exp(np.outer(targets > np.median(targets), tilts) - tilts / 2)
        cells[random.random(cells.shape) < chances * factors] = np.nan
    if random.random() < TYPO_SHARE:
        wrong = cells[:, column] if is_number and random.random() < 0.7 else targets
        wild = log_uniform(random, 10, 1000) * np.abs(np.nan_to_num(wrong)).max()
        wrong[random.integers(n_context_rows, size=1 + n_context_rows // 150)] = random.choice((-1, 1, 1)) * wild
    return Episode(cells, episode.is_category, targets)
