"""Finding the quantile function of a distribution whose cdf is known."""

from collections.abc import Callable

import torch

from lprm.distributions.grid import interpolate
from lprm.distributions.quantile_function import QuantileFunction

N_KNOTS = (64, 128)  # in each round
REACH, BULK = 6.0, 2.5  # in z: how far the knots go, and where most of the probability ends
STRICT = 1e-8  # the least rise of z from knot to knot, so that it rises even where there is no probability


def trace(to_normal: Callable[[torch.Tensor], torch.Tensor], landmarks: torch.Tensor) -> QuantileFunction:
    """`to_normal(y)` is probit(cdf(y)).

    `landmarks` (rows, any) are values of y that enclose nearly all the probability. The knots lie on the true curve.
    Each round spaces them evenly along the last round's curve, by a length that counts the change of both z and y.
    So a narrow peak and the empty gap beside it both get knots.
    """
    y = landmarks.sort(dim=1).values
    for n_knots in N_KNOTS:
        z = _rising(to_normal(y))
        low, high = interpolate(y.new_tensor([[-BULK, BULK]]), z, y).split(1, dim=1)
        length = (z.clamp(-REACH, REACH) / BULK).asinh() + 1.5 * (y.clamp(low, high) - low) / (high - low)
        shares = torch.linspace(1e-6, 1 - 1e-6, n_knots, dtype=y.dtype, device=y.device)
        y = interpolate(length[:, :1] + shares * (length[:, -1:] - length[:, :1]), length, y)
    return QuantileFunction.of_tensors(y, _rising(to_normal(y)))


def _rising(z: torch.Tensor) -> torch.Tensor:
    return z.cummax(dim=1).values + STRICT * torch.arange(z.shape[1], dtype=z.dtype, device=z.device)
