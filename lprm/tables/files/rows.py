"""A row of text cells, before it is known to be a title, a header, data or a footnote."""

from collections.abc import Iterable

from lprm.tables.cells.dates import is_date
from lprm.tables.cells.numbers import is_number
from lprm.tables.cells.text import is_present, tidy

Row = list[str]
Numbered = tuple[int, Row]  # with its number in the file


def n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_empty(row: Row) -> bool:
    return not any(map(str.strip, row))


def first_text(row: Row) -> str:
    return next((cell.strip() for cell in row if cell.strip()), "")


def is_value(cell: str) -> bool:
    """Whether it is a number or a date."""
    return is_number(text := tidy(cell)) or is_date(text)


def value_share(cells: Iterable[str]) -> float:
    """The share of numbers and dates among the cells that are not missing."""
    present = [cell for cell in cells if is_present(cell)]
    return sum(map(is_value, present)) / max(1, len(present))
