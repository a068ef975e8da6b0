"""A batched matrix product that torch never hands to Triton."""

import torch


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b`, for batches of matrices (..., m, k) and (..., k, n). Use it wherever m, k or n may be 1.

    From version 2.13, torch runs a `bmm` with k = 1 as a Triton kernel on any CUDA card. Triton does not support V100s,
    and needs a C compiler on the node. The gradients of `a` and `b` are products over n and over m, so they can be such
    outer products too. In all three cases, broadcasting gives the same result with no `bmm`.
    """
    (m, k), n = a.shape[-2:], b.shape[-1]
    if k == 1:
        return a * b
    if torch.is_grad_enabled() and ((n == 1 and a.requires_grad) or (m == 1 and b.requires_grad)):
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(dim=-2)
    return a @ b
