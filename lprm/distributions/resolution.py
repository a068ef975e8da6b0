"""The resolution at which a target was recorded, which limits how sharp its density may be.

On a target with repeated values, the likelihood grows without end as the density narrows onto them. So no density may
exceed 1 / resolution: the density times the resolution is then at most 1, as a probability must be.
"""

import math

import numpy as np
import torch

LEAST_SCALE = 1e-3  # of a standardised target, whatever its resolution
TIED_SHARE = 0.01  # of all pairs of rows. A target with more tied pairs than this counts as discrete.


def resolution_of(targets: np.ndarray) -> float:
    """A small gap between neighbouring values: 1 for integers, and nearly 0 for a continuous target."""
    gaps = np.diff(np.unique(targets))
    return float(np.quantile(gaps, 0.1, method="lower")) if len(gaps) else 0.0


def is_discrete(targets: np.ndarray) -> bool:
    counts, n = np.unique(targets, return_counts=True)[1], len(targets)
    return bool(counts @ (counts - 1) > max(TIED_SHARE * n * (n - 1), n))


def least_scale(resolution: torch.Tensor) -> torch.Tensor:
    """The standard deviation of a normal whose peak is 1 / resolution."""
    return (resolution / math.sqrt(2 * math.pi)).clamp(min=LEAST_SCALE)
