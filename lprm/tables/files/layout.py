"""Finding the table among the rows of a CSV file or a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from lprm.errors import LprmError, warn
from lprm.tables.files.footer import without_footer
from lprm.tables.files.header import find_header
from lprm.tables.files.merges import Merge, spread
from lprm.tables.files.rows import Numbered, Row, is_empty, n_filled
from lprm.tables.frames import FILE_ROW, check_unique
from lprm.tables.schema import check_width

CHUNK_CELLS = 500_000
HEAD_ROWS = 200  # the header is looked for among these


def chunk_rows(n_columns: int) -> int:
    return max(1, CHUNK_CELLS // max(1, n_columns))


def frames_of(
    rows: Iterator[Row],
    path: Path,
    header: bool | None,
    n_dropped: int | None,
    first_number: int = 1,
    merges: Sequence[Merge] = (),
) -> Iterator[pd.DataFrame]:
    """Frames of text. Titles above the table, units under its header and totals and notes below it are left out.

    The index holds each row's number in the file. `first_number` is that of the first of `rows`.
    """
    head = list(islice(rows, HEAD_ROWS))
    if all(map(is_empty, head)):
        return
    if n_dropped is not None:
        check_width(max(map(n_filled, head[:10])), n_dropped + 3)  # the target, a split and a group are no features
    merged = {merge.rows.start for merge in merges if len(merge.columns) > 1}
    names, start = find_header(head, path, header, first_number, merged)
    check_unique([name for name in names if name], path)
    # An unnamed column counts only if it holds something.
    kept = [i for i, name in enumerate(names) if name or any(i < len(row) and row[i].strip() for row in head[start:])]
    columns = [names[i] or f"Unnamed: {i}" for i in kept]
    numbered: Iterator[Numbered] = enumerate(chain(head[start:], rows), first_number + start)
    if merges:  # only now: spread earlier, a merged title would pass for a header
        numbered = spread(numbered, merges, first_number + start)
    numbered = (each for each in numbered if not (len(each[1]) == 1 < len(names) and each[1][0].startswith("```")))
    body = _body(without_footer(numbered, len(names), merged, path), len(names), kept[-1] + 1, path)
    while chunk := list(islice(body, chunk_rows(len(names)))):
        index = pd.Index([number for number, _ in chunk], name=FILE_ROW)
        frame = pd.DataFrame([row for _, row in chunk], index, dtype=object)
        yield frame.iloc[:, kept].set_axis(columns, axis=1).astype("string")


def _body(rows: Iterable[Numbered], width: int, needed: int, path: Path) -> Iterator[Numbered]:
    """Rows of one width. A blank line is no row. A row of empty cells is one, unless only such rows follow."""
    empty, gap, has_gaps = [""] * width, list[int](), False
    for number, row in rows:
        if is_empty(row):
            if len(row) > 1 or width == 1:
                gap.append(number)
            continue
        if len(row) != width:
            if not is_empty(row[width:]) or len(row) < needed:
                cause = "A cell with the separator in it needs quotes." if len(row) > width else "Is it cut short?"
                raise LprmError(f"Row {number} of {path} has {len(row)} cells, and the header has {width}. {cause}")
            row = (row + empty)[:width]
        if gap:
            yield from ((each, empty) for each in gap)
            gap, has_gaps = [], True
        yield number, row
    if has_gaps and width > 1:
        warn(f"{path} has empty rows inside its table. They are kept, so that each answer stays beside its row.")
