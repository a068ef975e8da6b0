"""Finding targets that cannot belong with the others, such as a 999999 that stands for "unknown"."""

import numpy as np
import pandas as pd

from lprm.errors import counted, warn
from lprm.tables.frames import place_of
from lprm.tables.masses import FEWEST_ROWS, is_code
from lprm.tables.schema import Table, Target

MOST_SHARE, MOST_VALUES = 0.05, 5  # of the rows, and distinct. More are a part of the data, and no slips.
FEWEST_ORDINARY, TAIL_ROWS = 9, 30  # other rows that are needed to judge by, and how many of them show the tail
LEAST_JUMP, LEAST_JUMP_OF_NINES = 10.0, 4.0  # in distance from the median
SURPRISE = 10.0  # the tail itself makes such a jump with a chance of exp(-SURPRISE)


def find_wild(targets: np.ndarray, bounds: tuple[float | None, float | None] = (None, None)) -> np.ndarray:
    """A mask of the few targets that lie beyond a wide, empty gap.

    The heavier the tail of the other targets, the wider the gap must be, so a real heavy tail stays. Codes made of
    nines need only a small gap. A bound vouches that the targets on its side are real. So does a pile of any other
    value at the very end, which is a cap.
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
        if len(values) <= MOST_VALUES and (surprising or all(map(is_code, values))):
            wild[order[:count]] = True
    for side, bound in zip((-1, 1), bounds, strict=True):
        own = np.flatnonzero(wild & (side * (targets - np.median(targets)) > 0))
        plain = side * targets[own[[not is_code(value) for value in targets[own]]]]
        if bound is not None:
            wild[own] = False
        elif len(plain) and (plain == plain.max()).sum() >= FEWEST_ROWS:
            wild[own] = side * targets[own] > plain.max()
    return wild


def warn_of_wild(target: Target, values: np.ndarray, row_names: pd.Index) -> None:
    """`target` describes the ordinary rows, and the other two the wild ones."""
    warn(
        f'The target "{target.name}" runs from {target.low:.6g} to {target.high:.6g}, but for wild values in '
        f"{counted(len(row_names), 'row')}: {_listed(values)}. They are left out, {place_of(row_names, 20)}. "
        "If they are real, set a bound beyond them (bounds, --lower-bound, --upper-bound)."
    )


class WildRows:
    """Collects the wild targets among new rows of a fitted table, chunk by chunk, so that `warn` names them once.

    The rows are still used, because they may be the first of a real change.
    """

    def __init__(self) -> None:
        self._found: list[pd.Series] = []

    def add(self, table: Table, cells: np.ndarray, targets: np.ndarray, row_names: pd.Index) -> None:
        """A target may be NaN. One within the range of training, or within a bound that the user set, is real."""
        target, known = table.target, ~np.isnan(targets)
        values, (lower, upper) = targets[known], target.bounds
        low, high = target.low if lower is None else lower, target.high if upper is None else upper
        if not (wild := (values < low) | (values > high)).any():
            return
        seen = np.linspace(target.low, target.high, TAIL_ROWS)
        wild &= _wild_beside(values, seen)
        if target.exposure is not None:  # a large exposure explains a large target
            typical = target.labels.typical_exposure if target.labels else 1.0
            wild &= _wild_beside((targets / table.exposure_of(cells))[known], seen / typical)
        if wild.any():
            self._found.append(pd.Series(values[wild], row_names[known][wild], name=target.name))

    def warn(self, effect: str) -> None:
        """`effect` is what they can distort."""
        if self._found:
            found = pd.concat(self._found)
            warn(
                f'The target "{found.name}" has wild values, far beyond training and the other rows, in '
                f"{counted(len(found), 'row')}: {_listed(found.to_numpy())}, {place_of(found.index, 20)}. They are "
                f'used as they are, and can distort {effect}. If they stand for "unknown", empty those cells.'
            )


def _wild_beside(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`find_wild` for new rows. If they are too few to judge by, values from the range of training join them."""
    is_few = np.count_nonzero(values != np.median(values)) < TAIL_ROWS
    wild = find_wild(np.concatenate([values, seen]) if is_few else values)[: len(values)]
    # A code of nines needs no rarity here: it may fill any share of the rows, such as all that are not settled yet.
    middle = np.median(seen)
    far = np.abs(values - middle) > LEAST_JUMP_OF_NINES * np.ptp(seen) / 2
    codes = np.isin(values, [value for value in np.unique(values[far]) if is_code(value)])
    return wild | (
        codes & (np.abs(values - middle) > LEAST_JUMP_OF_NINES * np.abs(values[~codes] - middle).max(initial=0))
    )


def _listed(values: np.ndarray) -> str:
    distinct = np.unique(values)
    return ", ".join(f"{value:.15g}" for value in distinct[:MOST_VALUES]) + ", ..." * (len(distinct) > MOST_VALUES)
