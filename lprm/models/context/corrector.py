"""The transformer that turns the process's normal answer into a distribution of any shape."""

from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from lprm.devices import full_precision
from lprm.distributions.grid import INNER
from lprm.models.context.layers import ZeroLinear, mlp, normalised, squash
from lprm.models.context.residuals import N_CELL_FACTS, N_ROW_FACTS, N_TARGET_FACTS
from lprm.models.matmul import matmul

HEAD_SIZE = 24
CELL_WIDTH = 24
N_SIMILARITIES = 3  # between a query row and a context row, which bias the attention
_STEP = float(INNER[1] - INNER[0])


class Memory(NamedTuple):
    """What one layer needs of the context rows: each is (tables, heads, context rows, HEAD_SIZE)."""

    keys: torch.Tensor
    values: torch.Tensor


class AttentionLayer(nn.Module):
    """Query rows attend to context rows, above all to those that the process finds near."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.n_heads = width // HEAD_SIZE
        self.query, self.key_and_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.focus = ZeroLinear(width, self.n_heads * (N_SIMILARITIES + 1))
        self.output, self.feed_forward = nn.Linear(width + self.n_heads, width), mlp(width, 2 * width, width)

    def remember(self, context: torch.Tensor) -> Memory:
        return Memory(*self.key_and_value(context).unflatten(2, (2, self.n_heads, -1)).permute(2, 0, 3, 1, 4))

    def forward(
        self, rows: torch.Tensor, memory: Memory, similarities: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        """`similarities` is (tables, rows, N_SIMILARITIES, context rows), `bias` (tables, rows or 1, context rows)."""
        own = normalised(rows)
        focus, threshold = self.focus(own).float().unflatten(2, (self.n_heads, -1)).split([N_SIMILARITIES, 1], dim=3)
        # Head h starts out with similarity h alone, and any further head with none.
        focus = squash(focus + 3 * torch.eye(self.n_heads, N_SIMILARITIES, device=rows.device) - 2, 4).exp()
        queries = self.query(own).unflatten(2, (self.n_heads, -1)).transpose(1, 2)
        with full_precision(rows.device):  # a far row's distance can overflow float16
            scores = matmul(focus, similarities).add_(bias[:, :, None])  # (tables, rows, heads, context rows)
        scores += (queries / HEAD_SIZE @ memory.keys.mT).transpose(1, 2)
        # One more score, with no value, takes the attention where few context rows are near: it shrinks their mean.
        top = torch.maximum(scores.detach().amax(dim=3, keepdim=True), 2 * threshold.detach())
        weights, unheard = scores.sub_(top).exp_(), (2 * threshold - top).exp()
        total = weights.sum(dim=3, keepdim=True) + unheard
        heard = (weights.transpose(1, 2) @ memory.values).transpose(1, 2) / total
        rows = rows + self.output(torch.cat([heard.flatten(2), (unheard / total)[..., 0]], dim=2))
        return rows + self.feed_forward(normalised(rows))


class Corrector(nn.Module):
    def __init__(self, width: int, n_layers: int) -> None:
        super().__init__()
        self.cells, self.pooled_cells = nn.Linear(N_CELL_FACTS, CELL_WIDTH), nn.Linear(CELL_WIDTH, width)
        self.cell_gates = nn.Linear(N_CELL_FACTS, CELL_WIDTH)
        self.rows = mlp(N_ROW_FACTS, width, width)
        self.context = mlp(N_ROW_FACTS + N_TARGET_FACTS, width, width)
        self.layers: Any = nn.ModuleList(AttentionLayer(width) for _ in range(n_layers))
        self.head = mlp(width, 2 * width, 2 * (len(INNER) + 1) + 1, last=ZeroLinear)

    def remember(self, row_facts: torch.Tensor, target_facts: torch.Tensor) -> tuple[list[Memory], torch.Tensor]:
        """Each layer's view of the context rows, and the mean of their vectors."""
        context = normalised(self.context(torch.cat([row_facts, target_facts], dim=2)).float())
        return [layer.remember(context) for layer in self.layers], context.mean(dim=1)

    def forward(
        self,
        row_facts: torch.Tensor,
        cell_facts: torch.Tensor,
        table: torch.Tensor,
        memories: list[Memory],
        similarities: torch.Tensor,
        bias: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Quantiles at `INNER` in the process's deviations, for the warps and for the normal scores, and the second's
        share of the answer: (tables, rows, 2, levels) and (tables, rows, 1).
        """
        cells = (self.cells(cell_facts) * self.cell_gates(cell_facts).sigmoid()).sum(dim=2) / cell_facts.shape[2] ** 0.5
        rows = self.rows(row_facts).float() + self.pooled_cells(cells) + table[:, None]
        for layer, memory in zip(self.layers, memories, strict=True):
            rows = layer(rows, memory, similarities, bias)
        output = self.head(normalised(rows)).float()
        shift, log_scale, steps = output[..., 1:].unflatten(2, (2, -1)).split([1, 1, len(INNER) - 1], dim=3)
        shapes = F.pad((_STEP * squash(log_scale / 2 + steps, 5).exp()).cumsum(dim=3), (1, 0))
        return shapes - shapes[..., len(INNER) // 2, None] + shift / 2, (output[..., :1] - 2).sigmoid()
