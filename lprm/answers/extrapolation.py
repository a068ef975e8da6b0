"""Widening the answer of a row that lies outside what training saw, or after its latest time."""

import numpy as np

from lprm.answers.step import Step
from lprm.distributions.arrays import Array, as_column, may_hold
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Table

# Even a series that never moved may begin to. For a horizon of h spans, its variance is times 1 + a * h + b * h ** 2.
DOUBT = (1.0, 0.25, 0.5)
OUTSIDE_STRETCH = 1.5  # of the answer of a row that is outside what training saw
# Such a row also gets this spread for each range by which it is outside, up to a limit, in the network's labels.
OUTSIDE_SPREAD, MOST_OUTSIDE_SPREAD = 2.0, 1.5


class Extrapolation(Step):
    name = "extrapolation"

    def is_on(self) -> bool:
        return bool(self.table.timeline or self.table.limits().columns)

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        table, excess = self.table, self._excess(cells)
        factor = np.where(excess > 0, OUTSIDE_STRETCH, 1.0)
        spread = np.minimum(OUTSIDE_SPREAD * excess, MOST_OUTSIDE_SPREAD) * as_column(table.level_and_unit(cells)[1])
        if table.timeline:
            factor = factor * horizon_stretch(table, cells)[:, None]
            spread = np.hypot(spread, level_spread(table, cells)[:, None])
        return answers.stretched(factor, factor).with_noise(spread) if may_hold(factor > 1) else answers

    def _excess(self, cells: Array) -> Array:
        """How far beyond its limits each row's farthest cell lies, in ranges of the training rows: (rows, 1)."""
        columns, low, high, width = self.table.limits()
        if not columns:
            return 0.0
        own = cells[:, columns]
        with np.errstate(over="ignore"):
            return (np.fmax(np.maximum(low - own, own - high), 0) / width).max(axis=1, keepdims=True)


def horizon_stretch(table: Table, cells: Array) -> Array:
    return np.sqrt(np.polynomial.polynomial.polyval(table.horizon(cells), DOUBT))


def level_spread(table: Table, cells: Array) -> Array:
    """The standard deviation of the forecast of each row's level, in labels. Rows of one time share this error."""
    if table.timeline is None:
        return np.zeros(len(cells))
    return table.timeline.level_spread(table.horizon(cells)) * table.level_and_unit(cells)[1]
