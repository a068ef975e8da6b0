"""The mean and the CRPS of a `Distribution`, as integrals over z."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr

from lprm.distributions.grid import interpolate
from lprm.distributions.label_map import LabelMap
from lprm.distributions.pinball import pinball

FAR = 40.0  # a z beyond which no probability is left in float64
SUMMED_INTEGERS = 64  # of each row, from its least. Above them the sum is an integral, which is off by under 0.5.
_STEPS = np.linspace(-8, 8, 33)  # in z. They cut long segments into pieces that three nodes integrate well.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True)
class Curves:
    """Each row's target as a function of a standard normal z. Arguments and results are (rows, any)."""

    knots: np.ndarray  # (rows or 1, knots), the z of each
    grid: np.ndarray  # (rows, knots), the label at each
    label_map: LabelMap
    exposure: np.ndarray  # (rows or 1, 1)

    def labels_at(self, z: np.ndarray) -> np.ndarray:
        return interpolate(torch.tensor(z), torch.from_numpy(self.knots), torch.from_numpy(self.grid)).numpy()

    def z_of(self, labels: np.ndarray) -> np.ndarray:
        return interpolate(torch.tensor(labels), torch.from_numpy(self.grid), torch.from_numpy(self.knots)).numpy()

    def targets_at(self, z: np.ndarray) -> np.ndarray:
        return self.label_map.targets(self.labels_at(z), self.exposure)

    def z_up_to(self, y: np.ndarray) -> np.ndarray:
        """Phi of it is the probability of at most y."""
        return self.z_of(self.label_map.upper_edge(y, self.exposure))

    def z_below(self, y: np.ndarray) -> np.ndarray:
        """Phi of it is the probability of less than y."""
        return self.z_of(self.label_map.lower_edge(y, self.exposure))

    def z_of_value(self, values: np.ndarray) -> np.ndarray:
        """Before rounding and clipping."""
        return self.z_of(self.label_map.standardise(values, self.exposure))

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercept and the slope of the label on each segment: (rows, knots - 1)."""
        slope = np.diff(self.grid) / np.diff(self.knots)
        return self.grid[:, :-1] - slope * self.knots[:, :-1], slope


def mean(curves: Curves) -> np.ndarray:
    label_map = curves.label_map
    if label_map.integer:  # the least value, plus the chance of exceeding each integer from there on
        integers = _integers(curves)
        top = integers[:, -1:] + 1
        rest = _quadrature_mean(curves, top) - top[:, 0]
        return integers[:, 0] + ndtr(-curves.z_up_to(integers)).sum(axis=1) + rest
    if label_map.power != 1:
        return _quadrature_mean(curves, np.full((len(curves.grid), 1), label_map.low))
    label = _linear_integral(curves, np.full(len(curves.grid), FAR))
    return label_map.targets(label[:, None], curves.exposure)[:, 0]


def crps(curves: Curves, y: np.ndarray) -> np.ndarray:
    """`y` is (rows, 1)."""
    label_map = curves.label_map
    if label_map.integer:  # the integral of (cdf(t) - [y <= t]) ** 2, in which the cdf is constant between integers
        integers = _integers(curves)
        cdf, above_y, top = ndtr(curves.z_up_to(integers)), (integers + 1 - y).clip(0, 1), integers[:, -1:] + 1
        steps = (cdf**2 * (1 - above_y) + (1 - cdf) ** 2 * above_y).sum(axis=1)
        return (integers[:, 0] - y[:, 0]).clip(min=0) + steps + _quadrature_crps(curves, top, np.maximum(y, top))
    if label_map.power != 1:
        return _quadrature_crps(curves, np.full_like(y, label_map.low), y)
    # E|X - y| - E[X (2 F(X) - 1)]
    z, top = curves.z_up_to(y)[:, 0].clip(-FAR, FAR), np.full(len(y), FAR)
    label = label_map.standardise(y, curves.exposure)[:, 0]
    distance = label * (2 * ndtr(z) - 1) + _linear_integral(curves, top) - 2 * _linear_integral(curves, z)
    score = np.maximum(distance - _linear_integral(curves, top, signed=True), 0)
    return label_map.scale * curves.exposure[:, 0] * score


def _integers(curves: Curves) -> np.ndarray:
    """The integers whose probability is summed: (rows, SUMMED_INTEGERS)."""
    return curves.targets_at(np.full((1, 1), -6.0)) + np.arange(SUMMED_INTEGERS)


def _quadrature_mean(curves: Curves, floor: np.ndarray) -> np.ndarray:
    _, weights, values = _quadrature(curves, floor, floor)
    return floor[:, 0] + (weights * (values - floor)).sum(axis=1)


def _quadrature_crps(curves: Curves, floor: np.ndarray, y: np.ndarray) -> np.ndarray:
    z, weights, values = _quadrature(curves, floor, y)
    return 2 * (weights * pinball(y - values, ndtr(z))).sum(axis=1)


def _quadrature(curves: Curves, floor: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes z, their normal probabilities, and the unrounded target there, raised to `floor`.

    The pieces end wherever an integrand has a corner: at the knots, at the bounds and at y.
    """
    n_rows, ceiling = len(curves.grid), np.maximum(curves.label_map.high, floor)
    parts = (curves.knots, _STEPS, curves.z_of_value(np.hstack([floor, ceiling, y])))
    ends = np.hstack([np.broadcast_to(part, (n_rows, part.shape[-1])) for part in parts])
    ends = np.sort(ends.clip(_STEPS[0], _STEPS[-1]), axis=1)

    def at_nodes(at_ends: np.ndarray) -> np.ndarray:
        return np.hstack([at_ends[:, :-1] + np.diff(at_ends) * (node + 1) / 2 for node in _NODES])

    z, labels = at_nodes(ends), at_nodes(curves.labels_at(ends))
    weights = np.hstack([np.diff(ends) * weight / 2 for weight in _WEIGHTS]) * _normal_density(z)
    return z, weights, curves.label_map.restore(labels, curves.exposure).clip(floor, ceiling)


def _linear_integral(curves: Curves, upto: np.ndarray, signed: bool = False) -> np.ndarray:
    """In closed form, the integral of the clipped label times phi(z), with the factor 2 Phi(z) - 1 if `signed`."""

    def primitives(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # for a label of 1, and for a label of z
        cdf, pdf = ndtr(z), _normal_density(z)
        if signed:
            return cdf**2 - cdf, ndtr(np.sqrt(2) * z) / np.sqrt(np.pi) - pdf * (2 * cdf - 1)
        return cdf, -pdf

    label_map = curves.label_map
    bounds = label_map.standardise(np.array([[label_map.low, label_map.high]]), curves.exposure)
    low, high = np.minimum(curves.z_of(bounds).clip(-FAR, FAR), upto[:, None]).T
    ends = np.pad(curves.knots[:, 1:-1], ((0, 0), (1, 1)), constant_values=(-FAR, FAR))
    if np.isfinite(bounds).any() or (upto < FAR).any():  # otherwise rows may share their ends
        ends = ends.clip(low[:, None], high[:, None])
    constant, linear = primitives(ends)
    intercept, slope = curves.segments()
    total = (intercept * np.diff(constant) + slope * np.diff(linear)).sum(axis=1)
    for bound, mass in zip(bounds.T, (constant[:, 0], primitives(upto)[0] - constant[:, -1]), strict=True):
        if np.isfinite(bound).all():
            total += mass * bound
    return total


def _normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
