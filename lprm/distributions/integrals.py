"""The mean and the CRPS of a `Distribution`, as integrals over z. Export traces the mean: see `arrays.py`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from lprm.distributions.arrays import Array, as_column, side_by_side
from lprm.distributions.label_map import LabelMap
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction

FAR = 40.0  # a z beyond which no probability is left in float64
SUMMED_INTEGERS = 64  # of each row, from its least. Above them the sum is an integral, which is off by under 0.5.
_STEPS = np.linspace(-8, 8, 33)  # in z. They cut long segments into pieces that three nodes integrate well.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_ONE = np.ones((1, 1))


@dataclass(frozen=True)
class Curves:
    """Each row's target as a function of a standard normal z. Arguments and results are (rows or 1, any)."""

    labels: QuantileFunction
    label_map: LabelMap  # without a sign or a base exposure
    divisor: Array  # (rows or 1, 1), or a number: see `LabelMap.divisor`

    @classmethod
    def of(cls, answers: QuantileFunction, label_map: LabelMap, exposure: Array) -> "Curves":
        """Of the target times the map's sign. `exposure` is (rows,), or a number."""
        return cls(answers, replace(label_map, base_exposure=0.0, sign=1), label_map.divisor(as_column(exposure)))

    def targets_at(self, z: Array) -> Array:
        return self.label_map.targets(self.labels.at(z), self.divisor)

    def z_up_to(self, y: Array) -> Array:
        """Phi of it is the probability of at most y."""
        return self.labels.z_of(self.label_map.upper_edge(y, self.divisor))

    def z_below(self, y: Array) -> Array:
        """Phi of it is the probability of less than y."""
        return self.labels.z_of(self.label_map.lower_edge(y, self.divisor))

    def z_of_value(self, values: Array) -> Array:
        """Before rounding and clipping."""
        return self.labels.z_of(self.label_map.standardise(values, self.divisor))

    def segments(self) -> tuple[Array, Array]:
        """The intercept and the slope of the label on each segment: (rows, knots - 1)."""
        y, z = self.labels.y, self.labels.knots()
        slope = np.diff(y) / np.diff(z)
        return y[:, :-1] - slope * z[:, :-1], slope


def mean(curves: Curves) -> Array:
    """(rows, 1)."""
    label_map = curves.label_map
    if label_map.integer:  # the least value, plus the chance of exceeding each integer from there on
        integers = _integers(curves)
        chances = np.where(integers >= label_map.high, 0, ndtr(-curves.z_of_value(integers + 0.5)))
        return integers[:, :1] + _row_sums(chances) + _mean_excess(curves, integers[:, -1:] + 1)
    if label_map.power != 1:
        return (floor := _floor(curves)) + _mean_excess(curves, floor)
    return label_map.targets(_linear_integral(curves, FAR * _ONE), curves.divisor)


def crps(curves: Curves, y: np.ndarray) -> np.ndarray:
    """`y` and the result are (rows, 1)."""
    label_map = curves.label_map
    if label_map.integer:  # the integral of (cdf(t) - [y <= t]) ** 2, in which the cdf is constant between integers
        integers = _integers(curves)
        cdf, above_y, top = ndtr(curves.z_up_to(integers)), (integers + 1 - y).clip(0, 1), integers[:, -1:] + 1
        steps = _row_sums(cdf**2 * (1 - above_y) + (1 - cdf) ** 2 * above_y)
        return (integers[:, :1] - y).clip(min=0) + steps + _quadrature_crps(curves, top, np.maximum(y, top))
    if label_map.power != 1:
        return _quadrature_crps(curves, _floor(curves), y)
    # E|X - y| - E[X (2 F(X) - 1)]
    z, top, label = curves.z_up_to(y).clip(-FAR, FAR), FAR * _ONE, label_map.standardise(y, curves.divisor)
    distance = label * (2 * ndtr(z) - 1) + _linear_integral(curves, top) - 2 * _linear_integral(curves, z)
    return label_map.scale * curves.divisor * np.maximum(distance - _linear_integral(curves, top, signed=True), 0)


def _integers(curves: Curves) -> Array:
    """The integers whose probability is summed: (rows, SUMMED_INTEGERS)."""
    return curves.targets_at(-6.0) + np.arange(SUMMED_INTEGERS)


def _floor(curves: Curves) -> Array:
    return curves.label_map.low * _ONE if np.isfinite(curves.label_map.low) else curves.targets_at(_STEPS[0])


def _mean_excess(curves: Curves, floor: Array) -> Array:
    """The mean of what the unrounded target has above `floor`."""
    _, weights, values = _quadrature(curves, floor)
    return _row_sums(weights * (values - floor))


def _quadrature_crps(curves: Curves, floor: np.ndarray, y: np.ndarray) -> np.ndarray:
    z, weights, values = _quadrature(curves, floor, y)
    return 2 * _row_sums(weights * pinball(y - values, ndtr(z)))


def _quadrature(curves: Curves, floor: Array, *corners: Array) -> tuple[Array, Array, Array]:
    """Gauss-Legendre nodes z, their normal probabilities, and the unrounded target there, raised to `floor`.

    The pieces end wherever an integrand has a corner: at the knots, at the bounds, and at the targets `corners`.
    """
    ceiling: Array = np.inf
    if np.isfinite(high := curves.label_map.high):
        corners += (ceiling := np.maximum(high, floor),)
    ends = side_by_side(curves.labels.knots(), _STEPS[None], *map(curves.z_of_value, (floor, *corners)))
    ends = np.sort(ends.clip(_STEPS[0], _STEPS[-1]))

    def at_nodes(at_ends: Array) -> Array:
        starts, rises = at_ends[:, :-1], np.diff(at_ends)
        return side_by_side(*(starts + rises * ((node + 1) / 2) for node in _NODES))

    z, widths, labels = at_nodes(ends), np.diff(ends), at_nodes(curves.labels.at(ends))
    weights = side_by_side(*(widths * (weight / 2) for weight in _WEIGHTS)) * _normal_density(z)
    return z, weights, curves.label_map.restore(labels, curves.divisor).clip(floor, ceiling)


def _linear_integral(curves: Curves, upto: Array, signed: bool = False) -> Array:
    """In closed form, the integral of the clipped label times phi(z), with the factor 2 Phi(z) - 1 if `signed`."""

    def primitives(z: Array) -> tuple[Array, Array]:  # for a label of 1, and for a label of z
        cdf, pdf = ndtr(z), _normal_density(z)
        if signed:
            return cdf**2 - cdf, ndtr(np.sqrt(2) * z) / np.sqrt(np.pi) - pdf * (2 * cdf - 1)
        return cdf, -pdf

    label_map, total = curves.label_map, 0.0
    ends = np.minimum(side_by_side(-FAR * _ONE, curves.labels.knots()[:, 1:-1], FAR * _ONE), upto)
    for bound, keep_inside in ((label_map.low, np.maximum), (label_map.high, np.minimum)):
        if np.isfinite(bound):
            edge = np.minimum(curves.z_of_value(bound * _ONE).clip(min=-FAR), upto)
            up_to_edge, ends = primitives(edge)[0], keep_inside(ends, edge)
            mass = up_to_edge if keep_inside is np.maximum else primitives(upto)[0] - up_to_edge
            total = mass * label_map.standardise(bound * _ONE, curves.divisor) + total
    (constant, linear), (intercept, slope) = primitives(ends), curves.segments()
    return _row_sums(intercept * np.diff(constant) + slope * np.diff(linear)) + total


def _row_sums(terms: Array) -> Array:
    return terms.sum(axis=1, keepdims=True)


def _normal_density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
