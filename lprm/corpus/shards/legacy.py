"""Shards of formats 1 to 3, whose manifest holds all that is now in an index and a file of entries."""

from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from lprm.corpus.shards.index import SCHEMA, line_of, span_of, summary_of
from lprm.corpus.shards.manifest import Entry, File

LAST_VERSION = 3


class _Blocks(BaseModel):
    """Parallel lists, with one item for each block."""

    table: list[int]
    split: list[int]
    rows: list[int]
    shard: list[int]
    offset: list[int]
    size: list[int]
    crc32: list[int]


class OldManifest(BaseModel):
    seed: int
    tables: list[Entry]
    shards: list[File]
    blocks: _Blocks

    def converted(self) -> tuple[pa.Table, bytes]:
        """The index, without fingerprints, and the content of the file of entries."""
        rows, lines = list[dict[str, Any]](), bytearray()
        for entry in self.tables:
            line = line_of(entry)
            span = span_of(len(lines), line)
            rows.append(summary_of(entry) | {"signature": "", "entry": span, "blocks": []})
            lines += line
        fields = self.blocks.model_dump()
        fields["tar"], tables = fields.pop("shard"), fields.pop("table")
        for table, *values in zip(tables, *fields.values(), strict=True):
            rows[table]["blocks"].append(dict(zip(fields, values, strict=True)))
        return pa.Table.from_pylist(rows, SCHEMA), bytes(lines)
