"""Which rows a learner trains on, and which are held out to judge it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lprm.corpus.blocks import Rows
from lprm.tables.training_data import TrainingData

MOST_HELD_OUT = 10_000  # rows of one fold. More would add nothing to stopping or to calibration.
ENOUGH_HELD_OUT = 500  # a lone member, or one of two, holds out this many rows: at least 10%, and at most 20%
ORIGINS = (0.85, 0.7, 0.55)  # of the backtests by time: the share of the rows that each one trains on


class Fold(NamedTuple):
    train: np.ndarray  # indices of rows
    validation: np.ndarray  # in random order, so that the first few are a fair sample
    is_backtest: bool = False  # its member only stops and calibrates the others, and is not kept


class HeldOut(NamedTuple):
    """The rows that every learner answers without having seen them. The stack and the answer steps are fitted there."""

    folds: Sequence[Fold]  # those with rows of their own to validate, cut to these rows
    indices: np.ndarray  # fold after fold
    rows: Rows

    @classmethod
    def of(cls, rows: Rows, folds: Sequence[Fold], most_rows: int) -> "HeldOut":
        """A row without weight is never among them."""
        assert rows.weights is not None
        folds = [fold for fold in distinct_validation_folds(folds) if len(fold.validation)]
        kept = [fold.validation[rows.weights[fold.validation] > 0][: most_rows // len(folds)] for fold in folds]
        folds = [fold._replace(validation=own) for fold, own in zip(folds, kept, strict=True)]
        return cls(folds, np.concatenate(kept), rows.take(np.concatenate(kept)))


def distinct_validation_folds(folds: Sequence[Fold]) -> Sequence[Fold]:
    """The first fold alone, if all have the same validation rows, which can then validate the whole ensemble."""
    shared = all(np.array_equal(fold.validation, folds[0].validation) for fold in folds)
    return folds[:1] if shared else folds


def make_folds(data: TrainingData, n_members: int, seed: int, n_backtests: int) -> list[Fold]:
    """One fold for each member.

    Rows that the user set aside validate every member. Otherwise each member holds out rows of its own, so that every
    row is still trained on by the others. With times, the members train on all rows, and backtests follow their folds.
    """
    random = np.random.default_rng(seed)
    n = len(data.targets)
    if data.is_validation.any():
        held_out = random.permutation(np.flatnonzero(data.is_validation))
        return [Fold(np.flatnonzero(~data.is_validation), held_out)] * n_members
    if data.times is not None:
        whole = Fold(np.arange(n), np.empty(0, int))
        return [*[whole] * n_members, *backtests(data.times, ORIGINS[:n_backtests], random)]

    n_parts = n_members if n_members > 2 else int(np.clip(n // ENOUGH_HELD_OUT, 5, 10))
    n_parts = max(n_parts, -(-n // MOST_HELD_OUT))
    if (units := data.units()) is None:
        parts = random.permutation(n) % min(n_parts, n)
    else:
        parts = _deal_groups(units, n_parts, random)
    held_out_masks = [parts == member % (parts.max() + 1) for member in range(n_members)]
    return [Fold(np.flatnonzero(~rows), random.permutation(np.flatnonzero(rows))) for rows in held_out_masks]


def backtests(times: np.ndarray, shares: Sequence[float], random: np.random.Generator) -> list[Fold]:
    """Rolling origins: each fold trains on the rows before its origin, and is validated on those up to the next."""
    origins = np.unique(np.quantile(times, shares, method="higher").clip(min=times[times > times.min()].min()))
    folds = []
    for origin, end in zip(origins, [*origins[1:], np.inf], strict=True):
        later = random.permutation(np.flatnonzero((times >= origin) & (times < end)))
        folds.append(Fold(np.flatnonzero(times < origin), later[:MOST_HELD_OUT], is_backtest=True))
    return folds


def _deal_groups(groups: np.ndarray, n_parts: int, random: np.random.Generator) -> np.ndarray:
    """Each row's part. Whole groups are dealt, the largest first, each to the part with the fewest rows so far."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    part_of, loads = np.empty(len(sizes), int), np.zeros(min(n_parts, len(sizes)))
    for group in np.argsort(-sizes + random.random(len(sizes))):
        part_of[group] = loads.argmin()
        loads[part_of[group]] += sizes[group]
    return part_of[codes]
