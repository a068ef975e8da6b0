"""Made-up tables whose true means are known, and exact Shapley values by trying every set of columns."""

from collections.abc import Callable
from itertools import product
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

Function = Callable[[np.ndarray], np.ndarray]


class Truth(NamedTuple):
    mean: Function  # of the columns, (columns, rows)
    n_active: int  # the first columns. The others are idle.
    noise: Function = lambda x: np.full(x.shape[1], 0.5)  # the standard deviation
    correlation: float = 0.0  # of the first two columns

    def draw(self, n_rows: int, n_columns: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        random = np.random.default_rng(seed)
        x = random.normal(size=(n_columns, n_rows))
        x[1] = self.correlation * x[0] + np.sqrt(1 - self.correlation**2) * x[1]
        y = self.mean(x) + self.noise(x) * random.normal(size=n_rows)
        return pd.DataFrame(x.T, columns=[f"x{place}" for place in range(n_columns)]), y


TRUTHS = {
    "additive": Truth(lambda x: 2 * x[0] + 1.5 * np.sin(2 * x[1]) + 0.7 * x[2] ** 2 - x[3], 4),
    "pairs": Truth(lambda x: 1.5 * x[0] * x[1] + x[2] + 2 * (x[3] > 0) * x[2], 4),
    "three together": Truth(lambda x: x[0] + 3 * (x[0] > 0) * (x[1] > 0) * np.tanh(2 * x[2]), 3),
    "correlated": Truth(lambda x: x[0] + x[1] + x[0] * x[2], 3, correlation=0.8),
}


def exact_values(worth: Callable[[np.ndarray], np.ndarray], n_columns: int) -> np.ndarray:
    """Shapley's formula, (rows, columns). `worth` gives each row's value for a set of columns, which is a mask."""
    worths = {mask: worth(np.array(mask)) for mask in product((False, True), repeat=n_columns)}
    values = np.zeros((len(next(iter(worths.values()))), n_columns))
    for mask, without in worths.items():
        for place in np.flatnonzero(~np.array(mask)):
            with_it = worths[(*mask[:place], True, *mask[place + 1 :])]
            values[:, place] += (with_it - without) / (n_columns * comb(n_columns - 1, sum(mask)))
    return values


def true_values(truth: Truth, rows: pd.DataFrame, z: float = 0.0) -> np.ndarray:
    """The Shapley values of the true mean, or of the true quantile at level Phi(z), against 20,000 fresh rows."""
    own = rows.to_numpy()[:, : truth.n_active]
    others = truth.draw(20_000, truth.n_active, seed=99)[0].to_numpy()

    def worth(mask: np.ndarray) -> np.ndarray:
        x = np.where(mask, own[:, None], others).reshape(-1, truth.n_active).T
        return (truth.mean(x) + z * truth.noise(x)).reshape(len(own), -1).mean(axis=1)

    return np.pad(exact_values(worth, truth.n_active), ((0, 0), (0, rows.shape[1] - truth.n_active)))
