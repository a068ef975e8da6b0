"""The stored form of an additive model, and its value for some rows. Export traces this: see `distributions/arrays.py`.

The model is a sum of terms. A term is a weighted sum of a few functions of one variable, or of their products with a
few functions of another. The functions follow from the column's stored quantiles, so they reveal no further cell.
"""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import BaseModel

from lprm.distributions.arrays import Array, side_by_side
from lprm.tables.cells.dates import PARTS
from lprm.tables.schema import Table

Shape = Literal["line", "bends", "steps", "coarse", "labels", "absent"]
MOST_DEVIATIONS = 4.0  # from its median, at which a number is clipped


class Factor(BaseModel, frozen=True):
    column: int
    part: str  # of a date. See `dates.PARTS`.
    shape: Shape
    labels: tuple[int, ...] = ()  # the codes that have a function each


class Term(BaseModel):
    factors: list[Factor]  # one, or two for an interaction
    weights: list[float]


class Additive(BaseModel):
    intercept: float
    terms: list[Term]

    def __call__(self, table: Table, cells: Array) -> Array:
        """(rows, 1)."""
        functions = cache(lambda factor: functions_of(factor, table, cells))
        total = self.intercept + np.zeros((1, 1))
        for term in self.terms:
            first, *second = map(functions, term.factors)
            if second:
                weights = np.reshape(term.weights, (-1, size_of(term.factors[1], table)))
                total = total + ((first @ weights) * second[0]).sum(axis=1, keepdims=True)
            else:
                total = total + first @ np.array(term.weights)[:, None]
        return total


def size_of(factor: Factor, table: Table) -> int:
    return int(functions_of(factor, table, np.zeros((1, len(table.columns)))).shape[1])


def functions_of(factor: Factor, table: Table, cells: Array) -> Array:
    """(rows, functions), each of a size near 1. All but those of the shape "absent" are 0 for a missing cell."""
    x = cells[:, [factor.column]]
    if factor.shape == "absent":
        return np.isnan(x).astype(float)
    if factor.shape == "labels":
        return (x == np.array(factor.labels, float)).astype(float)

    quantiles = np.array(table.columns[factor.column].quantiles[factor.part])
    knots, firsts, counts = np.unique(quantiles, return_index=True, return_counts=True)
    ranks = (firsts + (counts - 1) / 2) / (len(quantiles) - 1)  # tied quantiles share the middle of their ranks
    is_absent, x = np.isnan(x), PARTS[factor.part](np.nan_to_num(x)).clip(knots[0], knots[-1])
    ramps = ((x - knots[:-1]) / np.diff(knots)).clip(0, 1)  # one from each knot to the next
    if factor.shape == "steps":  # with equal weights for all, the prior is a random walk along the rank
        return np.where(is_absent, 0, (ramps - (1 - (ranks[1:] + ranks[:-1]) / 2)) * np.sqrt(6 * np.diff(ranks)))

    middles = (quantiles[1:] + quantiles[:-1]) / 2
    inner = quantiles[1:-1] if quantiles[1] < quantiles[-2] else middles  # an outlier may have set an end
    z = ((x - inner.mean()) / (1.15 * inner.std() or np.ptp(knots))).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    r = 2 * (ranks[0] + ramps @ np.diff(ranks)[:, None]) - 1
    bowl = 3.35 * (r * r - 1 / 3)  # Legendre's polynomials of the rank, with a variance of 1
    if factor.shape == "bends":
        parts = [
            0.5 * (z * z - 1),
            0.7 * bowl,
            0.5 * 6.6 * r * (r * r - 0.6),
            0.3 * 13.1 * (r * r * (r * r - 6 / 7) + 3 / 35),
        ]
    else:
        parts = [0.7 * z, 1.2 * r, *([0.4 * bowl] if factor.shape == "coarse" else [])]
    return np.where(is_absent, 0, side_by_side(*parts))
