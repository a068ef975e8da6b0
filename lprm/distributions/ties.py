"""Where a target stands in its distribution, if it lies on a point mass."""

import numpy as np


def share_below(levels: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """How much of a target lies below each level, if its point mass covers the levels from `first` to `last`.

    It is spread evenly over them, which is what breaking ties at random does on average. Without a mass, it is 0 or 1.
    """
    return np.where(levels >= last, 1.0, (levels - first).clip(0) / (last - first).clip(1e-300)).clip(max=1)
