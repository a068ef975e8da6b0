"""A table of a public site, as a Parquet file in the cache."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from lprm import extras, hashing, storage
from lprm.corpus.sources.config import Source
from lprm.corpus.sources.sites import SITES
from lprm.errors import LprmError
from lprm.tables.frames import as_frame

SAMPLE_SEED = 0  # fixed, so that one cached copy serves every --seed


class Fetcher:
    """Downloads tables into the cache. It remembers unreachable sites, so that it waits for each only once."""

    def __init__(self, on_download: Callable[[str], None] = lambda name: None) -> None:
        self.on_download = on_download
        self.outages: dict[str, str | None] = {}

    def file(self, source: Source) -> Path:
        site, _, table_id = str(source.fetch).partition("/")
        if not table_id:
            raise LprmError(f"No {site} id is known. If you know it, write fetch: {site}/ID in the YAML.")
        if "target" not in source.model_fields_set:
            raise LprmError("No target is known. If you know the column, name it in the YAML.")
        if not (path := _cache_path(source)).is_file():
            frame = _sample(self._download(site, table_id, source), source.max_rows)
            # A column of mixed cells has no Arrow type. As text, it is parsed like a column of a CSV file.
            frame = frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype == np.dtype("O")})
            with storage.new_file(path) as temporary:
                frame.to_parquet(temporary, index=False)
        return path

    def _download(self, name: str, table_id: str, source: Source) -> pd.DataFrame:
        site = SITES[name]
        if site.client:
            extras.check(site.client, "sources")
        if name not in self.outages:
            self.outages[name] = site.outage()
        if outage := self.outages[name]:
            raise LprmError(outage)
        self.on_download(source.name)
        try:
            frame = as_frame(site.download(table_id, source.file_options()))
        except LprmError:
            raise
        except Exception as error:  # the clients' errors have no narrower class in common
            del self.outages[name]  # the network may have gone since the site answered
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise LprmError(f"Fetching {source.fetch} failed: {cause}.") from error
        if frame.empty:
            raise LprmError(f"{source.fetch} came without rows. Check the id.")
        return frame


def _cache_path(source: Source) -> Path:
    """The name has a hash of all that decides the content. Of the user's text, it has only letters and digits."""
    # Spelled as 0.3.0 spelled it, so that its cached tables are still found.
    names = ("encoding", "decimal", "day_first", "header", "sheet")
    options = ", ".join(f"{name}={getattr(source, name)!r}" for name in names)
    key = hashlib.sha256(f"({source.fetch!r}, {source.max_rows!r}, ReadOptions({options}))".encode()).hexdigest()
    words = re.sub("[^A-Za-z0-9]+", "-", str(source.fetch))[:80]
    return Path(os.environ.get("LPRM_CACHE") or "~/.cache/lprm").expanduser() / "tables" / f"{words}-{key[:12]}.parquet"


def _sample(frame: pd.DataFrame, most: int | None) -> pd.DataFrame:
    """At most `most` rows, in random order."""
    draws = hashing.uniform(hashing.key_of(SAMPLE_SEED), np.arange(len(frame)))
    return frame.iloc[np.argsort(draws, kind="stable")[:most]]
