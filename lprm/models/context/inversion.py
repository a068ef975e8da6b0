"""Inverting a covariance with noise on its diagonal, without reading anything back from a GPU."""

from typing import Any

import torch

# Of a row's variance, added to its noise. Each is used where rounding defeats the one before. Only weights that are not
# finite get past the last, and the training loop reports the loss that they give.
JITTERS = (1e-9, 1e-5, 0.1)
_BLOCK = 256  # columns of the factor's inverse that are found at once


class Inverted:
    """The inverse of `matrix` plus `noise`, which is formed only if it is asked for or a gradient needs it."""

    def __init__(self, matrix: torch.Tensor, noise: torch.Tensor, whole: bool = False) -> None:
        self.factor, jitter = _cholesky(matrix, noise)  # (tables, rows, rows), lower. It carries no gradient.
        self.noise = noise + jitter  # (tables, rows)
        is_differentiated = torch.is_grad_enabled() and (matrix.requires_grad or noise.requires_grad)
        self.whole: Any = _Inversion.apply(matrix, noise, self.factor) if whole or is_differentiated else None

    def whiten(self, columns: torch.Tensor) -> torch.Tensor:
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    def times(self, columns: torch.Tensor) -> torch.Tensor:
        if self.whole is not None:
            return self.whole @ columns
        return torch.linalg.solve_triangular(self.factor.mT, self.whiten(columns), upper=True)

    def diagonal(self) -> torch.Tensor:
        """The squared lengths of the columns of the factor's inverse. Each is 0 above the diagonal."""
        if self.whole is not None:
            return self.whole.diagonal(dim1=1, dim2=2)
        parts = []
        for first in range(0, self.factor.shape[1], _BLOCK):
            corner = self.factor[:, first:, first:]
            columns = torch.linalg.solve_triangular(corner, _identity(corner, _BLOCK), upper=False)
            parts.append(columns.square().sum(dim=1))
        return torch.cat(parts, dim=1)


@torch.no_grad()
def _cholesky(matrix: torch.Tensor, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The factor, and the jitter that it took."""
    variances = matrix.diagonal(dim1=1, dim2=2)
    jitter, failed = torch.zeros_like(variances), variances.new_ones(len(matrix))
    for share in JITTERS:
        jitter = torch.where(failed[:, None] > 0, share * variances, jitter)
        noisy = matrix.clone()
        noisy.diagonal(dim1=1, dim2=2).add_(noise + jitter)
        factor, failed = torch.linalg.cholesky_ex(noisy.mT)
        if matrix.device.type == "cpu" and not failed.any():  # a GPU makes every try, since asking it would stall it
            break
    return factor, jitter


def _identity(like: torch.Tensor, most_columns: int) -> torch.Tensor:
    return torch.eye(like.shape[1], min(like.shape[1], most_columns), dtype=like.dtype, device=like.device)


class _Inversion(torch.autograd.Function):
    """The inverse's gradient is two products, which is far less than autograd's way through the Cholesky factor."""

    @staticmethod
    def forward(ctx: Any, matrix: torch.Tensor, noise: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
        if factor.device.type == "cpu":
            inverse = torch.cholesky_inverse(factor).mT  # symmetric, and in row-major order this way
        else:  # `cholesky_inverse` would read its error codes back
            root = torch.linalg.solve_triangular(factor, _identity(factor, factor.shape[1]), upper=False)
            inverse = root.mT @ root
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, *of_inverse: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        [inverse] = ctx.saved_tensors
        of_matrix = -(inverse @ of_inverse[0] @ inverse)
        return of_matrix, of_matrix.diagonal(dim1=1, dim2=2), None
