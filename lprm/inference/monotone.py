"""Answers that never fall as a constrained column moves in its direction, whatever the network says.

The network never sees a row's constrained cells. It answers for the row with those cells set to the vertices of a
small lattice. Isotonic regression puts these answers in order, level by level, and the row's own cells only choose
where to interpolate between them. Every step keeps order, so every quantile is monotone, and with them the mean.

Between the vertices, the answer follows each column's stored curve: its average effect over the training rows. So a
few vertices are enough. Beyond the outer ones it goes on along that curve alone.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch

from lprm.distributions import absence
from lprm.distributions.distribution import Distribution, labels_of
from lprm.distributions.integrals import FAR
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Axis, Curve, Monotone, Table
from lprm.tables.tokenizer import Tokenizer

Predict = Callable[[np.ndarray], Distribution]

CHUNK_ANSWERS = 8_192  # the most answers at vertices that are held at once
# In z. Answers whose own knots differ from row to row are compared at these.
FINE_KNOTS = np.concatenate([[-6.0, -5.0, -4.5], np.linspace(-4, 4, 161), [4.5, 5.0, 6.0]])
# In labels, from one vertex to the next. Where the answer would be flat, it keeps rounding from making it fall.
LEAST_RISE = 1e-5


def predict(unconstrained: Predict, table: Table, tokenizer: Tokenizer, cells: np.ndarray) -> Distribution:
    """The distributions of these rows under the table's constraints."""
    monotone = table.monotone
    assert monotone
    if not len(cells):
        return unconstrained(cells)
    place_of = {column.name: place for place, column in enumerate(table.columns)}
    own = {name: cells[:, place_of[name]] for name in monotone.curves}
    positions, excesses = zip(*(locate(axis, monotone.curves, own) for axis in monotone.axes), strict=True)

    # Rows that differ only in their constrained cells share one lattice, so that even its rounding is the same.
    masked, constrained = cells.copy(), [place_of[name] for name in own]
    masked[:, constrained] = np.where(np.isnan(cells[:, constrained]), np.nan, 0.0)
    _, firsts, lattice_of = np.unique(np.nan_to_num(masked, nan=np.inf), True, True, axis=0)

    size, parts = max(1, CHUNK_ANSWERS // monotone.n_vertices()), []
    for first in range(0, len(firsts), size):
        rows = np.flatnonzero(lattice_of // size == first // size)
        probes = _at_vertices(monotone, place_of, masked[firsts[first : first + size]])
        z, lattices = _lattices(monotone, unconstrained(probes), tokenizer, probes)
        parts.append((rows, _interpolate(lattices, lattice_of[rows] - first, [along[rows] for along in positions])))
    labels = np.empty((len(cells), len(z)))
    for rows, part in parts:
        labels[rows] = part

    labels += np.asarray(sum(excesses) + LEAST_RISE * sum(positions))[:, None]
    for name, curve in monotone.curves.items():  # only the side that the constraint lets move can widen
        widening = np.nan_to_num(np.interp(curve.direction * own[name], curve.values, curve.widenings))[:, None]
        labels += widening * (np.sign(widening) * z).clip(min=0)
    answers = QuantileFunction(torch.from_numpy(labels), torch.from_numpy(z)[None])
    return Distribution.of_labels(answers, tokenizer.label_map, tokenizer.exposure_of(cells))


def effect(curve: Curve, cells: np.ndarray) -> np.ndarray:
    """The average effect of each cell on the label. It is NaN for a missing cell."""
    return np.interp(curve.direction * cells, curve.values, curve.effects)


def locate(axis: Axis, curves: dict[str, Curve], cells: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position on the axis, counted in vertices, and by how much its effect exceeds the outer ones'."""
    own: np.ndarray = np.zeros(())  # (rows,), the summed effects of the cells that a row has
    at_vertices: np.ndarray = np.zeros(())  # (rows, vertices), of the same columns
    for name, vertices in axis.vertices.items():
        own = own + np.nan_to_num(effect(curves[name], cells[name]))
        at_vertices = at_vertices + ~np.isnan(cells[name])[:, None] * effect(curves[name], np.array(vertices))
    passed = (own[:, None] - at_vertices[:, :-1]) / np.diff(at_vertices).clip(min=1e-12)
    return passed.clip(0, 1).sum(axis=1), own - own.clip(at_vertices[:, 0], at_vertices[:, -1])


def isotonic(values: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """The nearest values, by weighted least squares, that never fall along `axis`.

    Element i is the maximum over a <= i of the minimum over b >= i of the mean from a to b. That never turns larger
    inputs into smaller outputs, so it keeps whatever order the other axes have.
    """
    values = np.moveaxis(values, axis, 0)
    weights = weights.reshape(-1, *[1] * (values.ndim - 1))
    fitted = np.full(values.shape, -np.inf)
    for a in range(len(values)):
        means = np.cumsum(weights[a:] * values[a:], axis=0) / np.cumsum(weights[a:], axis=0)
        fitted[a:] = np.maximum(fitted[a:], np.minimum.accumulate(means[::-1], axis=0)[::-1])
    return np.moveaxis(fitted, 0, axis)


def _at_vertices(monotone: Monotone, place_of: dict[str, int], cells: np.ndarray) -> np.ndarray:
    """Each row at each vertex, (rows * vertices, columns). A missing cell stays missing."""
    shape = monotone.shape()
    probes = np.repeat(cells[:, None], monotone.n_vertices(), axis=1)
    for axis, steps in zip(monotone.axes, np.indices(shape).reshape(len(shape), -1), strict=True):
        for name, vertices in axis.vertices.items():
            probes[:, :, place_of[name]] += np.array(vertices)[steps]  # to 0, or to NaN
    return probes.reshape(-1, cells.shape[1])


def _lattices(
    monotone: Monotone, answers: Distribution, tokenizer: Tokenizer, probes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The knots, and the labels there, in order along every axis: (rows, *the lattice's shape, knots)."""
    z, labels = labels_of(answers, FINE_KNOTS, tokenizer.label_map, tokenizer.exposure_of(probes))
    line = QuantileFunction(torch.from_numpy(labels), torch.from_numpy(z).expand(len(labels), -1))
    line = absence.widen(line, line.y.new_tensor([monotone.spread]))
    z = np.concatenate([[-FAR], z, [FAR]])  # extending a line beyond its knots keeps no order, so no level may need it
    lattices = line.at(torch.from_numpy(z)[None]).numpy().reshape(-1, *monotone.shape(), len(z))
    for place, axis in enumerate(monotone.axes, start=1):
        lattices = isotonic(lattices, np.array(axis.weights), place)
    return z, lattices


def _interpolate(lattices: np.ndarray, lattice_of: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """Multilinear interpolation of each row's lattice: (rows, knots)."""
    shares = [
        (1 - np.abs(along[:, None] - np.arange(size))).clip(min=0)  # (rows, vertices of the axis)
        for along, size in zip(positions, lattices.shape[1:-1], strict=True)
    ]
    labels = np.zeros((len(lattice_of), lattices.shape[-1]))
    for vertex in product(*map(range, lattices.shape[1:-1])):
        share = np.prod([own[:, step] for own, step in zip(shares, vertex, strict=True)], axis=0)
        labels += share[:, None] * lattices[lattice_of, *vertex]
    return labels
