"""Monotone transforms of the target. The process is linear in its targets, so it is solved for all of them at once."""

import torch

from lprm.distributions.grid import INNER, interpolate
from lprm.models.context.layers import constant

# Each warp is asinh((y - origin) / unit), on a target whose spread is 1. A warp is given by where its origin is
# measured from (the least target, the median or the greatest), the origin's offset from there, and the unit.
_LEAST, _MEDIAN, _GREATEST = range(3)
_WARPS = (
    (_MEDIAN, 0.0, 1000.0),  # no change
    *((_LEAST, -gap, gap / 4) for gap in (3.0, 1.2, 0.5, 0.15, 0.04)),  # ever stronger logarithms, for a right skew
    (_GREATEST, 0.7, 0.2),  # for a left skew
    *((_MEDIAN, 0.0, unit) for unit in (1.5, 0.3)),  # for heavy tails on both sides
    *((_GREATEST, gap, gap / 4) for gap in (3.0, 0.15, 0.04)),  # for a slight left skew, and for strong ones
)
_N_PLAIN_WARPS = 9  # a plain process has only the first ones
MOST_SPREADS = 40.0  # a target further than this from the median counts as if it were there
TRIMMED_SHARE = 0.01  # of the rows on each side, which do not set the spread. At least one does not, from 10 rows on.


def n_warps(is_rich: bool) -> int:
    return len(_WARPS) if is_rich else _N_PLAIN_WARPS


class Warps:
    """The views of the context rows' targets: `count` warps, and then their normal scores."""

    def __init__(self, targets: torch.Tensor, weights: torch.Tensor, count: int) -> None:
        """Both tensors are float64 (tables, rows)."""
        n_rows, (ordered, order) = targets.shape[1], targets.sort(dim=1)
        trimmed = max(int(n_rows >= 10), int(TRIMMED_SHARE * n_rows))
        self.center = ordered[:, n_rows // 2, None]
        spread = targets.clamp(ordered[:, trimmed, None], ordered[:, -1 - trimmed, None]).sub(self.center)
        spread = spread.std(dim=1, keepdim=True, correction=0)
        spread = torch.where(spread > 0, spread, (targets - self.center).std(dim=1, keepdim=True, correction=0))
        self.is_constant = spread == 0
        self.scale = spread.masked_fill(self.is_constant, 1.0)
        self.targets, self.ordered = self.standardise(targets), self.standardise(ordered).contiguous()

        anchors, offsets, self.units = constant(_WARPS[:count], targets).T
        landmarks = self.ordered.index_select(1, constant([0, n_rows // 2, n_rows - 1], order))
        self.origins = (landmarks[:, anchors.long()] + offsets)[:, None]
        inner = (self.targets[..., None] - self.origins) / self.units  # (tables, rows, warps)
        warped = inner.asinh()
        self.means = warped.mean(dim=1, keepdim=True)
        self.deviations = warped.std(dim=1, keepdim=True, correction=0).clamp(min=1e-12)
        self.ends = warped.amin(dim=1, keepdim=True), warped.amax(dim=1, keepdim=True)
        slopes = 1 / (self.units * self.deviations * (1 + inner.square()).sqrt())
        self.log_slopes = slopes.log()  # (tables, rows, warps)
        self.log_jacobians = self.log_slopes.mean(dim=1)

        cumulative = torch.nn.functional.pad(weights.gather(1, order).cumsum(dim=1), (1, 0)) / weights.sum(1, True)
        self._cumulative = cumulative  # (tables, rows + 1)
        self._levels = constant(INNER, targets)[None]
        middles = (cumulative[:, 1:] + cumulative[:, :-1]) / 2
        wanted = torch.special.ndtr(self._levels).clamp(middles[:, :1], middles[:, -1:])
        rise = 1e-12 * torch.arange(n_rows, dtype=middles.dtype, device=middles.device)
        self._quantiles = interpolate(wanted, middles + rise, self.ordered)
        self.views = self.views_of(self.targets)

    def standardise(self, targets: torch.Tensor) -> torch.Tensor:
        return ((targets - self.center) / self.scale).clamp(-MOST_SPREADS, MOST_SPREADS)

    def views_of(self, standardised: torch.Tensor) -> torch.Tensor:
        """(tables, rows) gives (tables, rows, warps + 1)."""
        warped = (((standardised[..., None] - self.origins) / self.units).asinh() - self.means) / self.deviations
        below, up_to = self.shares_below(standardised)
        return torch.cat([warped, torch.special.ndtri(((below + up_to) / 2).clamp(1e-4, 1 - 1e-4))[..., None]], dim=2)

    def shares_below(self, standardised: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The weighted share of the context rows below each value, and the share that is not above it."""
        below, up_to = (
            self._cumulative.gather(1, torch.searchsorted(self.ordered, standardised.contiguous(), right=right))
            for right in (False, True)
        )
        return below, up_to

    def invert(self, warped: torch.Tensor) -> torch.Tensor:
        """(tables, rows, warps, levels) as standardised targets. Beyond the data each inverse goes on straight."""
        deviations, means, low, high, origins = (
            part[..., None].to(warped.dtype) for part in (self.deviations, self.means, *self.ends, self.origins)
        )
        raw = warped * deviations + means
        inside = raw.clamp(low, high)
        return origins + self.units[:, None].to(raw.dtype) * (inside.sinh() + (raw - inside) * inside.cosh())

    def invert_scores(self, scores: torch.Tensor) -> torch.Tensor:
        """Normal scores (tables, rows, levels) as the context rows' own quantiles, with their ties and their gaps."""
        inside = scores.clamp(INNER[0], INNER[-1]).flatten(1)
        return interpolate(inside, self._levels.to(scores.dtype), self._quantiles.to(scores.dtype)).view_as(scores)
