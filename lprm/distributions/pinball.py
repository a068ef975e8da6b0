"""The pinball loss, whose mean over evenly spread levels is half the CRPS."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from lprm.distributions.grid import KNOTS


def pinball(residuals: Any, levels: Any) -> Any:
    """The loss of each residual, which is the target minus the quantile at that level. For arrays or tensors."""
    return (levels - 0.5) * residuals + 0.5 * abs(residuals)


def penalised_best(losses: np.ndarray, penalties: np.ndarray) -> int:
    """The index of the least sum of a loss and its penalty, which is a share of the least loss."""
    return int(np.argmin(losses / max(losses.min(), 1e-30) + penalties))


def mean_pinball(quantiles: np.ndarray, observed: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Half the mean CRPS of quantiles at `grid.KNOTS`, (rows, knots), for one observed value in each row."""
    levels = ndtr(KNOTS)
    return float(np.average(pinball(observed[:, None] - quantiles, levels) @ np.gradient(levels), weights=weights))
