"""Which rows each member of an ensemble trains on, and which it is validated on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lprm.tables.dataset import TrainingData

MOST_HELD_OUT = 10_000  # rows of one fold. More would add nothing to stopping or to calibration.
LATEST_SHARE = 0.2  # of the rows, for validation by time


class Fold(NamedTuple):
    train: np.ndarray  # indices of rows
    validation: np.ndarray  # in random order, so that the first few are a fair sample


def distinct_validation_folds(folds: Sequence[Fold]) -> Sequence[Fold]:
    """The first fold alone, if all have the same validation rows, which can then validate the whole ensemble."""
    shared = all(np.array_equal(fold.validation, folds[0].validation) for fold in folds)
    return folds[:1] if shared else folds


def make_folds(data: TrainingData, n_members: int, seed: int) -> list[Fold]:
    """One fold for each member.

    Rows that the user set aside validate every member. Otherwise each member holds out rows of its own, so that every
    row is still trained on by the others.
    """
    random = np.random.default_rng(seed)
    n = len(data.targets)
    if data.is_validation.any():
        held_out = random.permutation(np.flatnonzero(data.is_validation))
        return [Fold(np.flatnonzero(~data.is_validation), held_out)] * n_members
    if data.times is not None:
        # Only the first member is validated. The others stop when it does, and learn from the latest rows too.
        cut = np.sort(data.times)[-min(MOST_HELD_OUT, max(1, round(LATEST_SHARE * n)))]
        late = data.times >= cut if cut > data.times.min() else data.times > cut
        first = Fold(np.flatnonzero(~late), random.permutation(np.flatnonzero(late)))
        return [first, *[Fold(np.arange(n), np.empty(0, int))] * (n_members - 1)]

    n_parts = max(n_members if n_members > 2 else 5, -(-n // MOST_HELD_OUT))
    if data.groups is None:
        parts = random.permutation(n) % min(n_parts, n)
    else:
        parts = _deal_groups(data.groups, n_parts, random)
    held_out_masks = [parts == member % (parts.max() + 1) for member in range(n_members)]
    return [Fold(np.flatnonzero(~rows), random.permutation(np.flatnonzero(rows))) for rows in held_out_masks]


def _deal_groups(groups: np.ndarray, n_parts: int, random: np.random.Generator) -> np.ndarray:
    """Each row's part. Whole groups are dealt, the largest first, each to the part with the fewest rows so far."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    part_of, loads = np.empty(len(sizes), int), np.zeros(min(n_parts, len(sizes)))
    for group in np.argsort(-sizes + random.random(len(sizes))):
        part_of[group] = loads.argmin()
        loads[part_of[group]] += sizes[group]
    return part_of[codes]
