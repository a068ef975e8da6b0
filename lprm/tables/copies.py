"""Finding rows that give each other's target away: a row saved twice, a bootstrap sample, or the lines of a join.

Copies have the same target and agree on a *key*: all columns, or after a join those that came with the target. Honest
repeats do that too, so chance has to be ruled out. A target without noise repeats whenever its inputs do, so copies
must be far more common than independent columns would make them. And a rounded target ties by chance, but then rows
with the same key often have different targets as well.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

FEWEST_COPIES, LEAST_SHARE = 3, 0.01  # of the rows. Fewer move no interval.
LEAST_JOINED_SHARE = 0.08  # of copies that differ in some column. A few such rows are mostly alike by chance.
LEAST_PURITY = 0.7  # Cohen's kappa, of how often rows with the same key have the same target
LEAST_EVIDENCE = 10.0  # in nats, against all those targets being equal by chance
BEYOND_CHANCE = 2.0  # copies are this many times as common as repeats by chance
BEYOND_ROUNDING = 8.0  # or, where the key leaves the target open, as targets that differ by one step of rounding
PRECISE = 0.1  # in a precise column, fewer other rows than this share a row's value by chance
FEW_VALUES = 20  # a column with no more is taken as labels
N_PROBES, MOST_COMPARISONS = 100, 100_000_000  # rows that search for a partner, and the cells that they look at in all


class _Column(NamedTuple):
    codes: np.ndarray  # (rows,)
    chances: np.ndarray  # (values,) that an unrelated row has each value
    is_label: bool

    @classmethod
    def of(cls, cells: np.ndarray, is_category: bool) -> "_Column":
        codes, values = pd.factorize(cells, use_na_sentinel=False)
        chances, is_label = np.bincount(codes) / len(codes), is_category or len(values) <= FEW_VALUES
        if not is_label:  # a number that could have had many more values than it shows does not repeat by chance
            gaps = np.diff(np.sort(values[~np.isnan(values)]))
            chances[chances < 1 / FEW_VALUES] *= gaps.min() / np.median(gaps)
        return cls(codes, chances, is_label)


def find_copies(cells: np.ndarray, is_category: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """A code for each row, which copies share. None if the table has none."""
    n_rows, target_codes = len(targets), pd.factorize(targets)[0]
    fewest = max(FEWEST_COPIES, LEAST_SHARE * n_rows)
    if not cells.shape[1] or _repeats(target_codes) < fewest or np.ptp(targets) == 0:
        return None
    columns = [_Column.of(*pair) for pair in zip(cells.T, is_category, strict=True)]

    # The key grows by one column at a time. `partners` is how many rows would share each row's key by chance.
    keys, partners, best, most = np.zeros(n_rows, int), np.full(n_rows, n_rows - 1.0), None, 0.0
    n_copies = 0
    for place, column in enumerate(_likeliest_first(columns, target_codes)):
        finer = pairs_of(keys, column.codes)
        if not column.is_label or finer.max() > keys.max():  # a label that the others imply is no further evidence
            partners = (partners * column.chances[column.codes]).clip(min=1e-9)
        keys, sets, n_before = finer, pairs_of(finer, target_codes), n_copies
        if (n_copies := _repeats(sets)) < fewest:
            return best
        # Rows that are merely alike thin out with each coarse column, and copies do not.
        if n_copies < LEAST_PURITY * n_before and n_rows * column.chances[column.codes].mean() > PRECISE:
            continue
        by_chance = float(np.sum(1 + np.expm1(-partners) / partners))  # the repeats that a Poisson number would give
        excess = n_copies - by_chance - (_repeats(keys) - n_copies)
        is_lookup = (n_rows - n_copies) ** 2 <= 2 * n_rows  # a few large sets, which new rows will belong to as well
        is_better = n_copies > BEYOND_CHANCE * by_chance and excess >= most and not is_lookup
        is_enough = n_copies >= LEAST_JOINED_SHARE * n_rows or place == len(columns) - 1
        if is_better and is_enough and _fixes_target(keys, sets, target_codes):
            best, most = sets, excess
    return _copies_among_repeats(keys, targets, fewest) if best is None else best


def pairs_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code from 0 for each distinct pair of such codes."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0])


def linked(*groupings: np.ndarray) -> np.ndarray:
    """One grouping, which keeps together the rows that any of these does."""
    rows = np.arange(len(groupings[0]))
    leaders = [np.unique(codes, return_index=True, return_inverse=True) for codes in groupings]
    partners = np.concatenate([firsts[places] for _, firsts, places in leaders])
    links = sparse.coo_array((np.ones(len(partners)), (np.tile(rows, len(groupings)), partners)), (len(rows),) * 2)
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def gathered_weights(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight of the rows of each code on one of them, drawn at random, and 0 on the others."""
    order = np.random.default_rng(0).permutation(len(codes))
    _, firsts, places = np.unique(codes[order], return_index=True, return_inverse=True)
    gathered = np.zeros(len(codes))
    gathered[order[firsts]] = np.bincount(places, weights[order])
    return gathered


def _repeats(codes: np.ndarray) -> int:
    return int(len(codes) - codes.max() - 1)


def _fixes_target(keys: np.ndarray, sets: np.ndarray, target_codes: np.ndarray) -> bool:
    """Whether another row with a row's key nearly always has its target too, beyond how often any other row has."""
    with_key, with_both, with_target = (np.bincount(codes)[codes] - 1 for codes in (keys, sets, target_codes))
    paired = with_key > 0
    purity, chance = np.mean(with_both[paired] / with_key[paired]), np.mean(with_target[paired]) / (len(keys) - 1)
    is_clear = -np.log(chance) * _repeats(sets) > LEAST_EVIDENCE
    return bool(is_clear and purity - chance >= LEAST_PURITY * (1 - chance))


def _likeliest_first(columns: list[_Column], target_codes: np.ndarray) -> list[_Column]:
    """The columns, by how often a row agrees on them with the most similar other row of its target."""
    sizes = np.bincount(target_codes)
    tied = np.random.default_rng(0).permutation(np.flatnonzero(sizes[target_codes] > 1))
    n_probes = int(np.clip(MOST_COMPARISONS // (sizes.max() * len(columns)), N_PROBES // 10, N_PROBES))
    codes, votes = np.array([column.codes for column in columns], np.int32).T, np.zeros(len(columns))
    order, starts = np.argsort(target_codes, kind="stable"), sizes.cumsum() - sizes
    for row in tied[:n_probes]:
        others = order[starts[target_codes[row]] :][: sizes[target_codes[row]]]
        agrees = codes[others[others != row]] == codes[row]  # (others, columns)
        surprises = -np.log([column.chances[column.codes[row]] for column in columns])
        nearest = agrees[np.argmax(agrees @ surprises)]
        votes += nearest / (1 + len(codes) * np.exp(-surprises @ nearest))  # a likeness by chance hardly counts
    n_values = np.array([len(column.chances) for column in columns])
    return [columns[place] for place in np.lexsort([-n_values, -votes.round(6)])]


def _copies_among_repeats(keys: np.ndarray, targets: np.ndarray, fewest: float) -> np.ndarray | None:
    """For columns that often repeat honestly: equal rows whose target is too precise to tie, and is theirs alone."""
    values, target_codes = np.unique(targets, return_inverse=True)
    sets = pairs_of(keys, target_codes)
    firsts = np.unique(sets, return_index=True)[1]
    is_own = np.bincount(target_codes[firsts])[target_codes] == 1
    copies = pd.factorize(np.where(is_own, sets, -1 - np.arange(len(sets))))[0]

    firsts = firsts[np.lexsort([targets[firsts], keys[firsts]])]
    same_key = np.diff(keys[firsts]) == 0
    near_ties = np.sum(same_key & (np.diff(targets[firsts]) < 1.5 * np.diff(values).min()))
    is_noisy = same_key.sum() > (1 - LEAST_PURITY) / 2 * _repeats(keys)
    return copies if is_noisy and _repeats(copies) >= max(fewest, BEYOND_ROUNDING * near_ties) else None
