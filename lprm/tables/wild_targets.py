"""Finding targets that cannot belong with the others, such as a 999999 that stands for "unknown"."""

import re

import numpy as np
import pandas as pd

from lprm.errors import counted, warn
from lprm.tables.frames import place_of
from lprm.tables.schema import Target

MOST_SHARE, MOST_VALUES = 0.05, 5  # of the rows, and distinct. More are a part of the data, and no slips.
FEWEST_ORDINARY, TAIL_ROWS = 9, 30  # other rows that are needed to judge by, and how many of them show the tail
LEAST_JUMP, LEAST_JUMP_OF_NINES = 10.0, 4.0  # in distance from the median
SURPRISE = 10.0  # the tail itself makes such a jump with a chance of exp(-SURPRISE)


def find_wild(targets: np.ndarray, bounds: tuple[float | None, float | None] = (None, None)) -> np.ndarray:
    """A mask of the few targets that lie beyond a wide, empty gap.

    The heavier the tail of the other targets, the wider the gap must be, so a real heavy tail stays. Codes made of
    nines need only a small gap. A bound vouches that the targets on its side are real.
    """
    distances = np.abs(targets - np.median(targets))
    order = np.argsort(-distances)[: np.count_nonzero(distances)]
    logs = np.log(distances[order])
    most = min(max(2, int(MOST_SHARE * len(targets))), len(order) - FEWEST_ORDINARY)
    wild = np.zeros(len(targets), bool)
    gaps = np.flatnonzero(-np.diff(logs[: max(most, 0) + 1]) > np.log(LEAST_JUMP_OF_NINES))
    for count in map(int, gaps + 1):
        values, jump = np.unique(targets[order[:count]]), logs[count - 1] - logs[count]
        tail = logs[count : count + min(TAIL_ROWS, (len(order) - count) // 2) + 1]
        heaviness = np.mean(tail[:-1] - tail[-1])  # Hill's estimate of 1 / the tail's index
        surprising = jump > max(np.log(LEAST_JUMP), SURPRISE * heaviness)
        if len(values) <= MOST_VALUES and (surprising or all(map(_is_nines, values))):
            wild[order[:count]] = True
    return wild & np.where(targets > np.median(targets), bounds[1] is None, bounds[0] is None)


def warn_of_wild(target: Target, values: np.ndarray, row_names: pd.Index) -> None:
    """`target` describes the ordinary rows, and the other two the wild ones."""
    listed = ", ".join(f"{value:.15g}" for value in np.unique(values))
    warn(
        f'The target "{target.name}" runs from {target.low:.6g} to {target.high:.6g}, but for wild values in '
        f"{counted(len(row_names), 'row')}: {listed}. They are left out, {place_of(row_names, 20)}. "
        "If they are real, set a bound beyond them (bounds, --lower-bound, --upper-bound)."
    )


def _is_nines(value: float) -> bool:
    return re.fullmatch(r"-?99+(\.9+)?", f"{value:.15g}") is not None
