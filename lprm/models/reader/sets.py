"""The set encoder: a state for each variable and one for the table, whatever the order of rows and columns."""

import math
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.reader import evidence
from lprm.models.reader.basis import N_KINDS, Basis
from lprm.models.reader.evidence import Evidence, gather_evidence
from lprm.models.reader.sample import N_WAVES, Sample

N_ROUNDS = 2
HEAD_SIZE = 16
# The log variance of each kind of term before any row is seen. It falls with a cosine's frequency.
INITIAL_PRIORS = (-2.5, -2.5, *(-2 - 1.6 * math.log(wave + 2) for wave in range(N_WAVES)), -1.5)


class Quiet(nn.Linear):
    """A linear layer that is initialised ten times smaller, because it only corrects a sensible default."""


def mlp(size: int, hidden: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, width))


class TableState(NamedTuple):
    table: torch.Tensor  # (tables, width)
    variables: torch.Tensor  # (tables, variables, width)
    priors: torch.Tensor  # (tables, variables, kinds)
    evidence: Evidence  # of the last round


class Round(nn.Module):
    """Pool each column's cells, and let the table and its columns attend to each other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cells, self.rows = nn.Linear(evidence.CELL_SIZE, width // 2), nn.Linear(evidence.ROW_SIZE, width // 2)
        self.variables = mlp(width // 2 + evidence.VARIABLE_SIZE, 2 * width, width)
        self.table = mlp(width // 2 + evidence.TABLE_SIZE, 2 * width, width)
        self.norms: Any = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.attention, self.pairs = nn.Linear(width, 3 * width), nn.Linear(evidence.PAIR_SIZE, width // HEAD_SIZE)
        self.output, self.feed_forward = nn.Linear(width, width), mlp(width, 2 * width, width)
        self.priors = Quiet(width, N_KINDS)

    def forward(self, states: torch.Tensor, seen: Evidence) -> torch.Tensor:
        table = self.table(torch.cat([self.rows(seen.rows).relu().mean(dim=1), seen.table], dim=1))
        variables = self.variables(torch.cat([self.cells(seen.cells).relu_().mean(dim=1), seen.variables], dim=2))
        states = states + torch.cat([table[:, None], variables], dim=1)
        queries, keys, values = (
            self.attention(self.norms[0](states)).unflatten(2, (3, -1, HEAD_SIZE)).permute(2, 0, 3, 1, 4)
        )
        scores = queries @ keys.mT / HEAD_SIZE**0.5 + F.pad(self.pairs(seen.pairs).permute(0, 3, 1, 2), (1, 0, 1, 0))
        states = states + self.output((scores.softmax(dim=3) @ values).transpose(1, 2).flatten(2))
        return states + self.feed_forward(self.norms[1](states))


class SetEncoder(nn.Module):
    """Each round fits an additive model with the previous round's priors, and updates the priors from that fit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.rounds: Any = nn.ModuleList(Round(width) for _ in range(N_ROUNDS))
        self.norm = nn.LayerNorm(width)

    def forward(self, sample: Sample, basis: Basis) -> TableState:
        n_tables, _, n_variables = sample.values.shape
        priors = (
            sample.values.new_tensor(INITIAL_PRIORS).expand(n_tables, n_variables, -1) - math.log(n_variables / 8) / 2
        )
        states = priors.new_zeros(n_tables, 1 + n_variables, self.width)
        for round_ in self.rounds:
            seen = gather_evidence(sample, basis, priors)
            states = round_(states, seen)
            normed = self.norm(states)
            priors = priors + round_.priors(normed[:, 1:])
        return TableState(normed[:, 0], normed[:, 1:], priors, seen)
