"""NIAQUE's encoder, on packed tokens."""

from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from lprm.models.encoders.base import Encoder

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig


class PrototypeBlock(nn.Module):
    def __init__(self, size: int, width: int, n_layers: int, last: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width if i else size, width) for i in range(n_layers))
        self.skip = None if last else nn.Linear(size, width, bias=False)  # L_r. The last block's b is not used.
        self.output = nn.Linear(width, width)  # F_r


class PrototypeEncoder(Encoder):
    """For blocks r = 1..R, with `mean` over a row's tokens:

    x_1 = tokens        x_r = relu(b_{r-1} - p_{r-1} / (r - 1))
    h_r = MLP_r(x_r)    b_r = relu(L_r x_r + h_r)    p_r = p_{r-1} + F_r mean(h_r)
    """

    def __init__(self, config: "NiaqueConfig", token_size: int) -> None:
        super().__init__(config, token_size)
        self.blocks: Any = nn.ModuleList(
            PrototypeBlock(config.width if r else token_size, config.width, config.n_layers, r == config.n_blocks - 1)
            for r in range(config.n_blocks)
        )

    def forward(self, tokens: torch.Tensor, row_ids: torch.Tensor, n_rows: int) -> torch.Tensor:
        lengths = row_ids.new_zeros(n_rows).index_add_(0, row_ids, torch.ones_like(row_ids))
        if not self.wants_chunks(tokens):
            return self._encode(tokens, row_ids, lengths)
        own_lengths = lengths.split(self.chunk_rows(lengths))
        sizes = [int(own.sum()) for own in own_lengths]
        chunks = zip(tokens.split(sizes), row_ids.split(sizes), own_lengths, strict=True)
        return torch.cat([self._encode(x, ids - ids[0], own) for x, ids, own in chunks])

    def _encode(self, x: torch.Tensor, row_ids: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        # Sums stay in float32: a thousand tokens would overflow float16.
        p = zeros = x.new_zeros(len(lengths), self.width, dtype=torch.float32)  # (n_rows, width)
        shares = 1 / lengths[:, None]
        for r, block in enumerate(self.blocks, 1):
            h = x  # (n_tokens, width)
            for layer in block.layers:
                h = layer(h).relu_()
            p = p + block.output((zeros.index_add(0, row_ids, h.float()) * shares).to(h.dtype))
            if block.skip is not None:
                b = block.skip(x).add_(h).relu_()
                x = (p / -r).to(b.dtype).index_select(0, row_ids).add_(b).relu_()
        return p.to(x.dtype)
