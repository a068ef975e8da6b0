"""The merged cells of a sheet, which stores each value only in the top left cell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lprm.tables.files.rows import Numbered, is_empty, is_value, n_filled


class Merge(NamedTuple):
    rows: range  # by their numbers in the file
    columns: range  # by their places in a row


def spread(rows: Iterable[Numbered], merges: Iterable[Merge], first_number: int) -> Iterator[Numbered]:
    """The rows under the header, which start at `first_number`, with a merged value in each of its cells.

    A text that is merged across an otherwise empty row is a heading or a note, and stays in one cell. If all cells of a
    row are merged downwards, it is one tall row.
    """
    starting = defaultdict[int, list[Merge]](list)
    in_header = 0  # the last row that a merged cell of the header reaches
    for merge in merges:
        starting[merge.rows.start].append(merge)
        if merge.rows.start < first_number:
            in_header = max(in_header, merge.rows[-1])
    active: list[tuple[Merge, str]] = []
    n_above = 0  # the filled cells of the row above
    for number, row in rows:
        if number <= in_header and is_empty(row):
            continue
        active = [(merge, value) for merge, value in active if number in merge.rows]
        is_lower_part = bool(active) and len(row) > 1 and is_empty(row)
        for merge in starting.get(number, ()):
            value = row[merge.columns.start] if merge.columns.start < len(row) else ""
            is_note = len(merge.columns) > 1 and n_filled(row) == 1 and not active and not is_value(value)
            if value.strip() and not is_note:
                active.append((merge, value))
        for merge, value in active:
            for place in range(merge.columns.start, min(merge.columns.stop, len(row))):
                row[place] = row[place] or value
        if not (is_lower_part and n_filled(row) == n_above):
            yield number, row
        n_above = n_filled(row)
