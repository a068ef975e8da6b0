"""The context rows of one table, and the search for a process's settings on them."""

from typing import NamedTuple

import numpy as np
import torch

from lprm.models.context.features import ColumnEncoder
from lprm.models.context.network import Context, ContextNetwork
from lprm.models.context.pooling import PoolingEncoder
from lprm.models.context.search import Found
from lprm.models.context.tuning import tune

MOST_TUNED_ROWS = 6_000  # the tuning draws its batches from so many


class ContextRows(NamedTuple):
    """In random order. Cells, labels and weights are float64."""

    cells: torch.Tensor  # (rows, variables)
    labels: torch.Tensor  # (rows,)
    weights: torch.Tensor  # (rows,)
    is_category: torch.Tensor  # (variables,)
    n_pooled: int = 0  # the last variables, which have no settings of their own

    def context(self, network: ContextNetwork, encoder: ColumnEncoder, rows: slice | torch.Tensor) -> Context:
        return network.context(encoder, self.cells[None, rows], self.labels[None, rows], self.weights[None, rows])

    def encoder(self) -> ColumnEncoder:
        if self.n_pooled:
            return PoolingEncoder(self.cells[None], self.is_category[None], len(self.is_category) - self.n_pooled)
        return ColumnEncoder(self.cells[None], self.is_category[None])


@torch.no_grad()
def find_settings(
    network: ContextNetwork, rows: ContextRows, allowed: np.ndarray, n_steps: int, random: np.random.Generator
) -> Found:
    """Take the learned steps on a sample of the `allowed` rows, and then tune on all of those."""
    order = torch.from_numpy(random.permutation(allowed)[:MOST_TUNED_ROWS]).to(rows.cells.device)
    context = rows.context(network, rows.encoder(), order)
    found, priors = network.find_start(context, rough=True)
    return found._replace(settings=tune(context, found.settings, priors, n_steps, rough=True))
