"""The index of a part: one row for each table, with all that choosing and finding its blocks needs."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lprm.corpus.shards.manifest import Entry
from lprm.tables.splits import SPLITS

_SPAN = [("offset", pa.int64()), ("size", pa.int64()), ("crc32", pa.int64())]  # of some bytes in a file
BLOCK = pa.struct([("split", pa.int8()), ("rows", pa.int32()), ("tar", pa.int32()), *_SPAN])
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("name", "family", "role", "license")),
        ("signature", pa.string()),  # of the source, by which `--append` knows a table that it has already added
        *((name, pa.int64()) for name in ("columns", *SPLITS)),
        ("entry", pa.struct(_SPAN)),
        ("blocks", pa.list_(BLOCK)),
        ("fingerprints", pa.list_(pa.int64())),
    ]
)
LIGHT_COLUMNS = [name for name in SCHEMA.names if name != "fingerprints"]  # what a rank holds in memory


def summary_of(entry: Entry) -> dict[str, Any]:
    """The columns of the index that repeat a table's entry."""
    table = entry.table
    about = {"name": table.name, "family": table.family, "role": entry.role, "license": entry.license}
    return about | {"columns": len(table.columns), **entry.rows}


def line_of(entry: Entry) -> bytes:
    """As the file of entries has it."""
    return entry.model_dump_json(exclude_defaults=True).encode() + b"\n"


def span_of(offset: int, content: bytes) -> dict[str, int]:
    return {"offset": offset, "size": len(content), "crc32": zlib.crc32(content)}


def write_index(index: pa.Table, path: Path) -> None:
    pq.write_table(index, path, use_dictionary=False, write_statistics=False, write_page_checksum=True)


def read_index(path: Path, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def fields_of(structs: pa.StructArray) -> dict[str, np.ndarray]:
    return {field.name: own.to_numpy() for field, own in zip(structs.type, structs.flatten(), strict=True)}


def flat_blocks(index: pa.Table) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The fields of all blocks, table after table, and where each table's blocks start: (tables + 1,)."""
    lists = index["blocks"].combine_chunks()
    return fields_of(lists.flatten()), np.append(0, np.cumsum(lists.value_lengths().to_numpy()))
