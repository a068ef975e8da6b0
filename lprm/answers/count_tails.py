"""The far tails of a count.

A count's quantile function is a staircase. The grid of levels ends at |z| = 3, often on a flat step, and a tail that
went on with that slope would make the next integer all but impossible. So from there on it is at least as wide as a
Poisson's, whose square root has a standard deviation of about a half whatever its mean.
"""

import numpy as np

from lprm.answers.step import Step
from lprm.distributions.arrays import Array, as_column, side_by_side
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction

_ROOT_REACH = 0.5 * (KNOTS[-1] - KNOTS[-2])


class CountTails(Step):
    name = "count tails"

    def is_on(self) -> bool:
        return self.tokenizer.label_map.integer

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        if answers.z is not None:  # a head whose answers are off the grid has tails of its own
            return answers
        labels, label_map, exposure = answers.y, self.tokenizer.label_map, as_column(self.tokenizer.exposure_of(cells))

        def beyond(edge: Array, reach: float) -> Array:
            root = np.sqrt(label_map.restore(edge, exposure).clip(min=0)) + reach
            return label_map.standardise(root * np.abs(root), exposure)

        first = np.minimum(labels[:, :1], beyond(labels[:, 1:2], -_ROOT_REACH))
        last = np.maximum(labels[:, -1:], beyond(labels[:, -2:-1], _ROOT_REACH))
        return QuantileFunction(side_by_side(first, labels[:, 1:-1], last))
