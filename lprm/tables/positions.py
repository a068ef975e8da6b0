"""Columns without names of their own, which are matched by position."""

import re
from collections.abc import Sequence

from lprm.tables.cells.text import match_names

_IN_FILE = re.compile(r"column_(\d+)")


def positional_names(n_columns: int) -> list[str]:
    """For an array."""
    return [f"x{index}" for index in range(n_columns)]


def file_names(n_columns: int) -> list[str]:
    """For a file without a header."""
    return [f"column_{index + 1}" for index in range(n_columns)]


def are_made_up(names: Sequence[str]) -> bool:
    """Whether these are the names of an array, or those of a file without a header, perhaps less its target."""
    numbers = [int(match[1]) for name in names if (match := _IN_FILE.fullmatch(name))]
    return list(names) == positional_names(len(names)) or (len(numbers) == len(names) and numbers == sorted(numbers))


def go_by_position(columns: Sequence[str], inputs: Sequence[str]) -> bool:
    """Whether columns that have names are still matched by position, because training's `inputs` had none."""
    if not are_made_up(inputs) or len(match_names(inputs, columns)) == len(inputs):
        return False
    # Without its target, a file numbers the later columns differently from the file that the model was fitted on.
    is_renumbered = list(columns) == file_names(len(inputs))
    return is_renumbered or not set(columns) & set(inputs)
