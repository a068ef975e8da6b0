"""The columns of a synthetic table: related causes, and the ways in which people record them."""

from typing import NamedTuple

import numpy as np

from lprm.corpus.synthetic.functions import Random, log_uniform, random_function, standardise


class Columns(NamedTuple):
    cells: np.ndarray  # (rows, columns), as recorded
    is_category: np.ndarray  # (columns,)
    causes: np.ndarray  # (rows, columns), standardised: what the target responds to


def random_columns(random: Random, n_rows: int, n_columns: int) -> Columns:
    """Blocks of related columns. A block is drawn by itself, or is an effect of the blocks before it."""
    category_share = random.random() ** 1.5 * (random.random() < 0.5)
    stepped_share = random.random() ** 1.3 * (random.random() < 0.7)
    independent_share = random.choice((0.2, 0.5, 1.0))
    cells, causes, is_category = np.empty((n_rows, n_columns)), np.empty((n_rows, n_columns)), np.zeros(n_columns, bool)
    starts = np.unique(np.append(random.integers(n_columns, size=int(log_uniform(random, 1, 8)) - 1), 0))
    for start, stop in zip(starts, [*starts[1:], n_columns], strict=True):
        block, groups = _block(random, n_rows, stop - start)
        if start and random.random() > independent_share:
            parents = causes[:, random.permutation(start)[:5]]
            effects = np.column_stack([random_function(random, parents) for _ in range(min(2, stop - start))])
            mixed = standardise(effects @ random.standard_normal((effects.shape[1], stop - start)))
            block = standardise(mixed + log_uniform(random, 0.05, 1.5) * block)
        for column, cause in enumerate(block.T, start):
            is_category[column] = random.random() < category_share
            if is_category[column]:
                cells[:, column], causes[:, column] = _as_category(random, cause, groups)
            else:
                cells[:, column], causes[:, column] = _as_number(random, cause, random.random() < stepped_share)
    return Columns(cells, is_category, causes)


def causes_of(random: Random, cells: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """For the cells of a real table, so that a synthetic target can respond to them."""
    causes = np.nan_to_num(cells)
    for column in np.flatnonzero(is_category):
        labels = np.unique(causes[:, column], return_inverse=True)[1]
        causes[:, column] = random.standard_normal(labels.max() + 1)[labels]
    return standardise(np.arcsinh(log_uniform(random, 0.3, 5) * standardise(causes)))


def binned(random: Random, x: np.ndarray, n_bins: int) -> np.ndarray:
    """The index of each value's bin. The bins have equal widths, or edges at random values."""
    even = np.linspace(x.min(), x.max(), n_bins + 1)[1:-1]
    return np.searchsorted(even if random.random() < 0.4 else np.sort(random.choice(x, n_bins - 1)), x)


def _block(random: Random, n_rows: int, width: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Standardised causes, and each row's group if the rows come in groups."""
    noise, groups, kind = random.standard_normal((n_rows, width)), None, random.random()
    if kind < 0.25:
        block = noise
    elif kind < 0.48:
        block = random.random((n_rows, width))
    elif kind < 0.72:  # a few common factors
        factors = random.standard_normal((n_rows, random.integers(1, 4)))
        block = factors @ random.normal(0.5, 1, (factors.shape[1], width)) + log_uniform(random, 0.05, 1.5) * noise
    elif kind < 0.8:  # time, and series that drift with it
        time, frequencies = random.random((n_rows, 1)), np.exp(random.uniform(0.5, 4, 8))
        waves = np.sin(time * frequencies + random.uniform(0, 2 * np.pi, 8)) / frequencies**0.7
        block = np.hstack([time, waves @ random.standard_normal((8, width - 1)) + 0.02 * noise[:, 1:]])
    else:  # shops, patients or machines that come again and again, some far more often than others
        popularity = np.arange(1, int(log_uniform(random, 3, max(4, n_rows / 3)))) ** -random.uniform(0, 1.4)
        groups = random.choice(len(popularity), n_rows, p=popularity / popularity.sum())
        varies = random.random(width) < random.random()
        block = random.standard_normal((len(popularity), width))[groups] + log_uniform(random, 0.05, 1) * varies * noise
    return standardise(block), groups


def _as_category(random: Random, cause: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if groups is not None and random.random() < 0.4:
        return groups, cause
    n_labels = int(log_uniform(random, 2, 9) if random.random() < 0.8 else log_uniform(random, 9, 100))
    labels = binned(random, cause, n_labels)
    return labels, standardise(random.standard_normal(n_labels)[labels]) if random.random() < 0.7 else cause


def _as_number(random: Random, cause: np.ndarray, stepped: bool) -> tuple[np.ndarray, np.ndarray]:
    kind = random.random()
    if stepped:
        cells = binned(random, cause, int(log_uniform(random, 2, 25))) + float(random.integers(2))
        return cells, standardise(cells) if kind < 0.7 else cause
    if kind < 0.5:
        return cause + random.choice((0, 1)) * (log_uniform(random, 0.1, 20) - cause.min()), cause
    if kind < 0.84:
        cells = np.exp(log_uniform(random, 0.2, 1.8) * cause.clip(-5, 5))
    elif kind < 0.94:
        cells = np.maximum(cause - random.uniform(-1, 1.3), 0) ** log_uniform(random, 1, 3)
    else:
        cells = np.sinh(log_uniform(random, 0.5, 1.5) * cause.clip(-5, 5))
    if random.random() < 0.25:
        cells = np.round(cells * log_uniform(random, 1, 20))
    return cells, standardise(cells).clip(-8, 8) if random.random() < 0.45 else cause
