"""Inverting a covariance with noise on its diagonal, without reading anything back from a GPU."""

from typing import Any, NamedTuple

import torch

# Of a row's variance, added to its noise. Each is used where rounding defeats the one before. Only weights that are not
# finite get past the last, and the training loop reports the loss that they give.
JITTERS = (1e-9, 1e-5, 0.1)


class Inverted(NamedTuple):
    inverse: torch.Tensor  # (tables, rows, rows)
    factor: torch.Tensor  # Cholesky's lower one. It carries no gradient.
    noise: torch.Tensor  # (tables, rows), with the jitter


def invert(matrix: torch.Tensor, noise: torch.Tensor) -> Inverted:
    inverse, factor, jitter = _Inversion.apply(matrix, noise)
    return Inverted(inverse, factor, noise + jitter)


class _Inversion(torch.autograd.Function):
    """The inverse's gradient is two products, which is far less than autograd's way through the Cholesky factor."""

    @staticmethod
    def forward(ctx: Any, matrix: torch.Tensor, noise: torch.Tensor) -> tuple[torch.Tensor, ...]:
        variances, on_cpu = matrix.diagonal(dim1=1, dim2=2), matrix.device.type == "cpu"
        jitter, failed = torch.zeros_like(variances), variances.new_ones(len(matrix))
        for share in JITTERS:
            jitter = torch.where(failed[:, None] > 0, share * variances, jitter)
            noisy = matrix.clone()
            noisy.diagonal(dim1=1, dim2=2).add_(noise + jitter)
            factor, failed = torch.linalg.cholesky_ex(noisy.mT)
            if on_cpu and not failed.any():  # a GPU makes every try, since asking it would stall it
                break
        if on_cpu:
            inverse = torch.cholesky_inverse(factor).mT  # symmetric, and in row-major order this way
        else:  # `cholesky_inverse` would read its error codes back
            identity = torch.eye(matrix.shape[1], dtype=matrix.dtype, device=matrix.device)
            root = torch.linalg.solve_triangular(factor, identity, upper=False)
            inverse = root.mT @ root
        ctx.save_for_backward(inverse)
        ctx.mark_non_differentiable(factor, jitter)
        return inverse, factor, jitter

    @staticmethod
    def backward(ctx: Any, of_inverse: torch.Tensor, *unused: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        [inverse] = ctx.saved_tensors
        of_matrix = -(inverse @ of_inverse @ inverse)
        return of_matrix, of_matrix.diagonal(dim1=1, dim2=2)
