"""What is stored about a table: its columns, with the format and the statistics of each."""

from collections import Counter
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from lprm.tables.cells.locale import Mark
from lprm.tables.cells.text import name_key

Kind = Literal["number", "boolean", "date", "category"]

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 50_000  # in one column
N_QUANTILES = 17  # evenly spaced, from the minimum to the maximum


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Column(_Stored):
    name: str
    kind: Kind
    quantiles: dict[str, list[float]] = {}  # for each numeric variable of the column: see `dates.PARTS`
    categories: list[str] = []
    missing: float = 0.0  # the share of the training rows in which the cell was missing
    unit: str = ""
    decimal: Mark = "."
    day_first: bool | None = None


class Target(_Stored):
    name: str
    center: float
    scale: float
    low: float  # the minimum and the maximum of the training rows
    high: float
    bounds: tuple[float | None, float | None] = (None, None)  # set by the user: every prediction stays within them
    unit: str = ""
    decimal: Mark = "."

    def bounded(self, answers: np.ndarray) -> np.ndarray:
        low, high = self.bounds
        return answers.clip(-np.inf if low is None else low, np.inf if high is None else high)


class Table(_Stored):
    name: str
    family: str  # in tables of one family, columns of the same name share their variables
    columns: list[Column]  # sorted by name, so that their order in a file changes nothing
    target: Target
    inputs: list[str]  # every column that training was given, used or not, in its order there

    def column_keys(self) -> list[str]:
        """What identifies each column within the family. Names that only differ in case keep their spelling."""
        keys = [name_key(column.name) for column in self.columns]
        counts = Counter(keys)
        return [key if counts[key] == 1 else column.name for key, column in zip(keys, self.columns, strict=True)]
