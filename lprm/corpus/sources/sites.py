"""The public sites that a table can be fetched from, each through its own client."""

import io
import logging
import ssl
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pandas as pd

from lprm.corpus.sources.archives import dcc_table, keel_table
from lprm.errors import LprmError, listing
from lprm.tables.files.formats import FileOptions, is_table_file, load_table

ANSWER_SECONDS = 8  # a site that does not answer within this time counts as unreachable
STALL_SECONDS = 60  # a plain download that receives nothing for this long is given up


@dataclass
class Site:
    address: str
    id_pattern: str
    example: str
    download: Callable[[str, FileOptions], pd.DataFrame]
    client: str | None = None  # the module that the `sources` extra brings for it

    def outage(self) -> str | None:
        """Why the site does not answer, or None. No client takes a time limit, and some wait minutes to connect."""
        try:
            urlopen(Request(self.address, method="HEAD"), timeout=ANSWER_SECONDS).close()
        except HTTPError as refusal:  # the site is up, even if it refuses this request
            refusal.close()
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if not isinstance(cause, ssl.SSLCertVerificationError):  # a client may bring certificates of its own
                return f"No answer from {self.address} ({cause}). Check the network, or pass --data-dir."
        return None


def _uci(table_id: str, options: FileOptions) -> pd.DataFrame:
    from ucimlrepo import fetch_ucirepo

    return fetch_ucirepo(id=int(table_id)).data.original


def _uci_zip(table_id: str, options: FileOptions) -> pd.DataFrame:
    """For a table that UCI does not offer to its client: the zip on its page, which must hold one CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"{table_id.partition('/')[0]}.zip"
        file.write_bytes(_get(f"{SITES['uci-zip'].address}{table_id}.zip"))
        return load_table(file, options)[0]


def _pmlb(table_id: str, options: FileOptions) -> pd.DataFrame:
    from pmlb import fetch_data

    return fetch_data(table_id, dropna=False)


def _openml(table_id: str, options: FileOptions) -> pd.DataFrame:
    from sklearn.datasets import fetch_openml

    with tempfile.TemporaryDirectory() as folder:  # without a cache, it downloads the file twice
        return fetch_openml(data_id=int(table_id), target_column=None, as_frame=True, data_home=folder).frame


def _kaggle(table_id: str, options: FileOptions) -> pd.DataFrame:
    from kagglehub import dataset_download

    owner, dataset, *wanted = table_id.split("/", 2)
    logging.getLogger("kagglehub").setLevel(logging.ERROR)  # it logs to standard output
    with tempfile.TemporaryDirectory() as scratch:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # and draws a bar
            folder = Path(dataset_download(f"{owner}/{dataset}", output_dir=scratch))
        files = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if is_table_file(path)]
        chosen = [file for file in files if not wanted or file in wanted]
        if len(chosen) != 1:
            raise LprmError(
                f"The tables of {owner}/{dataset} are {listing(files) or 'none'}. "
                f"Name one, as in fetch: kaggle/{owner}/{dataset}/FILE."
            )
        return load_table(folder / chosen[0], options)[0]


def _keel(table_id: str, options: FileOptions) -> pd.DataFrame:
    return keel_table(_get(f"{SITES['keel'].address}{table_id}.zip"))


def _dcc(table_id: str, options: FileOptions) -> pd.DataFrame:
    return dcc_table(_get(SITES["dcc"].address + table_id))


def _get(url: str) -> bytes:
    with urlopen(url, timeout=STALL_SECONDS) as response:
        return response.read()


_NUMBER, _WORD = r"[1-9][0-9]*", r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
SITES = {
    "uci": Site("https://archive.ics.uci.edu/", _NUMBER, "1", _uci, "ucimlrepo"),
    "uci-zip": Site("https://archive.ics.uci.edu/static/public/", rf"{_NUMBER}/[a-z0-9+]+", "53/iris", _uci_zip),
    "pmlb": Site("https://github.com/", _WORD, "529_pollen", _pmlb, "pmlb"),
    "openml": Site("https://www.openml.org/", _NUMBER, "507", _openml),
    "kaggle": Site("https://api.kaggle.com/", rf"{_WORD}/{_WORD}(/.+)?", "OWNER/DATASET", _kaggle, "kagglehub"),
    "keel": Site("https://sci2s.ugr.es/keel/dataset/data/regression/", _WORD, "laser", _keel),
    "dcc": Site("https://www.dcc.fc.up.pt/~ltorgo/Regression/", _WORD, "ailerons.tgz", _dcc),
}
