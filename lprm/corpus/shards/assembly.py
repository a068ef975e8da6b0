"""Copying encoded batches into the files of the shards, a part at a time. A part that is done outlives a kill."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from lprm import storage
from lprm.corpus.shards import tars
from lprm.corpus.shards.index import BLOCK, SCHEMA, fields_of, flat_blocks, write_index
from lprm.corpus.shards.manifest import MANIFEST, File, Part
from lprm.corpus.shards.report import REPORT
from lprm.corpus.shards.work import Work
from lprm.tables.splits import SPLITS

PART_TABLES, PART_BYTES = 10_000, 1 << 30  # a part ends with the batch that reaches either
OUR_FILES = re.compile(rf"{MANIFEST}|{REPORT}|({'|'.join(SPLITS)})-\d+\.tar|index-\d+\.parquet|entries-\d+\.jsonl")


def index_name(part: int) -> str:
    return f"index-{part:05}.parquet"


def entries_name(part: int) -> str:
    return f"entries-{part:05}.jsonl"


def assemble(
    work: Work, n_tables: dict[str, int], folder: Path, earlier: Sequence[Part], seed: int, shard_bytes: int
) -> list[Part]:
    """Write the parts that follow `earlier` into `folder`. `n_tables` has the number in each batch, by its key."""
    parts = list(earlier)
    for keys in _cut(work, n_tables):
        note = folder / f"part-{len(parts):05}.json"
        part = Part.model_validate_json(note.read_bytes()) if note.exists() else None
        if part is None or not all((folder / file.file).exists() for file in part.files()):
            part = _write_part(work, keys, folder, parts, seed, shard_bytes)
            storage.write_text(note, part.model_dump_json())
        parts.append(part)
    return parts[len(earlier) :]


def _cut(work: Work, n_tables: dict[str, int]) -> list[list[str]]:
    runs, count, size = [list[str]()], 0, 0
    for key in filter(n_tables.get, n_tables):
        if count >= PART_TABLES or size >= PART_BYTES:
            runs.append([])
            count = size = 0
        runs[-1].append(key)
        count, size = count + n_tables[key], size + work.data(key).stat().st_size
    return [run for run in runs if run]


def _write_part(work: Work, keys: list[str], folder: Path, before: list[Part], seed: int, shard_bytes: int) -> Part:
    index_path, entries_path = folder / index_name(len(before)), folder / entries_name(len(before))
    indexes = []
    with ExitStack() as stack:
        entries = stack.enter_context(entries_path.open("wb"))
        writer = _Tars(folder, [tar.file for part in before for tar in part.tars], shard_bytes)
        stack.callback(writer.close)
        for key in keys:
            with work.data(key).open("rb") as data:
                indexes.append(_copy_batch(work.load(key)[0], data, writer, entries))
    write_index(pa.concat_tables(indexes).combine_chunks(), index_path)
    for path in (index_path, entries_path, *writer.paths):
        storage.sync(path)
    files = [File.of(path) for path in writer.paths]
    return Part(seed=seed, index=File.of(index_path), entries=File.of(entries_path), tars=files)


def _copy_batch(index: pa.Table, data: BinaryIO, writer: "_Tars", entries: BinaryIO) -> pa.Table:
    """Returns the batch's rows of the part's index."""
    (blocks, starts), spans = flat_blocks(index), fields_of(index["entry"].combine_chunks())
    places, offsets, lengths = [], [], index["lengths"].combine_chunks().flatten().to_pylist()
    for split, offset, length in zip(blocks["split"].tolist(), blocks["offset"].tolist(), lengths, strict=True):
        data.seek(offset - tars.HEADER_BYTES)
        places.append(writer.add(split, data.read(length)))
    for offset, size in zip(spans["offset"].tolist(), spans["size"].tolist(), strict=True):
        data.seek(offset)
        offsets.append(entries.tell())
        entries.write(data.read(size))
    blocks["tar"], blocks["offset"] = np.array(places).T
    spans["offset"] = np.array(offsets)
    moved = {
        "entry": _structs(spans, SCHEMA.field("entry").type),
        "blocks": pa.ListArray.from_arrays(starts.astype(np.int32), _structs(blocks, BLOCK)),
    }
    return pa.table({name: moved.get(name, index[name]) for name in SCHEMA.names}, SCHEMA)


def _structs(fields: dict[str, np.ndarray], type: pa.StructType) -> pa.StructArray:
    return pa.StructArray.from_arrays([pa.array(fields[field.name], field.type) for field in type], fields=list(type))


class _Tars:
    """The tars of one part. Each split has one that is open, and their numbers go on from the earlier parts'."""

    def __init__(self, folder: Path, earlier: list[str], shard_bytes: int) -> None:
        self.folder, self.shard_bytes, self.paths = folder, shard_bytes, list[Path]()
        self._counts = [sum(name.startswith(split) for name in earlier) for split in SPLITS]
        self._open: dict[int, tuple[int, BinaryIO]] = {}

    def add(self, split: int, sample: bytes) -> tuple[int, int]:
        """Returns the tar's place in `paths`, and the offset of the sample's block in it."""
        if split in self._open and self._open[split][1].tell() >= self.shard_bytes:
            self._end(split)
        if split not in self._open:
            self.paths.append(self.folder / f"{SPLITS[split]}-{self._counts[split]:05}.tar")
            self._open[split] = len(self.paths) - 1, self.paths[-1].open("wb")
            self._counts[split] += 1
        tar, file = self._open[split]
        offset = file.tell() + tars.HEADER_BYTES
        file.write(sample)
        return tar, offset

    def close(self) -> None:
        for split in list(self._open):
            self._end(split)

    def _end(self, split: int) -> None:
        with self._open.pop(split)[1] as file:
            file.write(tars.END)
