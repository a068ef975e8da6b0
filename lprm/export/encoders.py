"""The encoders of `models.encoders`, on rows that all have `n_slots` tokens, of which some are masked."""

from typing import Any

import numpy as np

from lprm.distributions.arrays import Array
from lprm.export.graph import for_each_row, op
from lprm.export.layers import array, layer_norm, linear, relu

_MASKED = -1e30  # the attention score of an absent token


def prototype(encoder: Any, x: Array, present: Array, n_slots: int) -> Array:
    """`x` is (rows * n_slots, size) and `present` (rows, n_slots). The result is (rows, width)."""
    shares, p = _shares(present), 0
    for r, block in enumerate(encoder.blocks, 1):
        h = x
        for layer in block.layers:
            h = relu(linear(layer, h))
        p = linear(block.output, (shares @ h.reshape(-1, n_slots, encoder.width))[:, 0]) + p
        if block.skip is not None:
            b = relu(op("Gemm", x, array(block.skip.weight), h, transB=1))
            x = relu(b.reshape(-1, n_slots, encoder.width) - (p / r)[:, None]).reshape(-1, encoder.width)
    return p


def gated(encoder: Any, x: Array, present: Array, n_slots: int) -> Array:
    """As `prototype`."""
    weights = (present / np.sqrt(present.sum(axis=1, keepdims=True)))[:, None]
    p = (weights @ relu(linear(encoder.input, x)).reshape(-1, n_slots, encoder.width))[:, 0]
    p = p - p.sum(axis=1, keepdims=True) / encoder.width
    for block in encoder.blocks:
        p = p + linear(block.output, relu(linear(block.gate, p)) * linear(block.value, p))
    return p


def transformer(encoder: Any, x: Array, present: Array, n_slots: int) -> Array:
    """As `prototype`."""
    x, mask = linear(encoder.input, x), (_MASKED * (1 - present))[:, None, None]
    if encoder.query is None:
        query = (_shares(present) @ x.reshape(-1, n_slots, encoder.width))[:, 0]
    else:
        query = for_each_row(array(encoder.query.weight), present)
    for mixing, reading in zip(encoder.mixing, encoder.reading, strict=True):
        x = _attend(mixing, x, n_slots, x, n_slots, mask)
        query = _attend(reading, query, 1, x, n_slots, mask)
    return layer_norm(encoder.norm, query)


ENCODERS = {"prototype": prototype, "gated": gated, "transformer": transformer}


def _shares(present: Array) -> Array:
    """Of each token in its row's mean: (rows, 1, n_slots)."""
    return (present / present.sum(axis=1, keepdims=True))[:, None]


def _attend(layer: Any, x: Array, n_queries: int, source: Array, n_slots: int, mask: Array) -> Array:
    width = layer.query.in_features
    size, source = width // layer.n_heads, layer_norm(layer.source_norm, source)
    query = linear(layer.query, layer_norm(layer.query_norm, x)).reshape(-1, n_queries, layer.n_heads, size)
    key, value = (linear(part, source).reshape(-1, n_slots, layer.n_heads, size) for part in (layer.key, layer.value))
    scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1) / np.sqrt(size)
    attended = op("Softmax", scores + mask) @ value.transpose(0, 2, 1, 3)
    x = x + linear(layer.output, attended.transpose(0, 2, 1, 3).reshape(-1, width))
    norm, widening, _, narrowing = layer.feed_forward
    return x + linear(narrowing, relu(linear(widening, layer_norm(norm, x))))
