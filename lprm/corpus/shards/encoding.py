"""The second pass of sharding: a family's rows as safetensors blocks in a scratch file."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from safetensors.numpy import save

from lprm.corpus.shards.manifest import Entry
from lprm.corpus.shards.statistics import describe_family
from lprm.corpus.sources.chunks import labelled_chunks
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError, LprmWarning, warn
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.schema import Table
from lprm.tables.splits import SPLITS
from lprm.tables.wild_targets import warn_of_wild

BLOCK_ROWS = 1024
BLOCK_CELLS = 65_536  # a wide table gets fewer rows in a block


@dataclass
class Encoded:
    entries: list[Entry] = field(default_factory=list)
    blocks: list[tuple[int, int, int, int]] = field(default_factory=list)  # entry, split, rows, bytes
    warnings: list[str] = field(default_factory=list)


def encode_family(sources: Sequence[Source], seed: int, scratch: Path) -> Encoded:
    """Runs in a worker process, so warnings come back as text."""
    encoded = Encoded()
    owner = f'Family "{sources[0].family}"' if len(sources) > 1 else f'Table "{sources[0].name}"'
    with warnings.catch_warnings(record=True) as caught, scratch.open("wb") as file:
        warnings.simplefilter("always", LprmWarning)
        try:
            for source, (table, wild) in zip(sources, describe_family(sources, seed), strict=True):
                _encode_table(source, table, wild, seed, file, encoded)
        except LprmError as error:
            raise error if str(error).startswith(owner) else LprmError(f"{owner}: {error}") from None
    encoded.warnings = list(dict.fromkeys(f"{owner}: {w.message}" for w in caught if w.category is LprmWarning))
    return encoded


def _encode_table(source: Source, table: Table, wild: np.ndarray, seed: int, file: BinaryIO, encoded: Encoded) -> None:
    rows = dict.fromkeys(SPLITS, 0)
    low, high = wild.min(initial=np.inf), wild.max(initial=-np.inf)  # the benchmark's scale is that of the whole file
    for split, block in _blocks(source, table, wild, seed):
        targets = np.ascontiguousarray(block[:, -1])
        size = file.write(save({"cells": np.ascontiguousarray(block[:, :-1]), "target": targets}))
        encoded.blocks.append((len(encoded.entries), split, len(block), size))
        rows[SPLITS[split]] += len(block)
        low, high = min(low, targets.min()), max(high, targets.max())
    if not rows["validation"]:
        warn("It has no validation rows, so pretraining can neither validate nor calibrate it.")
    encoded.entries.append(
        Entry(
            table=table,
            role=source.role,
            source=source.origin(),
            creators=source.creators,
            license=source.license,
            rows={str(split): count for split, count in rows.items()},
            target_range=(low, high),
        )
    )


def _blocks(source: Source, table: Table, wild: np.ndarray, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of one split each. The target is the last column. Rows whose target is among `wild` are left out."""
    size = min(BLOCK_ROWS, BLOCK_CELLS // (len(table.columns) + 1))
    waiting = [np.empty((0, len(table.columns) + 1)) for _ in SPLITS]
    report, left_out = ParseReport(), []
    for chunk in labelled_chunks(source, seed, report):
        rows = np.column_stack([parse_cells(chunk.features, table, report, chunk.locale), chunk.targets])
        is_wild = np.isin(chunk.targets, wild)
        if is_wild.any():
            left_out.append(chunk.features.index[is_wild])
        for split in range(len(SPLITS)):
            pending = np.concatenate([waiting[split], rows[(chunk.splits == split) & ~is_wild]])
            whole = len(pending) - len(pending) % size
            yield from ((split, pending[start : start + size]) for start in range(0, whole, size))
            waiting[split] = pending[whole:]
    yield from ((split, pending) for split, pending in enumerate(waiting) if len(pending))
    report.warn()
    if left_out:
        warn_of_wild(table.target, wild, left_out[0].append(left_out[1:]))
