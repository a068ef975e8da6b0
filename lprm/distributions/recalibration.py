"""The correction that recent rows have made to a fitted model's answers."""

import math

import torch
from pydantic import BaseModel, ConfigDict

from lprm.distributions.quantile_function import QuantileFunction


class Recalibration(BaseModel):
    """A label becomes `shift + gain * label`, after each side of the median has been stretched by its own factor.

    The defaults change nothing.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    shift: float = 0.0
    gain: float = 1.0
    lower: float = 1.0
    upper: float = 1.0
    # A count or an amount is stretched by moving its levels, which keeps its point masses on their values.
    by_levels: bool = False
    offset: float = 0.0  # added to the z of every level, if `by_levels`. It sets the chance of zero.
    margin: float = 0.0  # the log of a last stretch of both sides, which makes up for the misses of earlier periods
    owed_margin: float = 0.0  # what later calls have yet to add to it
    last_excess: float | None = None  # by how much the last period's share of misses was too high
    known_until: float | None = None  # the latest time among the rows so far, if they have one
    n_rows: float = 0.0  # about how many rows' evidence it rests on

    def correct(self, answers: QuantileFunction) -> QuantileFunction:
        answers = stretch(answers, self.lower, self.upper, self.by_levels, self.offset)
        return QuantileFunction(self.shift + self.gain * answers.y, answers.z)

    def add_margin(self, answers: QuantileFunction) -> QuantileFunction:
        return stretch(answers, math.exp(self.margin), math.exp(self.margin), self.by_levels)


def stretch(
    answers: QuantileFunction,
    lower: float | torch.Tensor,
    upper: float | torch.Tensor,
    by_levels: bool = False,
    offset: float = 0.0,
) -> QuantileFunction:
    """Stretch each side of the median. A factor is one number, or one for each row: (rows, 1)."""
    z = answers.knots()
    lower, upper = (torch.as_tensor(factor, dtype=z.dtype) for factor in (lower, upper))
    if not by_levels:
        median = answers.at(z.new_zeros(1, 1))
        return QuantileFunction(answers.y + (torch.where(z < 0, lower, upper) - 1) * (answers.y - median), answers.z)
    if answers.z is None:
        return QuantileFunction(answers.at(offset + torch.where(z < 0, lower, upper) * z))
    return QuantileFunction(answers.y, (z - offset) / torch.where(z < offset, lower, upper))
