"""Widening or narrowing a table's distributions until their intervals hold on rows that training did not see.

A calibration is four numbers. The first is a blur, `blur * z` added to each quantile: it gives width to answers that
are nearly a point. The others say at which |z| to read the model for each of the central intervals in `COVERAGES`.
"""

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from lprm.distributions.grid import KNOTS, interpolate, quantiles_at

COVERAGES = np.array([0.5, 0.8, 0.95])
_Z = ndtri((1 + COVERAGES) / 2)
IDENTITY = (0.0, *_Z.tolist())
_BLURS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4)  # in standard deviations of the target
_PRIOR_ROWS = 10  # the uncalibrated model counts as this many rows


def apply(grid: torch.Tensor, calibration: torch.Tensor) -> torch.Tensor:
    """Calibrate `grid` (rows, knots) with `calibration` (rows or 1, 4)."""
    z = grid.new_tensor(KNOTS)
    read = calibration[:, 1:]
    read = torch.cat([torch.zeros_like(read[:, :1]), read, read[:, -1:] * (KNOTS[-1] / _Z[-1])], dim=1)
    moved = z.sign() * interpolate(z.abs(), grid.new_tensor([0.0, *_Z, KNOTS[-1]]), read)
    return quantiles_at(grid + calibration[:, :1] * z, moved)


def fit(grid: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """For each blur, the conformal quantiles of the rows' |z|. Of those calibrations, the one with the least CRPS."""
    n = len(labels)
    z, y = grid.new_tensor(KNOTS), labels.to(grid)[:, None]
    levels = grid.new_tensor(ndtr(KNOTS))
    mass = grid.new_tensor(np.gradient(ndtr(KNOTS)))
    trust = n / (n + _PRIOR_ROWS)
    candidates, scores = [], []
    for blur in _BLURS:
        reached = interpolate(y, grid + blur * z, z).abs().clamp(0.01, 12).flatten().numpy()
        read = _Z * (np.quantile(reached, COVERAGES, method="weibull") / _Z) ** trust
        read = np.maximum.accumulate(read) + 1e-3 * np.arange(len(read))
        candidates.append(grid.new_tensor([blur, *read]))
        error = y - apply(grid, candidates[-1][None])
        scores.append(float((torch.maximum(levels * error, (levels - 1) * error) @ mass).mean()))
    return candidates[int(np.argmin(scores))]
