"""Reading shards. Only their index is held in memory: a table's description and blocks are read when asked for."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from safetensors.numpy import load

from lprm import storage
from lprm.corpus.blocks import Blocks, Rows, StoredTables
from lprm.corpus.copies.fingerprints import Coder, Sketch
from lprm.corpus.sampling.mixture import named_weights
from lprm.corpus.shards.index import fields_of, flat_blocks
from lprm.corpus.shards.manifest import MANIFEST, Entry
from lprm.corpus.shards.parts import OpenPart, open_parts
from lprm.errors import LprmError, suggestion
from lprm.tables.cells.matrix import cells_to_frame
from lprm.tables.schema import Table
from lprm.tables.splits import SPLITS, Split

CACHED_ENTRIES = 1_024
SKETCHED_ROWS = 4_096  # of each split, where shards of an earlier format have no fingerprints stored
HASHING_THREADS = 4
VERIFIED_AT_START = 512 << 20  # bytes that each rank of a run hashes. Any other damage stops it when it is read.


class Shards:
    """The tables of one folder, or of several (see `open_shards`). A table's *number* is its place in `names`."""

    def __init__(self, folder: Path) -> None:
        parts, indexes = list[OpenPart](), []
        for part, index in open_parts(folder):
            places = {"part": np.full(len(index), len(parts)), "row": np.arange(len(index))}
            indexes.append(_with_columns(index, **places, weight=np.ones(len(index))))
            parts.append(part)
        self._hold(folder, storage.digest(folder / MANIFEST), parts, pa.concat_tables(indexes))

    def _hold(self, folder: Path, fingerprint: str, parts: list[OpenPart], index: pa.Table) -> None:
        self.folder = folder  # the first, if there are several
        self.fingerprint = fingerprint  # it changes with anything that would change a run
        self._parts, self._index, self._cached = parts, index, dict[int, Entry]()
        self.widths, self.weights, self._part = (index[name].to_numpy() for name in ("columns", "weight", "part"))
        self._spans = fields_of(index["entry"].combine_chunks())
        self._blocks, self._starts = flat_blocks(index)
        self._owners = np.repeat(np.arange(len(index)), np.diff(self._starts))

    def _derived(self, how: object, parts: list[OpenPart], index: pa.Table) -> "Shards":
        derived = object.__new__(Shards)
        derived._hold(self.folder, hashlib.sha256(json.dumps(how).encode()).hexdigest(), parts, index)
        return derived

    @staticmethod
    def joined(several: Sequence["Shards"], weights: Sequence[float]) -> "Shards":
        """All their tables, each with its weight multiplied by that of its shards."""
        parts, indexes = list[OpenPart](), []
        for own, weight in zip(several, weights, strict=True):
            index = own._index.drop_columns(["part", "weight"])
            indexes.append(_with_columns(index, part=own._part + len(parts), weight=own.weights * weight))
            parts += own._parts
        return several[0]._derived([[own.fingerprint for own in several], weights], parts, pa.concat_tables(indexes))

    def _only(self, kept: np.ndarray) -> "Shards":
        how = [self.fingerprint, np.flatnonzero(~kept).tolist()]
        return self if kept.all() else self._derived(how, self._parts, self._index.filter(kept))

    def without(self, numbers: Iterable[int]) -> "Shards":
        kept = ~np.isin(np.arange(len(self.widths)), list(numbers))
        if not kept.any():
            raise LprmError(f"No table of {self.folder} is left to train on. Add some that are not held out.")
        return self._only(kept)

    def held_out(self) -> "Shards":
        return self._only(self._is_held_out())

    def for_training(self) -> "Shards":
        if (is_held_out := self._is_held_out()).all():
            raise LprmError(
                f'All tables of {self.folder} have the role "held_out", so there is none to train on. '
                'Give --data shards with tables whose role is "pretrain".'
            )
        return self._only(~is_held_out)

    def _is_held_out(self) -> np.ndarray:
        return np.asarray(pc.equal(self._index["role"], "held_out").to_numpy(), bool)

    def column(self, name: str) -> list[Any]:
        """A column of the index, such as "role" or "family", by table number."""
        return list(self._index[name].to_pylist())

    @cached_property
    def names(self) -> list[str]:
        return self.column("name")

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def entries(self) -> Mapping[str, Entry]:
        return _Entries(self)

    @property
    def tables(self) -> Sequence[Table]:
        return _Tables(self)

    def n_rows(self, split: Split) -> np.ndarray:
        return np.asarray(self._index[split].to_numpy())

    def table_weights(self, by_name: Mapping[str, float]) -> np.ndarray:
        """The weight that `by_name` gives each table, or else 1, times that of its folder."""
        return self.weights * named_weights(self.names, by_name)

    def licenses(self) -> dict[str, int]:
        """How many tables have each licence, the most common first."""
        return dict(Counter(self.column("license")).most_common())

    def largest(self, most: int) -> list[Entry]:
        """The entries of the tables with the most training rows, in the order of the shards."""
        return [self.entry(number) for number in np.sort(np.argsort(-self.n_rows("train"), kind="stable")[:most])]

    def checksums(self) -> dict[str, int]:
        """One number for the blocks of each table, which a run folder stores to say which tables have changed."""
        checksums = [0] * len(self.names)
        for table, crc32 in zip(self._owners.tolist(), self._blocks["crc32"].tolist(), strict=True):
            checksums[table] = (31 * checksums[table] + crc32) % 2**32
        return dict(zip(self.names, checksums, strict=True))

    def entry(self, table: str | int) -> Entry:
        """Here and below, a table is given by its name or its number."""
        if (entry := self._cached.get(number := self._number(table))) is None:
            if len(self._cached) >= CACHED_ENTRIES:
                self._cached = {}
            self._cached[number] = entry = Entry.model_validate_json(self._entry_line(number))
        return entry

    def _entry_line(self, number: int) -> bytes:
        part = self._parts[self._part[number]]
        return part.read(part.entries, *(self._spans[key][number] for key in ("offset", "size", "crc32")))

    def verify(self, rank: int = 0, world_size: int = 1, most_bytes: float = math.inf) -> None:
        """Hash this rank's share of the files, the smallest first, as far as `most_bytes` allows."""
        files = sorted(((part, file) for part in self._parts for file in part.files()), key=lambda pair: pair[1].size)
        own = files[rank::world_size]
        n_files = np.searchsorted(np.cumsum([file.size for _, file in own]), most_bytes, side="right")
        with ThreadPoolExecutor(HASHING_THREADS) as pool:
            list(pool.map(lambda pair: OpenPart.verify(*pair), own[:n_files]))

    def blocks(self, split: Split) -> Blocks:
        chosen = np.flatnonzero(self._blocks["split"] == SPLITS.index(split))
        rows = self._blocks["rows"][chosen].astype(np.int64)
        return Blocks(self.tables, self._owners[chosen], rows, partial(self._read_among, chosen))

    def read(self, table: str | int, split: Split, most_rows: int | None = None) -> Iterator[Rows]:
        """A table's blocks in order. With `most_rows`, evenly spaced blocks that hold about that many rows."""
        own = np.arange(*self._starts[self._number(table) :][:2])
        blocks = own[self._blocks["split"][own] == SPLITS.index(split)]
        if most_rows is not None and (total := int(self._blocks["rows"][blocks].sum())) > most_rows:
            count = -(-len(blocks) * most_rows // total)
            blocks = blocks[[i * len(blocks) // count for i in range(count)]]
        return map(self._read, blocks)

    def rows(self, table: str | int, split: Split, most_rows: int | None = None) -> Rows:
        """The blocks of `read`, joined."""
        parts = [Rows(np.empty((0, self.widths[self._number(table)])), np.empty(0))]
        parts += self.read(table, split, most_rows)
        return Rows(np.concatenate([part.cells for part in parts]), np.concatenate([part.targets for part in parts]))

    def frame(self, table: str | int, splits: Sequence[Split], most_rows: int | None = None) -> pd.DataFrame:
        """A table as a file would have it, with its target and a `split` column."""
        known, parts = self.entry(table).table, []
        for split in splits:
            cells, targets, _ = self.rows(table, split, most_rows)
            parts.append(cells_to_frame(cells, known).assign(**{known.target.name: targets, "split": split}))
        return pd.concat(parts, ignore_index=True)

    def fingerprints(self) -> Iterator[tuple[np.ndarray, pa.ListArray]]:
        """A part at a time: the numbers of its tables, and the sketch of each."""
        for place, part in enumerate(self._parts):
            numbers = np.flatnonzero(self._part == place)
            if part.index is None:
                yield numbers, pa.array(map(self._sketch, numbers.tolist()), pa.list_(pa.int64()))
            else:
                stored = part.read_index(["fingerprints"])["fingerprints"].combine_chunks()
                yield numbers, stored.take(self._index["row"].to_numpy()[numbers])

    def _sketch(self, number: int) -> np.ndarray:
        coder, sketch = Coder(self.entry(number).table), Sketch(self.widths[number])
        for split in SPLITS:
            for rows in self.read(number, split, SKETCHED_ROWS):
                sketch.add(coder(rows))
        return sketch.fingerprints()

    def _number(self, table: str | int) -> int:
        if not isinstance(table, str):
            return int(table)
        if table not in self.numbers:
            raise LprmError(f'No table "{table}" in {self.folder}. {suggestion(table, self.names)}')
        return self.numbers[table]

    def _read_among(self, blocks: np.ndarray, place: int) -> Rows:
        return self._read(blocks[place])

    def _read(self, block: int) -> Rows:
        table, own = self._owners[block], {key: values[block] for key, values in self._blocks.items()}
        part = self._parts[self._part[table]]
        arrays = load(part.read(tar := part.tars[own["tar"]], own["offset"], own["size"], own["crc32"]))
        if arrays["cells"].shape != (own["rows"], self.widths[table]):
            raise part.mismatch(tar, f"the block at byte {own['offset']:,} has another shape")
        return Rows(arrays["cells"], arrays["target"])


class _Entries(Mapping[str, Entry]):
    def __init__(self, shards: Shards) -> None:
        self.shards = shards

    def __getitem__(self, name: str) -> Entry:
        return self.shards.entry(self.shards.numbers[name])

    def __contains__(self, name: object) -> bool:
        return name in self.shards.numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self.shards.numbers)

    def __len__(self) -> int:
        return len(self.shards.numbers)


class _Tables(StoredTables):
    def __init__(self, shards: Shards) -> None:
        self.shards = shards

    def __getitem__(self, place: Any) -> Any:
        numbers = range(len(self))[place]
        return [self[own] for own in numbers] if isinstance(numbers, range) else self.shards.entry(numbers).table

    def __len__(self) -> int:
        return len(self.shards.widths)

    def widths(self) -> np.ndarray:
        return np.asarray(self.shards.widths)

    def is_category(self, table: int) -> np.ndarray:
        """Without building the whole `Entry`, which takes a third as long as cutting an episode."""
        columns = json.loads(self.shards._entry_line(table))["table"]["columns"]
        return np.array([column["kind"] == "category" for column in columns], bool)


def open_shards(data: Sequence[str | Path]) -> Shards:
    """Several folders as one corpus. Each is FOLDER or FOLDER:WEIGHT, as `--data` takes them."""
    folders, weights = zip(*map(_folder_and_weight, data), strict=True)
    several, seen = [Shards(folder) for folder in folders], dict[str, Shards]()
    for own in several:
        if (first := seen.setdefault(own.fingerprint, own)) is not own:
            raise LprmError(
                f"--data names the same shards twice, as {first.folder} and {own.folder}. "
                f"To draw their tables twice as often, write --data {first.folder}:2."
            )
    return several[0] if len(several) == 1 else Shards.joined(several, weights)


def _folder_and_weight(value: str | Path) -> tuple[Path, float]:
    folder, colon, text = str(value).rpartition(":")
    if not colon or Path(value).exists():
        return Path(value), 1.0
    try:
        weight = float(text)
    except ValueError:
        if not (folder and Path(folder).is_dir()):  # the colon belongs to the name of a folder that is not there
            return Path(value), 1.0
        weight = math.nan
    if not 0 < weight < math.inf:
        raise LprmError(f'The weight in --data {value} must be a number above 0, as in "{folder}:0.5".')
    return Path(folder), weight


def _with_columns(index: pa.Table, **columns: np.ndarray) -> pa.Table:
    for name, values in columns.items():
        index = index.append_column(name, pa.array(values))
    return index
