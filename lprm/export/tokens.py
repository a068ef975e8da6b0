"""From cells to token vectors, as `Tokenizer` and `TokenEmbedding` do. An absent cell keeps its slot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lprm.distributions.arrays import Array
from lprm.export.graph import look_up, op, split
from lprm.export.layers import array
from lprm.models.embeddings import TokenEmbedding
from lprm.tables.cells.dates import PARTS
from lprm.tables.schema import N_QUANTILES
from lprm.tables.tokenizer import MAX_Z, Tokenizer
from lprm.tables.tokens import VARIABLE


class Slots(NamedTuple):
    """Each part is (rows, variables + 1), in float32. The last slot is the table's."""

    present: Array  # 1 or 0
    values: Array  # 0 for a category
    places: Array  # a number's rank, from 0 to 1, or a category's index


def slots_of(cells: Array, tokenizer: Tokenizer) -> Slots:
    x = cells[:, tokenizer.columns]
    if tokenizer.table.panel:
        for slot, values in zip(tokenizer.series_slots, tokenizer.table.series_variables(cells), strict=True):
            x = np.where(np.arange(len(tokenizer.columns)) == slot, values[:, None], x)
    present, x = ~np.isnan(x), np.nan_to_num(x)
    slots = np.arange(len(tokenizer.columns))
    for part in dict.fromkeys(part for _, part in tokenizer.dates):
        x = np.where(np.isin(slots, [slot for slot, own in tokenizer.dates if own == part]), PARTS[part](x), x)
    if timeline := tokenizer.table.timeline:
        x = np.where(np.isin(slots, tokenizer.time_slots), x.clip(timeline.first, timeline.last), x)

    z = ((x - tokenizer.centers.T) / tokenizer.spreads.T).clip(-MAX_Z, MAX_Z).astype(np.float32)
    is_paper = tokenizer.embedding == "paper"
    values = (np.sign(x) * np.log(1 + np.abs(x))).astype(np.float32) if is_paper else z / np.sqrt(1 + z * z / 9)
    places = _ranks(z, tokenizer)
    if tokenizer.categorical:
        is_category = np.isin(slots, [slot for slot, _ in tokenizer.categorical])
        values, places = np.where(is_category, 0, values), np.where(is_category, x.astype(np.float32), places)
    parts = (present.astype(np.float32), 1), (values, 0), (places, 0)
    return Slots(*(op("Pad", part, [0, 0, 0, 1], np.float32(last)) for part, last in parts))


def embed(slots: Slots, tokenizer: Tokenizer, embeddings: Sequence[TokenEmbedding]) -> list[Array]:
    """Each member's tokens, (rows * slots, size). Their matrices are set side by side, and gathered from at once."""
    embedding, n_members = embeddings[0], len(embeddings)
    weight = np.hstack([array(each.weight) for each in embeddings])
    # All that depends on a number's rank is linear between its knots, so it is tabulated.
    categories, n_knots = dict(tokenizer.categorical), embedding.n_knots
    tables, factors, slopes = [], [], []  # of each slot: its vectors, what its place is multiplied by, and its `a`
    for slot, variable in enumerate(tokenizer.blank_words[:, VARIABLE]):
        own = weight[embedding.first_variable + variable * embedding.span :][: embedding.span]
        is_ranked = embedding.tuned and slot not in categories
        if is_ranked:
            tables.append(own[0] + np.linspace(-1, 1, n_knots)[:, None] * own[2] + embedding.knot_scale * own[3:])
        elif slot in categories:
            tables.append(own[0] + embedding.knot_scale * weight[embedding.first_category + categories[slot]])
        else:
            tables.append(own[:1])
        factors.append(n_knots - 1 if is_ranked else int(slot in categories))
        slopes.append(own[1] * is_ranked if embedding.tuned else 0 * own[0])
    tables.append(weight[[tokenizer.table_id]])

    sizes = np.array([len(table) for table in tables])
    position = (slots.places * [*factors, 0]).clip(0, sizes - 1)
    left = np.floor(position)
    rows = left.astype(np.int32) + (np.cumsum(sizes) - sizes)
    vectors = np.concatenate([*tables, tables[-1]], dtype=np.float32)  # one more, so that every row has a next one
    tokens = look_up(vectors, rows)
    if embedding.tuned:
        tokens += (position - left)[:, :, None] * (look_up(vectors, rows + 1) - tokens)
        tokens += slots.values[:, :, None] * np.array([*slopes, 0 * weight[0]])
    parts = split(tokens.reshape(-1, weight.shape[1]), n_members)
    return parts if embedding.tuned else [np.concatenate([part, slots.values.reshape(-1, 1)], axis=1) for part in parts]


def _ranks(z: Array, tokenizer: Tokenizer) -> Array:
    z = np.maximum(z, tokenizer.knots[:, 0])
    passed = (z[:, :, None] >= tokenizer.knots[:, 1:]).astype(np.int32).sum(axis=2)
    knot = passed + N_QUANTILES * np.arange(len(tokenizer.knots))
    start, slope, rank = (look_up(part.ravel(), knot) for part in (tokenizer.knots, tokenizer.slopes, tokenizer.ranks))
    return (z - start) * slope + rank
