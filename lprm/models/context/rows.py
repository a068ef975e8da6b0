"""The context rows of one table, and the search for a process's settings on them."""

from typing import NamedTuple

import numpy as np
import torch

from lprm.models.context.features import ColumnEncoder
from lprm.models.context.network import Context, ContextNetwork
from lprm.models.context.pooling import PoolingEncoder
from lprm.models.context.search import Found
from lprm.models.context.settings import enriched
from lprm.models.context.tuning import tune

LEARNED_SEARCH_ROWS = 400  # the learned steps of the search see this many rows, as in pretraining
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
    network: ContextNetwork,
    rows: ContextRows,
    allowed: np.ndarray,
    is_rich: bool,
    n_steps: int,
    random: np.random.Generator,
) -> Found:
    """Take the learned steps on a sample of the `allowed` rows, and then tune on all of those."""
    encoder, order = rows.encoder(), torch.from_numpy(random.permutation(allowed)).to(rows.cells.device)
    sample = rows.context(network, encoder, order[:LEARNED_SEARCH_ROWS])
    found, priors = network.find_settings(sample, rough=len(order) > LEARNED_SEARCH_ROWS)
    start, priors = enriched(found.settings, priors, with_stairs=n_steps > 0) if is_rich else (found.settings, priors)
    whole = rows.context(network, encoder, order[:MOST_TUNED_ROWS])
    return found._replace(settings=tune(whole, start, priors, n_steps, random))
