"""What the leave-one-out residuals of a solved process show: the inputs of the corrector. Nothing here is learned."""

import math

import torch

from lprm.models.context.features import ABSENT, RANK, Features
from lprm.models.context.layers import constant
from lprm.models.context.process import Moments, Process
from lprm.models.context.settings import ADDITIVE_LABELS, DISTANCE_LABELS, FIRST_ADDITIVE
from lprm.models.context.warps import Warps

N_ROW_FACTS, N_TARGET_FACTS, N_CELL_FACTS, N_WARP_FACTS = 8, 9, 6, 3
N_TABLE_FACTS = 8  # and the weight of each warp
_MEAN_ABSOLUTE_NORMAL = math.sqrt(2 / math.pi)
_SHRINKAGE_ROWS = 8.0  # a cell's effect on the size of the errors is shrunk as if by this many rows without one


def lower_median(values: torch.Tensor) -> torch.Tensor:
    """`values.median(dim=1).values`, which torch refuses on a GPU under `train.deterministic`."""
    return values.sort(dim=1, stable=True).values[:, (values.shape[1] - 1) // 2]


class Residuals:
    """Each context row's error as if it had not been in the fit, in units of the process's deviation for that row."""

    def __init__(self, process: Process, warps: Warps) -> None:
        self.process, self.warps, self.moments = process, warps, process.leave_one_out()
        errors = (warps.views - self.moments.means) / (self.moments.variances + process.noise).sqrt()[..., None]
        self.scales = errors.abs().mean(dim=1, keepdim=True) / _MEAN_ABSOLUTE_NORMAL + 1e-9  # (tables, 1, views)
        self.errors = errors / self.scales
        self.warp_logits = process.warp_logits(process.evidence(warps.log_jacobians)).detach()
        self.warp_weights = self.warp_logits.softmax(dim=1)
        self.pooled = self.over_warps(self.errors)
        self.typical_distance = process.distances.detach().mean(dim=(1, 2))[:, None] + 1e-6

    def over_warps(self, of_views: torch.Tensor) -> torch.Tensor:
        """(tables, rows, views) gives (tables, rows): the mean over the warps, weighted by their evidence."""
        return (of_views[..., :-1] * self.warp_weights[:, None]).sum(dim=2)

    def deviations(self, moments: Moments) -> torch.Tensor:
        """Of the target in each view, noise included: (tables, rows, views)."""
        return (moments.variances + self.process.noise).sqrt()[..., None] * self.scales

    @torch.no_grad()
    def row_facts(self, moments: Moments, own: torch.Tensor | None = None) -> torch.Tensor:
        """What is known of a row without its target. `own` marks (rows, context rows) where a row meets itself."""
        deviations = self.deviations(moments)
        band = moments.means[..., None] + deviations[..., None] * constant([-1.0, 0.0, 1.0], deviations)
        low, median, high = (self.warps.invert(band[:, :, :-1]) * self.warp_weights[:, None, :, None]).sum(2).unbind(2)
        by_scores, width = self.warps.invert_scores(band[:, :, -1]), (high - low) / 2 + 1e-9
        distances = moments.distances if own is None else moments.distances.masked_fill(own, torch.inf)
        facts = [
            self.over_warps(moments.means).asinh(),
            moments.means[..., -1].asinh(),
            (moments.variances / self.process.noise).log1p().asinh(),
            ((by_scores[..., 1] - median) / width).asinh(),
            ((by_scores[..., 2] - by_scores[..., 0]) / (2 * width) + 0.05).log() / 2,
            ((median - self.warps.ordered[:, :1]) / width).asinh() / 2,
            ((self.warps.ordered[:, -1:] - median) / width).asinh() / 2,
            (distances.amin(dim=2) / self.typical_distance + 0.02).log() / 2 + 0.5,
        ]
        return torch.stack(facts, dim=2).clamp(-8, 8).float()

    @torch.no_grad()
    def target_facts(self) -> torch.Tensor:
        """What each context row's target adds."""
        warps, pooled, of_scores = self.warps, self.pooled, self.errors[..., -1]
        below, up_to = warps.shares_below(warps.targets)
        facts = [
            pooled.asinh(),
            (3 * pooled).tanh(),
            (pooled.abs() + 0.05).log() + 0.5,
            of_scores.asinh(),
            (of_scores.abs() + 0.05).log() + 0.5,
            warps.views[..., -1],
            2 * (up_to - below).sqrt(),
            (warps.targets == warps.ordered[:, :1]).double(),
            (warps.targets == warps.ordered[:, -1:]).double(),
        ]
        return torch.stack(facts, dim=2).float()

    @torch.no_grad()
    def table_facts(self) -> torch.Tensor:
        process, pooled = self.process, self.pooled
        fitted_share = 1 - (process.precisions * process.row_noise).mean(dim=1)
        deviations = self.deviations(self.moments)
        facts = [
            self.over_warps(deviations).log().mean(dim=1).clamp(min=-9) / 2 + 0.5,
            deviations[..., -1].log().mean(dim=1).clamp(min=-9) / 2 + 0.5,
            3 * fitted_share,
            4 * (pooled.square().mean(dim=1) + 0.1).log().asinh(),
            3 * lower_median(pooled),
            (pooled.clamp(-4, 4) ** 3).mean(dim=1).asinh(),
            4 * lower_median(pooled.abs()) - 2.5,
            2 * (self.warps.ordered.diff(dim=1) == 0).double().mean(dim=1),
        ]
        return torch.cat([torch.stack(facts, dim=1), 2 * self.warp_weights], dim=1).float()

    @torch.no_grad()
    def warp_facts(self) -> torch.Tensor:
        """How well each warp did: (tables, warps, N_WARP_FACTS)."""
        medians = self.warps.invert(self.moments.means[:, :, :-1, None])[..., 0]
        misses = ((medians - self.warps.targets[..., None]).abs().mean(dim=1) + 1e-9).log()
        kurtosis = (self.errors[..., :-1].square().mean(dim=1) + 0.1).log()
        facts = [self.warp_logits.asinh(), (30 * (misses - misses.amin(dim=1, keepdim=True))).asinh(), 3 * kurtosis]
        return torch.stack(facts, dim=2).float()


class SpreadEffects:
    """How the size of the residuals goes with each column, from one small regression for each of its features."""

    @torch.no_grad()
    def __init__(self, residuals: Residuals, features: Features) -> None:
        (n_tables, _, n_columns, _), label_columns = features.terms.shape, features.label_columns
        columns = torch.arange(n_columns, device=label_columns.device)
        owners = torch.cat([columns.repeat_interleave(3).expand(n_tables, -1), label_columns], dim=1)
        self.membership = (owners[..., None] == columns).float()  # (tables, features, columns)
        sizes = residuals.pooled.abs().clamp(max=4).sqrt().float()
        self.sizes = (sizes - sizes.mean(dim=1, keepdim=True)) / (sizes.std(dim=1, keepdim=True) + 1e-3)
        flat = self._flat(features)
        self.norms = flat.square().sum(dim=1, keepdim=True) + _SHRINKAGE_ROWS
        self.slopes = (flat * self.sizes[..., None]).sum(dim=1, keepdim=True) / self.norms
        self.significance = ((self.slopes.square() * self.norms) @ self.membership + 0.5).log()

        variances = residuals.process.settings.column_variances().float()
        of_labels = (variances[..., DISTANCE_LABELS] + variances[..., ADDITIVE_LABELS]) * (self.membership.sum(1) > 3)
        used = features.terms[..., :ABSENT].square().mean(dim=1).float()
        additive = slice(FIRST_ADDITIVE, FIRST_ADDITIVE + ABSENT)
        strengths = ((variances[..., :ABSENT] + variances[..., additive]) * used).sum(dim=2) + of_labels
        self.shares = (strengths / (strengths.sum(dim=1, keepdim=True) + 1e-12)).sqrt()[:, None]

    @torch.no_grad()
    def cell_facts(self, features: Features, context_rows: slice | torch.Tensor | None = None) -> torch.Tensor:
        """(tables, rows, columns, N_CELL_FACTS). If the rows are `context_rows`, each is left out of its own slopes."""
        flat, slopes = self._flat(features), self.slopes
        if context_rows is not None:
            slopes = slopes - flat * self.sizes[:, context_rows, None] / self.norms
        effects, shares = (flat * slopes) @ self.membership, self.shares
        facts = [
            4 * effects,
            self.significance.expand_as(effects),
            2 * shares.expand_as(effects),
            3 * shares * features.terms[..., ABSENT].float(),
            (20 * shares * features.beyond.float()).asinh(),
            shares * features.terms[..., 0].abs().log1p().float(),
        ]
        return torch.stack(facts, dim=3)

    @staticmethod
    def _flat(features: Features) -> torch.Tensor:
        """Each column's rank, absence and slowest wave, and then the labels."""
        return torch.cat([features.terms[..., RANK : RANK + 3].flatten(2), features.labels], dim=2).float()
