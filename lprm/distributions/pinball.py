"""The pinball loss, whose mean over evenly spread levels is half the CRPS."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from lprm.distributions.grid import KNOTS


def pinball(residuals: Any, levels: Any) -> Any:
    """The loss of each residual, which is the target minus the quantile at that level. For arrays or tensors."""
    return (levels - 0.5) * residuals + 0.5 * abs(residuals)


def mean_pinball(quantiles: np.ndarray, observed: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Half the mean CRPS of quantiles at `grid.KNOTS`, (rows, knots), for one observed value in each row."""
    levels = ndtr(KNOTS)
    return float(np.average(pinball(observed[:, None] - quantiles, levels) @ np.gradient(levels), weights=weights))
