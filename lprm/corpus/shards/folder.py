"""Reading a folder of shards, with every block checked against the manifest."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError
from safetensors.numpy import load

from lprm import storage
from lprm.corpus.blocks import Blocks, Rows
from lprm.corpus.shards.manifest import FORMAT_VERSION, MANIFEST, Entry, Manifest, Shard
from lprm.errors import LprmError, check_format, suggestion
from lprm.locate import read_json
from lprm.tables.cells.matrix import cells_to_frame
from lprm.tables.splits import SPLITS, Split


class Shards:
    def __init__(self, folder: Path) -> None:
        path = folder / MANIFEST
        if not path.is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise LprmError(f"{folder} is not a folder of shards: {cause}. Make one with `lprm shard`.")
        content = read_json(path)
        check_format(str(path), content.get("format_version"), FORMAT_VERSION)
        try:
            self.manifest = Manifest.model_validate(content)
        except ValidationError as error:
            raise LprmError(f"{path} is damaged, at {'.'.join(map(str, error.errors()[0]['loc']))}.") from error
        self.folder = folder
        self.fingerprint = storage.digest(path)
        self.entries = {entry.table.name: entry for entry in self.manifest.tables}
        self.tables = [entry.table for entry in self.manifest.tables]
        index = self.manifest.blocks
        self._groups: dict[tuple[str, int], list[int]] = {}
        for block, (table, split) in enumerate(zip(index.table, index.split, strict=True)):
            self._groups.setdefault((self.tables[table].name, split), []).append(block)
        for shard in self.manifest.shards:
            if not (file := folder / shard.file).is_file():
                raise self._mismatch(shard, "it is missing")
            if (size := file.stat().st_size) != shard.size:
                raise self._mismatch(shard, f"it has {size:,} bytes instead of {shard.size:,}")

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise LprmError(f'No table "{name}" in {self.folder}. {suggestion(name, self.entries)}')
        return self.entries[name]

    def verify(self, rank: int = 0, world_size: int = 1) -> None:
        """Hash this rank's share of the shards."""
        for shard in self.manifest.shards[rank::world_size]:
            if storage.digest(self.folder / shard.file) != shard.sha256:
                raise self._mismatch(shard, "its content has changed")

    def blocks(self, split: Split) -> Blocks:
        index = self.manifest.blocks
        chosen = np.flatnonzero(np.array(index.split) == SPLITS.index(split))
        table, rows = np.array(index.table)[chosen], np.array(index.rows)[chosen]
        return Blocks(self.tables, table, rows, lambda block: self._read(chosen[block]))

    def read(self, name: str, split: Split, most_rows: int | None = None) -> Iterator[Rows]:
        """A table's blocks in order. With `most_rows`, evenly spaced blocks that hold about that many rows."""
        blocks = self._groups.get((name, SPLITS.index(split)), [])
        total = self.entry(name).rows[split]
        if most_rows is not None and total > most_rows:
            count = -(-len(blocks) * most_rows // total)
            blocks = [blocks[i * len(blocks) // count] for i in range(count)]
        return map(self._read, blocks)

    def rows(self, name: str, split: Split, most_rows: int | None = None) -> Rows:
        """The blocks of `read`, joined."""
        parts = [
            Rows(np.empty((0, len(self.entry(name).table.columns))), np.empty(0)),
            *self.read(name, split, most_rows),
        ]
        return Rows(np.concatenate([part.cells for part in parts]), np.concatenate([part.targets for part in parts]))

    def frame(self, name: str, splits: Sequence[Split], most_rows: int | None = None) -> pd.DataFrame:
        """A table as a file would have it, with its target and a `split` column."""
        table, parts = self.entry(name).table, []
        for split in splits:
            cells, targets, _ = self.rows(name, split, most_rows)
            parts.append(cells_to_frame(cells, table).assign(**{table.target.name: targets, "split": split}))
        return pd.concat(parts, ignore_index=True)

    def _read(self, block: int) -> Rows:
        index = self.manifest.blocks
        shard = self.manifest.shards[index.shard[block]]
        with (self.folder / shard.file).open("rb", buffering=0) as file:
            file.seek(index.offset[block])
            content = file.read(index.size[block])
        if zlib.crc32(content) != index.crc32[block]:
            raise self._mismatch(shard, f"block {block} has changed")
        arrays = load(content)
        if arrays["cells"].shape != (index.rows[block], len(self.tables[index.table[block]].columns)):
            raise self._mismatch(shard, f"block {block} has another shape")
        return Rows(arrays["cells"], arrays["target"])

    def _mismatch(self, shard: Shard, how: str) -> LprmError:
        return LprmError(
            f"The shard {self.folder / shard.file} does not match the manifest: {how}. Copy it again, or shard again."
        )
