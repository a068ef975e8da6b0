"""What a head must offer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import nn

from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

Resolution = torch.Tensor | float | None  # (rows,) or one for all: see `distributions/resolution.py`


class Head(nn.Module):
    """It sits on any network that gives features of shape (rows, width), and expects standardised targets."""

    likelihood: ClassVar[bool] = False  # whether its loss is the negative log-likelihood
    keys: ClassVar[tuple[str, ...]] = ()  # of the config, which shape this head alone

    @classmethod
    def from_config(cls, config: "NiaqueConfig") -> Self:
        raise NotImplementedError

    def loss(
        self,
        features: torch.Tensor,
        labels: torch.Tensor,
        levels: torch.Tensor | None = None,
        resolution: Resolution = None,
    ) -> torch.Tensor:
        """Of each row: (rows,)."""
        raise NotImplementedError

    @classmethod
    def pool(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution = None
    ) -> QuantileFunction:
        """The one answer of an ensemble, each of whose heads has features of its own."""
        raise NotImplementedError

    @classmethod
    def judge(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], labels: torch.Tensor, resolution: Resolution
    ) -> torch.Tensor:
        """Each row's part in the ensemble's validation loss: (rows, terms)."""
        raise NotImplementedError

    @staticmethod
    def verdict(means: torch.Tensor) -> float:
        """The validation loss, from the means of the terms."""
        return float(means[0])

    @torch.no_grad()
    def distribution(
        self, features: torch.Tensor, center: float = 0.0, scale: float = 1.0, resolution: float = 0.0
    ) -> Distribution:
        """In the units of a target that was standardised as `(y - center) / scale`."""
        return Distribution.of(self.pool([self], [features], resolution).cpu(), float(center), float(scale))


def as_column(labels: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """(rows, 1). Any other shape than that or (rows,) would broadcast in silence."""
    if labels.shape not in ((len(features),), (len(features), 1)):
        raise LprmError(
            f"Expected one label for each of the {len(features)} rows, and got shape {tuple(labels.shape)}."
        )
    return labels.reshape(len(features), 1)
