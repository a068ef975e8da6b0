"""NIAQUE's decoder: any quantile of a row, trained with the pinball loss."""

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.configuration_niaque import NiaqueConfig


class FilmBlock(nn.Module):
    def __init__(self, width: int, n_layers: int, level_size: int, last: bool) -> None:
        super().__init__()
        self.input = nn.Linear(width, width)
        self.film = nn.Linear(level_size, 2 * width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(n_layers - 1))
        self.skip = None if last else nn.Linear(width, width, bias=False)  # L_r. Nothing reads the last block's b.
        self.output = nn.Linear(width, width)  # F_r


class QuantileHead(nn.Module):
    """From b_0 = the row's vector, for each level q and blocks r = 1..R:

    u = relu(Linear(b_{r-1}))    gamma, beta = Linear_r(q)    h_r = the other layers on (1 + gamma) u + beta
    b_r = relu(L_r b_{r-1} + h_r)    f_r = f_{r-1} + F_r h_r    prediction = Linear(f_R)
    """

    def __init__(self, config: NiaqueConfig) -> None:
        super().__init__()
        self.probit = config.probit_levels
        self.blocks = nn.ModuleList(
            FilmBlock(config.width, config.n_layers, 1 + self.probit, r == config.n_blocks - 1)
            for r in range(config.n_blocks)
        )
        self.readout = nn.Linear(config.width, 1)

    def forward(self, features: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """`features` (rows, width) and `z` (rows or 1, levels) give (rows, levels)."""
        q = torch.special.ndtr(z)
        level = torch.stack([2 * q - 1, z / 2], dim=-1) if self.probit else q[..., None]
        b = features[:, None]  # (rows, 1, width): the first layer runs once for all levels
        readout = self.readout.weight  # (1, width)
        prediction = self.readout.bias.float()
        for block in self.blocks:
            assert isinstance(block, FilmBlock)
            u = block.input(b).relu()
            with torch.autocast(z.device.type, enabled=False):  # half precision cannot tell 0.998 from 0.999
                gamma, beta = block.film(level.to(block.film.weight.dtype)).to(u.dtype).chunk(2, dim=-1)
            h = torch.addcmul(beta, 1 + gamma, u)  # (rows, levels, width)
            for layer in block.layers:
                h = layer(h).relu()
            # Linear(F_r h) = (Linear F_r) h: one vector in place of a matrix for each level.
            weight, bias = readout @ block.output.weight, readout @ block.output.bias
            prediction = prediction + F.linear(h, weight, bias)[..., 0].float()
            if block.skip is not None:
                b = (block.skip(b) + h).relu()
        return prediction

    def loss(self, features: torch.Tensor, labels: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
        """The pinball loss of each row, averaged over its `levels`. Its expectation is half the CRPS."""
        error = labels[:, None] - self(features, torch.special.ndtri(levels))
        return torch.maximum(levels * error, (levels - 1) * error).mean(dim=1)
