"""The archive formats of the two sites that have no client."""

import io
import re
import tarfile
import zipfile
from pathlib import PurePosixPath

import pandas as pd

from lprm.errors import LprmError


def keel_table(archive: bytes) -> pd.DataFrame:
    """A zip with one .dat file: an `@attribute NAME TYPE` line for each column, and rows after `@data`."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        text = opened.read(_only(opened.namelist(), ".dat")).decode("latin-1")
    head, rows = re.split(r"(?im)^@data\s*$", text, maxsplit=1)
    frame = pd.read_csv(io.StringIO(rows), header=None, skipinitialspace=True, na_values=["?", "<null>"])
    return frame.set_axis(re.findall(r"(?im)^@attribute\s+([^\s{]+)", head), axis=1)


def dcc_table(archive: bytes) -> pd.DataFrame:
    """A tar with a `NAME: TYPE` line for each column in a .domain file, and rows in .data and perhaps .test."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        texts = {
            member.name: file.read().decode("latin-1")
            for member in opened
            if member.isfile() and (file := opened.extractfile(member))
        }
    stem = _only(list(texts), ".domain").removesuffix(".domain")
    names = [line.partition(":")[0].strip() for line in texts[f"{stem}.domain"].splitlines() if ":" in line]
    rows = "\n".join(texts.get(stem + suffix, "") for suffix in (".data", ".test"))
    # Some tables separate their cells by commas, and others by spaces.
    frame = pd.read_csv(io.StringIO(rows.replace(",", " ")), sep=r"\s+", header=None, na_values=["?"])
    return frame.set_axis(names, axis=1)


def _only(names: list[str], suffix: str) -> str:
    found = [name for name in names if name.endswith(suffix) and not PurePosixPath(name).name.startswith(".")]
    if len(found) != 1:
        raise LprmError(f"The archive should hold one {suffix} file, and holds {len(found)}. Check the id in fetch.")
    return found[0]
