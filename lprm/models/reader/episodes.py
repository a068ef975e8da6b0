"""The loss that trains a reader."""

import torch
from torch import nn

from lprm.models.modeling_niaque import NiaqueModel, NiaqueOutput
from lprm.models.reader.sample import Sample

_FLOOR = 0.02  # in deviations of the target: errors below this stop counting for more
_WILD = 30.0


class EpisodeLoss(nn.Module):
    """The log of each table's pinball loss on the rows that were not read, so that a tenth off counts alike in all."""

    def __init__(self, model: NiaqueModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, quantiles: torch.Tensor, **inputs: torch.Tensor) -> NiaqueOutput:
        """Takes a `Sample`, and levels (tables, rows asked, levels) for its last rows."""
        sample, network = Sample(**inputs), self.model.members[0]
        n_read = sample.labels.shape[1] - quantiles.shape[1]
        features = self.model.reader(sample, n_read, network.encoder).features
        labels = sample.labels[:, n_read:].clamp(-_WILD, _WILD)
        losses = network.head.loss(features.flatten(0, 1), labels.flatten(), quantiles.flatten(0, 1))
        return NiaqueOutput(loss=(losses.view_as(labels).mean(dim=1) + _FLOOR).log().mean())
