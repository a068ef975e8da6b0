"""A column before it is parsed, which remembers the work that has been done on it."""

import copy
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from lprm.tables.cells.text import MISSING, NONE_WORDS, tidy

T = TypeVar("T")


class Parsed(NamedTuple):
    values: np.ndarray  # (rows,) float64, NaN where the cell is missing or did not parse
    failed: np.ndarray  # (rows,) bool: the cell holds something, but not what the column holds


class RawColumn:
    """The cells of a column, as codes into its distinct texts.

    Choosing a column's kind, choosing its format, taking its statistics and encoding it all look at the same cells.
    They share one `RawColumn`, so each distinct text is tidied and parsed once. `take` selects rows, such as the
    training rows, and still shares that work.
    """

    def __init__(self, series: pd.Series) -> None:
        self.name = str(series.name)
        self.series = series  # every row, also after `take`
        self.rows: np.ndarray | slice = slice(None)
        self._results: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.series if isinstance(self.rows, slice) else self.rows)

    def take(self, mask: np.ndarray) -> "RawColumn":
        part = copy.copy(self)
        part.rows = np.arange(len(self.series))[self.rows][mask]
        return part

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, computed on first use. Its result must not depend on the selected rows."""
        key = (function, arguments)
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        return self._results[key]

    @property
    def texts(self) -> list[str]:
        """The distinct tidy texts of all rows. Every spelling of a missing cell is "", but for `NONE_WORDS`."""
        return self.once(_factorize)[1]

    @property
    def codes(self) -> np.ndarray:
        """Each selected row's index into `texts`."""
        return self.once(_factorize)[0][self.rows]

    @property
    def counts(self) -> np.ndarray:
        """How many of the selected rows hold each of `texts`. Missing cells are not counted."""
        return np.bincount(self.codes, minlength=len(self.texts)) * self.is_filled

    @property
    def is_filled(self) -> np.ndarray:
        """Whether each of `texts` is something other than a missing number or date."""
        return self.once(_is_filled)

    def example(self, mask: np.ndarray) -> str:
        """The first of the cells that `mask` marks, cut short for a message."""
        return tidy(self.series.iloc[self.rows].iloc[int(mask.argmax())])[:40]


def _factorize(raw: RawColumn) -> tuple[np.ndarray, list[str]]:
    try:
        codes, distinct = pd.factorize(raw.series)
    except TypeError:  # lists and other unhashable cells count as their text
        codes, distinct = pd.factorize(raw.series.map(str, na_action="ignore"))
    texts = [tidy(cell) for cell in distinct.tolist()]
    blanks = MISSING - NONE_WORDS
    texts = ["" if text.casefold() in blanks else text for text in texts]
    return np.where(codes < 0, len(texts), codes), [*texts, ""]


def _is_filled(raw: RawColumn) -> np.ndarray:
    return np.array([text.casefold() not in MISSING for text in raw.texts])
