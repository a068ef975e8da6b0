"""The generated tables of the docs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from lprm import storage
from tools.results import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"

Rows = Sequence[Sequence[object]]


def with_interval(values: Sequence[float], digits: int) -> str:
    """The mean and, if there are several values, the half-width of its 95% interval by Student's t."""
    spread = f" ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def markdown(header: Sequence[str], rows: Rows, versions: str | Sequence[str], left: int = 1) -> str:
    """A table that states which version of lprm made its figures. The first `left` columns are aligned left.

    `versions` is one version for the whole table, or one for each row, with "" for a row that lprm did not make.
    One version is stated under the table. Several get a column.
    """
    distinct = {versions} if isinstance(versions, str) else set(versions) - {""}
    if len(distinct) > 1:
        header, rows = [*header, "lprm"], [[*row, version] for row, version in zip(rows, versions, strict=True)]
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    table = "".join("| " + " | ".join(map(str, row)) + " |\n" for row in (header, rule, *rows))
    return f"{table}\nMeasured with lprm {distinct.pop()}.\n" if len(distinct) == 1 else table


def write_table(
    page: Path, name: str, header: Sequence[str], rows: Rows, versions: str | Sequence[str], left: int = 1
) -> None:
    """Print a table, and put it between the page's marks `<!-- name -->` and `<!-- end -->`, or else at its end."""
    table = markdown(header, rows, versions, left)
    print(table)
    text = page.read_text("utf-8") if page.exists() else ""
    start, end = f"<!-- {name} -->\n", "<!-- end -->\n"
    before, _, rest = (text if start in text else f"{text}\n{start}{end}").partition(start)
    storage.write_text(page, f"{before}{start}\n{table}\n{end}{rest.partition(end)[2]}")
