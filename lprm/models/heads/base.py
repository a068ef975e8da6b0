"""`Head`: the interface of every head."""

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
    """The last part of a network: it turns features of shape (rows, width) into a distribution for each row.

    A head works on any network. Its labels must be standardised, with a centre near 0 and a spread near 1.

    Attributes
    ----------
    likelihood : bool
        Whether its loss is the negative log-likelihood.
    keys : tuple of str
        The keys of `NiaqueConfig` that only this head uses.
    """

    likelihood: ClassVar[bool] = False
    keys: ClassVar[tuple[str, ...]] = ()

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
        """The training loss of each row.

        Parameters
        ----------
        features : Tensor of shape (rows, width)
        labels : Tensor of shape (rows,) or (rows, 1)
            Standardised targets.
        levels : Tensor of shape (rows, levels) or (1, levels), optional
            The quantile levels of the pinball loss: by default 32 evenly spaced ones. Likelihood heads ignore them.
        resolution : float or Tensor of shape (rows,), optional
            The gap between the standardised target's values. It limits how sharp a likelihood head's density can be.

        Returns
        -------
        Tensor of shape (rows,)
        """
        raise NotImplementedError

    @classmethod
    def pool(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution = None
    ) -> QuantileFunction:
        """Combine an ensemble into one quantile function for each row. `features[i]` is the input of `heads[i]`."""
        raise NotImplementedError

    @classmethod
    def validation_terms(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], labels: torch.Tensor, resolution: Resolution
    ) -> torch.Tensor:
        """The terms of the ensemble's validation loss for each row: (rows, terms)."""
        raise NotImplementedError

    @staticmethod
    def validation_loss(means: torch.Tensor) -> float:
        """The validation loss, from the means of `validation_terms` over the rows."""
        return float(means[0])

    @torch.no_grad()
    def distribution(
        self, features: torch.Tensor, center: float = 0.0, scale: float = 1.0, resolution: float = 0.0
    ) -> Distribution:
        """The predicted distribution of each row, in the target's own units.

        Parameters
        ----------
        features : Tensor of shape (rows, width)
        center : float, default=0.0
        scale : float, default=1.0
            The labels were standardised as `(y - center) / scale`.
        resolution : float, default=0.0
            The value that was passed to `loss` in training.

        Returns
        -------
        Distribution
        """
        return Distribution.of(self.pool([self], [features], resolution), float(center), float(scale))


def as_column(labels: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """The labels as (rows, 1). Other shapes than that and (rows,) are refused, because they would broadcast."""
    if labels.shape not in ((len(features),), (len(features), 1)):
        raise LprmError(
            f"Expected one label for each of the {len(features)} rows, and got shape {tuple(labels.shape)}."
        )
    return labels.reshape(len(features), 1)
