"""What `--append` must know of the shards that it adds to."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from lprm import storage
from lprm.corpus.shards.assembly import entries_name, index_name
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.index import SCHEMA, write_index
from lprm.corpus.shards.legacy import OldManifest
from lprm.corpus.shards.manifest import File, Part
from lprm.corpus.shards.parts import read_manifest
from lprm.corpus.shards.report import Report
from lprm.corpus.sources.config import Source
from lprm.tables.cells.text import name_key
from lprm.tables.schema import Column


def new_sources(sources: Sequence[Source], shards: Shards) -> tuple[list[Source], Report]:
    """The sources whose names are free. Of the others, those that differ from the shards' table are set aside."""
    signatures = dict(zip(shards.names, shards.column("signature"), strict=True))
    cause = "The shards already have a table of this name, which stays. Rename this one, or shard all with --overwrite."
    taken = {own.name: cause for own in sources if own.name in signatures and signatures[own.name] != own.signature()}
    return [source for source in sources if source.name not in signatures], Report(set_aside=taken)


def known_columns(sources: Sequence[Source], shards: Shards) -> dict[str, list[Column]]:
    """For each family that gains tables, the columns of its tables for pretraining. New tables share them."""
    wanted, found = {source.family or source.name for source in sources}, dict[str, dict[str, Column]]()
    for number, (family, role) in enumerate(zip(shards.column("family"), shards.column("role"), strict=True)):
        if family in wanted and role == "pretrain":
            for column in shards.entry(number).table.columns:
                found.setdefault(family, {}).setdefault(name_key(column.name), column)
    return {family: list(columns.values()) for family, columns in found.items()}


def earlier_parts(out: Path, staging: Path) -> list[Part]:
    """The parts of the shards in `out`. Those of an earlier format become one, whose new files go into `staging`."""
    if not isinstance(manifest := read_manifest(out), OldManifest):
        return manifest.parts
    (index, entries), ((_, sketches),) = manifest.converted(), Shards(out).fingerprints()
    paths = staging / index_name(0), staging / entries_name(0)
    write_index(pa.table({**dict(zip(SCHEMA.names, index.columns, strict=True)), "fingerprints": sketches}), paths[0])
    paths[1].write_bytes(entries)
    for path in paths:
        storage.sync(path)
    return [Part(seed=manifest.seed, index=File.of(paths[0]), entries=File.of(paths[1]), tars=manifest.shards)]
