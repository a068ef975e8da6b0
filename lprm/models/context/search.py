"""The search for the process's settings: gradient ascent on the evidence, under priors that a network sets."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from lprm.models.context.features import N_COLUMN_FACTS
from lprm.models.context.kernel import N_COLUMN_SETTINGS, N_TABLE_SETTINGS, Settings
from lprm.models.context.layers import ZeroLinear, mlp, normalised, squash

# The hand-set priors, in the order of `kernel.py`. Pretraining learns how to depart from them.
COLUMN_PRIOR = (-1.6, -1.6, -1.2, -1.5, -1.5, -2.0, -2.5, -2.5, -2.0, -2.5, -3.0, -2.5)
TABLE_PRIOR = (0.0, -3.0, -4.0, -4.0, -1.5)
COLUMN_PRECISION, TABLE_PRECISION = 0.3, 0.1
FIRST_STEP = 0.9
SETTING_RANGE = (-16.0, 8.0)
GROWTH, SHRINKAGE, MOST_GAIN = 1.2, 0.5, 2.0  # of a setting's step, when its gradient keeps its sign and when it turns
LEAST_GAIN, LEAST_NATS = 0.002, 1.0  # of evidence, for each row and in all, that keep an open-ended search going
TRAINED_ROWS = 640  # the networks are told of no more rows than pretraining has shown them

Evidence = Callable[[Settings], tuple[torch.Tensor, Settings]]  # the log marginal likelihood, and its gradient


class Ascent(NamedTuple):
    """Settings on their way up. Each has a step size of its own, as in Rprop."""

    values: torch.Tensor
    gains: torch.Tensor
    last_direction: torch.Tensor

    @classmethod
    def starting_at(cls, values: torch.Tensor) -> "Ascent":
        return cls(values, torch.ones_like(values), torch.zeros_like(values))

    def step(self, gradient: torch.Tensor, prior: torch.Tensor, precision: float, advice: torch.Tensor) -> "Ascent":
        """`advice` is the network's change to the prior's mean, to its log precision and to the log step size."""
        shift, log_precision, log_rate = advice.double().chunk(3, dim=-1)
        uphill = gradient - precision * squash(log_precision, 3).exp() * (self.values - prior - 2 * shift)
        direction = uphill / (1 + uphill.square()).sqrt()
        agreement = direction.detach() * self.last_direction  # from -1 to 1
        gains = self.gains * torch.where(agreement > 0, GROWTH, 1 / SHRINKAGE) ** agreement
        gains = gains.clamp(max=MOST_GAIN)
        values = self.values + FIRST_STEP * gains * squash(log_rate, 1.5).exp() * direction
        return Ascent(values.clamp(*SETTING_RANGE), gains, direction.detach())

    def describe(self, gradient: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
        return torch.cat([gradient.asinh(), (4 * gradient).tanh(), (self.values - prior) / 3], dim=-1).float()


class Climb(NamedTuple):
    """A search in progress, with the network's latest advice for the columns' settings and for the table's."""

    columns: Ascent
    table: Ascent
    advice: tuple[torch.Tensor, ...] = ()

    @property
    def settings(self) -> Settings:
        return Settings(self.columns.values, self.table.values)

    def step(self, gradient: Settings) -> "Climb":
        column_prior, table_prior = _priors(gradient.table)
        return self._replace(
            columns=self.columns.step(gradient.columns, column_prior, COLUMN_PRECISION, self.advice[0]),
            table=self.table.step(gradient.table, table_prior, TABLE_PRECISION, self.advice[1]),
        )

    def continued(self, evidence_of: Evidence, n_rows: int, most_steps: int) -> "Climb":
        """Go on under the same advice, until two steps in a row have hardly raised the evidence. For one table."""
        climb, history = self, list[float]()
        for _ in range(most_steps):
            evidence, gradient = evidence_of(climb.settings)
            history.append(float(evidence))
            if len(history) > 2 and max(history[-2:]) - max(history[:-2]) < max(LEAST_GAIN * n_rows, LEAST_NATS):
                break
            climb = climb.step(gradient)
        return climb


class Found(NamedTuple):
    settings: Settings
    columns: torch.Tensor  # (tables, columns, width), what the network has made of each column
    gain: torch.Tensor  # (tables,), the evidence that the learned steps added, in nats


class SettingsSearch(nn.Module):
    """Each column has a state, which hears the gradient of its settings and the states of the others."""

    def __init__(self, width: int, n_steps: int) -> None:
        super().__init__()
        self.n_steps = n_steps
        self.first = mlp(N_COLUMN_FACTS + 2, width, width)
        self.start = ZeroLinear(width, N_COLUMN_SETTINGS)
        self.from_column = nn.Linear(3 * N_COLUMN_SETTINGS, width)
        self.from_table = nn.Linear(3 * N_TABLE_SETTINGS + 1, width)
        self.mix = mlp(3 * width, 2 * width, width)
        self.column_advice = ZeroLinear(width, 3 * N_COLUMN_SETTINGS)
        self.table_advice = ZeroLinear(width, 3 * N_TABLE_SETTINGS)

    def forward(self, evidence_of: Evidence, facts: torch.Tensor, n_rows: int) -> tuple[Found, Climb]:
        """Take the learned steps. `facts` describe the columns."""
        n_tables, n_columns, _ = facts.shape
        sizes = facts.new_tensor(log_sizes(n_rows, n_columns)).expand(n_tables, n_columns, -1)
        state = self.first(torch.cat([facts, sizes], dim=2).float())
        column_prior, table_prior = _priors(facts)
        climb = Climb(
            Ascent.starting_at(column_prior + self.start(normalised(state))),
            Ascent.starting_at(table_prior.expand(n_tables, -1)),
        )
        history = []
        for step in range(self.n_steps):
            evidence, gradient = evidence_of(climb.settings)
            history.append(evidence)
            progress = state.new_full((n_tables, 1), step / self.n_steps)
            of_table = self.from_table(torch.cat([climb.table.describe(gradient.table, table_prior), progress], dim=1))
            of_columns = self.from_column(climb.columns.describe(gradient.columns, column_prior))
            state = self._update(state, of_columns, of_table)
            advice = self.column_advice(normalised(state)), self.table_advice(normalised(state).mean(dim=1))
            climb = climb._replace(advice=advice).step(gradient)
        return Found(climb.settings, normalised(state), history[-1] - history[0]), climb

    def _update(self, state: torch.Tensor, of_columns: torch.Tensor, of_table: torch.Tensor) -> torch.Tensor:
        state = state + of_columns + of_table[:, None]
        own = normalised(state)
        others = [pooled.expand_as(own) for pooled in (own.mean(dim=1, keepdim=True), own.amax(dim=1, keepdim=True))]
        return state + self.mix(torch.cat([own, *others], dim=2))


def log_sizes(n_rows: int, n_columns: int) -> list[float]:
    return [math.log(min(n_rows, TRAINED_ROWS) / 100), math.log(n_columns / 8)]


def _priors(like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return like.new_tensor(COLUMN_PRIOR), like.new_tensor(TABLE_PRIOR)
