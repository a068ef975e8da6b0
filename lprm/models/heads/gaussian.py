"""A normal distribution, with a spread for each row or one for all."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.models.heads.base import Resolution
from lprm.models.heads.likelihood import LikelihoodHead, positive
from lprm.models.heads.mixture import Mixture

CONSTANT_GAIN = 5.0  # lets the single spread parameter learn as fast as the output of a whole layer


class GaussianHead(LikelihoodHead):
    """A normal distribution with a mean and a standard deviation for each row.

    Parameters
    ----------
    width : int
        The size of a row's features.
    n_layers : int, default=2
        The number of residual layers before the distribution's parameters.
    """

    n_parameters = 2

    def __init__(self, width: int, n_layers: int = 2) -> None:
        super().__init__(width, self.n_parameters, n_layers)

    def density(self, raw: torch.Tensor, floor: torch.Tensor) -> Mixture:
        mean, scale = raw.split(1, dim=1)
        return Mixture(torch.zeros_like(mean), mean, floor + positive(scale))

    @classmethod
    def pool(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution = None
    ) -> QuantileFunction:
        """The mean of the quantiles, which is a normal again."""
        normals = cls._densities(heads, features, resolution)
        quantiles = [normal.means + normal.scales * normal.scales.new_tensor(KNOTS) for normal in normals]
        return QuantileFunction.of_tensors(torch.cat(quantiles, dim=1).mean(dim=1))


class ConstantGaussianHead(GaussianHead):
    """A normal distribution with one standard deviation for all rows, which amounts to least squares.

    In a model of many tables, calibration gives each table its own spread.

    Parameters
    ----------
    width : int
        The size of a row's features.
    n_layers : int, default=2
        The number of residual layers before the distribution's parameters.
    """

    n_parameters = 1

    def __init__(self, width: int, n_layers: int = 2) -> None:
        super().__init__(width, n_layers)
        self.spread = nn.Embedding(1, 1, _weight=torch.zeros(1, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        spread = self.spread(features.new_zeros(len(features), dtype=torch.long))
        return torch.cat([super().forward(features), CONSTANT_GAIN * spread.float()], dim=1)
