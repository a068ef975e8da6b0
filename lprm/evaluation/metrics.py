"""The benchmark's metrics, as sums over rows, so that chunks, tables and ranks add up."""

from dataclasses import dataclass, field

import numpy as np

from lprm.distributions.distribution import Distribution

CRPS_LEVELS = (np.arange(200) + 0.5) / 200
N_BINS = 20  # of the targets' own levels, for the calibration plot
_MEANS = ("crps", "aad", "rmse", "bias", "smape", "coverage95", "nll")
_LEVELS = np.concatenate([[0.025, 0.5, 0.975], CRPS_LEVELS])


@dataclass
class Scores:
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


def score(distribution: Distribution, targets: np.ndarray, target_range: tuple[float, float] | None = None) -> Scores:
    """With `target_range`, on the scale that puts its ends at 0 and 10."""
    low, high = target_range or (0.0, 10.0)
    unit = (high - low) / 10 or 1.0
    y = (targets - low) / unit
    quantiles = (distribution.quantiles(_LEVELS) - low) / unit
    lower, median, upper = quantiles[:, :3].T
    misses = y[:, None] - quantiles[:, 3:]
    error, size = median - y, np.abs(y) + np.abs(median)
    per_row = (
        2 * np.maximum(CRPS_LEVELS * misses, (CRPS_LEVELS - 1) * misses).mean(axis=1),
        np.abs(error),
        error**2,
        error,
        200 * np.abs(error) / np.where(size > 0, size, 1),
        100.0 * ((lower <= y) & (y <= upper)),
        -distribution.log_prob(targets) - np.log(unit),
    )
    bins = np.minimum((np.nan_to_num(distribution.cdf(targets)) * N_BINS).astype(int), N_BINS - 1)
    return Scores(np.concatenate([[values.sum() for values in per_row], np.bincount(bins, minlength=N_BINS)]))


def pooled(by_table: dict[str, Scores]) -> Scores:
    return sum(by_table.values(), Scores())
