"""The search for copies: the sketches in the index point to suspects, and only those are read and compared."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from lprm.corpus.blocks import Rows
from lprm.corpus.copies.comparison import Coded, shared_rows
from lprm.corpus.copies.fingerprints import Coder, Sketch, of_pairs, of_rows
from lprm.corpus.shards.folder import Shards
from lprm.tables.splits import SPLITS

TABLE_CELLS, ALL_CELLS = 2_000_000, 20_000_000  # that are read of one table, and of all the held-out ones
MOST_READ = 300  # of more held-out tables, only the sketches are looked for, which misses more of the small copies
MOST_ACQUITTALS = 6  # for each held-out table: suspects that prove to be no copy, before the search ends
MOST_HOLDERS = 1_000  # a fingerprint that more tables have points to none of them
ROW_WEIGHT, TABLE_WEIGHT = 30.0, 1e12  # of the fingerprints of a row and of a table, where that of a pair has 1
LEAST_EVIDENCE = 30.0  # in nats, against two tables having all the same rows by chance


class Copy(NamedTuple):
    number: int  # of the copy, in the shards that were searched
    name: str
    held_out: str  # the table that it copies
    rows: int  # that they share at least: a large table is not read whole, and rare labels are not stored


def find_copies(shards: Shards, held_out: Shards) -> list[Copy]:
    """The tables of `shards` that hold rows of a table of `held_out`, in the shards' order."""
    if not held_out.names:
        return []
    if len(held_out.names) <= MOST_READ:
        most_cells = min(TABLE_CELLS, ALL_CELLS // len(held_out.names))
        wanted = [_all_fingerprints(_coded(held_out, number, most_cells)) for number in range(len(held_out.names))]
    else:
        wanted = [_sketched(own.values.to_numpy()) for _, sketches in held_out.fingerprints() for own in sketches]
    copies: dict[int, Copy] = {}
    for number, suspects, scores in _suspects(shards, wanted):
        original, n_acquitted = _coded(held_out, number, TABLE_CELLS), 0
        for suspect, score in zip(suspects.tolist(), scores.tolist(), strict=True):
            if suspect in copies:
                continue
            is_whole = score >= TABLE_WEIGHT / (2 * MOST_HOLDERS) and _is_unlikely_twice(original)
            rows = len(original.codes) if is_whole else shared_rows(original, _coded(shards, suspect, TABLE_CELLS))
            if rows:
                copies[suspect] = Copy(suspect, shards.names[suspect], held_out.names[number], rows)
            elif (n_acquitted := n_acquitted + 1) == MOST_ACQUITTALS:
                break
    return sorted(copies.values())


def _coded(shards: Shards, number: int, most_cells: int) -> Coded:
    entry = shards.entry(number)
    share = most_cells / (sum(entry.rows.values()) * (len(entry.table.columns) + 1))
    parts = [shards.rows(number, split, 1 + int(share * entry.rows[split])) for split in SPLITS]
    rows = Rows(np.concatenate([part.cells for part in parts]), np.concatenate([part.targets for part in parts]))
    names = [*(column.name for column in entry.table.columns), entry.table.target.name]
    return Coded(Coder(entry.table)(rows), rows.targets, names)


def _all_fingerprints(table: Coded) -> tuple[np.ndarray, np.ndarray]:
    """All that a copy's sketch may have, each with a weight. One that is common in the table itself says little."""
    rows, row_counts = np.unique(of_rows(table.codes), return_counts=True)
    pairs, pair_counts = np.unique(of_pairs(table.codes), return_counts=True)
    (sketch := Sketch(table.codes.shape[1] - 1)).add(table.codes)
    weights = [np.array([TABLE_WEIGHT]), ROW_WEIGHT / row_counts, 1 / pair_counts]
    return np.concatenate([[sketch.of_table()], rows, pairs]), np.concatenate(weights, dtype=np.float32)


def _sketched(fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of a stored sketch, with their weights. The table's own comes first."""
    return fingerprints, np.where(np.arange(len(fingerprints)), 1.0, TABLE_WEIGHT)


def _is_unlikely_twice(table: Coded) -> bool:
    """Whether no honest table would have just these rows. A count c is met with a chance of about 1 / sqrt(2 pi c)."""
    counts = np.unique(table.codes[:1000], axis=0, return_counts=True)[1]
    return bool(np.log(2 * np.pi * counts).sum() / 2 >= LEAST_EVIDENCE)


def _suspects(
    shards: Shards, wanted: list[tuple[np.ndarray, np.ndarray]]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each held-out table that has suspects, with their numbers and scores, the likeliest first."""
    all_wanted, hits, holders = np.sort(np.concatenate([own for own, _ in wanted])), [], []
    for numbers, sketches in shards.fingerprints():
        prints = sketches.flatten().to_numpy()
        order = np.argsort(prints)  # a search for sorted values stays in the cache
        found = order[all_wanted[np.searchsorted(all_wanted[:-1], prints[order])] == prints[order]]
        hits.append(prints[found])
        holders.append(numbers[pc.list_parent_indices(sketches).to_numpy()[found]])
    ids, distinct = pd.factorize(np.concatenate(hits))
    counts = np.bincount(ids)[ids]
    weights = np.where(counts <= MOST_HOLDERS, 1 / counts, 0)
    held_by = sparse.csr_array((weights, (ids, np.concatenate(holders))), (len(distinct), len(shards.names)))
    held_by.eliminate_zeros()
    places = pd.Index(distinct)
    for number, (prints, own_weights) in enumerate(wanted):
        if (is_hit := (own_ids := places.get_indexer(prints)) >= 0).any():
            scores = sparse.csr_array(own_weights[None, is_hit].astype(float)) @ held_by[own_ids[is_hit]]
            order = np.lexsort([scores.indices, -scores.data])
            if len(order):
                yield number, scores.indices[order], scores.data[order]
