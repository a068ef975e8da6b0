"""The paper's baseline: a Transformer in place of the prototype encoder."""

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.encoders.base import Encoder
from lprm.models.matmul import matmul

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

EXPANSION = 4  # of the feed-forward layers


class AttentionLayer(nn.Module):
    """Attention and then a feed-forward layer, each normalised before and added to its input."""

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.query_norm, self.source_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, EXPANSION * width), nn.ReLU(), nn.Linear(EXPANSION * width, width)
        )

    def forward(self, x: torch.Tensor, source: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        """`x` (rows, queries, width) attends to those of `source` (rows, tokens, width) that are `present`."""
        source = self.source_norm(source)
        query, key, value = (
            part.unflatten(2, (self.n_heads, -1)).transpose(1, 2)  # (rows, heads, tokens, width / heads)
            for part in (self.query(self.query_norm(x)), self.key(source), self.value(source))
        )
        attended = _attention(query, key, value, present[:, None, None])
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class TransformerEncoder(Encoder):
    """In each block the tokens attend to each other, and then one query attends to them.

    The query starts as the tokens' mean (`prototype`), or as a vector that all rows share (`learned`).
    """

    def __init__(self, config: "NiaqueConfig", token_size: int) -> None:
        super().__init__(config, token_size)
        self.input = nn.Linear(token_size, config.width)
        self.query = nn.Embedding(1, config.width) if config.query == "learned" else None
        self.mixing, self.reading = (
            nn.ModuleList(AttentionLayer(config.width, config.n_attention_heads) for _ in range(config.n_blocks))
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: torch.Tensor, row_ids: torch.Tensor, n_rows: int) -> torch.Tensor:
        lengths = torch.bincount(row_ids, minlength=n_rows)
        starts = lengths.cumsum(0) - lengths
        if not self.wants_chunks(tokens):
            return self._encode(tokens, starts, lengths)
        order = lengths.argsort(stable=True)  # grouping rows of similar length needs little padding
        chunks = order.split(self.chunk_rows(lengths[order]))
        return torch.cat([self._encode(tokens, starts[rows], lengths[rows]) for rows in chunks])[order.argsort()]

    def _encode(self, tokens: torch.Tensor, starts: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        places = torch.arange(int(lengths.max()) if len(lengths) else 1, device=tokens.device)
        present = places < lengths[:, None]  # (rows, longest)
        padded = tokens.index_select(0, (starts[:, None] + places * present).flatten())
        x = self.input(padded.unflatten(0, present.shape))  # (rows, longest, width)
        if self.query is None:
            query = matmul((present / lengths[:, None]).to(x.dtype)[:, None], x)
        else:
            query = self.query(torch.zeros_like(lengths)[:, None])
        for mixing, reading in zip(self.mixing, self.reading, strict=True):
            x = mixing(x, x, present)
            query = reading(query, x, present)
        return self.norm(query[:, 0])


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Masked attention. torch's own may use `bmm`, so it is avoided where that is an outer product: see `matmul`."""
    trains_one_query = query.shape[-2] == 1 and torch.is_grad_enabled()
    if 1 not in key.shape[-2:] and not trains_one_query:
        return F.scaled_dot_product_attention(query, key, value, mask)
    scores = matmul(query * query.shape[-1] ** -0.5, key.mT).masked_fill(~mask, -torch.inf)
    return matmul(scores.softmax(dim=-1), value)
