"""`manifest.json`: what a folder of shards holds, and where."""

from pydantic import BaseModel

from lprm.corpus.sources.config import Role
from lprm.tables.schema import Table

FORMAT_VERSION = 3
MANIFEST = "manifest.json"


class Entry(BaseModel):
    table: Table
    role: Role
    source: str
    creators: str
    license: str
    rows: dict[str, int]  # by split
    target_range: tuple[float, float]  # of all rows, wild ones too: for the metrics' [0, 10] scale, never for training


class Shard(BaseModel):
    file: str
    size: int
    sha256: str


class BlockIndex(BaseModel):
    """Where each block is. The lists are parallel, with one item for each block."""

    table: list[int] = []
    split: list[int] = []
    rows: list[int] = []
    shard: list[int] = []
    offset: list[int] = []
    size: list[int] = []
    crc32: list[int] = []


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    seed: int
    tables: list[Entry] = []
    shards: list[Shard] = []
    blocks: BlockIndex = BlockIndex()
