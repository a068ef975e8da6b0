"""How likely a row is to lie on a point mass, or what its rate of a rare count is."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from scipy import optimize
from scipy.special import log_expit

from lprm.additive.model import Additive
from lprm.additive.regression import LogLikelihood, Regression, regress
from lprm.corpus.blocks import Rows
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.weights import normalised
from lprm.tables.schema import Table

MOST_ROWS, OTHERS_PER_EVENT = 20_000, 8  # of a regression. Most of the commoner outcome's rows add nothing.
FEWEST_OTHERS = 6_000
SHARE_DOUBT = 0.3  # the standard deviation of the prior on each of the two factors of a `Score`


class Score(BaseModel):
    """The log odds of being off a mass, or a log rate, before any exposure."""

    additive: Additive
    own: float = 1.0  # the factor of the additive model
    network: float = 0.0  # and of the same quantity as the network has it
    shift: float = 0.0

    def __call__(self, table: Table, cells: Array, of_network: Array, offset: Array) -> Array:
        """(rows, 1). The `offset`, which is a `log_exposure`, is part of `of_network` and of the result."""
        return self.own * self.additive(table, cells) + self.network * (of_network - offset) + self.shift + offset


@dataclass(frozen=True)
class Events:
    """Rows with an outcome each: whether it is off a mass, or its count."""

    table: Table
    cells: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray  # they count rows
    mass: float
    is_count: bool

    @classmethod
    def of(cls, table: Table, rows: Rows, mass: float, is_count: bool = False) -> "Events":
        outcomes = np.abs(rows.targets) if is_count else rows.targets != mass
        weights = normalised(rows.weights, len(outcomes)) * rows.effective_size() / len(outcomes)
        return cls(table, rows.cells, outcomes.astype(float), weights, mass, is_count)

    def take(self, rows: np.ndarray) -> "Events":
        return replace(self, cells=self.cells[rows], outcomes=self.outcomes[rows], weights=self.weights[rows])

    def thinned(self, most_rows: int = MOST_ROWS) -> "Events":
        """Fewer rows with the same totals. They keep as many of the rarer outcome as there is room for."""
        random, is_event = np.random.default_rng(0), self.outcomes > 0
        rarer, commoner = sorted((np.flatnonzero(is_event), np.flatnonzero(~is_event)), key=len)
        n_rarer = min(len(rarer), most_rows // 2)
        sizes = n_rarer, min(max(FEWEST_OTHERS, OTHERS_PER_EVENT * n_rarer), most_rows - n_rarer)
        weights = np.zeros(len(is_event))
        for rows, size in zip((rarer, commoner), sizes, strict=True):
            if len(kept := random.permutation(rows)[:size]):
                weights[kept] = self.weights[kept] * self.weights[rows].sum() / self.weights[kept].sum()
        return replace(self, weights=weights).take(np.flatnonzero(weights))

    def likelihood(self) -> LogLikelihood:
        return partial(self._log_likelihood, np.ravel(log_exposure(self.table, self.cells, self.mass)))

    def regression(self) -> Regression:
        return regress(self.table, self.cells, self.likelihood(), self.weights)

    def explained(self) -> float:
        """The share of a constant's log loss that the columns remove, on rows left out one at a time."""
        likelihood = self.likelihood()
        with_columns = self.weights @ likelihood(self.regression().leave_one_out(self.cells, likelihood, self.weights))
        constant = np.full(len(self.cells), self.best_shift(np.zeros(len(self.cells))))
        return float(1 - with_columns / (self.weights @ likelihood(constant)))

    def best_shift(self, values: np.ndarray) -> float:
        """What must be added to the values to make the expected total the actual one."""
        likelihood = self.likelihood()
        found = optimize.minimize_scalar(lambda shift: -self.weights @ likelihood(values + shift), bounds=(-30, 30))
        return float(found.x)

    def best_factors(self, own: np.ndarray, of_network: np.ndarray, network_share: float) -> tuple[float, float]:
        """For two sets of values that did not see these rows. Few events keep them near the given share."""
        likelihood, usual = self.likelihood(), np.array([1 - network_share, network_share])
        values = np.column_stack([own, of_network - np.ravel(log_exposure(self.table, self.cells, self.mass))])
        values, start = values - values.mean(axis=0), self.best_shift(np.zeros(len(own)))

        def cost(numbers: np.ndarray) -> float:
            prior = np.square((numbers[:2] - usual) / SHARE_DOUBT).sum() / 2
            return float(prior - self.weights @ likelihood(values @ numbers[:2] + numbers[2]))

        found = optimize.minimize(cost, [*usual, start], bounds=[(0, 3), (0, 3), (-30, 30)]).x
        return float(found[0]), float(found[1])

    def _log_likelihood(self, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
        values = values + offsets
        if self.is_count:
            return np.asarray(self.outcomes * values - np.exp(values.clip(max=100)))
        return np.asarray(log_expit((2 * self.outcomes - 1) * values))


def log_exposure(table: Table, cells: Array, mass: float) -> Array:
    """Beside the typical one: (rows, 1), or 0. A made-up row that leaves it empty has the typical one.

    It is 0 unless the mass is: exposure raises the odds of an event, and not those of staying under a cap.
    """
    if mass or table.target.exposure is None or table.target.labels is None:
        return 0.0
    return np.nan_to_num(np.log(as_column(table.exposure_of(cells)) / table.target.labels.typical_exposure))
