"""The totals and footnotes under a table."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from statistics import median_high

from lprm.errors import counted, warn
from lprm.tables.files.rows import Numbered, Row, first_text, is_empty, is_value, n_filled, value_share

TAIL_ROWS = 50  # the footer is looked for among so many of the last rows that are not empty
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.I)
_NOTE = re.compile(r"[*†‡©]|[(\[]\w[)\]] |((data )?sources?|(foot)?notes?|quellen?|hinweis|n\.?b\.?) ?\d?:", re.I)


def without_footer(rows: Iterable[Numbered], width: int, merged: Collection[int], path: Path) -> Iterator[Numbered]:
    """The rows down to the end of the data. `merged` has the numbers of the rows with cells merged sideways."""
    tail, n_held = deque[Numbered](), 0
    total_is_label = False  # "Total" further up is a label like any other
    for numbered in rows:
        tail.append(numbered)
        n_held += not is_empty(numbered[1])
        while n_held > TAIL_ROWS:
            number, row = tail.popleft()
            if not is_empty(row):
                n_held -= 1
                total_is_label = total_is_label or _starts_with_total(row)
            yield number, row

    last = [(number, row) for number, row in tail if not is_empty(row)]
    if not total_is_label and (at := _totals_start(last, width)) is not None:
        number, row = last[at]
        rest = f", with the {counted(len(last) - at - 1, 'row')} under it" if last[at + 1 :] else ""
        warn(f'Row {number} of {path} starts with "{first_text(row)}", so it is left out as a totals row{rest}.')
    elif (at := _notes_start(last, width, merged)) is not None:
        number, row = last[at]
        warn(f'From row {number} on, {path} has notes such as "{first_text(row)[:40]}". They are left out.')
    else:
        yield from tail
        return
    yield from (each for each in tail if each[0] < number)


def _starts_with_total(row: Row) -> bool:
    return bool(_TOTAL.fullmatch(row[0].strip()))


def _totals_start(last: list[Numbered], width: int) -> int | None:
    """The place of a totals row that only notes and other kinds of totals follow."""
    rows = [row for _, row in last]
    places = [i for i, row in enumerate(rows) if _TOTAL.fullmatch(first_text(row))]
    if not places:
        return None
    # In another column than the first, the word may be the label of a row whose first cells are missing.
    at = next((i for i in places if _starts_with_total(rows[i])), places[-1])
    words = [first_text(rows[i]).casefold() for i in places if i >= at]
    usual = _usual_count(rows[:at], width)
    notes = [row for i, row in enumerate(rows) if i > at and i not in places]
    return at if len(set(words)) == len(words) and all(_may_be_note(row, width, usual) for row in notes) else None


def _notes_start(last: list[Numbered], width: int, merged: Collection[int]) -> int | None:
    """The place of the first footnote. With no totals above, it must show that it is not a row of missing cells."""
    rows = [row for _, row in last]
    start = len(rows)
    while start and _may_be_note(rows[start - 1], width, width) and not value_share(rows[start - 1][1:]):
        start -= 1
    if not start:
        return None
    data, usual = rows[:start], _usual_count(rows[:start], width)
    has_no_gaps = last[start - 1][0] - last[0][0] == start - 1
    for at in range(start, len(rows)):
        number, row = last[at]
        text = first_text(row)
        place = [cell.strip() for cell in row].index(text)
        is_apart = has_no_gaps and usual > 2 and number > last[at - 1][0] + 1
        is_prose = len(text.split()) > 2 and value_share(each[place] for each in data if place < len(each)) == 1
        shows = _NOTE.match(text) or (n_filled(row) == 1 and (number in merged or is_apart or is_prose))
        if shows and not is_value(text) and all(_may_be_note(each, width, usual) for each in rows[at:]):
            return at
    return None


def _usual_count(data: list[Row], width: int) -> int:
    """How many cells a row of data has filled."""
    return median_high([n_filled(row) for row in data] or [width])


def _may_be_note(row: Row, width: int, usual: int) -> bool:
    """One cell, a pair such as "Exported,2024-01-01" under a wide table, or a marked note that its commas cut up."""
    if usual < 2:
        return False
    count = n_filled(row)
    is_cut_up = len(row) != width or (count < usual and not value_share(row))
    return count == 1 or (count == 2 and usual > 4) or (is_cut_up and bool(_NOTE.match(first_text(row))))
