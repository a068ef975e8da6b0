"""Sums over the pairs of rows within each total, in about as many operations as there are rows.

Each function takes `totals`, the code of each row's total, and returns for each total the sum of
`values[i] * values[j] * kernel(i, j)` over its ordered pairs of two different rows. The kernel is 0 unless the two rows
also have the same `keys`.
"""

import numpy as np

FORGOTTEN = 50.0  # lifetimes, after which nothing is left of an effect in float64


def joined(*codes: np.ndarray) -> np.ndarray:
    """One code, counted from 0, for each combination of these."""
    result = np.zeros(len(codes[0]), np.int64)
    for own in codes:
        distinct, ranks = np.unique(own, return_inverse=True)
        result = np.unique(result * len(distinct) + ranks, return_inverse=True)[1]
    return result


def constant(totals: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The kernel is 1."""
    sets = joined(totals, keys)
    return np.bincount(totals, values * (np.bincount(sets, values)[sets] - values))


def walk(totals: np.ndarray, keys: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The kernel is the earlier of the two times, as for a random walk that starts at 0."""
    sets = joined(totals, keys)
    order = np.lexsort((times, sets))
    running = values[order].cumsum()
    later = running[np.bincount(sets).cumsum() - 1][sets[order]] - running
    return 2 * np.bincount(totals[order], (values * times)[order] * later)


def fading(totals: np.ndarray, keys: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The kernel is exp(-|the difference of the times|). No value may be negative."""
    sets = joined(totals, keys)
    order = np.lexsort((times, sets))
    gaps = np.where(np.diff(sets[order]), FORGOTTEN, np.diff(times[order]).clip(max=FORGOTTEN))
    clock, values = np.append(0, gaps.cumsum()), values[order]
    with np.errstate(divide="ignore"):
        so_far = np.logaddexp.accumulate(np.log(values) + clock)
    return 2 * np.bincount(totals[order], values * np.exp(np.append(-np.inf, so_far[:-1]) - clock))
