"""`inference.monotone` as a graph."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from lprm.distributions.integrals import FAR
from lprm.inference import monotone
from lprm.inference.export import quantiles
from lprm.inference.export.graph import Array
from lprm.inference.export.quantiles import GRID, Quantiles
from lprm.inference.export.targets import Targets, exposure_of
from lprm.tables.schema import Table
from lprm.tables.tokenizer import Tokenizer


def predict(unconstrained: Callable[[Array], Targets], table: Table, tokenizer: Tokenizer, cells: Array) -> Targets:
    constraints = table.monotone
    assert constraints
    place_of = {column.name: place for place, column in enumerate(table.columns)}
    own = {name: cells[:, place_of[name]] for name in constraints.curves}
    positions, excesses = zip(
        *(monotone.locate(axis, constraints.curves, own) for axis in constraints.axes), strict=True
    )

    is_free = np.array([column.name not in own for column in table.columns])
    vertices = monotone._at_vertices(constraints, place_of, np.zeros((1, len(is_free))))
    probes = ((cells * is_free)[:, None] + vertices).reshape(-1, len(is_free))  # NaN * 0 keeps a missing cell missing
    targets = unconstrained(probes)
    z = GRID if targets.answers.is_on_grid else monotone.FINE_KNOTS[None]
    unrounded = targets.label_map.restore(targets.answers.at(z), targets.divisor)
    answers = Quantiles(tokenizer.label_map.standardise(unrounded, exposure_of(probes, tokenizer)), z, z.shape[1])
    z = np.pad(z, ((0, 0), (1, 1)), constant_values=(-FAR, FAR))
    lattices = quantiles.widened(answers, constraints.spread).at(z).reshape(-1, *constraints.shape(), z.shape[1])

    shares: Array = np.ones((1, 1, 1))  # (rows, 1, the vertices of the axes so far)
    n_vertices = 1
    for place, (axis, along) in enumerate(zip(constraints.axes, positions, strict=True), start=1):
        lattices, size = _isotonic(lattices, axis.weights, place), len(axis.weights)
        own_shares = (1 - np.abs(along[:, None, None] - np.arange(size))).clip(min=0)
        shares, n_vertices = (
            (shares.transpose(0, 2, 1) * own_shares).reshape(-1, 1, n_vertices * size),
            n_vertices * size,
        )
    labels = (shares @ lattices.reshape(-1, n_vertices, z.shape[1]))[:, 0]
    labels += sum(
        (excess + monotone.LEAST_RISE * along)[:, None] for excess, along in zip(excesses, positions, strict=True)
    )
    for name, curve in constraints.curves.items():
        widening = np.nan_to_num(np.interp(curve.direction * own[name], curve.values, curve.widenings))[:, None]
        labels += widening * (np.sign(widening) * z).clip(min=0)
    return Targets.of(Quantiles(labels, z, z.shape[1]), tokenizer.label_map, exposure_of(cells, tokenizer))


def _isotonic(values: Array, weights: Sequence[float], axis: int) -> Array:
    """As `monotone.isotonic`, with each vertex of the axis as a tensor of its own."""
    weighted = [weight * values[(slice(None),) * axis + (slice(i, i + 1),)] for i, weight in enumerate(weights)]
    fitted: list[Array] = []
    for a in range(len(weights)):
        means = [
            total / weight for total, weight in zip(accumulate(weighted[a:]), accumulate(weights[a:]), strict=True)
        ]
        least = list(accumulate(reversed(means), np.minimum))[::-1]
        fitted[a:] = map(np.maximum, fitted[a:], least) if a else least
    return np.concatenate(fitted, axis=axis)
