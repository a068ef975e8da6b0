"""`Objective`: all that an engine knows about the model that it trains."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from lprm.training.recipe import TrainSettings

Tensors = dict[str, torch.Tensor]
MicroBatches = list[tuple[Tensors, float]]  # the objective's arguments, and their share of the global batch


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that the optimizer treats alike."""

    parameters: list[nn.Parameter]
    rate: float = 1.0  # a factor on the learning rate
    weight_decay: float = 0.0
    muon: bool = False  # these are matrices that Muon may update. AdamW updates all others.
    sparse: bool = False  # only the rows that have a gradient are updated


class Objective(nn.Module):
    """A model with its training loss. Every parameter must belong to `model`, because only that is saved."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        """The mean loss of one micro-batch. By default, the `loss` of the model's output."""
        return self.model(**inputs).loss

    def parameter_groups(self, settings: TrainSettings) -> list[ParameterGroup]:
        return groups_by_shape(self.model.parameters(), settings)

    def prepare(self, sparse_gradients: bool, partitioned: bool) -> None:
        """Adapt the model to its engine, before the first step.

        `sparse_gradients` says that groups marked `sparse` may get sparse gradients. `partitioned` says that a layer's
        weights are gathered from all ranks on every call (ZeRO stage 3), so all ranks must call it equally often.
        """

    def compile_obstacle(self) -> str | None:
        """Why `torch.compile` cannot be used. None means that it can, and that the stream pads to fixed shapes."""
        return "this kind of model has no batches of fixed shapes"


def groups_by_shape(parameters: Iterable[nn.Parameter], settings: TrainSettings) -> list[ParameterGroup]:
    """Matrices get Muon and weight decay. Vectors, and matrices with a side of 1 or 2, get neither."""
    matrices, others = list[nn.Parameter](), list[nn.Parameter]()
    for parameter in parameters:
        (matrices if parameter.ndim == 2 and min(parameter.shape) > 2 else others).append(parameter)
    return [ParameterGroup(matrices, weight_decay=settings.weight_decay, muon=True), ParameterGroup(others)]
