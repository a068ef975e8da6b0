"""The search for the process's settings: gradient ascent on the evidence, under priors that a network sets."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from lprm.models.context.features import N_COLUMN_FACTS
from lprm.models.context.layers import ZeroLinear, constant, mlp, normalised, squash
from lprm.models.context.settings import (
    COLUMN_PRECISION,
    COLUMN_PRIOR,
    SETTING_RANGE,
    TABLE_PRECISION,
    TABLE_PRIOR,
    Prior,
    Settings,
)

FIRST_STEP = 0.9
GROWTH, SHRINKAGE, MOST_GAIN = 1.2, 0.5, 2.0  # of a setting's step, when its gradient keeps its sign and when it turns
TRAINED_ROWS = 640  # the networks are told of no more rows than pretraining has shown them

Evidence = Callable[[Settings], tuple[torch.Tensor, Settings]]  # the log marginal likelihood, and its gradient


class Ascent(NamedTuple):
    """Settings on their way up. Each has a step size of its own, as in Rprop."""

    values: torch.Tensor
    gains: torch.Tensor
    last_direction: torch.Tensor
    hand_set: Prior
    prior: Prior  # as the network last advised

    @classmethod
    def starting_at(cls, values: torch.Tensor, prior: Prior) -> "Ascent":
        return cls(values, torch.ones_like(values), torch.zeros_like(values), prior, prior)

    def step(self, gradient: torch.Tensor, advice: torch.Tensor) -> "Ascent":
        """`advice` is the network's change to the prior's mean, to its log precision and to the log step size."""
        shift, log_precision, log_rate = advice.double().chunk(3, dim=-1)
        prior = Prior(self.hand_set.means + 2 * shift, self.hand_set.precisions * squash(log_precision, 3).exp())
        uphill = gradient + prior.gradient(self.values)
        direction = uphill / (1 + uphill.square()).sqrt()
        agreement = direction.detach() * self.last_direction  # from -1 to 1
        gains = self.gains * torch.where(agreement > 0, GROWTH, 1 / SHRINKAGE) ** agreement
        gains = gains.clamp(max=MOST_GAIN)
        values = self.values + FIRST_STEP * gains * squash(log_rate, 1.5).exp() * direction
        return Ascent(values.clamp(*SETTING_RANGE), gains, direction.detach(), self.hand_set, prior)

    def describe(self, gradient: torch.Tensor) -> torch.Tensor:
        departures = (self.values - self.hand_set.means) / 3
        return torch.cat([gradient.asinh(), (4 * gradient).tanh(), departures], dim=-1).float()


class Found(NamedTuple):
    settings: Settings
    columns: torch.Tensor  # (tables, columns, width), what the network has made of each column
    gain: torch.Tensor  # (tables,), the evidence that the learned steps added, in nats


class SettingsSearch(nn.Module):
    """Each column has a state, which hears the gradient of its settings and the states of the others."""

    def __init__(self, width: int, n_steps: int) -> None:
        super().__init__()
        n_column_settings, n_table_settings = len(COLUMN_PRIOR), len(TABLE_PRIOR)
        self.n_steps = n_steps
        self.first = mlp(N_COLUMN_FACTS + 2, width, width)
        self.start = ZeroLinear(width, n_column_settings)
        self.from_column = nn.Linear(3 * n_column_settings, width)
        self.from_table = nn.Linear(3 * n_table_settings + 1, width)
        self.mix = mlp(3 * width, 2 * width, width)
        self.column_advice = ZeroLinear(width, 3 * n_column_settings)
        self.table_advice = ZeroLinear(width, 3 * n_table_settings)

    def forward(self, evidence_of: Evidence, facts: torch.Tensor, n_rows: int) -> tuple[Found, list[Prior]]:
        """Take the learned steps. `facts` describe the columns. The priors are those of the last step."""
        n_tables, n_columns, _ = facts.shape
        sizes = constant(log_sizes(n_rows, n_columns), facts).expand(n_tables, n_columns, -1)
        state = self.first(torch.cat([facts, sizes], dim=2).float())
        column_prior = Prior(constant(COLUMN_PRIOR, facts), constant(COLUMN_PRECISION, facts))
        table_prior = Prior(constant(TABLE_PRIOR, facts), constant(TABLE_PRECISION, facts))
        columns = Ascent.starting_at(column_prior.means + self.start(normalised(state)), column_prior)
        table = Ascent.starting_at(table_prior.means.expand(n_tables, -1), table_prior)
        history = []
        for step in range(self.n_steps):
            evidence, gradient = evidence_of(Settings(columns.values, table.values))
            history.append(evidence)
            progress = state.new_full((n_tables, 1), step / self.n_steps)
            of_table = self.from_table(torch.cat([table.describe(gradient.table), progress], dim=1))
            state = self._update(state, self.from_column(columns.describe(gradient.columns)), of_table)
            columns = columns.step(gradient.columns, self.column_advice(normalised(state)))
            table = table.step(gradient.table, self.table_advice(normalised(state).mean(dim=1)))
        found = Found(Settings(columns.values, table.values), normalised(state), history[-1] - history[0])
        return found, [columns.prior, table.prior]

    def _update(self, state: torch.Tensor, of_columns: torch.Tensor, of_table: torch.Tensor) -> torch.Tensor:
        state = state + of_columns + of_table[:, None]
        own = normalised(state)
        others = [pooled.expand_as(own) for pooled in (own.mean(dim=1, keepdim=True), own.amax(dim=1, keepdim=True))]
        return state + self.mix(torch.cat([own, *others], dim=2))


def log_sizes(n_rows: int, n_columns: int) -> list[float]:
    return [math.log(min(n_rows, TRAINED_ROWS) / 100), math.log(n_columns / 8)]
