"""`Distribution`: the answer for each row, in the target's own units."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from lprm.distributions.grid import KNOTS, interpolate
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError

_FAR = 40.0  # a z beyond which no probability is left in float64


def check_levels(levels: ArrayLike) -> np.ndarray:
    array = np.asarray(levels, np.float64)
    if (wrong := array[~((array > 0) & (array < 1))]).size:
        raise LprmError(f"A quantile level must lie strictly between 0 and 1, such as 0.05. Got {wrong[0]:g}.")
    return array


class Distribution:
    """The predictive distributions of some rows, one for each, in the target's units.

    `NiaqueRegressor.predict_dist` returns one. The target is a piecewise linear function of a standard normal z, with
    the values `center + scale * grid` at the knots. Beyond the outer knots it is extended linearly.

    Parameters
    ----------
    grid : ndarray of shape (n_rows, 43)
        Standardised quantiles, strictly increasing along each row, at the levels Phi(z) for z = -6, then 41 even steps
        from -3 to 3, then 6.
    center : float, default=0.0
        The target's value where the grid is 0.
    scale : float, default=1.0
        The target's units in one unit of the grid.
    bounds : pair of float or None, default=(None, None)
        The least and the greatest value. Probability that would lie beyond a bound becomes a point mass on it.
    """

    def __init__(
        self,
        grid: np.ndarray,
        center: float = 0.0,
        scale: float = 1.0,
        bounds: tuple[float | None, float | None] = (None, None),
    ) -> None:
        self._grid = np.ascontiguousarray(grid, np.float64)  # (rows, knots), strictly increasing
        self._knots = KNOTS[None]  # (rows or 1, knots), the z of each
        self._center, self._scale = center, scale
        self._low = -np.inf if bounds[0] is None else bounds[0]
        self._high = np.inf if bounds[1] is None else bounds[1]

    @classmethod
    def of(
        cls,
        line: QuantileFunction,
        center: float = 0.0,
        scale: float = 1.0,
        bounds: tuple[float | None, float | None] = (None, None),
    ) -> "Distribution":
        """The distribution of a standardised quantile function. The other parameters are those of the class."""
        distribution = cls(line.y.numpy(), center, scale, bounds)
        if line.z is not None:
            distribution._knots = line.z.numpy()
        return distribution

    def __len__(self) -> int:
        return len(self._grid)

    def __repr__(self) -> str:
        return f"Distribution(rows={len(self)})"

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """One quantile of each row.

        Parameters
        ----------
        q : float or array-like of shape (n_rows,)
            The level, strictly between 0 and 1: one for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
            The least value whose `cdf` reaches the level.
        """
        return self._at(ndtri(self._per_row(check_levels(q)))[:, None])[:, 0]

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        """Several quantiles of every row.

        Parameters
        ----------
        levels : array-like of shape (n_levels,)
            Each strictly between 0 and 1, in any order.

        Returns
        -------
        ndarray of shape (n_rows, n_levels)
            The quantiles, in the order of `levels`.
        """
        return self._at(ndtri(check_levels(levels).reshape(1, -1)))

    def interval(self, coverage: ArrayLike = 0.9) -> np.ndarray:
        """The central interval of each row.

        Parameters
        ----------
        coverage : float or array-like of shape (n_rows,), default=0.9
            The probability inside the interval, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end. A point mass on an end makes the interval cover more.
        """
        inside = self._per_row(coverage)
        if not ((inside > 0) & (inside < 1)).all():
            raise LprmError("An interval's coverage must lie strictly between 0 and 1, such as 0.9.")
        return self._at(ndtri((1 + inside[:, None] * [-1, 1]) / 2))

    def sample(self, n: int = 1, random_state: int | np.random.Generator | None = None) -> np.ndarray:
        """Independent random draws from each row's distribution.

        Parameters
        ----------
        n : int, default=1
            The number of draws for each row.
        random_state : int, numpy.random.Generator or None, default=None
            The seed. None gives other draws each time.

        Returns
        -------
        ndarray of shape (n_rows, n)
            The draws.
        """
        return self._at(np.random.default_rng(random_state).standard_normal((len(self), n)))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """The cumulative distribution function.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            One value for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
            The probability of a value of at most `y`.
        """
        return ndtr(self._bounded_z(self._per_row(y)))

    def exceedance(self, y: ArrayLike) -> np.ndarray:
        """The survival function: `1 - cdf(y)`, but accurate far into the upper tail.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            One value for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
            The probability of a value above `y`.
        """
        return ndtr(-self._bounded_z(self._per_row(y)))

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        """The log-likelihood of a value.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            One value for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log of the density at `y` or, where `y` has a point mass, the log of that mass.
        """
        y = self._per_row(y)
        z = self._z(y)
        segment = (self._knots[:, 1:-1] < z[:, None]).sum(axis=1)
        slope = self._segments()[1][np.arange(len(self)), segment]
        density = -0.5 * z**2 - np.log(np.sqrt(2 * np.pi) * slope * self._scale)
        outside = (y < self._low) | (y > self._high)
        return np.select([outside, y == self._low, y == self._high], [-np.inf, log_ndtr(z), log_ndtr(-z)], density)

    def mean(self) -> np.ndarray:
        """The expected value of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The means, which `NiaqueRegressor.predict` also returns.
        """
        return (self._center + self._scale * self._integral(np.full(len(self), _FAR))).clip(self._low, self._high)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """The continuous ranked probability score. Lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            The observed target of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores in the target's units, in closed form as E|X - y| - E[X (2 F(X) - 1)].
        """
        y = self._per_row(y)
        z = self._bounded_z(y).clip(-_FAR, _FAR)
        top = np.full(len(self), _FAR)
        standard = (y - self._center) / self._scale
        distance = standard * (2 * ndtr(z) - 1) + self._integral(top) - 2 * self._integral(z)
        return self._scale * np.maximum(distance - self._integral(top, signed=True), 0)

    def _per_row(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values, np.float64)
        if array.shape not in ((), (len(self),)):
            raise LprmError(
                f"Expected one number, or one for each of the {len(self):,} rows, and got shape {array.shape}. "
                "For several levels of every row, use quantiles()."
            )
        return np.broadcast_to(array, len(self))

    def _at(self, z: np.ndarray) -> np.ndarray:
        standard = interpolate(torch.tensor(z), torch.from_numpy(self._knots), torch.from_numpy(self._grid)).numpy()
        return (self._center + self._scale * standard).clip(self._low, self._high)

    def _z(self, y: np.ndarray) -> np.ndarray:
        standard = torch.tensor((y[:, None] - self._center) / self._scale)
        return interpolate(standard, torch.from_numpy(self._grid), torch.from_numpy(self._knots))[:, 0].numpy()

    def _bounded_z(self, y: np.ndarray) -> np.ndarray:
        return np.select([y < self._low, y >= self._high], [-np.inf, np.inf], self._z(y))

    def _segments(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercept and the slope of each segment: (rows, knots - 1)."""
        slope = np.diff(self._grid) / np.diff(self._knots)
        return self._grid[:, :-1] - slope * self._knots[:, :-1], slope

    def _integral(self, upto: np.ndarray, signed: bool = False) -> np.ndarray:
        """The integral of x(z) phi(z) from minus infinity, with the factor 2 Phi(z) - 1 if `signed`."""

        def primitives(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # for x = 1, and for x = z
            cdf, pdf = ndtr(z), np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
            if signed:
                return cdf**2 - cdf, ndtr(np.sqrt(2) * z) / np.sqrt(np.pi) - pdf * (2 * cdf - 1)
            return cdf, -pdf

        low, high = (np.minimum(self._z(self._per_row(b)).clip(-_FAR, _FAR), upto) for b in (self._low, self._high))
        ends = np.pad(self._knots[:, 1:-1], ((0, 0), (1, 1)), constant_values=(-_FAR, _FAR))
        if np.isfinite([self._low, self._high]).any() or (upto < _FAR).any():  # otherwise rows may share their ends
            ends = ends.clip(low[:, None], high[:, None])
        constant, linear = primitives(ends)
        intercept, slope = self._segments()
        total = (intercept * np.diff(constant) + slope * np.diff(linear)).sum(axis=1)
        for bound, mass in ((self._low, constant[:, 0]), (self._high, primitives(upto)[0] - constant[:, -1])):
            if np.isfinite(bound):
                total += mass * (bound - self._center) / self._scale
        return total
