"""Answers that never fall as a constrained column moves in its direction, whatever the network says.

The network never sees a row's constrained cells. It answers for the row with those cells set to the vertices of a
small lattice. Isotonic regression puts these answers in order, level by level, and the row's own cells only choose
where to interpolate between them. Every step keeps order, so every quantile is monotone, and with them the mean.

Between the vertices, the answer follows each column's stored curve: its average effect over the training rows. So a
few vertices are enough. Beyond the outer ones it goes on along that curve alone.

A mean of quantiles would put targets between a point mass and the others. So where masses carry the answer, the chance
of exceeding each of some fixed labels is put in order and interpolated instead. It is flat beyond the outer vertices.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from lprm.answers.masses.mixture import edges_of
from lprm.answers.step import Ask, Step
from lprm.distributions.arrays import Array, as_column, is_traced, side_by_side
from lprm.distributions.grid import KNOTS
from lprm.distributions.integrals import FAR
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Axis, Curve, Monotone

CHUNK_ANSWERS = 8_192  # the most answers at vertices that are held at once
# In z. Answers whose own knots differ from row to row are compared at these.
FINE_KNOTS = np.concatenate([[-6.0, -5.0, -4.5], np.linspace(-4, 4, 161), [4.5, 5.0, 6.0]])
# In labels, from one vertex to the next. Where the answer would be flat, it keeps rounding from making it fall.
LEAST_RISE = 1e-5
N_LABEL_VERTICES = 4  # whose quantiles are the fixed labels


class MonotoneConstraints(Step):
    """`fitting/monotone` finds the curves and the vertices."""

    name, asks_again = "monotone", True

    def is_on(self) -> bool:
        return self.table.monotone is not None

    @property
    def monotone(self) -> Monotone:
        assert self.table.monotone
        return self.table.monotone

    def answer(self, ask: Ask, cells: Array) -> QuantileFunction:
        curves, names = self.monotone.curves, [column.name for column in self.table.columns]
        own = {name: cells[:, names.index(name)] for name in curves}
        positions, excesses = zip(*(locate(axis, curves, own) for axis in self.monotone.axes), strict=True)
        masked = cells * np.array([name not in curves for name in names])  # 0, but a missing cell stays missing

        fixed, rising = self._interpolated(ask, masked, _vertex_shares(positions, self.monotone.shape()))
        rising = rising + LEAST_RISE * sum(own[:, None] for own in positions)
        if self.monotone.by_chances:
            return QuantileFunction(fixed, -rising)
        labels = rising + sum(own[:, None] for own in excesses)
        for name, curve in curves.items():  # only the side that the constraint lets move can widen
            widening = np.nan_to_num(np.interp(curve.direction * own[name], curve.values, curve.widenings))[:, None]
            labels = labels + widening * (np.sign(widening) * fixed).clip(min=0)
        return QuantileFunction(labels, fixed)

    def _interpolated(self, ask: Ask, masked: Array, shares: Array) -> tuple[Array, Array]:
        """What `_lattices` gives, with the sum over each row's vertices, weighted by `shares`."""
        if is_traced(masked) or not len(masked):
            fixed, lattices = self._lattices(ask, masked)
            return fixed, (shares[:, None] @ lattices)[:, 0]
        # Rows that differ only in their constrained cells share one lattice, so that even its rounding is the same.
        _, firsts, lattice_of = np.unique(np.nan_to_num(masked, nan=np.inf) + 0.0, True, True, axis=0)
        size, order, all_fixed, parts = max(1, CHUNK_ANSWERS // shares.shape[1]), [], [], []
        for first in range(0, len(firsts), size):
            fixed, lattices = self._lattices(ask, masked[firsts[first : first + size]])
            order.append(rows := np.flatnonzero(lattice_of // size == first // size))
            all_fixed.append(fixed)
            parts.append(
                sum(shares[rows, v, None] * lattices[lattice_of[rows] - first, v] for v in range(shares.shape[1]))
            )
        fixed = np.concatenate(all_fixed)[lattice_of] if self.monotone.by_chances else fixed
        return fixed, np.concatenate(parts)[np.concatenate(order).argsort()]

    def _lattices(self, ask: Ask, masked: Array) -> tuple[Array, Array]:
        """One part of the knots, (rows or 1, knots), and the other in order along every axis: (rows, vertices, knots).

        They are z and the labels or, `by_chances`, the labels and minus z.
        """
        monotone, shape, names = self.monotone, self.monotone.shape(), [column.name for column in self.table.columns]
        vertices = np.zeros((monotone.n_vertices(), len(names)))
        for axis, steps in zip(monotone.axes, np.indices(shape).reshape(len(shape), -1), strict=True):
            for name, cells in axis.vertices.items():
                vertices[:, names.index(name)] = np.take(cells, steps)
        answers = ask((masked[:, None] + vertices).reshape(-1, len(names)))
        fixed, values, n_knots = self._chances(answers, masked) if monotone.by_chances else self._quantiles(answers)
        lattices = values.reshape(-1, *shape, n_knots)
        for place, axis in enumerate(monotone.axes, start=1):
            lattices = isotonic(lattices, axis.weights, place)
        return fixed, lattices.reshape(-1, len(vertices), n_knots)

    def _quantiles(self, answers: QuantileFunction) -> tuple[Array, Array, int]:
        if answers.z is not None:
            answers = QuantileFunction(answers.at(FINE_KNOTS), FINE_KNOTS[None])
        # Extending a line beyond its knots keeps no order, so no level may need it.
        z = np.concatenate([[-FAR], KNOTS if answers.z is None else FINE_KNOTS, [FAR]])
        return z[None], answers.with_noise(self.monotone.spread).at(z), len(z)

    def _chances(self, answers: QuantileFunction, masked: Array) -> tuple[Array, Array, int]:
        n_vertices, levels = self.monotone.n_vertices(), FINE_KNOTS[::2]
        some = np.linspace(0, n_vertices - 1, N_LABEL_VERTICES).astype(int).tolist()
        quantiles = answers.at(levels).reshape(-1, n_vertices, len(levels))
        edges = edges_of(self.table.target, self.tokenizer.label_map, as_column(self.tokenizer.exposure_of(masked)))
        n_knots = len(some) * len(levels) + len(edges)
        labels = np.sort(side_by_side(*(quantiles[:, vertex] for vertex in some), *edges)) + 1e-12 * np.arange(n_knots)
        z = answers.z_of((labels[:, None] + np.zeros((n_vertices, 1))).reshape(-1, n_knots)).clip(1 - FAR, FAR - 1)
        z = side_by_side(np.array([[-FAR]]), z + 1e-10 * np.arange(n_knots), np.array([[FAR]]))
        return side_by_side(labels[:, :1] - 1, labels, labels[:, -1:] + 1), -z, n_knots + 2


def effect(curve: Curve, cells: Array) -> Array:
    """The average effect of each cell on the label. It is NaN for a missing cell."""
    return np.interp(curve.direction * cells, curve.values, curve.effects)


def locate(axis: Axis, curves: dict[str, Curve], cells: dict[str, Array]) -> tuple[Array, Array]:
    """Each row's position on the axis, counted in vertices, and by how much its effect exceeds the outer ones'."""
    own: np.ndarray = np.zeros(())  # (rows,), the summed effects of the cells that a row has
    at_vertices: np.ndarray = np.zeros(())  # (rows, vertices), of the same columns
    for name, vertices in axis.vertices.items():
        own = own + np.nan_to_num(effect(curves[name], cells[name]))
        at_vertices = at_vertices + ~np.isnan(cells[name])[:, None] * effect(curves[name], np.array(vertices))
    passed = (own[:, None] - at_vertices[:, :-1]) / np.diff(at_vertices).clip(min=1e-12)
    return passed.clip(0, 1).sum(axis=1), own - own.clip(at_vertices[:, 0], at_vertices[:, -1])


def isotonic(values: Array, weights: Sequence[float], axis: int) -> Array:
    """The nearest values, by weighted least squares, that never fall along `axis`.

    Element i is the maximum over a <= i of the minimum over b >= i of the mean from a to b. That never turns larger
    inputs into smaller outputs, so it keeps whatever order the other axes have.
    """
    weighted = [weight * values[(slice(None),) * axis + (slice(i, i + 1),)] for i, weight in enumerate(weights)]
    fitted: list[Array] = []
    for a in range(len(weights)):
        sums = zip(accumulate(weighted[a:]), accumulate(weights[a:]), strict=True)
        least = list(accumulate(reversed([total / weight for total, weight in sums]), np.minimum))[::-1]
        fitted[a:] = map(np.maximum, fitted[a:], least) if a else least
    return np.concatenate(fitted, axis=axis)


def _vertex_shares(positions: Sequence[Array], shape: Sequence[int]) -> Array:
    """The weights of multilinear interpolation: (rows, vertices)."""
    shares: Array = np.ones((1, 1))
    for along, size, n_vertices in zip(positions, shape, np.cumprod(shape).tolist(), strict=True):
        own = (1 - np.abs(along[:, None, None] - np.arange(size))).clip(min=0)
        shares = (shares[:, :, None] * own).reshape(-1, n_vertices)
    return shares
