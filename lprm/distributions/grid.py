"""The fixed levels at which a network is asked for its quantiles.

Every answer is interpolated from this grid, so quantiles never cross, and none depends on the other levels requested.
"""

import numpy as np
import torch

INNER = np.linspace(-3.0, 3.0, 41)  # probit(level)
KNOTS = np.concatenate([[-6.0], INNER, [6.0]])
_TAIL = 5  # a tail continues with the mean slope of this many outermost steps
_MIN_SLOPE = 1e-5  # keeps the quantiles strictly increasing, so that a density exists


def complete(inner: torch.Tensor) -> torch.Tensor:
    """From raw quantiles at `INNER` to increasing ones at `KNOTS`."""
    inner = inner.sort(dim=1).values
    reach = (KNOTS[-1] - INNER[-1]) / (INNER[-1] - INNER[-1 - _TAIL])
    low = inner[:, :1] - reach * (inner[:, _TAIL, None] - inner[:, :1])
    high = inner[:, -1:] + reach * (inner[:, -1:] - inner[:, -1 - _TAIL, None])
    return torch.cat([low, inner, high], dim=1) + _MIN_SLOPE * inner.new_tensor(KNOTS)


def interpolate(x: torch.Tensor, xs: torch.Tensor, ys: torch.Tensor) -> torch.Tensor:
    """Linear interpolation of (xs, ys) at x, row by row. Beyond the ends, the outer segments are extended."""
    [n_rows] = torch.broadcast_shapes(x.shape[:-1], xs.shape[:-1], ys.shape[:-1])
    x, xs, ys = (part.expand(n_rows, -1) for part in (x, xs, ys))  # (rows, queries), and twice (rows, points)
    if x.stride(0) == xs.stride(0) == 0:  # all rows share both, so one search serves them all
        x, xs = x[:1], xs[:1]
    # A point that is asked for starts its segment, so it comes back without any rounding from its neighbours.
    right = torch.searchsorted(xs.contiguous(), x.contiguous(), right=True).clamp(1, xs.shape[1] - 1)
    x0, x1 = (xs.gather(1, side) for side in (right - 1, right))
    y0, y1 = (ys.gather(1, side.expand(len(ys), -1)) for side in (right - 1, right))
    return y0 + (x - x0) / (x1 - x0) * (y1 - y0)
