"""Telling a network's own layers from those that a library such as PEFT has wrapped.

A shortcut that reads a layer's weights, and does not call it, would miss an adapter. So it must ask `are_plain` first.
"""

from torch import nn

CONFIG = "adapter_config.json"  # in the folder of a saved adapter


def are_plain(*layers: nn.Module | None) -> bool:
    """Whether each of these linear layers, unless it is None, computes just what its weight and bias say."""
    return all(layer is None or type(layer) is nn.Linear for layer in layers)


def are_in(model: nn.Module) -> bool:
    """Whether PEFT has wrapped any part of the model."""
    return any(type(module).__module__.startswith("peft.") for module in model.modules())
