"""Stretch answers about their median, by given factors or by those of a recalibration."""

import math

import torch

from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.recalibration import Recalibration


def correct(answers: QuantileFunction, recalibration: Recalibration) -> QuantileFunction:
    answers = stretch(answers, recalibration.lower, recalibration.upper, recalibration.by_levels, recalibration.offset)
    return QuantileFunction(recalibration.shift + recalibration.gain * answers.y, answers.z)


def add_margin(answers: QuantileFunction, recalibration: Recalibration) -> QuantileFunction:
    factor = math.exp(recalibration.margin)
    return stretch(answers, factor, factor, recalibration.by_levels)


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
