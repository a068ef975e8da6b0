"""Tuning the settings by stochastic gradient ascent, from the start and under the priors that the network gave.

Most of a step's rows are neighbours. In a random sample of a large table hardly any two rows are near each other, so it
could not show what near rows have in common.
"""

from collections.abc import Sequence

import torch

from lprm.models.context.design import Design
from lprm.models.context.features import take_rows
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
FEWEST_TUNED_ROWS = 100  # on fewer, the settings that the network finds are better left as they are
MOST_SHORTLY_TUNED_ROWS, ROWS_PER_STEP = 300, 13  # on so few, a long tuning would overfit
PRIOR_SHARE = 0.5  # see `with_gradient`
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly over the rows, however many those are


def steps_for(n_rows: int, usual: int) -> int:
    if n_rows > MOST_SHORTLY_TUNED_ROWS:
        return usual
    return n_rows // ROWS_PER_STEP if n_rows >= FEWEST_TUNED_ROWS else 0


@torch.no_grad()
def tune(context: Context, start: Settings, priors: Sequence[Prior], n_steps: int, rough: bool = False) -> Settings:
    """The rows must be in random order. There is a prior for each tensor of the settings."""
    n_rows, n_columns = context.weights.shape[1], start.columns.shape[1]
    values = [part.clone() for part in start.tensors()]
    rates = RATE, RATE, MIXING_RATE / n_columns**0.5
    means, squares = ([torch.zeros_like(part) for part in values] for _ in range(2))
    evidence, is_sampled = torch.zeros_like(context.warps.log_jacobians), n_rows > BATCH_ROWS
    for step in range(n_steps):
        settings = Settings(*values)
        if is_sampled and step % STEPS_PER_MAP == 0:
            places = Design.of(context.features, settings).map().float()
        rows = _batch(places, step) if is_sampled else slice(None)
        views, log_slopes, weights = (
            take_rows(own, rows) for own in (context.warps.views, context.warps.log_slopes, context.weights)
        )
        likelihood = Likelihood(context.features.rows(rows), settings, views, 1 / weights, rough and is_sampled)
        latest = likelihood.evidence(log_slopes.mean(dim=1))
        evidence.lerp_(latest, (1 - WARP_MEMORY) / (1 - WARP_MEMORY ** (step + 1)))
        gradient = likelihood.gradient(likelihood.warp_logits(evidence).softmax(dim=1))

        schedule = min(1.0, (1 - step / n_steps) / DECAY_SHARE)
        parts = zip(values, means, squares, gradient, priors, rates, strict=False)
        for value, mean, square, of_batch, prior, rate in parts:
            uphill = of_batch * (n_rows / weights.shape[1]) + prior.gradient(value)
            for moment, new, beta in zip((mean, square), (uphill, uphill.square()), BETAS, strict=True):
                moment.lerp_(new, (1 - beta) / (1 - beta ** (step + 1)))
            value.addcdiv_(mean, square.sqrt() + 1e-6, value=schedule * rate).clamp_(*SETTING_RANGE)
    return Settings(*values)


def with_gradient(tuned: Settings, start: Settings, priors: Sequence[Prior]) -> Settings:
    """The tuned settings, with an estimate of how they follow the start and the priors. Pretraining learns by it.

    At an optimum, a setting moves by w (d mean + (mean - setting) d log precision), where w is the prior's share of
    the curvature. That share is taken to be PRIOR_SHARE for all, and the start gets the rest.
    """
    parts = []
    for value, first, prior in zip(tuned.tensors(), start.tensors(), priors, strict=True):
        of_prior = prior.means + (prior.means - value).detach() * prior.precisions.log()
        stand_in = torch.lerp(first, of_prior, PRIOR_SHARE)
        parts.append(value + (stand_in - stand_in.detach()))
    return Settings(*parts)


def _batch(places: torch.Tensor, step: int) -> torch.Tensor:
    """For each table, a few rows from anywhere, and the rows nearest to the first of those."""
    n_rows = places.shape[1]
    first = int(step * _GOLDEN_RATIO % 1 * n_rows)
    anywhere = torch.arange(first, first + round(FAR_SHARE * BATCH_ROWS), device=places.device) % n_rows
    distances = (places - places[:, first, None]).square_().sum(dim=2).index_fill_(1, anywhere, -1)
    return distances.argsort(dim=1, stable=True)[:, :BATCH_ROWS]
