"""Putting the trend back, which `forecasting` took out of the labels before the fit."""

import numpy as np

from lprm.answers.step import Step
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.quantile_function import QuantileFunction


class AddedTrend(Step):
    """The inverse of `Table.detrended`."""

    name = "trend"

    def is_on(self) -> bool:
        return self.table.has_trend()

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        level, unit = map(as_column, self.table.level_and_unit(cells))
        labels = level + unit * answers.y
        if panel := self.table.panel:  # the network has seen no series without a history
            label_map = self.tokenizer.label_map
            of_any = (panel.newcomer.rates_at(answers.knots()) - label_map.center) / label_map.scale
            labels = np.where(np.isnan(cells[:, [self.table.series_index()]]), of_any, labels)
        return answers.with_y(labels)
