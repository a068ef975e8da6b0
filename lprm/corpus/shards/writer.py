"""Writing a corpus as WebDataset tars with a manifest."""

import io
import json
import multiprocessing
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from itertools import repeat
from pathlib import Path

from lprm import storage
from lprm.corpus.shards.encoding import Encoded, encode_family
from lprm.corpus.shards.manifest import MANIFEST, Manifest, Shard
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError, warn
from lprm.tables.splits import SPLITS

SHARD_BYTES = 256 << 20
MAX_DEFAULT_WORKERS = 4  # each holds a sample and a chunk, a few hundred MB
_OUR_FILES = re.compile(rf"{MANIFEST}|({'|'.join(SPLITS)})-\d+\.tar")


def write_shards(
    sources: Sequence[Source],
    out: Path,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    shard_bytes: int = SHARD_BYTES,
    on_table: Callable[[int], None] = lambda n_done: None,
) -> Manifest:
    """The same sources and seed give the same bytes, whatever the number of workers."""
    storage.check_folder(out, overwrite, _OUR_FILES.fullmatch)
    families: dict[str, list[Source]] = {}
    for source in sources:
        if source.file and not source.file.is_file():
            raise LprmError(f'No such file: {source.file} (table "{source.name}").')
        families.setdefault(source.family or source.name, []).append(source)
    workers = min(workers or min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS), len(families))

    manifest = Manifest(seed=seed)
    with storage.new_folder(out) as folder:
        scratches = [folder / f"{index}.blocks" for index in range(len(families))]
        results = _encode_all(list(families.values()), seed, scratches, workers)
        with ExitStack() as stack:
            stack.callback(results.close)
            writers = [stack.enter_context(closing(_Tars(folder, split, shard_bytes, manifest))) for split in range(3)]
            for encoded, scratch in zip(results, scratches, strict=True):
                first = len(manifest.tables)
                manifest.tables += encoded.entries
                with scratch.open("rb") as file:
                    for entry, split, rows, size in encoded.blocks:
                        writers[split].add(first + entry, rows, file.read(size))
                scratch.unlink()
                for message in encoded.warnings:
                    warn(message)
                on_table(len(manifest.tables))
        for shard in manifest.shards:
            shard.sha256, shard.size = storage.digest(folder / shard.file), (folder / shard.file).stat().st_size
        (folder / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
    return manifest


def _encode_all(
    families: list[list[Source]], seed: int, scratches: list[Path], workers: int
) -> Generator[Encoded, None, None]:
    if workers == 1:
        yield from map(encode_family, families, repeat(seed), scratches)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(encode_family, families, repeat(seed), scratches)
    finally:
        pool.shutdown(cancel_futures=True)


class _Tars:
    """The tars of one split. A sample is a safetensors block, and a JSON file that names its table."""

    def __init__(self, folder: Path, split: int, shard_bytes: int, manifest: Manifest) -> None:
        self.folder, self.split, self.shard_bytes, self.manifest = folder, split, shard_bytes, manifest
        self.tar: tarfile.TarFile | None = None
        self.n_tars = self.shard = 0

    def add(self, table: int, rows: int, block: bytes) -> None:
        if self.tar is None or self.tar.offset >= self.shard_bytes:
            self.close()
            name = f"{SPLITS[self.split]}-{self.n_tars:05}.tar"
            self.tar = tarfile.TarFile(self.folder / name, "w", format=tarfile.USTAR_FORMAT)
            self.n_tars, self.shard = self.n_tars + 1, len(self.manifest.shards)
            self.manifest.shards.append(Shard(file=name, size=0, sha256=""))
        index = self.manifest.blocks
        key, offset = f"{len(index.rows):09}", self.tar.offset + tarfile.BLOCKSIZE
        about = {"table": self.manifest.tables[table].table.name, "split": SPLITS[self.split], "rows": rows}
        for suffix, content in (("safetensors", block), ("json", json.dumps(about).encode())):
            member = tarfile.TarInfo(f"{key}.{suffix}")
            member.size = len(content)
            self.tar.addfile(member, io.BytesIO(content))
        index.table.append(table)
        index.split.append(self.split)
        index.rows.append(rows)
        index.shard.append(self.shard)
        index.offset.append(offset)
        index.size.append(len(block))
        index.crc32.append(zlib.crc32(block))

    def close(self) -> None:
        if self.tar is not None:
            self.tar.close()
