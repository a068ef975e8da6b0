"""How much each table counts in pretraining."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lprm.corpus.blocks import Blocks, Rows
from lprm.errors import LprmError, suggestion


def quotas(
    blocks: Blocks,
    temperature: float = 1.0,
    weights: Mapping[str, float] | None = None,
    factors: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Each table's number of rows in an epoch, in proportion to `size ** (1 / temperature)` or to the weights.

    `factors`, the weights of the tables' folders, multiply either.
    """
    sizes = np.bincount(blocks.table, blocks.rows, len(blocks.tables))
    if weights:
        shares = factors * named_weights([table.name for table in blocks.tables], weights)
    else:
        shares = factors * (sizes / sizes.max()) ** (1 / temperature)
    return np.maximum(np.rint(sizes.sum() * shares / shares.sum()), shares > 0).astype(np.int64)


def named_weights(names: Sequence[str], weights: Mapping[str, float]) -> np.ndarray:
    for name in weights.keys() - set(names):
        raise LprmError(
            f'data.weights names "{name}", which is not in the shards, or is held out. {suggestion(name, names)}'
        )
    shares = np.array([weights.get(name, 1.0) for name in names])
    if not shares.any():
        raise LprmError("data.weights leaves out every table.")
    return shares


def weighted_by_range(blocks: Blocks, power: float) -> Blocks:
    """Weigh each table's loss by (its target's spread / its range) ** power.

    At 1 the loss is that of targets scaled to a common range, while the network still sees them standardised. A table
    whose range is set by a few outliers then counts for less.
    """
    targets = [table.target for table in blocks.tables]
    weights = np.array([target.scale / (target.high - target.low or np.inf) for target in targets]) ** power
    if not power or not weights.any():
        return blocks
    weights /= np.average(weights[blocks.table], weights=blocks.rows)

    def read(block: int) -> Rows:
        return blocks.read(block)._replace(weights=np.full(blocks.rows[block], weights[blocks.table[block]]))

    return replace(blocks, read=read)
