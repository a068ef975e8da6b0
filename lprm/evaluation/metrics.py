"""The benchmark's metrics, as sums over rows, so that chunks, tables and ranks add up."""

from dataclasses import dataclass, field

import numpy as np

from lprm.distributions.distribution import Distribution
from lprm.distributions.levels import even_levels
from lprm.distributions.pinball import pinball
from lprm.distributions.ties import share_below
from lprm.distributions.weights import normalised
from lprm.tables.target_kinds import NEGATIVE_SHARE

CRPS_LEVELS = even_levels(200)
N_BINS = 20  # of the histogram of cdf(target), which gives the calibration plot
_MEANS = ("crps", "aad", "rmse", "bias", "smape", "coverage95", "nll")
BANDS = (50, 80, 95)  # central intervals, in per cent
_BAND_ENDS = [*((100 - band) / 200 for band in BANDS), *((100 + band) / 200 for band in BANDS)]
_TOTALS = ("predicted_total", "actual_total", "negative", "positive", "censored")
_CHECKS = (*_TOTALS, "predicted_zeros", "actual_zeros", *_BAND_ENDS)
_FEWEST_ROWS = 0.01  # a share that comes to fewer rows than this is given as 0
LEVELS = np.concatenate([[0.025, 0.5, 0.975], CRPS_LEVELS])


@dataclass
class Scores:
    """The sum over rows of each metric and each check, followed by the counts of the histogram of cdf(target)."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros(len(_MEANS) + len(_CHECKS) + N_BINS))

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(self.sums + other.sums)

    @property
    def rows(self) -> int:
        return round(self.sums[-N_BINS:].sum())

    def means(self) -> dict[str, float]:
        means = dict(zip(_MEANS, (self.sums[: len(_MEANS)] / self.rows).tolist(), strict=True))
        return means | {"rmse": means["rmse"] ** 0.5, "rows": self.rows}

    def checks(self) -> dict[str, float]:
        """What the metrics can hide: the predicted over the actual total, and then shares of the rows, in per cent."""
        sums = dict(zip(_CHECKS, self.sums[len(_MEANS) : -N_BINS].tolist(), strict=True))
        checks = {"total_ratio": total_ratio(*(sums[key] for key in _TOTALS))}
        checks |= {key: 100 * sums[key] / self.rows for key in ("predicted_zeros", "actual_zeros")}
        for band in BANDS:
            checks[f"below{band}"] = 100 * sums[(100 - band) / 200] / self.rows
            checks[f"above{band}"] = 100 - 100 * sums[(100 + band) / 200] / self.rows
        # A far tail that a bound cuts off, or a rounding error, is no share of the rows.
        least = 100 * _FEWEST_ROWS / self.rows
        return {key: 0.0 if key != "total_ratio" and value < least else value for key, value in checks.items()}

    def calibration_curve(self) -> list[float]:
        """The share of targets below the quantile, at levels 0, 1 / N_BINS, ..., 1."""
        return [0.0, *(np.cumsum(self.sums[-N_BINS:]) / self.rows).tolist()]


def unit_of(target_range: tuple[float, float]) -> float:
    """How many of the target's units make one unit of the benchmark's scale, which maps the range to [0, 10]."""
    return (target_range[1] - target_range[0]) / 10 or 1.0


def quantile_errors(quantiles: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's term in the metrics that need only its quantiles at `LEVELS`. For `rmse` it is the squared error."""
    lower, median, upper = quantiles[:, :3].T
    error, size = median - y, np.abs(y) + np.abs(median)
    return {
        "crps": 2 * pinball(y[:, None] - quantiles[:, 3:], CRPS_LEVELS).mean(axis=1),
        "aad": np.abs(error),
        "rmse": error**2,
        "bias": error,
        "smape": 200 * np.abs(error) / np.where(size > 0, size, 1),
        "coverage95": 100.0 * ((lower <= y) & (y <= upper)),
    }


def score(
    distribution: Distribution,
    targets: np.ndarray,
    target_range: tuple[float, float] | None = None,
    weights: np.ndarray | None = None,
    sides: np.ndarray | None = None,
) -> Scores:
    """Score in the target's units or, given `target_range`, with that range mapped to [0, 10].

    `sides` tells how the targets are censored. See `errors_of` for what that does.
    """
    low, unit = (target_range[0], unit_of(target_range)) if target_range else (0.0, 1.0)
    sides, ends = np.zeros(len(targets)) if sides is None else sides, levels_of(distribution, targets, sides)
    per_row = errors_of((distribution.quantiles(LEVELS) - low) / unit, (targets - low) / unit, sides, ends)
    with np.errstate(divide="ignore"):
        is_mass, log_mass = distribution.probability(targets) > 0, np.log(ends[1] - ends[0])[:, 0]
    per_row["nll"] = -np.where(sides, log_mass, distribution.log_prob(targets) + ~is_mass * np.log(unit))
    totals = [distribution.mean() / unit, targets / unit, targets < 0, (targets > 0), sides != 0]
    zeros = [distribution.probability(0), (targets == 0) & (sides == 0)]
    below = share_below(np.array(_BAND_ENDS), *ends)
    histogram = np.diff(share_below(np.arange(1, N_BINS) / N_BINS, *ends), prepend=0, append=1)
    terms = np.column_stack([*(per_row[key] for key in _MEANS), *totals, *zeros, below, histogram])
    return Scores((normalised(weights, len(targets))[:, None] * terms).sum(axis=0))


def levels_of(distribution: Distribution, targets: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
    """The least and the greatest level that each target may have: (2, rows, 1). Ties and censoring part them."""
    last = np.nan_to_num(distribution.cdf(targets))
    first, sides = last - np.nan_to_num(distribution.probability(targets)), 0 * last if sides is None else sides
    return np.array([np.where(sides < 0, 0, first), np.where(sides > 0, 1, last)])[..., None]


def errors_of(quantiles: np.ndarray, y: np.ndarray, sides: np.ndarray, ends: np.ndarray) -> dict[str, np.ndarray]:
    """`quantile_errors`, for targets that may be censored. `ends` are their `levels_of`.

    An answer is not blamed for lying beyond a censored target, on the side where the truth is. That gives the survival
    CRPS of Avati and others (2019). Such a row is covered by the share of its levels that the interval holds.
    """
    least, most = np.where(sides < 0, y, -np.inf), np.where(sides > 0, y, np.inf)
    errors = quantile_errors(quantiles.clip(least[:, None], most[:, None]), y)
    inside = 100 * np.diff(share_below(np.array([0.025, 0.975]), *ends))[:, 0]
    return errors | {"coverage95": np.where(sides, inside, errors["coverage95"])}


def total_ratio(predicted: float, actual: float, n_negative: float, n_positive: float, n_censored: float) -> float:
    """NaN where it would mislead: if the targets are censored, or so mixed in sign that they may cancel."""
    is_mixed = min(n_negative, n_positive) > max(1, NEGATIVE_SHARE * max(n_negative, n_positive))
    return np.nan if is_mixed or n_censored or not actual else predicted / actual


def concordance(means: np.ndarray, targets: np.ndarray, sides: np.ndarray, weights: np.ndarray) -> float:
    """Of the pairs of rows whose order is known, the share that the means put in that order."""
    agreement = total = 0.0
    for row in np.flatnonzero(sides <= 0):
        is_greater = (targets > targets[row]) | ((targets == targets[row]) & (sides > sides[row]))
        pairs = weights[row] * weights * (is_greater & (sides >= 0))
        agreement, total = agreement + pairs @ np.sign(means - means[row]), total + pairs.sum()
    return float(1 + agreement / total) / 2 if total else np.nan


def pooled(by_table: dict[str, Scores]) -> Scores:
    return sum(by_table.values(), Scores())
