"""A header of two rows: the names of groups of columns, over the names of the columns."""

import re
from collections import Counter

from lprm.tables.cells.text import is_present, tidy
from lprm.tables.files.rows import Row, is_value, value_share

_YEAR = re.compile(r"(19|20)\d\d")


class TwoRows:
    """Two adjacent rows, which may be a header. A group's name stands over its first column, or over all of them."""

    def __init__(self, upper: Row, lower: Row, width: int) -> None:
        self.upper, self.lower = ([*map(tidy, row), *[""] * (width - len(row))] for row in (upper, lower))
        self.groups: Row = []  # for each column
        self.spanned = set[int]()  # the columns in groups of two or more
        for i, (group, name) in enumerate(zip(self.upper, self.lower, strict=True)):
            if i and name and self.lower[i - 1] and self.groups[-1] and group in ("", self.groups[-1]):
                group = self.groups[-1]
                self.spanned |= {i - 1, i}
            self.groups.append(group)

    def names(self) -> Row:
        """Each column's own name. Its group's name stands in for a missing one, and goes before one that repeats."""
        counts = Counter(self.lower)
        return [
            name if name and counts[name] == 1 else f"{group} {name}".strip()
            for group, name in zip(self.groups, self.lower, strict=True)
        ]

    def can_be_header(self) -> bool:
        """Whether a group spans several columns, and each column gets a name of its own."""
        if not self.spanned or not _has_no_values(self.lower) or not _are_distinct(self.names()):
            return False
        # Values in the upper row are details such as "Rows,60", unless they are needed to tell the columns apart.
        return _has_no_values(self.upper) or not _are_distinct(self.lower)

    def names_a_column_of_values(self, numeric: list[int], below: list[Row]) -> bool:
        """Whether the lower row has a name in a spanned column of numbers or dates, where data would have a value."""
        places = [i for i in numeric if i in self.spanned and is_present(self.lower[i])]
        return any(not self._is_like_data(i, below) for i in places)

    def interlock(self, below: list[Row]) -> bool:
        """Whether the lower row is empty under each name that is no group, though the data has no gap there."""
        alone = [i for i, name in enumerate(self.upper) if name and i not in self.spanned]
        has_gap = any(self.lower[i] or value_share([self.upper[i]]) or "" in _column(below, i) for i in alone)
        return bool(alone) and not has_gap and not any(self._is_like_data(i, below) for i in self.spanned)

    def _is_like_data(self, place: int, below: list[Row]) -> bool:
        cell, column = self.lower[place], _column(below, place)
        if _YEAR.fullmatch(cell):  # a row of years goes up from column to column
            years = [name for name in self.lower if _YEAR.fullmatch(name)]
            return len(years) < 2 or years[0] >= years[1] or all(map(_YEAR.fullmatch, filter(is_present, column)))
        return cell in column


def _column(rows: list[Row], place: int) -> Row:
    return [tidy(row[place]) if place < len(row) else "" for row in rows]


def _has_no_values(row: Row) -> bool:
    """Years do not count, since they often name columns."""
    return not any(is_value(cell) and not _YEAR.fullmatch(cell) for cell in row)


def _are_distinct(names: Row) -> bool:
    given = [name for name in names if name]
    return len(set(given)) == len(given)
