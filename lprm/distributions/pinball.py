"""The pinball loss, whose mean over evenly spread levels is half the CRPS."""

from typing import Any


def pinball(misses: Any, levels: Any) -> Any:
    """Of arrays or of tensors. A miss is the target minus the quantile at that level."""
    return (levels - 0.5) * misses + 0.5 * abs(misses)
