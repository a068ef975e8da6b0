"""A row's quantile function: the target as an increasing, piecewise linear function of a standard normal z."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from lprm.distributions.grid import KNOTS, interpolate

_TRACING_KNOTS = (64, 128)  # in each round
_REACH, _BULK = 6.0, 2.5  # in z: how far the knots go, and where most of the probability ends
_STRICT = 1e-8  # the least rise of z from knot to knot, so that it rises even where there is no probability


class QuantileFunction(NamedTuple):
    """Linear between the knots, and extended linearly beyond them. Both parts rise strictly, and are float64."""

    y: torch.Tensor  # (rows, knots), standardised
    z: torch.Tensor | None = None  # (rows, knots), or None for `grid.KNOTS` in every row

    @classmethod
    def concatenate(cls, parts: Sequence["QuantileFunction"]) -> "QuantileFunction":
        zs = [part.z for part in parts if part.z is not None]
        return cls(torch.cat([part.y for part in parts]), torch.cat(zs) if zs else None)

    def knots(self) -> torch.Tensor:
        return self.y.new_tensor(KNOTS).expand_as(self.y) if self.z is None else self.z

    def at(self, z: torch.Tensor) -> torch.Tensor:
        """The quantiles at the levels Phi(z): (rows or 1, levels) gives (rows, levels)."""
        return interpolate(z, self.knots(), self.y)

    def take(self, rows: np.ndarray) -> "QuantileFunction":
        return QuantileFunction(self.y[rows], None if self.z is None else self.z[rows])

    def cpu(self) -> "QuantileFunction":
        return QuantileFunction(self.y.cpu(), None if self.z is None else self.z.cpu())

    def no_sharper_than(self, scale: torch.Tensor) -> "QuantileFunction":
        """Widen, about the median, whatever is narrower than a normal with this standard deviation: (rows or 1,)."""
        z = self.knots()
        added = (scale[:, None] * z.diff() - self.y.diff()).clamp(min=0).cumsum(dim=1)
        added = torch.nn.functional.pad(added, (1, 0))
        return QuantileFunction(self.y + added - interpolate(z.new_zeros(1, 1), z, added), self.z)


def trace(to_normal: Callable[[torch.Tensor], torch.Tensor], landmarks: torch.Tensor) -> QuantileFunction:
    """The quantile function of a distribution whose cdf is known, as `to_normal(y)` = probit(cdf(y)).

    `landmarks` (rows, any) are values of y that enclose nearly all the probability. The knots lie on the true curve.
    Each round spaces them evenly along the last round's curve, by a length that counts the change of both z and y.
    So a narrow peak and the empty gap beside it both get knots.
    """
    y = landmarks.sort(dim=1).values
    for n_knots in _TRACING_KNOTS:
        z = _rising(to_normal(y))
        low, high = interpolate(y.new_tensor([[-_BULK, _BULK]]), z, y).split(1, dim=1)
        length = (z.clamp(-_REACH, _REACH) / _BULK).asinh() + 1.5 * (y.clamp(low, high) - low) / (high - low)
        shares = torch.linspace(1e-6, 1 - 1e-6, n_knots, dtype=y.dtype, device=y.device)
        y = interpolate(length[:, :1] + shares * (length[:, -1:] - length[:, :1]), length, y)
    return QuantileFunction(y, _rising(to_normal(y)))


def _rising(z: torch.Tensor) -> torch.Tensor:
    return z.cummax(dim=1).values + _STRICT * torch.arange(z.shape[1], dtype=z.dtype, device=z.device)
