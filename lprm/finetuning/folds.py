"""Which rows each member of an ensemble trains on, and which it is judged on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lprm.tables.dataset import Labelled

MOST_HELD_OUT = 10_000  # rows of one fold. More would add nothing to stopping or to calibration.
LATEST_SHARE = 0.2  # of the rows, for validation by time


class Fold(NamedTuple):
    train: np.ndarray  # indices of rows
    validation: np.ndarray  # in random order, so that the first few are a fair sample


def share_validation(folds: Sequence[Fold]) -> bool:
    """Whether the same rows judge all members, and so can judge them as an ensemble."""
    return all(np.array_equal(fold.validation, folds[0].validation) for fold in folds)


def make_folds(data: Labelled, n_members: int, seed: int) -> list[Fold]:
    """Rows that the user set aside judge every member. Otherwise each member has its own, so that none is lost."""
    random = np.random.default_rng(seed)
    n = len(data.targets)
    if data.is_validation.any():
        held_out = random.permutation(np.flatnonzero(data.is_validation))
        return [Fold(np.flatnonzero(~data.is_validation), held_out)] * n_members
    if data.times is not None:
        # Only the first member is judged. The others stop when it does, and learn from the latest rows too.
        cut = np.sort(data.times)[-min(MOST_HELD_OUT, max(1, round(LATEST_SHARE * n)))]
        late = data.times >= cut if cut > data.times.min() else data.times > cut
        probe = Fold(np.flatnonzero(~late), random.permutation(np.flatnonzero(late)))
        return [probe, *[Fold(np.arange(n), np.empty(0, int))] * (n_members - 1)]

    n_parts = max(n_members if n_members > 2 else 5, -(-n // MOST_HELD_OUT))
    if data.groups is None:
        parts = random.permutation(n) % min(n_parts, n)
    else:
        parts = _deal_groups(data.groups, n_parts, random)
    judged = [parts == member % (parts.max() + 1) for member in range(n_members)]
    return [Fold(np.flatnonzero(~rows), random.permutation(np.flatnonzero(rows))) for rows in judged]


def _deal_groups(groups: np.ndarray, n_parts: int, random: np.random.Generator) -> np.ndarray:
    """Whole groups, the largest first, each to the part that has the fewest rows so far."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    part_of, loads = np.empty(len(sizes), int), np.zeros(min(n_parts, len(sizes)))
    for group in np.argsort(-sizes + random.random(len(sizes))):
        part_of[group] = loads.argmin()
        loads[part_of[group]] += sizes[group]
    return part_of[codes]
