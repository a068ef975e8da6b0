"""What rows share by their time, their series or their group: a period's shock, and errors that persist.

The correlation of two rows' errors is a weighted sum of kernels. The weights come from regressing the products of
held-out rows' normal scores on the kernels.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize

from lprm.answers.totals import pairs
from lprm.tables.schema import Table

LIFETIMES = (0.003, 0.02)  # of an error in a single series, in spans of the training rows
N_LAGS = 30  # each row is paired with so many others in each order of the rows
PRIOR_PAIRS = 10.0  # the weight of independence
# A short history seldom holds a slump that hits all series at once, and the future often does. So this share of what
# persists in each series counts as common to them all too. Without it, real panels' totals miss a quarter of the time.
UNSEEN_COMMON_SHARE = 0.35


class Kernel(NamedTuple):
    between: Callable[[np.ndarray, np.ndarray], np.ndarray]  # its values for the pairs of rows with these indices
    summed: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the rows' totals and spreads, as in `pairs`


def kernels_of(table: Table, cells: np.ndarray, units: np.ndarray | None) -> dict[str, Kernel]:
    """`units` has a code for each row's series or group, if the table has either."""
    everyone = np.zeros(len(cells), int)
    if table.panel and units is not None:
        _, periods, horizons = table.places(cells)
        return {
            "period": _same(periods),
            "series in a period": _same(pairs.joined(units, periods)),
            "common walk": _walk(everyone, periods, horizons),
            "series' walk": _walk(units, periods, horizons),
            "common level": _level(everyone, periods, horizons),
            "series' level": _level(units, periods, horizons),
        }
    kernels = {} if units is None else {"group": _same(units)}
    if table.timeline:
        times = times_of(table, cells) / (table.timeline.last - table.timeline.first)
        kernels |= {"period": _same(times)} | {f"fading in {span}": _fading(times / span) for span in LIFETIMES}
    return kernels


def times_of(table: Table, cells: np.ndarray) -> np.ndarray:
    if table.panel:
        return table.places(cells).period
    if table.timeline:
        return np.nan_to_num(cells[:, table.time_index()], nan=table.timeline.last)
    return np.zeros(len(cells))


def fit_weights(table: Table, cells: np.ndarray, units: np.ndarray | None, scores: np.ndarray) -> dict[str, float]:
    """From the normal scores of held-out rows. No weight is negative."""
    if not (kernels := kernels_of(table, cells, units)) or len(scores) < 2:
        return {}
    times, shuffle = times_of(table, cells), np.random.default_rng(0).permutation(len(scores))
    # Few pairs at random would share anything, so rows are paired with their neighbours in time, and in their unit.
    orders = [np.lexsort((shuffle, times)), *([] if units is None else [np.lexsort((shuffle, times, units))])]
    lags = np.unique(np.geomspace(1, len(scores) - 1, N_LAGS).astype(int))
    first, second = np.hstack([(order[:-lag], order[lag:]) for order in orders for lag in lags])
    design = np.column_stack([kernel.between(first, second) for kernel in kernels.values()]).astype(float)
    products = scores[first] * scores[second] / (np.mean(scores**2) or 1.0)
    root = np.linalg.cholesky(design.T @ design + PRIOR_PAIRS * np.eye(len(kernels)))
    weights = dict(zip(kernels, optimize.nnls(root.T, np.linalg.solve(root, design.T @ products))[0], strict=True))
    for part in ("walk", "level") if table.panel else ():
        weights[f"common {part}"] += UNSEEN_COMMON_SHARE * weights[f"series' {part}"]
    return {name: float(weight) for name, weight in weights.items() if weight > 1e-6}


def _same(keys: np.ndarray) -> Kernel:
    return Kernel(lambda i, j: keys[i] == keys[j], lambda totals, spreads: pairs.constant(totals, keys, spreads))


def _fading(times: np.ndarray) -> Kernel:
    return Kernel(
        lambda i, j: np.exp(-np.abs(times[i] - times[j])),
        lambda totals, spreads: pairs.fading(totals, totals, spreads, times),
    )


def _walk(keys: np.ndarray, periods: np.ndarray, horizons: np.ndarray) -> Kernel:
    """Each period since a forecast's origin adds a shock that lasts. Rows to be summed have one origin, or nearly."""
    overlap = partial(_overlap, keys, periods, horizons)
    return Kernel(
        lambda i, j: overlap(i, j) / np.sqrt(horizons[i] * horizons[j]),
        lambda totals, spreads: pairs.walk(totals, keys, spreads / np.sqrt(horizons), horizons),
    )


def _level(keys: np.ndarray, periods: np.ndarray, horizons: np.ndarray) -> Kernel:
    """An error at the origin, which every horizon inherits."""
    return Kernel(lambda i, j: _overlap(keys, periods, horizons, i, j) > 0, _same(keys).summed)


def _overlap(keys: np.ndarray, periods: np.ndarray, horizons: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """How many periods lie between the origin and the row for both rows, if they have the same key."""
    origins = periods - horizons
    return (keys[i] == keys[j]) * (np.minimum(periods[i], periods[j]) - np.maximum(origins[i], origins[j])).clip(min=0)
