"""Weighted sums of a matrix's rows, with a gradient that is quick on a CPU."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional as F


def weighted_sums(matrix: torch.Tensor, rows: torch.Tensor, shares: torch.Tensor, sparse: bool) -> torch.Tensor:
    """`rows` and `shares` are (sums, terms). With `sparse`, the matrix's gradient holds only the rows in use."""
    plain = matrix.device.type != "cpu" or shares.requires_grad or torch.compiler.is_compiling()
    if plain or not len(rows):
        return F.embedding_bag(rows, matrix, mode="sum", per_sample_weights=shares, sparse=sparse)
    return _WeightedSums.apply(matrix, rows, shares, sparse)


class _WeightedSums(torch.autograd.Function):
    """The gradient is also weighted sums, grouped by matrix row. That is several times quicker than torch's."""

    @staticmethod
    def forward(ctx: Any, matrix: torch.Tensor, rows: torch.Tensor, shares: torch.Tensor, sparse: bool) -> torch.Tensor:
        ctx.save_for_backward(rows, shares)
        ctx.shape, ctx.sparse = matrix.shape, sparse
        return F.embedding_bag(rows, matrix.detach(), mode="sum", per_sample_weights=shares)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        rows, shares = ctx.saved_tensors
        order = _stable_order(rows.flatten(), ctx.shape[0])
        used, counts = rows.flatten().index_select(0, order).unique_consecutive(return_counts=True)
        sums = F.embedding_bag(
            torch.from_numpy(order.numpy() // rows.shape[1]),
            gradients[0].contiguous(),
            counts.cumsum(0) - counts,
            mode="sum",
            per_sample_weights=shares.flatten().index_select(0, order),
        )
        if ctx.sparse:
            return torch.sparse_coo_tensor(used[None], sums, ctx.shape, check_invariants=False), None, None, None
        return sums.new_zeros(ctx.shape).index_copy_(0, used, sums), None, None, None


def _stable_order(ids: torch.Tensor, n_ids: int) -> torch.Tensor:
    """A stable `argsort` of integers below `n_ids`."""
    if n_ids <= 1 << 16:  # NumPy has a radix sort for these
        return torch.from_numpy(ids.numpy().astype(np.uint16).argsort(kind="stable"))
    # Pack each id and its position into one integer, because NumPy's sort is far faster than its argsort.
    bits = len(ids).bit_length()
    keys = (ids << bits) + torch.arange(len(ids))
    keys.numpy().sort()
    return keys & ((1 << bits) - 1)
