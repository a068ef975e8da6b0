"""From the plain process that the search found to the start and the priors of a rich one."""

from collections.abc import Sequence

import torch
from torch import nn

from lprm.models.context.layers import ZeroLinear, constant, mlp, squash
from lprm.models.context.search import Found
from lprm.models.context.settings import (
    MIXING_PRECISION,
    RICH_COLUMN_PRIOR,
    RICH_TABLE_PRIOR,
    Prior,
    Settings,
    n_settings,
)


class Enrichment(nn.Module):
    """It changes the mean and the precision of each setting's prior, from what the search made of the columns."""

    def __init__(self, width: int) -> None:
        super().__init__()
        n_column_settings, n_table_settings = n_settings(is_rich=True)
        self.of_column = mlp(width + 1, width, 2 * n_column_settings, last=ZeroLinear)
        self.of_table = mlp(width + 1, width, 2 * n_table_settings, last=ZeroLinear)
        self.of_mixing = mlp(width + 1, width, 2, last=ZeroLinear)

    def forward(self, plain: Found, priors: Sequence[Prior], log_rows: float) -> tuple[Found, list[Prior]]:
        """There is a prior for each tensor of the settings. The further settings start at the means of theirs."""
        states = nn.functional.pad(plain.columns, (0, 1), value=log_rows)
        advice = self.of_column(states), self.of_table(states.mean(dim=1))
        starts, rich_priors = [], []
        for values, prior, pairs, own in zip(
            plain.settings.tensors(), priors, (RICH_COLUMN_PRIOR, RICH_TABLE_PRIOR), advice, strict=True
        ):
            further = constant(pairs, values).expand(*values.shape[:-1], -1, -1).unbind(-1)
            joined = Prior(*(torch.cat(pair, dim=-1) for pair in zip(prior, further, strict=True)))
            shift, log_precision = own.double().chunk(2, dim=-1)
            rich_priors.append(joined.advised(squash(shift, 2), log_precision))
            starts.append(torch.cat([values, rich_priors[-1].means[..., values.shape[-1] :]], dim=-1))

        gives, takes = squash(self.of_mixing(states).double(), 2).unbind(2)
        precisions = MIXING_PRECISION * states.shape[1] * (gives[:, :, None] + takes[:, None]).exp()
        mixing = Prior(torch.zeros_like(precisions), precisions)
        return plain._replace(settings=Settings(starts[0], starts[1], mixing.means)), [*rich_priors, mixing]
