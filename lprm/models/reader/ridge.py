"""Ridge regression in closed form, with leave-one-out residuals."""

from typing import NamedTuple

import torch

_LEAST_FREEDOM = 0.02  # the lower limit of 1 minus a row's leverage, by which its residual is divided


class Ridge(NamedTuple):
    weights: torch.Tensor  # (tables, terms, targets)
    leverages: torch.Tensor  # (tables, rows, terms): each term's part of a row's leverage
    errors: torch.Tensor  # (tables, rows, targets): leave-one-out residuals


def ridge(
    terms: torch.Tensor, scales: torch.Tensor, targets: torch.Tensor, row_weights: torch.Tensor | float = 1.0
) -> Ridge:
    """Fit centred `terms`. A weight's prior standard deviation is `scales`, and the noise's is 1 / `row_weights`."""
    # Training drives the condition number past a million. In float32 the gradient is then mostly rounding error.
    scaled = (terms * scales[:, None] * row_weights).double()
    n_rows, n_terms = scaled.shape[1:]
    identity = torch.eye(min(n_rows, n_terms), device=terms.device, dtype=scaled.dtype)
    if n_terms < n_rows:
        gains = scaled @ torch.linalg.inv_ex(scaled.mT @ scaled + identity).inverse
    else:
        gains = torch.linalg.inv_ex(scaled @ scaled.mT + identity).inverse @ scaled
    targets = targets - targets.mean(dim=1, keepdim=True)
    weights = (gains.mT @ (targets * row_weights).double()).to(terms.dtype) * scales[..., None]
    leverages = (gains * scaled).to(terms.dtype)
    freedom = (1 - 1 / n_rows - leverages.sum(dim=2, keepdim=True)).clamp(min=_LEAST_FREEDOM)
    return Ridge(weights, leverages, (targets - terms @ weights) / freedom)


def squash(x: torch.Tensor, bound: float) -> torch.Tensor:
    """A smooth clip to (-bound, bound)."""
    return bound * torch.tanh(x / bound)


def rms(x: torch.Tensor) -> torch.Tensor:
    """The root mean square over the rows, and never 0."""
    return (x.square().mean(dim=1, keepdim=True) + 1e-6).sqrt()


def normalised(x: torch.Tensor) -> torch.Tensor:
    """In units of its root mean square over the rows, with outliers clipped smoothly."""
    return squash(x / rms(x), 4)
