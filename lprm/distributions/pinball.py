"""The pinball loss, whose mean over evenly spread levels is half the CRPS."""

from typing import Any


def pinball(residuals: Any, levels: Any) -> Any:
    """The loss of each residual, which is the target minus the quantile at that level. For arrays or tensors."""
    return (levels - 0.5) * residuals + 0.5 * abs(residuals)
