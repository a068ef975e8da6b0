"""The benchmark's metrics, as sums over rows, so that chunks, tables and ranks add up."""

from dataclasses import dataclass, field

import numpy as np

from lprm.distributions.distribution import Distribution
from lprm.distributions.pinball import pinball

CRPS_LEVELS = (np.arange(200) + 0.5) / 200
N_BINS = 20  # of the histogram of cdf(target), which gives the calibration plot
_MEANS = ("crps", "aad", "rmse", "bias", "smape", "coverage95", "nll")
LEVELS = np.concatenate([[0.025, 0.5, 0.975], CRPS_LEVELS])


@dataclass
class Scores:
    """The sum over rows of each metric, followed by the counts of the histogram of cdf(target)."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros(len(_MEANS) + N_BINS))

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(self.sums + other.sums)

    @property
    def rows(self) -> int:
        return round(self.sums[-N_BINS:].sum())

    def means(self) -> dict[str, float]:
        means = dict(zip(_MEANS, (self.sums[: len(_MEANS)] / self.rows).tolist(), strict=True))
        return means | {"rmse": means["rmse"] ** 0.5, "rows": self.rows}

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


def score(distribution: Distribution, targets: np.ndarray, target_range: tuple[float, float] | None = None) -> Scores:
    """Score in the target's units or, given `target_range`, with that range mapped to [0, 10]."""
    low, unit = (target_range[0], unit_of(target_range)) if target_range else (0.0, 1.0)
    per_row = quantile_errors((distribution.quantiles(LEVELS) - low) / unit, (targets - low) / unit)
    per_row["nll"] = -distribution.log_prob(targets) - np.log(unit)
    bins = np.minimum((np.nan_to_num(distribution.cdf(targets)) * N_BINS).astype(int), N_BINS - 1)
    return Scores(np.concatenate([[per_row[key].sum() for key in _MEANS], np.bincount(bins, minlength=N_BINS)]))


def pooled(by_table: dict[str, Scores]) -> Scores:
    return sum(by_table.values(), Scores())
