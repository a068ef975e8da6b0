"""A quicker way through the tuned embedding and the prototype or gated encoder, for many rows on a CPU.

It gives what `NiaqueNetwork` gives, up to rounding. A token is a weighted sum of three rows of a small matrix, so the
encoder's first layers are applied to that matrix, and not to each token. Every row keeps a slot for each variable, so
that nothing has to be sorted or scattered. An absent cell's slot has no weight in the means.

A training step of the gated encoder takes only the first of these shortcuts, in `TokenEmbedding`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from lprm.models import adapters
from lprm.models.embeddings import TokenEmbedding
from lprm.models.encoders.gated import GatedEncoder
from lprm.models.encoders.prototype import PrototypeBlock, PrototypeEncoder
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.tokens import ABSENT, CATEGORY, RANK, VALUE, VARIABLE

CHUNK_VALUES = 200_000  # of one layer's output, for each thread, so that the work stays in a CPU's cache
LEAST_USES = 3  # tokens for each row of the embedding matrix. With fewer, transforming the matrix does not pay.


class _Terms(NamedTuple):
    rows: torch.Tensor  # (n_rows, slots, 3), of the embedding matrix
    weights: torch.Tensor  # (n_rows, slots, 3), of those rows in the token
    shares: torch.Tensor  # (n_rows, slots), of each token in its row's mean


def suits(network: Any, cells: np.ndarray) -> bool:
    """Whether `encode` applies, and is likely to be the quicker way."""
    return _pays(network, cells.size) and np.isnan(cells).mean() < 0.4


def suits_training(network: Any, n_tokens: int) -> bool:
    """Whether a training step should apply the gated encoder's first layer to the matrix, and not to each token."""
    if type(network.encoder) is not GatedEncoder or not network.training or torch.compiler.is_compiling():
        return False
    return network.encoder.chunked and not network.embedding.sparse and _pays(network, n_tokens)


def _pays(network: Any, n_tokens: int) -> bool:
    weight = network.embedding.weight
    is_plain = weight.device.type == "cpu" and weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_plain and n_tokens >= LEAST_USES * len(weight) and can_fold(network)


def can_fold(network: Any) -> bool:
    """Whether the embedding and the first layers are the default ones, with no adapter. The later layers are called."""
    embedding, encoder = network.embedding, network.encoder
    if type(embedding) is not TokenEmbedding or not embedding.tuned:
        return False
    if type(encoder) is PrototypeEncoder:
        first = encoder.blocks[0]
        return type(first) is PrototypeBlock and adapters.are_plain(first.layers[0], first.skip)
    return type(encoder) is GatedEncoder and adapters.are_plain(encoder.input)


def encode(networks: Sequence[Any], cells: np.ndarray, tokenizer: Tokenizer) -> list[torch.Tensor]:
    """Each network's vectors of these rows: (rows, width). The networks must have one shape."""
    terms = _terms(networks[0].embedding, tokenizer.unpacked(cells, None, None).words, tokenizer.table_id)
    n_rows = max(1, CHUNK_VALUES * torch.get_num_threads() // (terms.shares.shape[1] * networks[0].encoder.width))
    chunks = [_Terms(*parts) for parts in zip(*(part.split(n_rows) for part in terms), strict=True)]
    through = _through_gated if type(networks[0].encoder) is GatedEncoder else _through_prototype
    return [through(network.embedding, network.encoder, chunks) for network in networks]


def _terms(embedding: TokenEmbedding, words: np.ndarray, table_id: int) -> _Terms:
    """A number is two knots and its variable's a. A category is its own row and its variable's e."""
    variables, categories, numbers = words[..., VARIABLE], words[..., CATEGORY], words.view(np.float32)
    base, is_category = embedding.first_variable + variables.clip(min=0) * embedding.span, categories >= 0
    position = numbers[..., RANK] * np.float32(embedding.n_knots - 1)
    knot = position.astype(np.int32).clip(0, embedding.n_knots - 2)
    beyond = np.where(is_category, 0, position - knot.astype(np.float32))

    shape = len(words), words.shape[1] + 1, 3
    rows, weights = np.full(shape, table_id, np.int32), np.zeros(shape, np.float32)
    rows[:, :-1, 0] = np.where(is_category, embedding.first_category + categories, base + 3 + knot)
    rows[:, :-1, 1], rows[:, :-1, 2] = base + 4 + knot, base + ~is_category
    weights[:, :-1, 0], weights[:, :-1, 1], weights[:, -1, 0] = 1 - beyond, beyond, 1
    weights[:, :-1, 2] = np.where(is_category, 1, numbers[..., VALUE])
    present = np.ones(shape[:2], np.float32)
    present[:, :-1] = variables != ABSENT
    return _Terms(*map(torch.from_numpy, (rows, weights, present / present.sum(axis=1, keepdims=True))))


def _folded(embedding: TokenEmbedding) -> tuple[torch.Tensor, torch.Tensor]:
    """The matrix with e and c added into the knots, and a mask of the rows whose weights in a token sum to 1."""
    matrix, first = embedding.weight.detach().clone(), embedding.first_variable
    matrix[embedding.first_category : first] *= embedding.knot_scale
    own = matrix[first:].view(-1, embedding.span, matrix.shape[1])
    own[:, 3:].mul_(embedding.knot_scale).add_(
        own[:, :1] + torch.linspace(-1, 1, embedding.n_knots)[:, None] * own[:, 2:3]
    )
    takes_bias = torch.ones(len(matrix), 1)
    takes_bias[first:].view(-1, embedding.span)[:, :3] = 0
    return matrix, takes_bias


def _through_gated(embedding: TokenEmbedding, encoder: GatedEncoder, chunks: Sequence[_Terms]) -> torch.Tensor:
    matrix, takes_bias = _folded(embedding)
    hidden = F.linear(matrix, encoder.input.weight).addcmul_(takes_bias, encoder.input.bias)
    pooled = []
    for rows, weights, shares in chunks:
        h = F.embedding_bag(rows.flatten(0, 1), hidden, mode="sum", per_sample_weights=weights.flatten(0, 1)).relu_()
        slots = torch.arange(len(h), dtype=torch.int32).view_as(shares)
        pooled.append(F.embedding_bag(slots, h, mode="sum", per_sample_weights=shares.sqrt()))
    return encoder.from_pooled(torch.cat(pooled))


def _through_prototype(embedding: TokenEmbedding, encoder: Any, chunks: Sequence[_Terms]) -> torch.Tensor:
    (matrix, takes_bias), blocks, first = _folded(embedding), encoder.blocks, encoder.blocks[0]
    hidden = F.linear(matrix, first.layers[0].weight).addcmul_(takes_bias, first.layers[0].bias)
    skipped = None if first.skip is None else first.skip(matrix)
    places = torch.arange(chunks[0].shares.numel(), dtype=torch.int32)
    term_starts, row_starts = 3 * places, places[:: chunks[0].shares.shape[1]].contiguous()
    last_means, earlier = [], []
    for rows, weights, shares in chunks:
        n_rows, n_tokens = len(shares), shares.numel()
        terms = rows.view(-1), term_starts[:n_tokens], weights.view(-1)
        tokens = places[:n_tokens], row_starts[:n_rows], shares.view(-1)
        x = p = None
        for r, block in enumerate(blocks, 1):
            h = (_sums(hidden, *terms) if x is None else block.layers[0](x)).relu_()  # (n_tokens, width)
            for index in range(1, len(block.layers)):
                h = block.layers[index](h).relu_()
            mean = _sums(h, *tokens)
            if block.skip is not None:
                p = block.output(mean) if p is None else p + block.output(mean)
                x = (_sums(skipped, *terms) if x is None else block.skip(x)).add_(h).relu_()
                x.view(*shares.shape, -1).sub_(p[:, None], alpha=1 / r).relu_()
        last_means.append(mean)
        earlier += [] if p is None else [p]
    vectors = blocks[-1].output(torch.cat(last_means))
    return vectors.add_(torch.cat(earlier)) if earlier else vectors


def _sums(matrix: Any, rows: torch.Tensor, starts: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return F.embedding_bag(rows, matrix, starts, mode="sum", per_sample_weights=weights)
