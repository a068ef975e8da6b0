"""The hidden folder beside the shards, which keeps each encoded batch until all are done."""

import hashlib
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from filelock import SoftFileLease

from lprm import storage
from lprm.corpus.shards.index import SCHEMA, read_index, write_index
from lprm.corpus.shards.report import Report

LEASE_SECONDS = 20.0  # a lease that is not renewed for this long belongs to a dead process
# A batch has an index whose offsets are in its data file. It adds the length of each block's sample.
BATCH_SCHEMA = SCHEMA.append(pa.field("lengths", pa.list_(pa.int64())))


class Work:
    def __init__(self, out: Path) -> None:
        out = out.resolve()
        name = f"{storage.PARTIAL}shards-{hashlib.sha256(out.name.encode()).hexdigest()[:8]}-{out.name[-40:]}"
        self.folder, self.began = out.with_name(name), time.time()

    def data(self, key: str) -> Path:
        """The file with a batch's samples and entries."""
        return self.folder / f"{key}.data"

    def is_done(self, key: str) -> bool:
        return self._index(key).exists() and self.data(key).exists()

    def save(self, key: str, rows: list[dict[str, object]], report: Report) -> None:
        index = pa.Table.from_pylist(rows, BATCH_SCHEMA.with_metadata({"report": report.model_dump_json()}))
        with storage.new_file(self._index(key)) as temporary:
            write_index(index, temporary)

    def load(self, key: str, columns: list[str] | None = None) -> tuple[pa.Table, Report]:
        index = read_index(self._index(key), columns)
        return index.replace_schema_metadata(), Report.model_validate_json(index.schema.metadata[b"report"])

    def lease(self) -> SoftFileLease:
        """Held while the shards' folder is written. Unlike `flock`, a lease works across nodes on any file system."""
        return SoftFileLease(self.folder.with_name(f"{self.folder.name}.lease"), lease_duration=LEASE_SECONDS)

    def remove(self, keys: Collection[str]) -> None:
        """Delete the files of these keys, and all others too unless another command has been writing them."""
        with suppress(FileNotFoundError):
            own = {path for path in self.folder.iterdir() if path.stem.rpartition("-")[2] in keys}
            others = set(self.folder.iterdir()) - own
            if all(path.stat().st_mtime < self.began for path in others):
                shutil.rmtree(self.folder, ignore_errors=True)
                return
            for path in own:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def _index(self, key: str) -> Path:
        return self.folder / f"{key}.parquet"
