"""Tuning the settings by stochastic gradient ascent, from the start and under the priors that the network gave.

Most of a step's rows are neighbours. In a random sample of a large table hardly any two rows are near each other, so it
could not show what near rows have in common.
"""

from collections.abc import Sequence

import numpy as np
import torch

from lprm.models.context.design import Design
from lprm.models.context.network import Context
from lprm.models.context.process import Likelihood
from lprm.models.context.settings import SETTING_RANGE, Prior, Settings

BATCH_ROWS = 250  # more, or more steps, gain nothing on the development tables
FAR_SHARE = 0.2  # of a batch's rows, which are drawn from the whole table and so hold the broad shape
RATE, MIXING_RATE = 0.25, 0.075  # Adam's. The second is divided by the root of the number of columns.
DECAY_SHARE = 0.4  # of the steps: the last ones, over which the rate falls
BETAS = (0.8, 0.95)
WARP_MEMORY = 0.85  # the warps are weighed by a running mean of the batches' evidence
STEPS_PER_MAP = 10  # after which the rows' places are found anew


@torch.no_grad()
def tune(
    context: Context, start: Settings, priors: Sequence[Prior], n_steps: int, random: np.random.Generator
) -> Settings:
    """For one table. There is a prior for each tensor of the settings."""
    n_rows, n_columns = context.weights.shape[1], start.columns.shape[1]
    values = [part.clone() for part in start.tensors()]
    rates = RATE, RATE, MIXING_RATE / n_columns**0.5
    means, squares = ([torch.zeros_like(part) for part in values] for _ in range(2))
    evidence = torch.zeros_like(context.warps.log_jacobians)
    for step in range(n_steps):
        settings = Settings(*values)
        if step % STEPS_PER_MAP == 0:
            places = Design.of(context.features, settings).map()[0]
        rows = _batch(places, random)
        views, noise = context.warps.views[:, rows], 1 / context.weights[:, rows]
        likelihood = Likelihood(context.features.rows(rows), settings, views, noise, rough=n_rows > BATCH_ROWS)
        latest = likelihood.evidence(context.warps.log_slopes[:, rows].mean(dim=1))
        evidence.lerp_(latest, (1 - WARP_MEMORY) / (1 - WARP_MEMORY ** (step + 1)))
        gradient = likelihood.gradient(likelihood.warp_logits(evidence).softmax(dim=1))

        schedule = min(1.0, (1 - step / n_steps) / DECAY_SHARE)
        parts = zip(values, means, squares, gradient, priors, rates, strict=False)
        for value, mean, square, of_batch, prior, rate in parts:
            uphill = of_batch * (n_rows / len(rows)) + prior.gradient(value)
            for moment, new, beta in zip((mean, square), (uphill, uphill.square()), BETAS, strict=True):
                moment.lerp_(new, (1 - beta) / (1 - beta ** (step + 1)))
            value.addcdiv_(mean, square.sqrt() + 1e-6, value=schedule * rate).clamp_(*SETTING_RANGE)
    return Settings(*values)


def _batch(places: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """The rows nearest to a random one, and a few from anywhere."""
    anywhere = torch.from_numpy(random.permutation(len(places))[: round(FAR_SHARE * BATCH_ROWS)]).to(places.device)
    distances = (places - places[anywhere[:1]]).square().sum(dim=1).index_fill_(0, anywhere, -1)
    return distances.argsort(stable=True)[:BATCH_ROWS]
