"""The regional conventions that a file's cells are written in."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal[".", ","]


@dataclass(frozen=True)
class Locale:
    """The decimal mark and the order of day and month. None means that it is not known."""

    decimal: Mark | None = None
    day_first: bool | None = None


NO_LOCALE = Locale()  # of a frame that comes from no file
