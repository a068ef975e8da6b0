"""From the rows' distributions to those of their totals, by simulation.

Within a total, a row's normal score is `sqrt(rho) * a common draw + sqrt(1 - rho) * its own`, and rho is chosen to give
the total the variance that the shared errors imply. Each row keeps its own distribution, so a total of counts is a
count, and one of rare claims can be 0.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from lprm.answers.predictor import Predictor
from lprm.answers.totals.step import SharedErrors
from lprm.distributions.distribution import Distribution
from lprm.distributions.label_map import MASS_REACH, LabelMap
from lprm.distributions.levels import even_levels
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError, warn
from lprm.tables.schema import Target

MOST_ROWS, MOST_TOTALS = 2_000_000, 100_000
N_DRAWS, BLOCK_ROWS, CHUNK_ROWS = 3_000, 128, 4_096
SCORES = np.linspace(-5, 5, 501)  # at which each row's target is tabulated
DRAWS = ndtri(even_levels(N_DRAWS))
KNOTS = np.concatenate([[-6.0], np.linspace(-3.5, 3.5, 141), [6.0]])  # of a total


class Moments(NamedTuple):
    """Each array is (rows,)."""

    means: np.ndarray
    spreads: np.ndarray  # standard deviations
    slopes: np.ndarray  # the covariance of the target with its normal score


def check_size(n_rows: int, n_totals: int = 0) -> None:
    if n_rows > MOST_ROWS or n_totals > MOST_TOTALS:
        raise LprmError(
            f"At most {MOST_ROWS:,} rows can be summed at once, into at most {MOST_TOTALS:,} totals. "
            "Ask for some of the totals at a time."
        )


def sum_rows(predictor: Predictor, cells: np.ndarray, totals: np.ndarray, units: np.ndarray) -> Distribution:
    """`totals` has the code of each row's total, with none skipped, and `units` that of its series or group."""
    if not len(cells):
        raise LprmError("There are no rows to sum.")
    check_size(len(cells), totals.max() + 1)
    if SharedErrors.name not in predictor.table.steps:
        warn("This model has not learned which errors rows share, so its totals are too narrow. Fit it again.")
    chunks = np.array_split(np.arange(len(cells)), -(-len(cells) // CHUNK_ROWS))
    answers = QuantileFunction.concatenate([predictor.answers(cells[chunk]) for chunk in chunks])

    def distribution_of(rows: np.ndarray) -> Distribution:
        return predictor.to_distribution(answers.take(rows), cells[rows])

    moments = Moments(*np.hstack([_moments(distribution_of(chunk)) for chunk in chunks]))
    label_spreads = answers.widths() / 2
    covariance = SharedErrors(predictor.tokenizer).covariance(cells, units, totals, moments.spreads, label_spreads)
    rhos, target = _correlations(moments, totals, covariance), predictor.table.target

    order, knots = np.lexsort((moments.means, totals)), []  # sorted, so that the order of the rows changes nothing
    for rows, rho in zip(np.split(order, np.bincount(totals).cumsum()[:-1]), rhos, strict=True):
        simulation = Simulation(rho)
        for first in range(0, len(rows), BLOCK_ROWS):
            block = rows[first : first + BLOCK_ROWS]
            simulation.add(distribution_of(block).quantiles(ndtr(SCORES)), seed=first)
        knots.append(simulation.knots(target.kind == "count"))
    return _with_means(np.array(knots), np.bincount(totals, moments.means), _label_map(target))


class Simulation:
    """The draws of one total."""

    def __init__(self, rho: float) -> None:
        step = SCORES[1] - SCORES[0]
        self.common = ((np.sqrt(rho) * DRAWS - SCORES[0]) / step + 0.5).astype(np.float32)  # as indices of `SCORES`
        self.own_factor = np.float32(np.sqrt(1 - rho) / step)
        self.sums = np.zeros(N_DRAWS)
        self.ends = np.zeros(2)  # if all rows are at one extreme together
        self.reaches = np.zeros(2)  # how far one row alone can move it, down and up

    def add(self, targets: np.ndarray, seed: int) -> None:
        """Some rows, with their `targets` at `SCORES`."""
        own = _own_draws()[: len(targets)]
        own = own[:, np.random.default_rng(seed).permutation(N_DRAWS)] if seed else own
        indices = (self.common + self.own_factor * own).astype(np.intp).clip(0, len(SCORES) - 1)
        self.sums += np.take_along_axis(targets, indices, axis=1).sum(axis=0)
        self.ends += targets[:, [0, -1]].sum(axis=0)
        self.reaches = np.maximum(
            self.reaches, np.abs(targets[:, [0, -1]].T - targets[:, len(SCORES) // 2]).max(axis=1)
        )

    def knots(self, is_count: bool) -> np.ndarray:
        """The total at `KNOTS`. A count is spread evenly over the numbers that round to it."""
        ranked = np.sort(self.sums)
        if is_count:
            first, end = (np.searchsorted(ranked, ranked, side) for side in ("left", "right"))
            ranked += (np.arange(N_DRAWS) + 0.5 - first) / (end - first) - 0.5
        knots, inner, median = np.interp(KNOTS, DRAWS, ranked), np.interp([-2, 2], DRAWS, ranked), np.median(ranked)
        tails = inner + (ranked[[0, -1]] - inner) * (KNOTS[-1] - 2) / (DRAWS[-1] - 2)
        knots[0] = min(knots[1], max(min(tails[0], median - self.reaches[0]), self.ends[0] - is_count / 2))
        knots[-1] = max(knots[-2], min(max(tails[1], median + self.reaches[1]), self.ends[1] + is_count / 2))
        return knots


@cache
def _own_draws() -> np.ndarray:
    """(BLOCK_ROWS, N_DRAWS). Each row has `DRAWS` in another order."""
    return np.random.default_rng(0).permuted(np.tile(DRAWS.astype(np.float32), (BLOCK_ROWS, 1)), axis=1)


def _moments(distribution: Distribution) -> np.ndarray:
    scores = SCORES[::4]
    weights = np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()
    targets = distribution.quantiles(ndtr(scores))
    deviations = targets - (targets @ weights)[:, None]
    return np.array([distribution.mean(), np.sqrt(deviations**2 @ weights), deviations @ (weights * scores)])


def _correlations(moments: Moments, totals: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Each total's rho. By Mehler's formula, its covariance is about `rho * linear + rho ** 2 * curved`."""
    slopes, spreads = (part / (moments.spreads.max() or 1.0) for part in (moments.slopes, moments.spreads))
    rests, covariance = np.sqrt((spreads**2 - slopes**2).clip(min=0)), covariance / (moments.spreads.max() or 1.0) ** 2
    linear, curved = ((np.bincount(totals, own) ** 2 - np.bincount(totals, own**2)).clip(0) for own in (slopes, rests))
    divisor = linear + np.sqrt(linear**2 + 4 * curved * covariance)
    return np.divide(2 * covariance, divisor, out=np.ones(len(divisor)), where=divisor > 0).clip(0, 1)


def _label_map(target: Target) -> LabelMap:
    """Of any total. Of the rows' bounds and point masses, only 0 holds for any number of rows."""
    (low, high), is_count = target.ends(), target.kind == "count"
    masses = (0.0,) if not is_count and 0 in (low, high, *target.masses) else ()
    low, high = 0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else np.inf
    return LabelMap(0.0, target.scale, low, high, integer=is_count, masses=masses)


def _with_means(knots: np.ndarray, means: np.ndarray, label_map: LabelMap) -> Distribution:
    """The simulation misses each mean by a little. Shifting the normal scores mends that, and keeps the support."""
    labels = label_map.standardise(knots)
    labels += (MASS_REACH / 20 + 1e-13 * np.abs(labels)) * KNOTS  # a quantile function has to rise strictly

    def shifted(shifts: np.ndarray) -> Distribution:
        return Distribution.of_labels(QuantileFunction(labels, KNOTS - shifts[:, None]), label_map)

    shifts, nudge = np.zeros(len(means)), 1e-3
    for _ in range(12):  # of Newton's method
        reached = shifted(shifts).mean()
        slopes = (shifted(shifts + nudge).mean() - reached) / nudge
        steps = np.divide(means - reached, slopes, out=np.zeros(len(means)), where=slopes > 0).clip(-0.25, 0.25)
        shifts += steps
        if np.abs(steps).max() < 1e-7:
            break
    return shifted(shifts)
