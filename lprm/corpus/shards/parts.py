"""The files of a folder of shards. All that is read from them is checked against a checksum."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pydantic import ValidationError

from lprm import storage
from lprm.corpus.shards import legacy
from lprm.corpus.shards.index import LIGHT_COLUMNS, read_index
from lprm.corpus.shards.manifest import FORMAT_VERSION, MANIFEST, File, Manifest
from lprm.errors import LprmError, check_format
from lprm.locate import read_json


@dataclass(frozen=True)
class OpenPart:
    folder: Path
    tars: list[File]
    entries: File | bytes  # shards of an earlier format have no such file, so its content is held
    index: File | None  # None in an earlier format

    def files(self) -> list[File]:
        return [file for file in (self.index, self.entries, *self.tars) if isinstance(file, File)]

    def read(self, file: File | bytes, offset: int, size: int, crc32: int) -> bytes:
        if isinstance(file, bytes):
            return file[offset : offset + size]
        try:
            with (self.folder / file.file).open("rb", buffering=0) as opened:
                opened.seek(offset)
                content = opened.read(size)
        except FileNotFoundError:
            raise self.mismatch(file, "it is missing") from None
        if zlib.crc32(content) != crc32:
            raise self.mismatch(file, f"the {size:,} bytes from byte {offset:,} have changed")
        return content

    def read_index(self, columns: list[str]) -> pa.Table:
        assert self.index is not None
        try:
            return read_index(self.folder / self.index.file, columns)
        except (OSError, pa.ArrowException) as error:
            raise self.mismatch(self.index, "it cannot be read") from error

    def check_sizes(self) -> None:
        for file in self.files():
            if not (path := self.folder / file.file).is_file():
                raise self.mismatch(file, "it is missing")
            if (size := path.stat().st_size) != file.size:
                raise self.mismatch(file, f"it has {size:,} bytes instead of {file.size:,}")

    def verify(self, file: File) -> None:
        if storage.digest(self.folder / file.file) != file.sha256:
            raise self.mismatch(file, "its content has changed")

    def mismatch(self, file: File, how: str) -> LprmError:
        return LprmError(
            f"The shard {self.folder / file.file} does not match the manifest: {how}. Copy it again, or shard again."
        )


def read_manifest(folder: Path) -> Manifest | legacy.OldManifest:
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise LprmError(f"{folder} is not a folder of shards: {cause}. Make one with `lprm shard`.")
    content = read_json(path)
    check_format(str(path), content.get("format_version"), FORMAT_VERSION)
    try:
        if content["format_version"] <= legacy.LAST_VERSION:
            return legacy.OldManifest.model_validate(content)
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise LprmError(f"{path} is damaged, at {'.'.join(map(str, error.errors()[0]['loc']))}.") from error


def open_parts(folder: Path) -> list[tuple[OpenPart, pa.Table]]:
    """Each part with the light columns of its index."""
    manifest = read_manifest(folder)
    if isinstance(manifest, legacy.OldManifest):
        index, entries = manifest.converted()
        (old := OpenPart(folder, manifest.shards, entries, None)).check_sizes()
        return [(old, index.select(LIGHT_COLUMNS))]
    parts = [OpenPart(folder, part.tars, part.entries, part.index) for part in manifest.parts]
    for part in parts:
        part.check_sizes()
    return [(part, part.read_index(LIGHT_COLUMNS)) for part in parts]
