"""Finding the table among the rows of a CSV file or a spreadsheet."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from lprm.errors import LprmError, warn
from lprm.tables.cells.dates import is_date
from lprm.tables.cells.numbers import is_number
from lprm.tables.cells.text import MISSING, tidy
from lprm.tables.frames import check_unique

Row = list[str]
CHUNK_CELLS = 500_000
HEAD_ROWS = 200  # the header is looked for among these
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.I)


def chunk_rows(n_columns: int) -> int:
    return max(1, CHUNK_CELLS // max(1, n_columns))


def frames_of(rows: Iterator[Row], path: Path, header: bool | None) -> Iterator[pd.DataFrame]:
    """Frames of text. Titles above the table, units under its header and totals below it are left out."""
    head = list(islice(rows, HEAD_ROWS))
    if not any(map(_filled, head)):
        return
    names, start = _header(head, path, header)
    check_unique([name for name in names if name], path)
    # An unnamed column counts only if it holds something.
    kept = [i for i, name in enumerate(names) if name or any(i < len(row) and row[i].strip() for row in head[start:])]
    columns = [names[i] or f"Unnamed: {i}" for i in kept]
    body = _body(chain(head[start:], rows), start + 1, len(names), kept[-1] + 1, path)
    while chunk := list(islice(body, chunk_rows(len(names)))):
        yield pd.DataFrame(chunk, dtype=object).iloc[:, kept].set_axis(columns, axis=1).astype("string")


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    return is_number(tidy(cell)) or is_date(tidy(cell))


def _header(head: list[Row], path: Path, header: bool | None) -> tuple[Row, int]:
    """The column names, and the index of the first row of data."""
    counts = [_filled(row) for row in head]
    lower = sorted(count for count in counts[len(counts) // 2 :] if count) or [max(counts)]
    typical = lower[len(lower) // 2]
    at = next(i for i, count in enumerate(counts) if count >= 0.6 * typical)
    width = max(len(row) for row in head[at:])
    if header is False:
        return [f"column_{i + 1}" for i in range(width)], at

    below = [row for row in head[at + 1 :] if _filled(row)][-30:]
    numeric = [i for i in range(width) if _mostly_values([row[i] for row in below if i < len(row)])]

    def values_in(row: Row) -> int:
        return sum(i < len(row) and _is_value(row[i]) for i in numeric)

    # Above the first row with numbers may stand titles, details of the export, group names, the header and units.
    first = next((i for i in range(at, len(head)) if 2 * values_in(head[i]) > len(numeric) and counts[i] > 0), at)
    later = next((i for i in range(first + 1, min(len(head), at + 12)) if counts[i] > counts[first]), None)
    if (
        numeric
        and first == at
        and later is not None
        and not values_in(head[later])
        and counts[later] >= max(counts[at:])
    ):
        at = later  # the rows above it were details such as "Rows,60"
    elif first > at:
        at = max(range(at, first), key=lambda i: (len({cell for cell in head[i] if cell.strip()}), -i))
    names = [tidy(cell) for cell in head[at]]
    if header is None and numeric and values_in(names) == len(numeric) and not _are_steps([names[i] for i in numeric]):
        raise LprmError(
            f'{path} seems to have no header: its first row holds values such as "{names[numeric[0]]}". Add a row of '
            "column names, or pass --no-header to call them column_1, column_2, ... If they are names, pass --header."
        )
    start = at + 1
    if numeric and start + 1 < len(head) and _is_units(head[start], numeric):
        warn(f"Row {start + 1} of {path} looks like units under the header, so it is left out.")
        start += 1
    return names, start


def _mostly_values(cells: list[str]) -> bool:
    present = [cell for cell in cells if tidy(cell).casefold() not in MISSING]
    return bool(present) and sum(map(_is_value, present)) >= 0.8 * len(present)


def _are_steps(names: list[str]) -> bool:
    """Names such as 0, 1, 2 or 2021, 2022, 2023."""
    numbers = [int(name) for name in names if name.isdecimal()]
    return len(numbers) == len(names) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_units(row: Row, numeric: list[int]) -> bool:
    """No values where numbers belong, a unit in one such place at least, and nothing in the other places."""
    said = {i: text for i, cell in enumerate(row) if (text := tidy(cell)).casefold() not in MISSING}
    dashes = sum(tidy(cell) in ("-", "[-]") for cell in row)
    return bool(said or dashes) and set(said) <= set(numeric) and not any(map(_is_value, said.values()))


def _body(rows: Iterator[Row], first_number: int, width: int, needed: int, path: Path) -> Iterator[Row]:
    """Rows of one width. A blank line is never a row. A row of empty cells is one, unless only such rows follow."""
    empty = [""] * width
    last: Row | None = None
    n_empty, word_was_seen = 0, False  # "Total" further up is a label like any other
    for number, row in enumerate(rows, first_number):
        if not (row and row[0].strip()) and not _filled(row):
            n_empty += len(row) > 1 or width == 1
            continue
        if len(row) != width:
            if len(row) == 1 and row[0].startswith("```"):
                continue
            if _filled(row[width:]) or len(row) < needed:
                cause = "A cell with the separator in it needs quotes." if len(row) > width else "Is it cut short?"
                raise LprmError(f"Row {number} of {path} has {len(row)} cells, and the header has {width}. {cause}")
            row = (row + empty)[:width]
        if last is not None:
            word_was_seen = word_was_seen or bool(_TOTAL.fullmatch(last[0].strip()))
            yield last
        for _ in range(n_empty):
            yield empty
        last, n_empty = row, 0
    if last is None:
        return
    if _TOTAL.fullmatch(word := next(cell.strip() for cell in last if cell.strip())) and not word_was_seen:
        warn(f'The last row of {path} starts with "{word}", so it is taken for a totals row and left out.')
    else:
        yield last
