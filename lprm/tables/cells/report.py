"""The warnings about a table's cells."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np

from lprm.errors import counted, listing, warn
from lprm.tables.cells.raw import RawColumn

MANY_ROWS = 10  # a column that is empty in so many rows, and filled in none, is reported as missing


@dataclass
class ParseReport:
    """Collects the problems met in all the chunks of a table, so that `warn` names each one once."""

    warns_of_outside: bool = True  # False for a caller that reports those rows itself
    warns_of_series: bool = True  # of new ones, and of their past rows. False for a caller that takes the rows in.
    _absent: dict[str, str | None] = field(default_factory=dict)  # each with a like name that the frame has
    _filled: set[str] = field(default_factory=set)
    _n_empty: Counter[str] = field(default_factory=Counter)
    _n_failed: Counter[str] = field(default_factory=Counter)
    _outside: Counter[str] = field(default_factory=Counter)
    _n_outside: int = 0
    _explanations: dict[str, str] = field(default_factory=dict)
    _messages: dict[str, str] = field(default_factory=dict)

    def add(self, message: str, topic: str | None = None) -> None:
        """Record a warning. Of those with the same `topic`, only the first is kept."""
        self._messages.setdefault(topic or message, message)

    def add_absent(self, name: str, unknown: Collection[str] = ()) -> None:
        """Record that the frame has no such column. It may be among the frame's `unknown` ones, misspelt."""
        self._absent[name] = next(iter(get_close_matches(name, unknown, 1)), None)

    def add_rows(self, name: str, n_rows: int, any_filled: bool) -> None:
        """Record whether a column holds anything in a chunk."""
        if any_filled:
            self._filled.add(name)
        else:
            self._n_empty[name] += n_rows

    def add_failures(self, name: str, raw: RawColumn, failed: np.ndarray, advice: str = "") -> None:
        """Record the cells that hold something, but did not parse."""
        if failed.any():
            self._n_failed[name] += int(failed.sum())
            self._explanations.setdefault(name, f'such as "{raw.example(failed)}". {advice}'.rstrip())

    def add_outside(self, names: list[str], is_outside: np.ndarray) -> None:
        """Record the cells, (rows, columns), that are outside what training saw."""
        self._outside += Counter(dict(zip(names, is_outside.sum(axis=0).tolist(), strict=True)))
        self._n_outside += int(is_outside.any(axis=1).sum())

    def warn(self) -> None:
        empty = [name for name, n_rows in self._n_empty.items() if n_rows >= MANY_ROWS and name not in self._filled]
        if absent := self._absent | dict.fromkeys(empty):
            hints = (f' Is "{found}" meant to be "{name}"?' for name, found in self._absent.items() if found)
            warn(f"Missing as a whole, so the answers do without: column {listing(absent, 20)}.{next(hints, '')}")
        for name, count in self._n_failed.items():
            warn(
                f'In column "{name}", cells that did not parse (or have another unit) count as missing: {count:,}, '
                + self._explanations[name]
            )
        if self._outside and self.warns_of_outside:
            warn(
                f"Outside what training saw, in {counted(self._n_outside, 'row')}: "
                f"column {listing(name for name, _ in self._outside.most_common())}. Those answers are widened, and "
                "may still be wrong. To find the rows, use outside_training(X), or lprm predict --flag-outside."
            )
        for message in self._messages.values():
            warn(message)
