"""Putting the trend back, which `forecasting` took out of the labels before the fit."""

from lprm.answers.step import Step
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.quantile_function import QuantileFunction


class AddedTrend(Step):
    """The inverse of `Table.detrended`."""

    name = "trend"

    def is_on(self) -> bool:
        return bool(self.table.timeline and self.table.timeline.trend)

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        level, unit = map(as_column, self.table.level_and_unit(cells))
        return answers.with_y(level + unit * answers.y)
