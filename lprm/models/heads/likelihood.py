"""The base class of the heads that are trained by negative log-likelihood."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import torch
from torch import nn

from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale
from lprm.models.heads.base import Head, Resolution, as_column
from lprm.models.heads.tracing import trace

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

GAIN = 0.25  # of the last layer, so that a new head starts near a standard normal
SOFT_LOSS_LIMIT = 30.0  # in nats. Above it a row's training loss grows logarithmically, so no outlier dominates.
CHUNK_VALUES = 1 << 21  # the most rows times terms times points that the cdf of a density is evaluated on at once
_FAR = 37.0  # the largest z whose tail float64 can hold


class Density(Protocol):
    """One distribution for each row. Every y is (rows, any)."""

    n_terms: int  # how many values it holds in memory for each y, such as the components of a mixture

    def log_prob(self, y: torch.Tensor) -> torch.Tensor: ...

    def tails(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The probability below y and that above it, each exact where it is small."""

    def landmarks(self) -> torch.Tensor:
        """A few values of y that outline the distribution and enclose nearly all its probability."""


class LikelihoodHead(Head):
    """Residual layers give each row's raw parameters. A subclass makes a `Density` of them."""

    likelihood = True

    def __init__(self, width: int, n_parameters: int, n_layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(n_layers))
        self.output = nn.Linear(width, n_parameters)

    @classmethod
    def from_config(cls, config: "NiaqueConfig") -> Self:
        build: Any = cls
        return build(config.width, *(getattr(config, key) for key in cls.keys), config.n_blocks * config.n_layers)

    def density(self, raw: torch.Tensor, floor: torch.Tensor) -> Density:
        """`raw` is (rows, n_parameters). No peak may be higher than a normal's of scale `floor` (rows or 1, 1)."""
        raise NotImplementedError

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            features = features + layer(features).relu()
        return GAIN * self.output(features).float()

    def loss(
        self,
        features: torch.Tensor,
        labels: torch.Tensor,
        levels: torch.Tensor | None = None,
        resolution: Resolution = None,
    ) -> torch.Tensor:
        nll = -self._of(self(features), resolution).log_prob(as_column(labels, features))[:, 0]
        return _soft_limit(nll) if self.training else nll

    @classmethod
    def pool(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution = None
    ) -> QuantileFunction:
        """The mean of the densities. A mean of quantiles would fill the gap between two peaks."""
        densities = cls._densities(heads, features, resolution)
        landmarks = torch.cat([density.landmarks() for density in densities], dim=1)
        return trace(lambda y: _to_normal(densities, y), landmarks)

    @classmethod
    def validation_terms(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], labels: torch.Tensor, resolution: Resolution
    ) -> torch.Tensor:
        densities = cls._densities(heads, features, resolution)
        y = labels.double()[:, None]
        nll = math.log(len(heads)) - torch.stack([density.log_prob(y) for density in densities]).logsumexp(dim=0)
        squares = _to_normal(densities, y).square()
        return torch.cat([_soft_limit(nll - squares / 2), _soft_limit(squares)], dim=1)

    @staticmethod
    def validation_loss(means: torch.Tensor) -> float:
        """The NLL after the rows' normal scores are scaled down to unit variance.

        Calibration corrects overconfidence later, so overconfidence alone must not trigger early stopping.
        """
        rest, variance = means.tolist()
        return rest + (variance if variance < 1 else 1 + math.log(variance)) / 2

    @staticmethod
    def _densities(heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution) -> list[Any]:
        """Each head's density for its own features, in float64."""
        return [head._of(head(x).double(), resolution) for head, x in zip(heads, features, strict=True)]

    def _of(self, raw: torch.Tensor, resolution: Resolution) -> Density:
        if not isinstance(resolution, torch.Tensor):
            resolution = raw.new_full((1,), resolution or 0.0)
        return self.density(raw, least_scale(resolution.to(raw.dtype)).reshape(-1, 1))


def positive(raw: torch.Tensor) -> torch.Tensor:
    """A softplus that is 1 at 0. It falls exponentially, to reach narrow scales quickly, and grows only linearly."""
    return nn.functional.softplus(2 * raw) / math.log(2)


def log_normal(z: torch.Tensor) -> torch.Tensor:
    return -0.5 * (z * z + math.log(2 * math.pi))


def normal_tails(z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.erfc(z * -(0.5**0.5)) / 2, torch.erfc(z * 0.5**0.5) / 2


def _to_normal(densities: Sequence[Density], y: torch.Tensor) -> torch.Tensor:
    """The probit of the densities' mean cdf at y. It works in chunks, to bound the memory of a large head."""
    n_points = max(1, CHUNK_VALUES // max(1, len(y) * densities[0].n_terms))
    return torch.cat([_probit_of_cdf(densities, points) for points in y.split(n_points, dim=1)], dim=1)


def _probit_of_cdf(densities: Sequence[Density], y: torch.Tensor) -> torch.Tensor:
    below, above = (torch.stack(tails).mean(dim=0) for tails in zip(*(d.tails(y) for d in densities), strict=True))
    return torch.special.ndtri(torch.minimum(below, above)).clamp(min=-_FAR) * (above - below).sign()


def _soft_limit(nats: torch.Tensor) -> torch.Tensor:
    return nats.clamp(max=SOFT_LOSS_LIMIT) + SOFT_LOSS_LIMIT * (nats.clamp(min=SOFT_LOSS_LIMIT) / SOFT_LOSS_LIMIT).log()
