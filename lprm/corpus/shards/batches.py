"""Cutting a corpus into batches: the units that are encoded, saved and shared out among processes."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lprm import __version__
from lprm.corpus.sources.config import Source
from lprm.tables.schema import Column

# A batch takes seconds, unless it is one large table or family. That is all that a kill can lose.
TYPICAL_GROUPS, MOST_TABLES, MOST_BYTES = 64, 256, 4 << 20
REFERENCE_TABLES = 32  # of a family that fills more than one batch


class Group(NamedTuple):
    """Tables of one family that are described together."""

    sources: Sequence[Source]
    references: Sequence[Source]  # if the family has several groups, the tables that give all of them its statistics
    known: Sequence[Column]  # the family's columns in the shards that are appended to


@dataclass(frozen=True)
class Batch:
    groups: list[Group]
    seed: int
    key: str  # a hash of all that decides its content, so that a later command can tell that it is done

    def n_tables(self) -> int:
        return sum(len(group.sources) for group in self.groups)


def plan_batches(sources: Sequence[Source], seed: int, known: Mapping[str, Sequence[Column]]) -> list[Batch]:
    """`known` has the columns of each family that the shards already hold.

    Batches end after certain names, so a table that is added to the corpus changes only the batch that it falls in.
    """
    runs, n_tables, n_bytes = [list[Group]()], 0, 0
    for group in _groups(sources, known):
        size = sum(map(_size, group.sources))
        if runs[-1] and (n_tables + len(group.sources) > MOST_TABLES or n_bytes + size > MOST_BYTES):
            runs.append([])
        if not runs[-1]:
            n_tables = n_bytes = 0
        runs[-1].append(group)
        n_tables, n_bytes = n_tables + len(group.sources), n_bytes + size
        if zlib.crc32(group.sources[0].name.encode()) % TYPICAL_GROUPS == 0:
            runs.append([])
    return [Batch(run, seed, key_of(seed, map(_state_of_group, run))) for run in runs if run]


def key_of(seed: int, states: Iterable[str]) -> str:
    return hashlib.sha256(repr((__version__, seed, *states)).encode()).hexdigest()[:32]


def state_of(source: Source) -> str:
    """A text that changes with the source's settings or its file."""
    stamp = source.file.stat().st_mtime_ns if source.file and source.file.is_file() else None
    return repr((source.settings(), source.file and str(source.file.absolute()), _size(source), stamp))


def _groups(sources: Sequence[Source], known: Mapping[str, Sequence[Column]]) -> Iterator[Group]:
    """Held-out tables have groups of their own, so that they leave no trace in the statistics of the others."""
    families: dict[tuple[str, str], list[Source]] = {}
    for source in sources:
        families.setdefault((source.family or source.name, source.role), []).append(source)
    for (family, _), members in families.items():
        references = members[:: -(-len(members) // REFERENCE_TABLES)] if len(members) > MOST_TABLES else []
        for start in range(0, len(members), MOST_TABLES):
            yield Group(members[start : start + MOST_TABLES], references, known.get(family, ()))


def _state_of_group(group: Group) -> str:
    return repr([*map(state_of, [*group.sources, *group.references]), *group.known])


def _size(source: Source) -> int:
    """A source whose size is not known fills a batch."""
    if source.file is None:
        return MOST_BYTES
    return source.file.stat().st_size if source.file.is_file() else 0
