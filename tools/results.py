"""What the benchmarks have measured, kept as JSON so that they resume, and the docs' tables that are made from it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from scipy import stats

from lprm import storage

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "tools" / "results"
PAGE = ROOT / "docs" / "benchmarks.md"


class Results:
    """One run's results, by table. Several processes may add to them at once."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / (re.sub(r"[^\w.=]+", "-", name.lower()).strip("-") + ".json")

    def read(self) -> dict[str, dict[str, Any]]:
        return json.loads(self.path.read_bytes()) if self.path.exists() else {}

    def add(self, more: dict[str, dict[str, Any]]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            lines = [f"{json.dumps(key)}: {json.dumps(_rounded(entry))}" for key, entry in (self.read() | more).items()]
            storage.write_text(self.path, "{\n" + ",\n".join(lines) + "\n}\n")


def _rounded(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: float(f"{value:.5g}") if isinstance(value, float) else value for key, value in entry.items()}


def with_interval(values: Sequence[float], digits: int) -> str:
    """The mean and, of several values, the half-width of its 95% interval by Student's t."""
    spread = f" ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in (header, rule, *rows))


def write_table(page: Path, name: str, header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print a table, and put it between the page's marks `<!-- name -->` and `<!-- end -->`, or else at its end."""
    print(table := markdown(header, rows, left))
    text, mark, end = page.read_text("utf-8") if page.exists() else "", f"<!-- {name} -->\n", "<!-- end -->\n"
    before, _, rest = (text if mark in text else f"{text}\n{mark}{end}").partition(mark)
    storage.write_text(page, f"{before}{mark}\n{table}\n{end}{rest.partition(end)[2]}")
