"""NIAQUE's decoder: any quantile of a row, trained with the pinball loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import nn
from torch.nn import functional as F

from lprm.devices import full_precision
from lprm.distributions import grid, thinning
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.models import adapters
from lprm.models.heads.base import Head, Resolution, as_column
from lprm.models.matmul import matmul

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

LOSS_LEVELS, VALIDATION_LEVELS = 32, 8  # evenly spaced levels: the default of `loss`, and for early stopping
CHUNK_QUANTILES = 4096  # computed at once for each CPU thread, so that the work stays in its cache


class FilmBlock(nn.Module):
    def __init__(self, width: int, n_layers: int, level_size: int, last: bool) -> None:
        super().__init__()
        self.input = nn.Linear(width, width)
        self.film = nn.Linear(level_size, 2 * width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(n_layers - 1))
        self.skip = None if last else nn.Linear(width, width, bias=False)  # L_r. The last block's b is not used.
        self.output = nn.Linear(width, width)  # F_r


class QuantileHead(Head):
    """NIAQUE's decoder, which predicts the quantile at any level and is trained with the pinball loss.

    FiLM layers condition it on the level q. From b_0 = the row's vector, for blocks r = 1..R:

    u = relu(Linear(b_{r-1}))    gamma, beta = Linear_r(q)    h_r = the other layers on (1 + gamma) u + beta
    b_r = relu(L_r b_{r-1} + h_r)    f_r = f_{r-1} + F_r h_r    prediction = Linear(f_R)

    Parameters
    ----------
    width : int
        The size of a row's features.
    n_blocks : int, default=2
        The number of blocks, R.
    n_layers : int, default=1
        The number of layers in a block.
    probit_levels : bool, default=True
        Whether FiLM sees probit(q) as well as q, which separates the levels in the tails.
    """

    n_levels = len(grid.INNER)  # that a prediction computes: see `distributions/thinning.py`

    def __init__(self, width: int, n_blocks: int = 2, n_layers: int = 1, probit_levels: bool = True) -> None:
        super().__init__()
        self.probit = probit_levels
        self.blocks: Any = nn.ModuleList(
            FilmBlock(width, n_layers, 1 + probit_levels, r == n_blocks - 1) for r in range(n_blocks)
        )
        self.readout = nn.Linear(width, 1)

    @classmethod
    def from_config(cls, config: "NiaqueConfig") -> Self:
        return cls(config.width, config.n_blocks, config.n_layers, config.probit_levels)

    def forward(self, features: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """The quantiles at the levels Phi(z). `features` (rows, width) and `z` (rows or 1, levels) give (rows, levels).

        FiLM is linear in two or three functions of the level. Where the result is the same, the work is done once for
        each of those instead of once for each level.
        """
        q = torch.special.ndtr(z)
        terms = torch.stack([torch.ones_like(q), *([2 * q - 1, z / 2] if self.probit else [q])], dim=-1)
        b = features[:, None]  # (rows, 1, width): the first block's layers run once for all levels
        last, films, outputs = self.readout, [own.film for own in self.blocks], [own.output for own in self.blocks]
        if not adapters.are_plain(last, *films, *outputs):
            return self._layer_by_layer(b, terms[..., 1:])
        readout, prediction = last.weight, last.bias.float()
        for r, (block, film, output) in enumerate(zip(self.blocks, films, outputs, strict=True)):
            gain, shift = torch.cat([film.bias[None], film.weight.T]).chunk(2, dim=1)  # (terms, width)
            gain = torch.cat([gain[:1] + 1, gain[1:]])
            # Linear(F_r h) = (Linear F_r) h: one vector in place of a matrix for each level.
            weight, bias = readout @ output.weight, readout @ output.bias
            u = block.input(b).relu_()
            if not block.layers:
                prediction = prediction + bias + (F.linear(u, gain * weight, shift @ weight[0]) * terms).sum(dim=2)
                if block.skip is None:
                    break
            if r:
                h = torch.addcmul(_at_levels(terms, shift, u), _at_levels(terms, gain, u), u)  # (rows, levels, width)
            else:
                h = _at_levels(terms, torch.addcmul(shift, gain, u), u)
            for layer in block.layers:
                h = layer(h).relu_()
            if block.layers:
                prediction = prediction + F.linear(h, weight, bias)[..., 0].float()
            if block.skip is not None:
                b = (block.skip(b) + h).relu_()
        return prediction

    def _layer_by_layer(self, b: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
        """The class's equations as they stand, which call every layer. `levels` is (rows or 1, levels, 1 or 2)."""
        outputs = []
        for block in self.blocks:
            with full_precision(levels.device):
                gamma, beta = block.film(levels.to(block.film.weight.dtype)).chunk(2, dim=-1)
            h = ((1 + gamma) * (u := block.input(b).relu()) + beta).to(u.dtype)  # (rows, levels, width)
            for layer in block.layers:
                h = layer(h).relu()
            outputs.append(block.output(h))
            if block.skip is not None:
                b = (block.skip(b) + h).relu()
        return self.readout(sum(outputs))[..., 0].float()

    def loss(
        self,
        features: torch.Tensor,
        labels: torch.Tensor,
        levels: torch.Tensor | None = None,
        resolution: Resolution = None,
    ) -> torch.Tensor:
        """The pinball loss of each row, averaged over its `levels`. Its expectation is half the CRPS.

        The parameters and the result are those of `Head.loss`. `resolution` is ignored.
        """
        levels = _even(LOSS_LEVELS, labels) if levels is None else levels
        return pinball(as_column(labels, features) - self(features, torch.special.ndtri(levels)), levels).mean(dim=1)

    @classmethod
    def pool(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], resolution: Resolution = None
    ) -> QuantileFunction:
        n_levels = heads[0].n_levels
        z = features[0].new_tensor(thinning.probits(n_levels), dtype=torch.float32)[None]
        answers = torch.stack([head._in_chunks(x, z) for head, x in zip(heads, features, strict=True)])
        mean = answers.sort(dim=2).values.double().mean(dim=0)
        return QuantileFunction.of_tensors(grid.complete(thinning.fill(mean, n_levels, mean.new_tensor)))

    @classmethod
    def validation_terms(
        cls, heads: Sequence[Any], features: Sequence[torch.Tensor], labels: torch.Tensor, resolution: Resolution
    ) -> torch.Tensor:
        levels = _even(VALIDATION_LEVELS, labels)
        answers = [head(x, torch.special.ndtri(levels)) for head, x in zip(heads, features, strict=True)]
        return pinball(labels[:, None] - torch.stack(answers).mean(dim=0), levels).mean(dim=1, keepdim=True)

    def _in_chunks(self, features: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        if features.device.type != "cpu":
            return self(features, z)
        rows = CHUNK_QUANTILES * torch.get_num_threads() // z.shape[1]
        return torch.cat([self(chunk, z) for chunk in features.split(rows)])


def _even(n_levels: int, like: torch.Tensor) -> torch.Tensor:
    return (torch.arange(n_levels, device=like.device)[None] + 0.5) / n_levels


def _at_levels(terms: torch.Tensor, factors: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """`terms @ factors` in float32. Half precision cannot tell the level 0.998 from 0.999."""
    with full_precision(terms.device):
        return matmul(terms, factors.to(terms.dtype)).to(like.dtype)
