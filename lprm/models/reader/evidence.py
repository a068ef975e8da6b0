"""Statistics of the context rows, which are the inputs of the set encoder. Nothing here is learned."""

import math
from typing import NamedTuple

import torch

from lprm.models.reader.basis import N_KINDS, Basis
from lprm.models.reader.ridge import normalised, ridge, rms, squash
from lprm.models.reader.sample import Sample

N_TARGET_QUANTILES = 9
CELL_SIZE, ROW_SIZE, VARIABLE_SIZE, PAIR_SIZE, TABLE_SIZE = 9, 8, 6 * N_KINDS + 8, 2, N_TARGET_QUANTILES + 7


class Evidence(NamedTuple):
    cells: torch.Tensor  # (tables, context rows, variables, CELL_SIZE)
    rows: torch.Tensor  # (tables, context rows, ROW_SIZE), beginning with the target and its normal score
    variables: torch.Tensor  # (tables, variables, VARIABLE_SIZE)
    pairs: torch.Tensor  # (tables, variables, variables, PAIR_SIZE)
    table: torch.Tensor  # (tables, TABLE_SIZE)
    interactions: torch.Tensor  # (tables, variables, variables): the correlation of a pair's product with the residuals
    error_sizes: torch.Tensor  # (tables, context rows, 1)


def scales_of(priors: torch.Tensor, basis: Basis) -> torch.Tensor:
    """Turn log variances, (tables, variables, kinds), into a bounded prior standard deviation for each term."""
    return (squash(basis.by_term(priors) + 2, 9) / 2 - 1).exp()


@torch.no_grad()
def gather_evidence(sample: Sample, basis: Basis, priors: torch.Tensor) -> Evidence:
    """Fit an additive model with these priors, and describe the fit. Every statistic is scaled to a size near 1."""
    n, n_variables = basis.n_context, basis.n_variables
    labels = sample.labels[:, :n].contiguous()
    ordered = labels.sort(dim=1).values
    middles = torch.searchsorted(ordered, labels) + torch.searchsorted(ordered, labels, right=True)
    targets = torch.stack([squash(labels, 8), torch.special.ndtri(middles / (2 * n))], dim=2)

    scales = scales_of(priors, basis)
    fit = ridge(basis.terms, scales, targets)
    noise, errors, leverages = rms(fit.errors), normalised(fit.errors), fit.leverages @ basis.membership
    effects = basis.effects(fit.weights) - leverages[..., None] * fit.errors[:, :, None]  # leave-one-out
    error, sizes = errors[..., 1:], rms(effects)[:, 0]

    # One number for each cell, so that numbers and categories can be compared: its rank, or its category's effect.
    ranks = basis.terms[..., 1 : basis.first_category : N_KINDS - 1]
    positions = torch.where(sample.categories[:, :n] < 0, ranks, effects[..., 1])
    positions = positions / rms(positions)
    similarity, interactions = (positions.mT @ positions / n).abs(), (positions * error).mT @ positions / n
    pairs = torch.stack([3 * similarity, squash(interactions.abs() * n**0.5, 6) / 2], dim=3)
    others = 1 - torch.eye(n_variables, device=labels.device)

    used = basis.by_kind(fit.leverages.sum(dim=1)).clamp(min=0)  # degrees of freedom
    squared_weights = basis.by_kind((fit.weights / scales[..., None] / noise).square().mean(dim=2))
    compared = torch.cat([targets[..., 1:], error.abs() - error.abs().mean(dim=1, keepdim=True)], dim=2)
    correlations = (basis.terms / rms(basis.terms)).mT @ compared / n
    of_kinds = [
        2 * used.log1p(),
        ((squared_weights + 1e-3) / (used + 1e-3)).log() / 2,  # MacKay's update of the prior
        priors / 4 + 1,
        2 * basis.by_kind(fit.weights[..., 0]).asinh(),
        2 * basis.by_kind(correlations[..., 0]).asinh(),
        (basis.by_kind(correlations[..., 1]) * n**0.5).asinh(),
    ]
    of_variables = [
        2 * sizes[..., 0],
        (sizes / noise)[..., 1].log() / 2,
        (effects[..., 1] * error).mean(dim=1) / sizes[..., 1] * n**0.5 / 2,
        basis.by_kind((basis.means > 0).float())[..., -1].log1p(),  # its number of categories
        sample.present[:, :n].float().mean(dim=1),
        (similarity * others).amax(dim=2),
        ((interactions * others).square().mean(dim=2) * n + 0.1).log(),
        (pairs[..., 1] * others).amax(dim=2),
    ]
    rows = torch.cat([targets, errors, targets - fit.errors, leverages.sum(2, keepdim=True), errors[..., :1].abs()], 2)
    own = torch.stack([sample.values[:, :n], positions, 4 * leverages], dim=3)
    places = [round(i * (n - 1) / (N_TARGET_QUANTILES - 1)) for i in range(N_TARGET_QUANTILES)]
    counts = labels.new_tensor([math.log(n / 100), math.log(n_variables / 8), 10 / n**0.5 - 1]).expand(len(labels), -1)
    return Evidence(
        cells=torch.cat([own, squash(effects, 4), rows[:, :, None, :4].expand(-1, -1, n_variables, -1)], dim=3),
        rows=rows,
        variables=torch.cat([*of_kinds, torch.stack(of_variables, dim=2)], dim=2),
        pairs=pairs,
        table=torch.cat([squash(ordered[:, places], 4), counts, noise[:, 0].log(), 2 * noise[:, 0]], dim=1),
        interactions=interactions,
        error_sizes=error.abs(),
    )
