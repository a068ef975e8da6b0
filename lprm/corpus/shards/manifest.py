"""`manifest.json`, which lists the files of a folder of shards, and the description of one table."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from lprm import storage
from lprm.corpus.sources.config import Role
from lprm.tables.schema import Table

FORMAT_VERSION = 4
MANIFEST = "manifest.json"


class Entry(BaseModel):
    table: Table
    role: Role
    source: str
    creators: str
    license: str
    rows: dict[str, int]  # by split
    target_range: tuple[float, float]  # of all rows, wild ones too: for the metrics' [0, 10] scale, never for training


class File(BaseModel):
    file: str
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(file=path.name, size=path.stat().st_size, sha256=storage.digest(path))


class Part(BaseModel):
    """Some tables that were written together. A part never changes: appending adds new ones."""

    seed: int
    index: File
    entries: File
    tars: list[File]

    def files(self) -> list[File]:
        return [self.index, self.entries, *self.tars]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    parts: list[Part]
