"""Whether coverage, bias or a total is off by more than chance explains.

Chance has three parts: these rows are a sample, neighbouring rows may share their errors, and the model was itself
calibrated on a sample. So a very long file does not fail for a fault too small to matter.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri

from lprm.evaluation.outcomes import BANDS
from lprm.tables.schema import Table

TAIL = 0.005  # the chance of a false alarm on each side of each check. The groups' totals share one such chance.
# No calibration is exact, however many rows it had. An ensemble is also a little better than the members that set it.
TOLERATED_WIDTHS, TOLERATED_Z = (0.95, 1.1), 0.05  # as factors of the right width, and in standard deviations
TOLERATED_TOTAL = 0.05  # as a share of it, but no more than `TOLERATED_Z` for each row
GROUP_TOLERANCE = 3.0  # multiplies that, since a model draws each group toward the others
USUAL_ROWS, MOST_ROWS = 500, 2_000  # that a calibration is credited with: if the model does not say, and at most
N_BLOCKS, BLOCK_ROWS = 10, 4  # the rows are cut into so many blocks, if each then has so many rows


class Check(NamedTuple):
    name: str
    value: float
    low: float  # the range that chance explains
    high: float

    @property
    def passed(self) -> bool:
        return self.low <= self.value <= self.high


def check(outcomes: pd.DataFrame, table: Table, calibration_rows: float | None) -> list[Check]:
    """The coverage of each band in per cent, and the bias in standard deviations of the answers."""
    n, known = len(outcomes), min(calibration_rows or USUAL_ROWS, MOST_ROWS)
    if table.recalibration:
        known = min(known, max(table.recalibration.n_rows, 1.0))
    orders = _orders(outcomes)

    def independent_rows(name: str) -> float:
        return n / max(design_effect(outcomes[name].to_numpy()[order]) for order in orders)

    level_variance = 2 / known  # that of the fit's mean, and that of its calibration
    if table.timeline and table.timeline.trend:  # a straight line's variance at this horizon
        level_variance += 12 * (0.5 + outcomes.horizon.mean()) ** 2 / known
    variance = max(outcomes.z_variance.mean(), outcomes.z.var(ddof=0))
    reach = TOLERATED_Z + ndtri(1 - TAIL) * np.sqrt(variance * (1 / independent_rows("z") + level_variance))

    checks = []
    for band in BANDS:
        name, end = f"coverage{band}", ndtri(0.5 + band / 200)
        # An answer that was widened for its horizon covers more for as long as the level stays where it is.
        least = 2 * ndtr(end * TOLERATED_WIDTHS[0] / np.sqrt(1 + level_variance)) - 1
        most = min(2 * ndtr(end * TOLERATED_WIDTHS[1] * outcomes.widening).mean() - 1, 1 - 1e-9)
        size = max(1, round(min(independent_rows(name), MOST_ROWS * 10)))
        low, high = (_share(level, size, share, known) for level, share in ((TAIL, least), (1 - TAIL, most)))
        checks.append(Check(name, float(outcomes[name].mean()), 100 * low, 100 * high))
    return [*checks, Check("bias_z", float(outcomes.z.mean()), -float(reach), float(reach))]


def check_totals(
    outcomes: pd.DataFrame, table: Table, training_rows: int | None, groups: pd.Categorical | None
) -> list[Check]:
    """The total of the targets, and that of each group. Censored targets have none."""
    if outcomes.censored.any():
        return []
    known = max(table.recalibration.n_rows, 1.0) if table.recalibration else training_rows or USUAL_ROWS
    own_errors = errors = outcomes.target - outcomes["mean"]
    if groups is not None:  # in a file sorted by group, one that is off would pass for errors that neighbours share
        of_group = errors.groupby(groups, observed=True)
        own_errors = ((errors - of_group.transform("mean")) / of_group.transform("std")).fillna(0)
    inflation = max(design_effect(own_errors.to_numpy()[order]) for order in _orders(outcomes))
    trend_variance = 12 * (0.5 + outcomes.horizon.mean()) ** 2 * bool(table.timeline and table.timeline.trend)
    inflation += (1 + trend_variance) * len(outcomes) / known  # the model knows each total only from its own rows

    def checked(name: str, rows: pd.DataFrame, tail: float, tolerance: float) -> Check:
        expected, deviations = float(rows["mean"].sum()), np.sqrt(rows.variance)
        # The rows' own errors count for half, which allows for the skew of a total of few events.
        own = rows.variance.sum()
        variance = inflation * (own + max(own, errors[rows.index].var(ddof=0) * len(rows))) / 2
        shared = deviations @ np.sqrt(1 - rows.widening**-2)  # the doubt about a forecast's level
        tolerated = tolerance * min(TOLERATED_TOTAL * rows["mean"].abs().sum(), TOLERATED_Z * deviations.sum())
        reach = np.hypot(ndtri(1 - tail) * np.sqrt(variance + shared**2), tolerated)
        return Check(name, float(rows.target.sum()), expected - float(reach), expected + float(reach))

    parts = [] if groups is None else list(outcomes.groupby(groups, observed=True))
    by_group = [checked(f"total of {name}", rows, TAIL / len(parts), GROUP_TOLERANCE) for name, rows in parts]
    return [checked("total", outcomes, TAIL, 1.0), *by_group]


def _orders(outcomes: pd.DataFrame) -> list[np.ndarray]:
    """Those in which neighbouring rows may share their errors: the file's, and that of time."""
    in_file = np.arange(len(outcomes))
    if outcomes.target.is_monotonic_increasing or outcomes.target.is_monotonic_decreasing:
        in_file = np.random.default_rng(0).permutation(in_file)  # sorting by the target makes neighbours' errors agree
    return [in_file, in_file[outcomes.time.to_numpy()[in_file].argsort(kind="stable")]]


def design_effect(terms: np.ndarray) -> float:
    """How many times the variance of the mean of these terms exceeds that of independent ones, erring upward.

    It is the larger of two estimates: one from neighbouring rows, and one from neighbouring blocks. Neither takes a
    lasting change among the rows for much noise.
    """
    n, variance = len(terms), terms.var()
    if n < 3 or variance < 1e-12:
        return 1.0
    correlation = 1 - np.mean(np.diff(terms) ** 2) / (2 * variance)
    correlation = min(correlation + (1 + 4 * correlation) / n + max(correlation, 0) / np.sqrt(n), 1 - 1 / n)
    effect = max(1.0, (1 + correlation) / (1 - correlation))
    if n >= N_BLOCKS * BLOCK_ROWS:
        means = np.array([block.mean() for block in np.array_split(terms, N_BLOCKS)])
        by_blocks, freedom = np.mean(np.diff(means) ** 2) / 2 * n / N_BLOCKS / variance, 2 * (N_BLOCKS - 1) / 3
        if by_blocks > stats.chi2.ppf(0.95, freedom) / freedom:  # so few blocks call for Student's t
            effect = max(effect, by_blocks * (stats.t.ppf(TAIL, freedom) / ndtri(TAIL)) ** 2)
    return float(effect)


def _share(level: float, size: int, share: float, known: float) -> float:
    """A quantile of the share of hits among `size` rows, if the chance of a hit was measured on `known` rows."""
    masses = stats.betabinom.pmf(np.arange(size + 1), size, share * known, (1 - share) * known)
    return min(int(np.searchsorted(masses.cumsum(), level)) / size, 1.0)
