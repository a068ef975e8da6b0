"""`Distribution`: the answer for each row, in the target's own units."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from lprm.distributions import integrals
from lprm.distributions.grid import KNOTS
from lprm.distributions.label_map import Exposure, LabelMap
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError


def check_levels(levels: ArrayLike) -> np.ndarray:
    array = np.asarray(levels, np.float64)
    if (wrong := array[~((array > 0) & (array < 1))]).size:
        raise LprmError(f"A quantile level must lie strictly between 0 and 1, such as 0.05. Got {wrong[0]:g}.")
    return array


class Distribution:
    """The predictive distributions of some rows, one for each, in the target's units.

    `NiaqueRegressor.predict_dist` returns one. The target is a piecewise linear function of a standard normal z, with
    the values `center + scale * grid` at the knots. Beyond the outer knots it is extended linearly.
    For a count or an amount, that function gives a root of the target, and a count is rounded to an integer.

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

    # See `LabelMap`.
    _power = 1.0
    _integer = False
    _exposure: Exposure = 1.0
    _masses: tuple[float, ...] = ()
    _sign = 1
    _observed: tuple[float | None, float | None] = (None, None)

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
        distribution = cls(line.y, center, scale, bounds)
        if line.z is not None:
            distribution._knots = line.z
        return distribution

    @classmethod
    def of_labels(
        cls,
        answers: QuantileFunction,
        label_map: LabelMap,
        exposure: Exposure = 1.0,
        observed: tuple[float | None, float | None] = (None, None),
    ) -> "Distribution":
        """The distribution of the targets, from the quantile function of their labels. `exposure` may be (n_rows,).

        `observed` is the range beyond which the training targets were all censored.
        """
        distribution = cls.of(answers, label_map.center, label_map.scale, (label_map.low, label_map.high))
        distribution._power, distribution._integer = label_map.power, label_map.integer
        distribution._masses, distribution._sign = label_map.masses, label_map.sign
        distribution._exposure, distribution._observed = label_map.divisor(exposure), observed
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
        return ndtr(self._z_range(self._per_row(y))[1])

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
        return ndtr(-self._z_range(self._per_row(y))[1])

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
        y, curves = self._per_row(y), self._curves()
        log_mass = _log_mass(*self._z_range(y))
        if self._integer:
            return log_mass
        y = self._sign * y
        z = curves.z_of_value(y[:, None])
        slope = curves.segments()[1][np.arange(len(self)), (self._knots[:, 1:-1] < z).sum(axis=1)]
        slope = slope * curves.label_map.slope(y, curves.divisor[:, 0])
        with np.errstate(divide="ignore", invalid="ignore"):  # at 0 the slope may be 0, but there the mass counts
            log_density = -0.5 * z[:, 0] ** 2 - np.log(np.sqrt(2 * np.pi) * slope)
        return np.where((y <= self._low) | (y >= self._high) | np.isin(y, self._masses), log_mass, log_density)

    def probability(self, y: ArrayLike) -> np.ndarray:
        """The probability of exactly one value.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            One value for all rows, or one for each.

        Returns
        -------
        ndarray of shape (n_rows,)
            The point mass at `y`. A count has one on each integer. Any target has one on each bound, and on each
            value that many training rows shared, such as 0 or a cap. Everywhere else it is 0.
        """
        return np.exp(_log_mass(*self._z_range(self._per_row(y))))

    def unobserved(self) -> np.ndarray:
        """How much of each row's distribution lies where every training target was censored.

        The data say how likely it is to get there, but not what happens then. Quantiles in that part, and the mean,
        rest on a tail that the model has extended.

        Returns
        -------
        ndarray of shape (n_rows,)
            Probabilities. They are 0 for a model that was fitted without censoring.
        """
        low, high = self._observed
        return (np.zeros(len(self)) if low is None else self.cdf(low)) + (0 if high is None else self.exceedance(high))

    def mean(self) -> np.ndarray:
        """The expected value of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The means, which `NiaqueRegressor.predict` also returns.
        """
        return self._sign * integrals.mean(self._curves())[:, 0]

    def crps(self, y: ArrayLike) -> np.ndarray:
        """The continuous ranked probability score. Lower is better.

        Parameters
        ----------
        y : float or array-like of shape (n_rows,)
            The observed target of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores, in the target's units.
        """
        return integrals.crps(self._curves(), self._sign * self._per_row(y)[:, None])[:, 0]

    def _per_row(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values, np.float64)
        if array.shape not in ((), (len(self),)):
            raise LprmError(
                f"Expected one number, or one for each of the {len(self):,} rows, and got shape {array.shape}. "
                "For several levels of every row, use quantiles()."
            )
        return np.broadcast_to(array, len(self))

    def _curves(self) -> integrals.Curves:
        label_map = LabelMap(
            self._center, self._scale, self._low, self._high, self._power, integer=self._integer, masses=self._masses
        )
        return integrals.Curves(
            QuantileFunction(self._grid, self._knots), label_map, np.reshape(self._exposure, (-1, 1))
        )

    def _at(self, z: np.ndarray) -> np.ndarray:
        return self._sign * self._curves().targets_at(self._sign * z) + 0.0  # not -0

    def _z_range(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest z at which the target is y. They differ only where y has a point mass."""
        curves, y = self._curves(), self._sign * y[:, None]
        least, greatest = curves.z_below(y)[:, 0], curves.z_up_to(y)[:, 0]
        return (least, greatest) if self._sign > 0 else (-greatest, -least)


def _log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """log(Phi(high) - Phi(low)), from the nearer tail so that it stays accurate far out."""
    inner, outer = log_ndtr(np.where(low > 0, [-low, -high], [high, low]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high <= low, -np.inf, inner + np.log(-np.expm1(outer - inner)))
