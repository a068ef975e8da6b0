"""One process, solved for a table of any size, so that the network can answer for any number of rows."""

import torch

from lprm.distributions.grid import INNER
from lprm.models.context.design import Design
from lprm.models.context.imputation import Donors, pool_quantiles
from lprm.models.context.network import ContextNetwork, Solution
from lprm.models.context.rows import ContextRows
from lprm.models.context.search import Found

WHOLE_ROWS = 2_400  # the most that a rich process solves at once. That is quicker than neighbourhoods, and better.
NEIGHBOURHOOD_ROWS = 1_600  # a larger table is cut into overlapping neighbourhoods of this size
BATCH_ROWS = 512  # query rows that are answered at once
CPU_BATCH_PAIRS = 300_000  # of a query row and a context row. With more, the work leaves the cache.
N_LEVELS = len(INNER)
_CLUSTERING_STEPS = 8


class SolvedTable:
    """Answers are quantiles at `grid.INNER`, (rows, levels), in the units of the labels."""

    @torch.no_grad()
    def __init__(self, network: ContextNetwork, rows: ContextRows, found: Found) -> None:
        self.network, self.rows, self.found, self.encoder = network, rows, found, rows.encoder()
        n_rows = len(rows.labels)
        self.centres, self.neighbourhoods = None, torch.arange(n_rows, device=rows.cells.device)[None]
        if n_rows > (WHOLE_ROWS if found.settings.is_rich else NEIGHBOURHOOD_ROWS):
            places = self._places(rows.cells)
            self.centres = _cluster(places, -(-2 * n_rows // NEIGHBOURHOOD_ROWS))
            self.neighbourhoods = torch.cdist(self.centres, places).argsort(dim=1, stable=True)[:, :NEIGHBOURHOOD_ROWS]
        self._batch_rows = BATCH_ROWS
        if rows.cells.device.type == "cpu":
            self._batch_rows = min(BATCH_ROWS, CPU_BATCH_PAIRS // self.neighbourhoods.shape[1])
        self.solutions = [network.solve(rows.context(network, self.encoder, own), found) for own in self.neighbourhoods]
        relevance = self.solutions[0].spread_effects.shares[0, 0, : len(rows.is_category) - rows.n_pooled]
        self.donors = Donors(rows.cells, self.encoder, relevance)

    @torch.no_grad()
    def predict(self, cells: torch.Tensor) -> torch.Tensor:
        """A cell that the context rows hardly ever lack gets the answer pooled over what it might have been."""
        incomplete = self.donors.lacking(cells).any(dim=1)
        answers = cells.new_empty(len(cells), N_LEVELS)
        answers[~incomplete] = self._predict(cells[~incomplete])
        if incomplete.any():
            completed = self.donors.complete(cells[incomplete])  # (rows, donors, variables)
            answers[incomplete] = pool_quantiles(
                self._predict(completed.flatten(0, 1)).unflatten(0, completed.shape[:2])
            )
        return answers

    @torch.no_grad()
    def leave_one_out(self, chosen: torch.Tensor, were_searched: bool) -> torch.Tensor:
        """Answers for these context rows that are as far from their labels as those for new rows would be.

        If the search for the settings saw these rows, that flatters plain leave-one-out answers. The network estimates
        by how much, and each answer is moved away from its label by that factor.
        """
        answers, homes = self.rows.cells.new_empty(len(chosen), N_LEVELS), self._homes(self.rows.cells[chosen])
        for index, (solution, members) in enumerate(zip(self.solutions, self.neighbourhoods, strict=True)):
            place_of = torch.full_like(self.rows.labels, -1, dtype=torch.long)
            place_of[members] = torch.arange(len(members), device=members.device)
            inside = (homes == index) & (place_of[chosen] >= 0)
            outside = (homes == index) & ~inside
            answers[outside] = self._predict(self.rows.cells[chosen[outside]])
            if inside.any():
                parts = [
                    self.network.leave_one_out(solution, own)
                    for own in place_of[chosen[inside]].split(self._batch_rows)
                ]
                quantiles = _in_label_units(torch.cat(parts, dim=1), solution)
                warps = solution.context.warps
                labels = _in_label_units(warps.standardise(self.rows.labels[None, chosen[inside]])[..., None], solution)
                misses = quantiles[:, N_LEVELS // 2, None] - labels
                answers[inside] = quantiles + were_searched * misses * solution.optimism.double().clamp(min=0).expm1()
        return answers

    def _predict(self, cells: torch.Tensor) -> torch.Tensor:
        answers, homes = cells.new_empty(len(cells), N_LEVELS), self._homes(cells)
        for index in homes.unique().tolist():
            for rows in (homes == index).nonzero()[:, 0].split(self._batch_rows):
                solution = self.solutions[index]
                answers[rows] = _in_label_units(self.network.predict(solution, cells[None, rows])[0], solution)
        return answers

    def _homes(self, cells: torch.Tensor) -> torch.Tensor:
        """The neighbourhood that answers for each row."""
        if self.centres is None or not len(cells):
            return cells.new_zeros(len(cells), dtype=torch.long)
        return torch.cdist(self._places(cells), self.centres).argmin(dim=1)

    def _places(self, cells: torch.Tensor) -> torch.Tensor:
        """Each row's coordinates in the process's own distance."""
        return Design.of(self.encoder(cells[None]), self.found.settings).map()[0]


def _in_label_units(quantiles: torch.Tensor, solution: Solution) -> torch.Tensor:
    warps = solution.context.warps
    return warps.center + warps.scale * quantiles[0]


def _cluster(places: torch.Tensor, count: int) -> torch.Tensor:
    """The centres of k-means, started at the first rows."""
    centres = places[:count]
    for _ in range(_CLUSTERING_STEPS):
        members = torch.nn.functional.one_hot(torch.cdist(places, centres).argmin(dim=1), count).to(places).T
        centres = (members @ places + centres) / (members.sum(dim=1, keepdim=True) + 1)
    return centres
