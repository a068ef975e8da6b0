"""How many of an ensemble's members are trained, and how many are inferred by the reader."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from lprm.distributions.calibration import loss_of
from lprm.distributions.quantile_function import QuantileFunction


class Blend(NamedTuple):
    n_trained: int
    n_inferred: int

    def average(self, trained: QuantileFunction, inferred: QuantileFunction) -> QuantileFunction:
        """The predictions of such an ensemble, which averages its members' quantiles."""
        share = self.n_inferred / (self.n_trained + self.n_inferred)
        return QuantileFunction(torch.lerp(trained.y, inferred.y, share))


def blends(n_members: int, exactly: bool) -> Sequence[Blend]:
    """The blends to choose from.

    Inferred members cost almost nothing to make, so they may come on top of the `n_members` trained ones, unless the
    user asked for `exactly` that many.
    """
    if exactly:
        return [Blend(n_members - n_inferred, n_inferred) for n_inferred in range(n_members + 1)]
    whole, half = n_members, n_members // 2
    return [Blend(*counts) for counts in ((whole, 0), (whole, half), (whole, whole), (half, whole), (0, whole))]


def best_blend(
    choices: Sequence[Blend],
    trained: QuantileFunction,
    inferred: QuantileFunction,
    labels: torch.Tensor,
    weights: np.ndarray | None = None,
) -> Blend:
    """The blend with the lowest loss, given each kind of member's predictions for the validation rows."""
    return min(choices, key=lambda blend: loss_of(blend.average(trained, inferred), labels[:, None], weights))
