"""The second pass of sharding: a batch's rows as samples of safetensors blocks, in the work folder."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from safetensors.numpy import save

from lprm import storage
from lprm.corpus.blocks import Rows
from lprm.corpus.copies.fingerprints import Coder, Sketch
from lprm.corpus.shards import tars
from lprm.corpus.shards.batches import Batch, Group
from lprm.corpus.shards.index import line_of, span_of, summary_of
from lprm.corpus.shards.manifest import Entry
from lprm.corpus.shards.report import Report
from lprm.corpus.shards.statistics import Family, Sampled, sample_of
from lprm.corpus.shards.work import Work
from lprm.corpus.sources.chunks import Chunks
from lprm.corpus.sources.config import Source, as_utf8
from lprm.errors import LprmError, LprmWarning, warn
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.schema import Column, Table
from lprm.tables.splits import SPLITS
from lprm.tables.wild_targets import warn_of_wild

BLOCK_ROWS = 1024
BLOCK_CELLS = 65_536  # a wide table gets fewer rows in a block


def encode_batch(batch: Batch, work: Work) -> int:
    """Returns the number of its tables. It may run in a worker process, so warnings are saved as text."""
    report, rows = Report(), []
    with storage.new_file(work.data(batch.key)) as temporary, temporary.open("wb") as file:
        for group in batch.groups:
            rows += _encode_group(group, batch.seed, file, report)
    work.save(batch.key, rows, report)
    return batch.n_tables()


def _encode_group(group: Group, seed: int, file: BinaryIO, report: Report) -> list[dict[str, Any]]:
    known: list[Column] = list(group.known)
    if group.references and (reference := _describe(Group(group.references, (), known), seed, Report())):
        known = reference.with_known()
    rows = []
    if family := _describe(group._replace(known=known), seed, report):
        for member in family.members:
            start = file.tell()
            with _reporting(report, [member.chunks.source]):
                rows.append(_encode_table(member.chunks, *family.table_of(member), file))
            if member.chunks.source.name in report.set_aside:
                file.truncate(file.seek(start))
    return rows


def _describe(group: Group, seed: int, report: Report) -> Family | None:
    """The family of the tables that can be read, if there are any."""
    members: list[Sampled] = []
    for source in group.sources:
        with _reporting(report, [source]):
            members.append(sample_of(source, seed, share=1 / len(group.sources)))
    if members:
        with _reporting(report, [member.chunks.source for member in members]):
            return Family(members, group.known)
    return None


@contextmanager
def _reporting(report: Report, sources: list[Source]) -> Iterator[None]:
    """Put the block's warnings into the report. If it fails, set these tables aside and go on."""
    owner = f'Family "{sources[0].family}"' if len(sources) > 1 else f'Table "{sources[0].name}"'
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LprmWarning)
        try:
            yield
        except (OSError, MemoryError):  # a fault of the machine, such as a full disk, and not of the table
            raise
        except Exception as error:  # among many tables, one will break a library in a way that nobody foresaw
            cause = str(error) if isinstance(error, LprmError) else f"{type(error).__name__}: {error}"
            report.set_aside |= {source.name: as_utf8(cause) for source in sources}
            return
    report.warnings += [as_utf8(f"{owner}: {own.message}") for own in caught if own.category is LprmWarning]


def _encode_table(chunks: Chunks, table: Table, wild: np.ndarray, file: BinaryIO) -> dict[str, Any]:
    """Write the table's samples and its entry, and return its row of the batch's index."""
    source, rows, blocks, lengths = chunks.source, dict.fromkeys(SPLITS, 0), list[dict[str, int]](), []
    low, high = wild.min(initial=np.inf), wild.max(initial=-np.inf)  # the benchmark's scale is that of the whole file
    coder, sketch = Coder(table), Sketch(len(table.columns))
    for split, block in _blocks(chunks, table, wild):
        cells, targets = np.ascontiguousarray(block[:, :-1]), np.ascontiguousarray(block[:, -1])
        content = save({"cells": cells, "target": targets})
        sample = tars.sample(content, table.name, len(blocks), SPLITS[split], len(block))
        blocks.append(
            {"split": split, "rows": len(block), "tar": 0, **span_of(file.tell() + tars.HEADER_BYTES, content)}
        )
        lengths.append(file.write(sample))
        sketch.add(coder(Rows(cells, targets)))
        rows[SPLITS[split]] += len(block)
        low, high = min(low, targets.min()), max(high, targets.max())
    if not rows["validation"]:
        warn("It has no validation rows, so pretraining can neither validate nor calibrate it.")
    entry = Entry(
        table=table,
        role=source.role,
        source=source.origin(),
        creators=source.creators,
        license=source.license,
        rows={str(split): count for split, count in rows.items()},
        target_range=(low, high),
    )
    line = line_of(entry)
    places = {"entry": span_of(file.tell(), line), "blocks": blocks, "lengths": lengths}
    file.write(line)
    return summary_of(entry) | places | {"signature": source.signature(), "fingerprints": sketch.fingerprints()}


def _blocks(chunks: Chunks, table: Table, wild: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of one split each. The target is the last column. Rows whose target is among `wild` are left out."""
    size = min(BLOCK_ROWS, BLOCK_CELLS // (len(table.columns) + 1))
    waiting, left_out = [np.empty((0, len(table.columns) + 1)) for _ in SPLITS], []
    for chunk in chunks:
        rows = np.column_stack([parse_cells(chunk.features, table, chunks.report, chunk.locale), chunk.targets])
        is_wild = np.isin(chunk.targets, wild)
        if is_wild.any():
            left_out.append(chunk.features.index[is_wild])
        for split in range(len(SPLITS)):
            pending = np.concatenate([waiting[split], rows[(chunk.splits == split) & ~is_wild]])
            whole = len(pending) - len(pending) % size
            yield from ((split, pending[start : start + size]) for start in range(0, whole, size))
            waiting[split] = pending[whole:]
    yield from ((split, pending) for split, pending in enumerate(waiting) if len(pending))
    chunks.report.warn()
    if left_out:
        warn_of_wild(table.target, wild, left_out[0].append(left_out[1:]))
