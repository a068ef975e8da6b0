"""Finding the column names among the first rows of a CSV file or a sheet."""

from collections.abc import Collection
from pathlib import Path
from statistics import median_high

from lprm.errors import LprmError, warn
from lprm.tables.cells.text import is_present, tidy
from lprm.tables.files.rows import Row, is_empty, n_filled, value_share
from lprm.tables.files.two_rows import TwoRows
from lprm.tables.positions import file_names


def find_header(
    head: list[Row], path: Path, header: bool | None, first_number: int, merged: Collection[int]
) -> tuple[Row, int]:
    """The column names, and the index of the first row of data.

    `first_number` is that of `head[0]` in the file. `merged` has the numbers of the rows with cells merged sideways.
    """
    width = max(map(len, head))
    if header is False:
        return file_names(width), 0
    at, numeric = _likeliest_row(head, header)
    # That row may be either of two header rows. If both are half empty, it is the first row of data.
    for top in (at - 1,) if header else (at, at - 1, at - 2):
        if top < 0 or top + 2 >= len(head) or (top == at - 2 and not _share(head[at], numeric)):
            continue
        rows, below = TwoRows(head[top], head[top + 1], width), [row for row in head[top + 2 :] if not is_empty(row)]
        if not rows.can_be_header():
            continue
        if top != at - 1 and not rows.names_a_column_of_values(numeric, below):
            if not rows.interlock(below):
                continue
            if first_number + top not in merged:
                warn(f"Row {first_number + top + 1} of {path} is read as more column names. If not, pass --header.")
        names, start = _with_index_names(rows, head, top + 2)
        break
    else:
        names, start = [tidy(cell) for cell in head[at]], at + 1
        if header is None:
            _check_are_names([names[i] for i in numeric if i < len(names)], path)
    if numeric and start + 1 < len(head) and _is_units(head[start], numeric):
        warn(f"Row {first_number + start} of {path} looks like units under the header, so it is left out.")
        start += 1
    return names, start


def _likeliest_row(head: list[Row], header: bool | None) -> tuple[int, list[int]]:
    """The index of the row that most resembles a header, and the places of the columns of numbers or dates."""
    # pandas and R give an index no name, so a row whose only empty cells come first counts as full.
    counts = [len(row) if n_filled(row) and all(row[-n_filled(row) :]) else n_filled(row) for row in head]
    typical = median_high([count for count in counts[len(counts) // 2 :] if count] or [max(counts)])
    at = next(i for i, count in enumerate(counts) if count >= 0.6 * typical)
    below = [row for row in head[at + 1 :] if not is_empty(row)]
    # A row of one cell may be a footnote, and a small table has too few rows to outweigh a few of those.
    below = ([row for row in below if n_filled(row) > 1] or below)[-30:]
    width = max(map(len, head))
    numeric = [i for i in range(width) if value_share(row[i] for row in below if i < len(row)) >= 0.8]

    # Above the first row with numbers may stand titles, details of the export, group names, the header and units.
    first = next((i for i in range(at, len(head)) if _share(head[i], numeric) > 0.5), at)
    later = next((i for i in range(at + 1, min(len(head), at + 12)) if counts[i] > counts[at]), at)
    if header is None and first > at:
        candidates = [at, *(i for i in range(at + 1, first) if not _shares_a_label(head[i], head[first:], numeric))]
        at = max(candidates, key=lambda i: (len({cell for cell in head[i] if is_present(cell)}), -i))
    elif header is None and numeric and not _share(head[later], numeric) and counts[later] == max(counts):
        at = later  # the rows above it were details such as "Rows,60"
    return at, numeric


def _share(row: Row, numeric: list[int]) -> float:
    return value_share(row[i] for i in numeric if i < len(row))


def _shares_a_label(row: Row, data: list[Row], numeric: list[int]) -> bool:
    """Whether a row has a label that the data has in the same column. Then it is data, though it has no number."""
    labels = {(i, cell) for i, cell in enumerate(row) if i not in numeric and is_present(cell)}
    return any(labels.intersection(enumerate(other)) and _share(other, numeric) > 0.5 for other in data)


def _with_index_names(rows: TwoRows, head: list[Row], start: int) -> tuple[Row, int]:
    """Under two header rows, pandas writes a third that has only the names of the index, or nothing."""
    names, third = rows.names(), [tidy(cell) for cell in head[start]]
    n_unnamed = next(i for i, name in enumerate(names) if name)
    if n_unnamed and len(third) == len(names) and is_empty(third[n_unnamed:]) and not value_share(third):
        return third[:n_unnamed] + names[n_unnamed:], start + 1
    return names, start


def _check_are_names(cells: Row, path: Path) -> None:
    """`cells` are those of the header that stand over numbers or dates."""
    if value_share(cells) == 1 and all(cells) and not _are_steps(cells):
        raise LprmError(
            f'{path} seems to have no header: its first row holds values such as "{cells[0]}". Add a row of '
            "column names, or pass --no-header to call them column_1, column_2, ... If they are names, pass --header."
        )


def _are_steps(names: list[str]) -> bool:
    """Names such as 0, 1, 2 or 2021, 2022, 2023."""
    numbers = [int(name) for name in names if name.isdecimal()]
    return len(numbers) == len(names) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_units(row: Row, numeric: list[int]) -> bool:
    """No values where numbers belong, a unit in one such place at least, and nothing in the other places."""
    said = {i for i, cell in enumerate(row) if is_present(cell)}
    dashes = any(tidy(cell) in ("-", "[-]") for cell in row)
    return bool(said or dashes) and said <= set(numeric) and not value_share(row)
