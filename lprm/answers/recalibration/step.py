"""The two steps that apply a table's `Recalibration`."""

import math

import numpy as np

from lprm.answers.step import Step
from lprm.distributions.arrays import Array
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Recalibration


class RecentCorrection(Step):
    """Moves the answers to where recent rows fell."""

    name = "recalibration"

    def is_on(self) -> bool:
        return self.table.recalibration is not None

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        assert self.table.recalibration
        return corrected(answers, self.table.recalibration)


class Margin(Step):
    """Makes up for the misses of earlier periods. They were those of the widened answers, so it follows that step."""

    name = "margin"

    def is_on(self) -> bool:
        return bool(self.table.recalibration and self.table.recalibration.margin)

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        assert self.table.recalibration
        factor, by_levels = math.exp(self.table.recalibration.margin), self.table.recalibration.by_levels
        return corrected(answers, Recalibration(lower=factor, upper=factor, by_levels=by_levels))


def corrected(answers: QuantileFunction, by: Recalibration) -> QuantileFunction:
    z = answers.knots()
    if not by.by_levels:
        answers = answers.stretched(by.lower, by.upper)
    elif answers.z is None:
        answers = QuantileFunction(answers.at(by.offset + np.where(z < 0, by.lower, by.upper) * z))
    else:
        answers = QuantileFunction(answers.y, (z - by.offset) / np.where(z < by.offset, by.lower, by.upper))
    return answers.with_y(by.shift + by.gain * answers.y)
