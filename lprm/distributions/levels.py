"""Evenly spaced levels."""

import numpy as np


def even_levels(count: int) -> np.ndarray:
    """The middles of `count` equal parts of (0, 1). A distribution's quantiles at these stand for draws from it."""
    return (np.arange(count) + 0.5) / count
