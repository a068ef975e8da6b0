"""One table in context: the search and the solves that let the network answer for rows of any number and any size."""

from functools import partial
from typing import NamedTuple

import torch

from lprm.distributions.grid import INNER
from lprm.models.context.features import ColumnEncoder
from lprm.models.context.imputation import Donors, pool_quantiles
from lprm.models.context.kernel import Design
from lprm.models.context.network import Context, ContextNetwork, Solution
from lprm.models.context.pooling import PoolingEncoder
from lprm.models.context.search import Found

LEARNED_SEARCH_ROWS = 400  # the learned steps of the search see this many rows, as in pretraining
EXTRA_STEPS = 40  # the most that follow the learned ones on few rows. More rows get fewer, for about the same cost.
FEWEST_EXTRA_STEPS = 5
SAMPLE_STEPS = 10  # the most that follow the learned ones on their sample, if the table is larger
SOLVED_ROWS = 1_600  # the most rows in one solve. A larger table is cut into overlapping neighbourhoods of this size.
BATCH_ROWS = 512  # query rows that are answered at once
N_LEVELS = len(INNER)
_CLUSTERING_STEPS = 8


class ContextRows(NamedTuple):
    """In random order, so that the first few are a fair sample. Cells, labels and weights are float64."""

    cells: torch.Tensor  # (rows, variables)
    labels: torch.Tensor  # (rows,)
    weights: torch.Tensor  # (rows,)
    is_category: torch.Tensor  # (variables,)
    n_pooled: int = 0  # the last variables, which have no settings of their own

    def context(self, encoder: ColumnEncoder, rows: slice | torch.Tensor) -> Context:
        return Context.of(encoder, self.cells[None, rows], self.labels[None, rows], self.weights[None, rows])

    def encoder(self) -> ColumnEncoder:
        if self.n_pooled:
            return PoolingEncoder(self.cells[None], self.is_category[None], len(self.is_category) - self.n_pooled)
        return ColumnEncoder(self.cells[None], self.is_category[None])


@torch.no_grad()
def find_settings(network: ContextNetwork, rows: ContextRows, most_rows: int) -> Found:
    """Take the learned steps on a sample, and then go on with up to `most_rows` while the evidence still rises."""
    encoder, n_rows = rows.encoder(), min(len(rows.labels), most_rows)
    sample = rows.context(encoder, slice(LEARNED_SEARCH_ROWS))
    is_large = len(rows.labels) > LEARNED_SEARCH_ROWS
    found, climb = network.find_settings(sample, rough=is_large)
    whole = rows.context(encoder, slice(n_rows))
    n_steps = max(FEWEST_EXTRA_STEPS, round(EXTRA_STEPS * min(1.0, (250 / n_rows) ** 2)))
    if n_rows > LEARNED_SEARCH_ROWS:  # the steps on the sample cost little, and leave less for the whole to do
        climb = climb.continued(partial(sample.evidence, rough=True), LEARNED_SEARCH_ROWS, SAMPLE_STEPS)
    return found._replace(settings=climb.continued(partial(whole.evidence, rough=is_large), n_rows, n_steps).settings)


class SolvedTable:
    """Answers are quantiles at `grid.INNER`, (rows, levels), in the units of the labels."""

    @torch.no_grad()
    def __init__(self, network: ContextNetwork, rows: ContextRows, found: Found) -> None:
        self.network, self.rows, self.found, self.encoder = network, rows, found, rows.encoder()
        n_rows = len(rows.labels)
        self.centres, self.neighbourhoods = None, torch.arange(n_rows, device=rows.cells.device)[None]
        if n_rows > SOLVED_ROWS:
            places = self._places(rows.cells)
            self.centres = _cluster(places, -(-2 * n_rows // SOLVED_ROWS))
            self.neighbourhoods = torch.cdist(self.centres, places).argsort(dim=1, stable=True)[:, :SOLVED_ROWS]
        self.solutions = [network.solve(rows.context(self.encoder, own), found) for own in self.neighbourhoods]
        for solution in self.solutions:
            solution.residuals.process.free_workspace()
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
    def leave_one_out(self, chosen: torch.Tensor) -> torch.Tensor:
        """Answers for these context rows that are as far from their labels as those for new rows would be.

        The settings were fitted to all rows, which flatters plain leave-one-out answers. The network estimates by how
        much, and each answer is moved away from its label by that factor.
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
                    self.network.leave_one_out(solution, own) for own in place_of[chosen[inside]].split(BATCH_ROWS)
                ]
                quantiles = _in_label_units(torch.cat(parts, dim=1), solution)
                warps = solution.context.warps
                labels = _in_label_units(warps.standardise(self.rows.labels[None, chosen[inside]])[..., None], solution)
                misses = quantiles[:, N_LEVELS // 2, None] - labels
                answers[inside] = quantiles + misses * solution.optimism.double().clamp(min=0).expm1()
        return answers

    def _predict(self, cells: torch.Tensor) -> torch.Tensor:
        answers, homes = cells.new_empty(len(cells), N_LEVELS), self._homes(cells)
        for index in homes.unique().tolist():
            for rows in (homes == index).nonzero()[:, 0].split(BATCH_ROWS):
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
        design = Design.of(self.encoder(cells[None]), self.encoder.label_columns)
        return design.scaled(self.found.settings).distance[0]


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
