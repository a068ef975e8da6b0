"""The option `monotone`: from what the user wrote to a direction for each constrained column of a table."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from lprm.errors import LprmError, suggestion, warn
from lprm.tables.cells.text import match_names
from lprm.tables.schema import Table

DIRECTIONS = {"up": 1, "down": -1, "none": 0, "1": 1, "+1": 1, "-1": -1, "0": 0}


def stated_directions(monotone: Any, inputs: Sequence[str]) -> dict[str, int]:
    """1 or -1 for each constrained column, by its name among the `inputs`. Mistakes are refused."""
    if monotone is None:
        return {}
    if isinstance(monotone, list | tuple | np.ndarray) and len(monotone) == len(inputs):
        monotone = dict(zip(inputs, monotone, strict=True))
    if not isinstance(monotone, Mapping):
        raise LprmError(
            'monotone must give columns a direction, as in {"area": 1, "age": -1}, or be a list with one for each of '
            f"the {len(inputs):,} columns. Got {monotone!r}."
        )
    directions: dict[str, int] = {}
    for key, value in monotone.items():
        name = _input_named(key, inputs)
        direction = DIRECTIONS.get(value.strip().casefold()) if isinstance(value, str) else value
        if not isinstance(direction, Real) or isinstance(direction, bool) or direction not in DIRECTIONS.values():
            raise LprmError(
                f'The direction of "{name}" must be 1 or "up", -1 or "down", or 0 or "none", not {value!r}.'
            )
        if directions.setdefault(name, int(float(direction))) != direction:
            raise LprmError(f'monotone gives "{name}" two directions. Keep one.')
    return {name: direction for name, direction in directions.items() if direction}


def checked_directions(directions: Mapping[str, int], table: Table) -> dict[str, int]:
    """Refuse columns that cannot be constrained. One that the model does not use is constant, and needs nothing."""
    for name in directions:
        if fault := _fault(name, table):
            raise LprmError(f'Column "{name}" cannot be monotone, because {fault}.')
    return {column.name: directions[column.name] for column in table.columns if column.name in directions}


def inherited_directions(directions: Mapping[str, int], table: Table) -> dict[str, int]:
    """The constraints of a pretrained model that suit this table. Each of the others gets a warning."""
    found, kept = match_names(list(directions), table.inputs), {}
    for name, direction in directions.items():
        if fault := _fault(str(found[name]), table) if name in found else "this table has no such column":
            warn(f'The pretrained model\'s constraint on "{name}" is not kept, because {fault}.')
        else:
            kept[str(found[name])] = direction
    return checked_directions(kept, table)


def _input_named(key: object, inputs: Sequence[str]) -> str:
    if found := match_names([str(key)], inputs):
        return str(found[str(key)])
    if isinstance(key, Integral) and 0 <= int(key) < len(inputs):
        return inputs[int(key)]
    raise LprmError(f'monotone names "{key}", and the table has no such column. {suggestion(key, inputs)}')


def _fault(name: str, table: Table) -> str | None:
    if name == table.target.exposure:
        return "it is the exposure, to which the mean is already proportional"
    if any(column.name == name and column.kind in ("category", "text") for column in table.columns):
        return "it is read as labels, which have no order. Give it as numbers"
    return None
