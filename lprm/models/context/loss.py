"""The loss that pretrains the in-context model."""

import torch

from lprm.distributions.grid import INNER
from lprm.distributions.pinball import pinball
from lprm.models.context.features import ColumnEncoder, Labels
from lprm.models.context.layers import constant
from lprm.models.context.network import ContextNetwork

FLOOR = 0.01  # in spreads of the target: an error far below this no longer counts for more
TAIL_SHARE = 0.1  # of the loss, which is spread evenly over the levels, so that the tails are learned too
OPTIMISM_WEIGHT = 0.05


def episode_losses(
    network: ContextNetwork,
    cells: torch.Tensor,
    targets: torch.Tensor,
    is_category: torch.Tensor,
    label_columns: torch.Tensor,
    label_values: torch.Tensor,
    query_cells: torch.Tensor,
    query_targets: torch.Tensor,
) -> torch.Tensor:
    """The log of each table's CRPS on its query rows, so that a 10% gain counts the same on easy and hard tables."""
    encoder = ColumnEncoder(cells, is_category, Labels(label_columns, label_values))
    context = network.context(encoder, cells, targets, torch.ones_like(targets))
    solution = network.solve(context, network.find_settings(context)[0])
    quantiles, moments = network.predict(solution, query_cells)

    truth, z = context.warps.standardise(query_targets), constant(INNER, cells)
    weights = (1 - TAIL_SHARE) * (-z.square() / 2).softmax(dim=0) + 2 * TAIL_SHARE / len(z)
    crps = 2 * (pinball(truth[..., None] - quantiles, torch.special.ndtr(z)) @ weights).mean(dim=1)
    with torch.no_grad():  # leave-one-out errors are scaled to the size of a standard normal's, 0.8
        residuals = solution.residuals
        errors = residuals.over_warps((context.warps.views_of(truth) - moments.means) / residuals.deviations(moments))
        optimism = (errors.abs().mean(dim=1) / 0.8).clamp(0.4, 4).log()
    return (crps + FLOOR).log() + OPTIMISM_WEIGHT * (solution.optimism - optimism).square()
