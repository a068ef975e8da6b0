"""Ridge regression in closed form, with what it would have said of each row had it not seen that row."""

from typing import NamedTuple

import torch

_LEAST_FREEDOM = 0.02  # 1 - a row's leverage


class Ridge(NamedTuple):
    weights: torch.Tensor  # (tables, terms, targets)
    leverages: torch.Tensor  # (tables, rows, terms): each term's part in a row's pull on its own fit
    errors: torch.Tensor  # (tables, rows, targets), each from the fit without that row


def ridge(terms: torch.Tensor, scales: torch.Tensor, targets: torch.Tensor, trust: torch.Tensor | float = 1.0) -> Ridge:
    """`terms` are centred. A term's weight has the prior deviation `scales`, and a row's noise has 1 / `trust`."""
    # Training drives the condition number past a million. In float32 the gradient is then mostly rounding error.
    scaled = (terms * scales[:, None] * trust).double()
    n_rows, n_terms = scaled.shape[1:]
    identity = torch.eye(min(n_rows, n_terms), device=terms.device, dtype=scaled.dtype)
    if n_terms < n_rows:
        gains = scaled @ torch.linalg.inv_ex(scaled.mT @ scaled + identity).inverse
    else:
        gains = torch.linalg.inv_ex(scaled @ scaled.mT + identity).inverse @ scaled
    targets = targets - targets.mean(dim=1, keepdim=True)
    weights = (gains.mT @ (targets * trust).double()).to(terms.dtype) * scales[..., None]
    leverages = (gains * scaled).to(terms.dtype)
    freedom = (1 - 1 / n_rows - leverages.sum(dim=2, keepdim=True)).clamp(min=_LEAST_FREEDOM)
    return Ridge(weights, leverages, (targets - terms @ weights) / freedom)


def squash(x: torch.Tensor, bound: float) -> torch.Tensor:
    return bound * torch.tanh(x / bound)


def size_of(x: torch.Tensor) -> torch.Tensor:
    """The root mean square over the rows, and never 0."""
    return (x.square().mean(dim=1, keepdim=True) + 1e-6).sqrt()


def relative(x: torch.Tensor) -> torch.Tensor:
    return squash(x / size_of(x), 4)
