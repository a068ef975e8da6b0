"""A row's quantile function: its label as an increasing, piecewise linear function of a standard normal z."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from lprm.distributions.arrays import Array, interpolate, is_traced, may_hold, running_sum
from lprm.distributions.grid import KNOTS


class QuantileFunction(NamedTuple):
    """Linear between the knots, and extended linearly beyond them. Both parts rise strictly, and are float64.

    Wherever a method takes something for each row, that is (rows, 1), or one number for all.
    """

    y: Array  # (rows, knots), in labels
    z: Array = None  # (rows or 1, knots), or None for `grid.KNOTS`

    @classmethod
    def of_tensors(cls, y: torch.Tensor, z: torch.Tensor | None = None) -> "QuantileFunction":
        return cls(*(None if part is None else part.detach().cpu().numpy() for part in (y, z)))

    @classmethod
    def concatenate(cls, parts: Sequence["QuantileFunction"]) -> "QuantileFunction":
        zs = [np.broadcast_to(part.z, part.y.shape) for part in parts if part.z is not None]
        return cls(np.concatenate([part.y for part in parts]), np.concatenate(zs) if zs else None)

    def take(self, rows: np.ndarray) -> "QuantileFunction":
        return QuantileFunction(self.y[rows], None if self.z is None else np.broadcast_to(self.z, self.y.shape)[rows])

    def knots(self) -> Array:
        return KNOTS[None] if self.z is None else self.z

    def at(self, z: ArrayLike | Array) -> Array:
        """The quantiles at the levels Phi(z), as (rows, levels). `z` is a number, (levels,) or (rows, levels)."""
        return interpolate(z if is_traced(z) else np.atleast_2d(z), self.knots(), self.y)

    def z_of(self, labels: Array) -> Array:
        """The inverse of `at`, for labels (rows or 1, any)."""
        return interpolate(labels, self.y, self.knots())

    def widths(self) -> Array:
        """Of each row's central 68% interval, which for a normal is two standard deviations: (rows,)."""
        return np.diff(self.at([-1.0, 1.0]))[:, 0]

    def on_grid(self) -> "QuantileFunction":
        return self if self.z is None else QuantileFunction(self.at(KNOTS))

    def with_y(self, y: Array) -> "QuantileFunction":
        return QuantileFunction(y, self.z)

    def stretched(self, lower: Array, upper: Array) -> "QuantileFunction":
        """With each side's distance from the median multiplied by its factor."""
        factors: Array = lower if lower is upper else np.where(self.knots() < 0, lower, upper)
        return self.with_y(self.y + (factors - 1) * (self.y - self.at(0.0)))

    def with_noise(self, spread: Array) -> "QuantileFunction":
        """With normal noise of this standard deviation added. That is exact if the answers are normal."""
        if not may_hold(spread > 0):
            return self
        median = self.at(0.0)
        wider = median + np.sign(self.y - median) * np.hypot(self.y - median, spread * self.knots())
        return self.with_y(np.where(spread > 0, wider, self.y))

    def no_sharper_than(self, scale: Array) -> "QuantileFunction":
        """Widen, about the median, whatever is narrower than a normal with this standard deviation."""
        added = running_sum((scale * np.diff(self.knots()) - np.diff(self.y)).clip(min=0))
        return self.with_y(self.y + added - self.with_y(added).at(0.0))
