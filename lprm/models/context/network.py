"""The in-context network: it finds a process's settings, solves it, and shapes its answers."""

from functools import partial
from typing import NamedTuple

import torch
from torch import nn

from lprm.devices import full_precision
from lprm.models.context.corrector import Corrector, Memory
from lprm.models.context.design import Design
from lprm.models.context.features import ColumnEncoder, Features
from lprm.models.context.kernel import matrix_and_distances
from lprm.models.context.layers import ZeroLinear, constant, mlp, squash
from lprm.models.context.process import Likelihood, Moments, Process
from lprm.models.context.residuals import (
    N_ROW_FACTS,
    N_TABLE_FACTS,
    N_TARGET_FACTS,
    N_WARP_FACTS,
    Residuals,
    SpreadEffects,
)
from lprm.models.context.search import Found, SettingsSearch, log_sizes
from lprm.models.context.settings import Prior, Settings
from lprm.models.context.warps import Warps, n_warps

SMALL_WIDTH = 32  # of the networks that weigh rows and warps


class Context(NamedTuple):
    """Labelled rows of several tables of one shape."""

    encoder: ColumnEncoder
    features: Features
    warps: Warps
    weights: torch.Tensor  # (tables, rows)

    @torch.no_grad()
    def evidence(self, settings: Settings, rough: bool = False) -> tuple[torch.Tensor, Settings]:
        """The evidence and its gradient. Pretraining takes both as given, and so needs no second derivatives."""
        likelihood = Likelihood(self.features, settings, self.warps.views, 1 / self.weights, rough)
        evidence = likelihood.evidence(self.warps.log_jacobians)
        gradient = likelihood.gradient(likelihood.warp_logits(evidence).softmax(dim=1))
        return self.weights.shape[1] * evidence.amax(dim=1), gradient


class Solution(NamedTuple):
    """All that can be computed from the context rows. With it, a query row costs only its own work."""

    context: Context
    residuals: Residuals
    spread_effects: SpreadEffects
    memories: list[Memory]
    table: torch.Tensor  # (tables, width)
    warp_weights: torch.Tensor  # (tables, warps)
    # The log of how much larger errors on new rows are than leave-one-out errors, whose settings saw their rows.
    optimism: torch.Tensor  # (tables,)


class ContextNetwork(nn.Module):
    def __init__(self, width: int, n_layers: int, search_width: int, search_steps: int, is_rich: bool) -> None:
        super().__init__()
        n_table_facts = N_TABLE_FACTS + n_warps(is_rich)
        self.search = SettingsSearch(search_width, search_steps)
        self.row_noise = mlp(N_ROW_FACTS + N_TARGET_FACTS + n_table_facts, SMALL_WIDTH, 1, last=ZeroLinear)
        self.corrector = Corrector(width, n_layers)
        self.table = mlp(n_table_facts + 4 + search_width + width, width, width)
        self.warp_bias = ZeroLinear(width, n_warps(is_rich))
        self.warp_score = mlp(N_WARP_FACTS + 2, SMALL_WIDTH, 1, last=ZeroLinear)
        self.optimism = ZeroLinear(width, 1)

    def context(
        self, encoder: ColumnEncoder, cells: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor
    ) -> Context:
        return Context(encoder, encoder(cells), Warps(targets, weights, self.warp_bias.out_features), weights)

    def find_settings(self, context: Context, rough: bool = False) -> tuple[Found, list[Prior]]:
        evidence, n_rows = partial(context.evidence, rough=rough), context.weights.shape[1]
        with full_precision(context.weights.device):  # each step would amplify the rounding of those before
            return self.search(evidence, context.encoder.facts(), n_rows)

    def solve(self, context: Context, found: Found) -> Solution:
        """Solve twice: the first residuals say which rows are noisy or wild, and the second solve trusts those less."""
        design, warps = Design.of(context.features, found.settings), context.warps
        covariance = matrix_and_distances(design, design, found.settings.table)
        process = partial(Process, design, found.settings, covariance, warps.views)
        n_tables, n_rows, n_columns, _ = context.features.terms.shape
        own = torch.eye(n_rows, dtype=torch.bool, device=context.weights.device)
        with torch.no_grad():
            first = Residuals(process(1 / context.weights), warps)
            table_facts = first.table_facts()[:, None].expand(-1, n_rows, -1)
            facts = torch.cat([first.row_facts(first.moments, own), first.target_facts(), table_facts], dim=2)
        row_noise = squash(self.row_noise(facts)[..., 0], 4).double().exp() / context.weights
        residuals = Residuals(process(row_noise), warps)

        memories, pooled = self.corrector.remember(
            residuals.row_facts(residuals.moments, own), residuals.target_facts()
        )
        sizes = constant(log_sizes(n_rows, n_columns), pooled).expand(n_tables, -1)
        gain = torch.stack([found.gain.asinh() / 2, (4 * found.gain / n_rows).asinh()], dim=1).float()
        table = self.table(torch.cat([residuals.table_facts(), sizes, gain, found.columns.mean(dim=1), pooled], dim=1))
        warp_facts = torch.cat([residuals.warp_facts(), sizes[:, None].expand(-1, len(warps.units), -1)], dim=2)
        warp_logits = residuals.warp_logits.float() + self.warp_bias(table) + 2 * self.warp_score(warp_facts)[..., 0]
        effects = SpreadEffects(residuals, context.features)
        optimism = self.optimism(table)[:, 0]
        return Solution(context, residuals, effects, memories, table, warp_logits.double().softmax(dim=1), optimism)

    def predict(self, solution: Solution, cells: torch.Tensor) -> tuple[torch.Tensor, Moments]:
        """Quantiles (tables, rows, levels) at `grid.INNER`, standardised as by the context's warps."""
        features = solution.context.encoder(cells)
        moments = solution.residuals.process.predict(features)
        return self._quantiles(solution, moments, solution.spread_effects.cell_facts(features), None), moments

    def leave_one_out(self, solution: Solution, rows: torch.Tensor) -> torch.Tensor:
        """The same for these context rows, each as if it had not been among them."""
        moments = Moments(*(part[:, rows] for part in solution.residuals.moments))
        own = rows[:, None] == torch.arange(moments.distances.shape[2], device=rows.device)
        cell_facts = solution.spread_effects.cell_facts(solution.context.features.rows(rows), rows)
        return self._quantiles(solution, moments, cell_facts, own)

    def _quantiles(
        self, solution: Solution, moments: Moments, cell_facts: torch.Tensor, own: torch.Tensor | None
    ) -> torch.Tensor:
        residuals, warps = solution.residuals, solution.context.warps
        bias = solution.context.weights.log().float()[:, None]
        shapes, share_of_scores = self.corrector(
            residuals.row_facts(moments, own),
            cell_facts,
            solution.table,
            solution.memories,
            _similarities(residuals, moments),
            bias if own is None else torch.where(own, -torch.inf, bias),
        )
        means, deviations = moments.means[..., None], residuals.deviations(moments)[..., None]
        by_warp = warps.invert(means[:, :, :-1] + deviations[:, :, :-1] * shapes[:, :, :1])
        by_warps = (by_warp * solution.warp_weights[:, None, :, None]).sum(dim=2)
        by_scores = warps.invert_scores(means[:, :, -1] + deviations[:, :, -1] * shapes[:, :, 1])
        return torch.lerp(by_warps, by_scores, share_of_scores.double()) * ~warps.is_constant[..., None]


@torch.no_grad()
def _similarities(residuals: Residuals, moments: Moments) -> torch.Tensor:
    """Near in the process's distance, very near in it, and near in the answer: (tables, rows, 3, context rows)."""
    distances = (moments.distances / residuals.typical_distance[..., None]).float()
    own, theirs = moments.means[..., -1].float(), residuals.moments.means[..., -1].float()
    gaps = (own[..., None] - theirs[:, None]).abs() / (theirs.std(dim=1)[:, None, None] + 1e-3)
    return -torch.stack([distances, (distances + 0.02).log() + 2, gaps], dim=2)
