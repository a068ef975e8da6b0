"""The CSV that a command writes, with a line for each row of its input."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from lprm import storage
from lprm.cli import console
from lprm.errors import LprmError, counted

if TYPE_CHECKING:
    from collections.abc import Callable

    import numpy as np
    import pandas as pd

    from lprm.answers.predictor import Predictor
    from lprm.tables.files.matching import MatchedFile

    # From some rows' cells, their kept columns and the number of rows before them, to the columns of their answers.
    Answer = Callable[[np.ndarray, pd.DataFrame, int], dict[str, np.ndarray]]


def check(out: Path, source: Path, overwrite: bool, command: str) -> None:
    """Refuse an output that cannot be written, or should not be."""
    storage.check_file(out, overwrite)
    if out.suffix.lower() in (".xlsx", ".parquet", ".jsonl", ".tsv", ".gz", ".zip"):
        raise LprmError(f"{command} writes plain CSV, so {out} would not be what its name says. End it in .csv.")
    if out.resolve() == source.resolve():
        raise LprmError(f"--out would replace the input, {source}. Choose another name, and copy columns with --keep.")


@contextmanager
def opened(out: Path | None) -> Iterator[TextIO]:
    """A file that appears only when it is whole, or else standard output."""
    if out is None:
        yield sys.stdout
        return
    with storage.new_file(out) as partial, partial.open("w", encoding="utf-8", newline="") as output:
        yield output


def kept_columns(frame: "pd.DataFrame", keep: list[str], source: Path) -> list[object]:
    """The columns to copy, from either `--keep a --keep b` or `--keep a,b`."""
    from lprm.tables.cells.text import find_column

    names = [name for text in keep for name in ([text] if text in list(frame.columns) else text.split(","))]
    return list(dict.fromkeys(find_column(frame, name, source) for name in names))


def write(output: TextIO, kept: "pd.DataFrame", answers: "Mapping[str, np.ndarray]", header: bool) -> None:
    """Add some rows: the cells that are copied from the input, and then the answers."""
    import pandas as pd

    if clash := [name for name in kept if name in answers]:
        raise LprmError(
            f'--keep "{clash[0]}" has the name of a column of the answer. Keep a copy of it that has another name.'
        )
    frame = pd.DataFrame({name: kept[name].map(_inert).to_numpy() for name in kept} | dict(answers))
    frame.rename(columns=_inert).to_csv(output, header=header, index=False, lineterminator="\n")


def _inert(cell: Any) -> str:
    """A cell as text, with a leading quote if a spreadsheet would otherwise run it as a formula."""
    import pandas as pd

    text = "" if pd.isna(cell) is True else str(cell).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = re.match(r"\t|\s*[=+\-@＝＋－＠]", text) and not re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text)
    return f"'{text}" if is_formula else text


def write_answers(
    matched: "MatchedFile", predictor: "Predictor", keep: list[str], out: Path | None, answer: "Answer"
) -> None:
    """Answer a file a chunk at a time, and write each row's answers beside the columns to `keep`."""
    from lprm.answers.predictor import CHUNK_ROWS
    from lprm.tables.cells.report import ParseReport

    report, n_rows = ParseReport(), 0
    with opened(out) as output:
        for frame, locale in matched.chunks:
            kept = frame[kept_columns(frame, keep, matched.path)].astype(object)  # so that integers stay exact
            frame, locale = matched.renamed(frame, locale)
            cells = predictor.parse(frame, report, locale)
            for first in range(0, len(cells), CHUNK_ROWS):
                own, own_kept = cells[first : first + CHUNK_ROWS], kept.iloc[first : first + CHUNK_ROWS]
                write(output, own_kept, answer(own, own_kept, n_rows), header=not n_rows)
                n_rows += len(own)
    report.warn()
    if out is not None:
        console.say(f"Wrote {counted(n_rows, 'row')} to {out}")
