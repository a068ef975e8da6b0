"""How many of an ensemble's members are read from the rows, and how many are trained on them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from lprm.distributions.calibration import loss_of
from lprm.distributions.quantile_function import QuantileFunction


class Blend(NamedTuple):
    trained: int
    read: int

    def of(self, trained: QuantileFunction, read: QuantileFunction) -> QuantileFunction:
        """An ensemble averages its members' quantiles."""
        return QuantileFunction(torch.lerp(trained.y, read.y, self.read / (self.trained + self.read)))


def blends(n_members: int, exactly: bool) -> Sequence[Blend]:
    """Members that are read cost almost nothing to make, so they come on top, unless the user set the number."""
    if exactly:
        return [Blend(n_members - read, read) for read in range(n_members + 1)]
    whole, half = n_members, n_members // 2
    return [Blend(*counts) for counts in ((whole, 0), (whole, half), (whole, whole), (half, whole), (0, whole))]


def best_blend(
    choices: Sequence[Blend], trained: QuantileFunction, read: QuantileFunction, labels: torch.Tensor
) -> Blend:
    """By the answers of each kind for rows that it did not see."""
    return min(choices, key=lambda blend: loss_of(blend.of(trained, read), labels[:, None]))
