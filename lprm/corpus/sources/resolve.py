"""Getting a corpus's tables from their sites, or from a folder of prepared copies."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from lprm.corpus.sources.chunks import labelled_chunks
from lprm.corpus.sources.config import Source
from lprm.corpus.sources.download import Fetcher
from lprm.errors import LprmError, listing, warn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import match_names


def resolve_sources(
    sources: Sequence[Source], data_dir: Path | None = None, on_download: Callable[[str], None] = lambda name: None
) -> list[Source]:
    """The sources that are ready to shard. Those that cannot be fetched are left out, and listed in one warning."""
    if data_dir is None:
        get = partial(_fetched, Fetcher(on_download))
    elif not data_dir.is_dir():
        raise LprmError(f"No such folder: {data_dir}. Give --data-dir a folder of prepared tables, or leave it out.")
    elif not any(source.fetch for source in sources):
        raise LprmError('--data-dir stands in for tables with a "fetch" key, and there are none. Leave it out.')
    else:
        get = partial(_prepared, data_dir, {path.name for path in data_dir.iterdir() if path.is_file()})
    ready, failures = [], dict[str, list[str]]()
    for source in sources:
        try:
            ready.append(get(source) if source.fetch else source)
        except LprmError as error:
            failures.setdefault(str(error), []).append(source.name)
    causes = "".join(f"\n  {listing(names, len(names))}: {cause}" for cause, names in failures.items())
    if not ready:
        raise LprmError(f"Could not get any table:{causes}")
    if failures:
        warn(f"Could not get {len(sources) - len(ready):,} of {len(sources):,} tables, which are left out:{causes}")
    return ready


def _prepared(folder: Path, files: set[str], source: Source) -> Source:
    if (file := f"{source.name}.parquet") not in files:
        raise LprmError(f"No Parquet file of that name is in {folder}.")
    return source.model_copy(
        update={"file": folder / file, "fetch": None, "url": source.origin(), "target": "target", "drop": []}
    )


def _fetched(fetcher: Fetcher, source: Source) -> Source:
    file = fetcher.file(source)
    present = match_names(source.drop, pq.read_schema(file).names)
    ready = source.model_copy(update={"drop": list(present)})
    # A site may have changed a table. Parse all of it now, or one bad target would stop the sharding of all.
    for _ in labelled_chunks(ready, 0, ParseReport()):
        pass
    if absent := [name for name in source.drop if name not in present]:
        warn(
            f'Table "{source.name}" came without {listing(absent)}, which it should drop. '
            f"Check that {file} has no such column under another name."
        )
    return ready
