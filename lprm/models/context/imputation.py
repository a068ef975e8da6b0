"""Answers for rows with missing cells, pooled over the values that similar context rows have there."""

import torch

from lprm.distributions.grid import INNER, interpolate
from lprm.models.context.features import RANK, ColumnEncoder

N_DONORS = 16  # completed copies of a row
CANDIDATE_ROWS = 2_000  # context rows, among which the nearest are sought
NEAREST_ROWS = 48  # or half the context rows, if that is fewer. The donors are spread evenly over these.
FEWEST_MISSING, LEAST_MISSING_SHARE = 4, 0.01  # with this many missing, the process has learned what missing means


class Donors:
    def __init__(self, cells: torch.Tensor, encoder: ColumnEncoder, relevance: torch.Tensor) -> None:
        """`cells` are the context rows', and `relevance` says how much each variable matters to the target.

        It leaves out the last variables if they are pooled. Where one of those is missing, the pool takes its mean.
        """
        n_missing = cells.isnan().sum(dim=0)
        self.is_expected = n_missing < min(max(FEWEST_MISSING, LEAST_MISSING_SHARE * len(cells)), len(cells) / 4)
        self.is_expected[len(relevance) :] = False
        self.cells, self.encoder, self.relevance = cells[:CANDIDATE_ROWS], encoder, relevance.double() + 1e-6
        variables = torch.arange(len(relevance), device=cells.device)
        self.owners = torch.cat([variables, encoder.label_columns[0]])
        self.features = self._features(self.cells)  # (rows, features)
        standardised = torch.nn.functional.normalize(self.features - self.features.mean(dim=0), dim=0)
        # How far each feature goes with each variable, beyond chance: (variables, features).
        squared = ((standardised.T @ standardised).square() - 4 / len(self.cells)).clamp(min=0)
        self.association = squared.new_zeros(len(variables), len(self.owners)).index_add_(0, self.owners, squared)

    def lacking(self, cells: torch.Tensor) -> torch.Tensor:
        return cells.isnan() & self.is_expected

    def complete(self, cells: torch.Tensor) -> torch.Tensor:
        """Copies of each row, with the cells that it lacks taken from the donors: (rows, donors, variables)."""
        lacking, features = self.lacking(cells), self._features(cells)
        wanted = lacking[:, : len(self.relevance)] * self.relevance
        weights = (wanted @ self.association) * ~cells.isnan()[:, self.owners]  # (rows, features)
        distances = weights @ self.features.square().T - 2 * (weights * features) @ self.features.T
        # Equally near rows are taken in their order, and not as rounding falls, which depends on the batch.
        distances += 1e-11 * torch.arange(len(self.cells), device=cells.device)
        n_nearest = min(NEAREST_ROWS, max(2, len(self.cells) // 2))
        nearest = distances.topk(n_nearest, dim=1, largest=False).indices
        order = self.cells[nearest, wanted.argmax(dim=1, keepdim=True)].argsort(dim=1, stable=True)
        chosen = torch.linspace(0, n_nearest - 1, N_DONORS, device=cells.device).round().long()
        return torch.where(lacking[:, None], self.cells[nearest.gather(1, order[:, chosen])], cells[:, None])

    def _features(self, cells: torch.Tensor) -> torch.Tensor:
        features = self.encoder(cells[None])
        return torch.cat([features.terms[0, :, : len(self.relevance), RANK], 2 * features.labels[0]], dim=1)


def pool_quantiles(quantiles: torch.Tensor) -> torch.Tensor:
    """The quantiles of a mixture of equal parts: (rows, parts, levels) gives (rows, levels), all at `grid.INNER`."""
    levels = torch.special.ndtr(quantiles.new_tensor(INNER))
    edges = torch.cat([levels.new_zeros(1), (levels[1:] + levels[:-1]) / 2, levels.new_ones(1)])
    # The small rise orders equal values by their level, so that the result does not depend on how a sort breaks ties.
    values, order = (quantiles + 1e-9 * levels).flatten(1).sort(dim=1)
    masses = (edges.diff() / quantiles.shape[1]).repeat(quantiles.shape[1])[order]
    return interpolate(levels[None], masses.cumsum(dim=1) - masses / 2, values)
