"""Finding the table among the rows of a CSV file or a spreadsheet."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

import pandas as pd

from lprm.errors import LprmError, warn
from lprm.tables.cells.dates import is_date
from lprm.tables.cells.numbers import is_number
from lprm.tables.cells.text import is_present, tidy
from lprm.tables.frames import FILE_ROW, check_unique
from lprm.tables.schema import check_width

Row = list[str]
CHUNK_CELLS = 500_000
HEAD_ROWS = 200  # the header is looked for among these
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.I)


def chunk_rows(n_columns: int) -> int:
    return max(1, CHUNK_CELLS // max(1, n_columns))


def frames_of(
    rows: Iterator[Row], path: Path, header: bool | None, n_dropped: int | None, first_number: int = 1
) -> Iterator[pd.DataFrame]:
    """Frames of text. Titles above the table, units under its header and totals below it are left out.

    The index holds each row's number in the file. `first_number` is that of the first of `rows`.
    """
    head = list(islice(rows, HEAD_ROWS))
    if not any(map(_filled, head)):
        return
    if n_dropped is not None:
        check_width(max(map(_filled, head[:10])), n_dropped + 3)  # the target, a split and a group are no features
    names, start = _header(head, path, header, first_number)
    check_unique([name for name in names if name], path)
    # An unnamed column counts only if it holds something.
    kept = [i for i, name in enumerate(names) if name or any(i < len(row) and row[i].strip() for row in head[start:])]
    columns = [names[i] or f"Unnamed: {i}" for i in kept]
    body = _body(chain(head[start:], rows), first_number + start, len(names), kept[-1] + 1, path)
    while chunk := list(islice(body, chunk_rows(len(names)))):
        index = pd.Index([number for number, _ in chunk], name=FILE_ROW)
        frame = pd.DataFrame([row for _, row in chunk], index, dtype=object)
        yield frame.iloc[:, kept].set_axis(columns, axis=1).astype("string")


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header(head: list[Row], path: Path, header: bool | None, first_number: int) -> tuple[Row, int]:
    """The column names, and the index of the first row of data."""
    width = max(map(len, head))
    if header is False:
        return [f"column_{i + 1}" for i in range(width)], 0
    # pandas and R give an index no name, so a row whose only empty cells come first counts as full.
    counts = [len(row) if _filled(row) and all(row[-_filled(row) :]) else _filled(row) for row in head]
    typical = median_high([count for count in counts[len(counts) // 2 :] if count] or [max(counts)])
    at = next(i for i, count in enumerate(counts) if count >= 0.6 * typical)
    below = [row for row in head[at + 1 :] if _filled(row)][-30:]
    numeric = [i for i in range(width) if _value_share(row[i] for row in below if i < len(row)) >= 0.8]

    def value_share(row: Row) -> float:
        return _value_share(row[i] for i in numeric if i < len(row))

    # Above the first row with numbers may stand titles, details of the export, group names, the header and units.
    first = next((i for i in range(at, len(head)) if value_share(head[i]) > 0.5), at)
    later = next((i for i in range(at + 1, min(len(head), at + 12)) if counts[i] > counts[at]), at)
    if header is None and first > at:
        at = max(range(at, first), key=lambda i: (len({cell for cell in head[i] if is_present(cell)}), -i))
    elif header is None and numeric and not value_share(head[later]) and counts[later] == max(counts):
        at = later  # the rows above it were details such as "Rows,60"
    names = [tidy(cell) for cell in head[at]]
    probed = [names[i] for i in numeric if i < len(names)]
    if header is None and _value_share(probed) == 1 and all(probed) and not _are_steps(probed):
        raise LprmError(
            f'{path} seems to have no header: its first row holds values such as "{probed[0]}". Add a row of '
            "column names, or pass --no-header to call them column_1, column_2, ... If they are names, pass --header."
        )
    if numeric and at + 2 < len(head) and _is_units(head[at + 1], numeric):
        warn(f"Row {first_number + at + 1} of {path} looks like units under the header, so it is left out.")
        return names, at + 2
    return names, at + 1


def _value_share(cells: Iterable[str]) -> float:
    """The share of numbers and dates among the cells that are not missing."""
    present = [tidy(cell) for cell in cells if is_present(cell)]
    return sum(is_number(text) or is_date(text) for text in present) / max(1, len(present))


def _are_steps(names: list[str]) -> bool:
    """Names such as 0, 1, 2 or 2021, 2022, 2023."""
    numbers = [int(name) for name in names if name.isdecimal()]
    return len(numbers) == len(names) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_units(row: Row, numeric: list[int]) -> bool:
    """No values where numbers belong, a unit in one such place at least, and nothing in the other places."""
    said = {i for i, cell in enumerate(row) if is_present(cell)}
    dashes = any(tidy(cell) in ("-", "[-]") for cell in row)
    return bool(said or dashes) and said <= set(numeric) and not _value_share(row)


def _body(rows: Iterator[Row], first_number: int, width: int, needed: int, path: Path) -> Iterator[tuple[int, Row]]:
    """Numbered rows of one width. A blank line is no row. A row of empty cells is one, unless only such rows follow."""
    empty, last, has_gaps = [""] * width, Row(), False
    last_number, gap = 0, list[int]()
    word_was_seen = False  # "Total" further up is a label like any other
    for number, row in enumerate(rows, first_number):
        if not (row and row[0].strip()) and not _filled(row):
            if len(row) > 1 or width == 1:
                gap.append(number)
            continue
        if len(row) != width:
            if len(row) == 1 and row[0].startswith("```"):
                continue
            if _filled(row[width:]) or len(row) < needed:
                cause = "A cell with the separator in it needs quotes." if len(row) > width else "Is it cut short?"
                raise LprmError(f"Row {number} of {path} has {len(row)} cells, and the header has {width}. {cause}")
            row = (row + empty)[:width]
        if last:
            word_was_seen = word_was_seen or bool(_TOTAL.fullmatch(last[0].strip()))
            yield last_number, last
        if gap:
            yield from ((each, empty) for each in gap)
            gap, has_gaps = [], True
        last_number, last = number, row
    if has_gaps and width > 1:
        warn(f"{path} has empty rows inside its table. They are kept, so that each answer stays beside its row.")
    if last and _TOTAL.fullmatch(word := next(cell.strip() for cell in last if cell.strip())) and not word_was_seen:
        warn(f'The last row of {path} starts with "{word}", so it is taken for a totals row and left out.')
    elif last:
        yield last_number, last
