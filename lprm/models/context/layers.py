"""Small layers that the parts of the in-context model share."""

from typing import Any

import torch
from torch import nn


class ZeroLinear(nn.Linear):
    """A layer that starts at zero, so that the untrained model is the process with hand-set priors."""


def mlp(size: int, hidden: int, width: int, last: type[nn.Linear] = nn.Linear) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, hidden), nn.SiLU(), last(hidden, width))


def constant(values: Any, like: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """`like.new_tensor(values)`, which would make the host wait for all that a GPU has been given to do."""
    return torch.tensor(values, dtype=dtype or like.dtype).to(like.device, non_blocking=True)


def squash(x: torch.Tensor, bound: float) -> torch.Tensor:
    return bound * torch.tanh(x / bound)


def normalised(x: torch.Tensor) -> torch.Tensor:
    return nn.functional.rms_norm(x, x.shape[-1:], eps=1e-6)
