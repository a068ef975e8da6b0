"""From a row's tokens to one vector."""

import torch
from torch import nn

from lprm.models.configuration_niaque import NiaqueConfig


class PrototypeBlock(nn.Module):
    def __init__(self, size: int, width: int, n_layers: int, last: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width if i else size, width) for i in range(n_layers))
        self.skip = None if last else nn.Linear(size, width, bias=False)  # L_r. Nothing reads the last block's b.
        self.output = nn.Linear(width, width)  # F_r


class PrototypeEncoder(nn.Module):
    """NIAQUE's encoder, on packed tokens. For blocks r = 1..R, with `mean` over a row's tokens:

    x_1 = tokens        x_r = relu(b_{r-1} - p_{r-1} / (r - 1))
    h_r = MLP_r(x_r)    b_r = relu(L_r x_r + h_r)    p_r = p_{r-1} + F_r mean(h_r)
    """

    def __init__(self, config: NiaqueConfig, token_size: int) -> None:
        super().__init__()
        self.width = config.width
        self.blocks = nn.ModuleList(
            PrototypeBlock(config.width if r else token_size, config.width, config.n_layers, r == config.n_blocks - 1)
            for r in range(config.n_blocks)
        )

    def forward(self, x: torch.Tensor, row_ids: torch.Tensor, n_rows: int) -> torch.Tensor:
        # Sums stay in float32: a thousand tokens would overflow float16.
        p = x.new_zeros(n_rows, self.width, dtype=torch.float32)  # (n_rows, width)
        counts = p.new_zeros(n_rows).index_add_(0, row_ids, p.new_ones(len(row_ids)))[:, None]
        for r, block in enumerate(self.blocks, 1):
            assert isinstance(block, PrototypeBlock)
            h = x  # (n_tokens, width)
            for layer in block.layers:
                h = layer(h).relu_()
            mean = torch.zeros_like(p).index_add_(0, row_ids, h.float()) / counts
            p = p + block.output(mean.to(h.dtype))
            if block.skip is not None:
                b = (block.skip(x) + h).relu_()
                x = (b + (p / -r).to(b.dtype).index_select(0, row_ids)).relu_()
        return p.to(x.dtype)


ENCODERS = {"prototype": PrototypeEncoder}
