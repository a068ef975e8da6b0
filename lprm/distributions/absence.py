"""Widening the answer of a row that lacks a cell.

A network that seldom met an empty cell answers as if the cell were typical. The pooled answer, over all that the cell
might have been, has the cell's effect as extra variance. So each variable has a spread, which is added in its absence.
"""

import numpy as np
import torch
from scipy.special import ndtri

from lprm.distributions.quantile_function import QuantileFunction

_Z = ndtri((np.arange(50) + 0.5) / 50)  # of evenly spaced levels, whose quantiles stand for draws


def widen(answers: QuantileFunction, spread: torch.Tensor) -> QuantileFunction:
    """Add normal noise with this standard deviation, (rows or 1,). It is exact if the answers are normal."""
    median = answers.at(answers.y.new_zeros(1, 1))
    widened = median + (answers.y - median).sign() * torch.hypot(answers.y - median, spread[:, None] * answers.knots())
    return QuantileFunction(torch.where(spread[:, None] > 0, widened, answers.y), answers.z)


def fit_spread(whole: QuantileFunction, blanked: QuantileFunction) -> float:
    """What the answers without a cell, `blanked`, lack of the variance that the `whole` answers have around them."""
    with_cell, without = (answers.at(answers.y.new_tensor(_Z)[None]) for answers in (whole, blanked))
    center = without.mean(dim=1, keepdim=True)
    lacking = (with_cell - center).square().mean() - (without - center).square().mean()
    return float(lacking.clamp(min=0).sqrt())
