"""The features of a table that has more variables than the process can give settings of their own.

The likeliest variables are encoded as usual. One more column, the pool, holds a linear term of every variable,
under a single setting. That is a ridge regression inside the process, so many small effects add up.
"""

import torch

from lprm.models.context.features import ColumnEncoder, Features

MOST_LABELS = 512  # in the pool: the commonest ones of all its categories
MOST_DEVIATIONS = 5.0  # from its mean, at which a number is clipped


class PoolingEncoder(ColumnEncoder):
    """For one table. The first `n_own` of its variables get settings of their own, and the pool is the next column."""

    def __init__(self, cells: torch.Tensor, is_category: torch.Tensor, n_own: int) -> None:
        self.n_own, self.is_number = n_own, ~is_category[0]
        super().__init__(self._own(cells), self._own(is_category))
        numbers = cells[0, :, self.is_number]
        self.centers = numbers.nanmean(dim=0)
        largest = (numbers - self.centers).nan_to_num().abs().amax(dim=0)  # divided by first, so no square overflows
        self.units = largest * ((numbers - self.centers) / largest).square().nanmean(dim=0).sqrt()

        variables = torch.arange(cells.shape[2]).to(cells).expand_as(cells[0])
        pairs = torch.stack([variables, cells[0]], dim=2)[~self.is_number & ~cells[0].isnan()]
        pairs, counts = pairs.unique(dim=0, return_counts=True)
        commonest = pairs[counts.argsort(descending=True, stable=True)[:MOST_LABELS]]
        self.pooled_variables, self.pooled_labels = commonest[:, 0].long(), commonest[:, 1]

    def __call__(self, cells: torch.Tensor) -> Features:
        numbers = ((cells[..., self.is_number] - self.centers) / self.units).nan_to_num()
        labels = cells[..., self.pooled_variables] == self.pooled_labels
        pooled = torch.cat([numbers.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS), labels], dim=2)
        return super().__call__(self._own(cells))._replace(pooled=pooled)

    def _own(self, of_variables: torch.Tensor) -> torch.Tensor:
        """To the usual encoding, the pool is a constant number."""
        return torch.nn.functional.pad(of_variables[..., : self.n_own], (0, 1))
