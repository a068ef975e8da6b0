"""An encoder that pools a row's tokens once, and then works on the row's vector alone."""

from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from lprm.models.encoders.base import Encoder

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig


class GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.value, self.output = (nn.Linear(width, width) for _ in range(3))

    def forward(self, p: torch.Tensor) -> torch.Tensor:
        return p + self.output(self.gate(p).relu_() * self.value(p))


class GatedEncoder(Encoder):
    """For a row of n tokens x, and blocks r = 1..R:

    p_0 = centred(sum(relu(Linear(x))) / sqrt(n))    p_r = p_{r-1} + F_r (relu(G_r p_{r-1}) * V_r p_{r-1})

    The prototype encoder runs every block on every token. This one runs a single layer there, so a wide table costs
    little more than a narrow one, and its products learn interactions of columns in fewer steps. It has no use for
    `n_layers`.
    """

    def __init__(self, config: "NiaqueConfig", token_size: int) -> None:
        super().__init__(config, token_size)
        self.input = nn.Linear(token_size, config.width)
        self.blocks: Any = nn.ModuleList(GatedBlock(config.width) for _ in range(config.n_blocks))

    def forward(self, tokens: torch.Tensor, row_ids: torch.Tensor, n_rows: int) -> torch.Tensor:
        return self.from_pooled(self.pool(self.input(tokens), row_ids, n_rows).to(tokens.dtype))

    def pool(self, hidden: torch.Tensor, row_ids: torch.Tensor, n_rows: int) -> torch.Tensor:
        """`hidden` is the tokens after the layer `input`. The result is float32."""
        lengths = row_ids.new_zeros(n_rows).index_add_(0, row_ids, torch.ones_like(row_ids))
        h = hidden.relu_().float()  # a sum of a thousand tokens would overflow float16
        sums = h.new_zeros(n_rows, self.width).index_add(0, row_ids, h)
        return sums * lengths[:, None].float().rsqrt()

    def from_pooled(self, pooled: torch.Tensor) -> torch.Tensor:
        # What all units have in common grows with the number of tokens, and the products would multiply it.
        p = pooled - pooled.mean(dim=1, keepdim=True)
        for block in self.blocks:
            p = block(p)
        return p
