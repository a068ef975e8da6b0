"""NIAQUE as it is plainly written: padded rows from a row-wise `DataLoader`, and the equations as they stand.

It computes the same function from the same weights, which the tests hold both versions to.
"""

from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from lprm.devices import DTYPES
from lprm.tables.tokens import CATEGORY, RANK, VALUE, VARIABLE, Tokens


class RowWise(Dataset):
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int, float]:
        start, tokens = self.tokens.starts[row], self.tokens
        words = torch.from_numpy(tokens.words[start : start + tokens.lengths[row]])
        return words, int(tokens.table_ids[row]), float(tokens.labels[row])


def collate(rows: list[tuple[torch.Tensor, int, float]]) -> tuple[torch.Tensor, ...]:
    words, tables, labels = zip(*rows, strict=True)
    mask = pad_sequence([torch.ones(1 + len(own)) for own in words], batch_first=True)
    return pad_sequence(list(words), batch_first=True), mask[..., None], torch.tensor(tables), torch.tensor(labels)


def tokens_of(embedding: Any, words: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
    """With the tuned embedding: (rows, 1 + longest, size)."""

    def row(index: torch.Tensor) -> torch.Tensor:
        return F.embedding(index, embedding.weight)

    base, category = embedding.first_variable + words[..., VARIABLE] * embedding.span, words[..., CATEGORY]
    value, rank = (words.view(torch.float32)[..., index, None] for index in (VALUE, RANK))
    position = rank * (embedding.n_knots - 1)
    knot = position.floor().clamp(max=embedding.n_knots - 2)
    left = base + 3 + knot[..., 0].long()
    knots = torch.lerp(row(left), row(left + 1), position - knot)
    number = value * row(base + 1) + (2 * rank - 1) * row(base + 2) + embedding.knot_scale * knots
    label = embedding.knot_scale * row(embedding.first_category + category.clamp(min=0))
    return torch.cat([row(tables)[:, None], row(base) + torch.where(category[..., None] < 0, number, label)], dim=1)


def encode(encoder: Any, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    p = x.new_zeros(())
    for r, block in enumerate(encoder.blocks, 1):
        h = x
        for layer in block.layers:
            h = layer(h).relu()
        p = p + (block.output(h) * mask).sum(1) / mask.sum(1)
        if block.skip is not None:
            x = ((block.skip(x) + h).relu() - p[:, None] / r).relu()
    return p


def decode(head: Any, features: torch.Tensor, q: torch.Tensor) -> torch.Tensor:
    """`q` is (rows, levels)."""
    level = torch.stack([2 * q - 1, torch.special.ndtri(q) / 2] if head.probit else [q], dim=-1)
    b, f = features[:, None], features.new_zeros(())
    for block in head.blocks:
        gamma, beta = block.film(level).chunk(2, dim=-1)
        h = (1 + gamma) * block.input(b).relu() + beta
        for layer in block.layers:
            h = layer(h).relu()
        if block.skip is not None:
            b = (block.skip(b) + h).relu()
        f = f + block.output(h)
    return head.readout(f)[..., 0]


def stepper(network: Any, tokens: Tokens, batch_size: int, n_levels: int, precision: str) -> Callable[[], None]:
    """It steps with torch's AdamW, which costs less than Muon, on rows that are tokenised already."""
    device, optimizer = network.embedding.weight.device, torch.optim.AdamW(network.parameters(), fused=True)
    loader = DataLoader(RowWise(tokens), batch_size, shuffle=True, collate_fn=collate, drop_last=True)
    batches, random = chain.from_iterable(repeat(loader)), np.random.default_rng(0)

    def step() -> None:
        words, mask, tables, labels = (part.to(device) for part in next(batches))
        q = labels.new_tensor(random.uniform(1e-5, 1 - 1e-5, (len(labels), n_levels)))
        with torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32"):
            features = encode(network.encoder, tokens_of(network.embedding, words, tables), mask)
            misses = labels[:, None] - decode(network.head, features, q)
        torch.maximum(q * misses, (q - 1) * misses).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
