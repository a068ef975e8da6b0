"""From a network's answers to those for the rows at hand: the trend, the recalibration, and the widening.

Each step is switched on by what the table stores, and is a little arithmetic on one row's own cells.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from lprm.distributions import absence, count_tails
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.stretching import add_margin, correct, stretch
from lprm.tables.schema import Table

# Even a series that never moved may begin to. For a horizon of h spans, its variance is times 1 + a * h + b * h ** 2.
DOUBT = (1.0, 0.25, 0.5)
OUTSIDE_STRETCH = 1.5  # of the answer of a row that is outside what training saw
# Such a row also gets this spread for each range by which it is outside, up to a limit, in the network's labels.
OUTSIDE_SPREAD, MOST_OUTSIDE_SPREAD = 2.0, 1.5


@dataclass(frozen=True)
class Adjustment:
    """`adjust` for some rows. `NiaqueProcessor` hands it to the model, so that it answers as the estimator does."""

    table: Table
    cells: np.ndarray

    def __call__(self, answers: QuantileFunction) -> QuantileFunction:
        adjusted = adjust(QuantileFunction(answers.y.detach(), answers.z).cpu(), self.table, self.cells)
        return QuantileFunction(adjusted.y.to(answers.y), None if adjusted.z is None else adjusted.z.to(answers.y))

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """It stands among tensors, which callers move to a device one by one."""
        return self


def needs_adjustment(table: Table, cells: np.ndarray) -> bool:
    """Whether `adjust` would change any of these rows' answers."""
    return bool(table.timeline or table.recalibration or table.target.kind == "count" or table.excess(cells).any())


def adjust(answers: QuantileFunction, table: Table, cells: np.ndarray) -> QuantileFunction:
    """The quantile functions of the labels of the target's `LabelMap`, from the network's for these cells."""
    answers, recalibration = with_trend(answers, table, cells), table.recalibration
    if recalibration is None:
        answers = widened(answers, table, cells)
    else:
        answers = add_margin(widened(correct(answers, recalibration), table, cells), recalibration)
    return count_tails.widen(answers, table.target.label_map(), table.exposure_of(cells))


def with_trend(answers: QuantileFunction, table: Table, cells: np.ndarray) -> QuantileFunction:
    """The inverse of `Table.detrended`."""
    if table.timeline is None or table.timeline.trend is None:
        return answers
    level, unit = map(torch.from_numpy, table.level_and_unit(cells))
    return QuantileFunction(level[:, None] + unit[:, None] * answers.y, answers.z)


def widened(answers: QuantileFunction, table: Table, cells: np.ndarray) -> QuantileFunction:
    """Wider for a row that lies after the latest known time, or outside what training saw."""
    excess = table.excess(cells).max(axis=1, initial=0)
    factor = np.where(excess > 0, OUTSIDE_STRETCH, 1.0)
    spread = OUTSIDE_SPREAD * excess.clip(max=MOST_OUTSIDE_SPREAD / OUTSIDE_SPREAD) * table.level_and_unit(cells)[1]
    if table.timeline is not None:
        factor *= np.sqrt(np.polynomial.polynomial.polyval(table.horizon(cells), DOUBT))
        spread = np.hypot(spread, level_spread(table, cells))
    if (factor == 1).all() and not spread.any():
        return answers
    factors = torch.from_numpy(factor)[:, None]
    return absence.widen(stretch(answers, factors, factors), torch.from_numpy(spread))


def level_spread(table: Table, cells: np.ndarray) -> np.ndarray:
    """The standard deviation of the forecast of each row's level, in labels. Rows of one time share this error."""
    if table.timeline is None:
        return np.zeros(len(cells))
    return table.timeline.level_spread(table.horizon(cells)) * table.level_and_unit(cells)[1]
