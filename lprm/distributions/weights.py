"""Statistics of weighted rows. With equal weights, or None, each is the usual one."""

import numpy as np

from lprm.distributions.levels import even_levels


def normalised(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """With a mean of 1."""
    return np.ones(n_rows) if weights is None else weights / weights.mean()


def effective_rows(weights: np.ndarray | None, n_rows: int) -> float:
    """How many equal rows would give a mean that is as precise (Kish)."""
    return n_rows / float(np.mean(normalised(weights, n_rows) ** 2))


def conformal_quantiles(values: np.ndarray, levels: np.ndarray | float, weights: np.ndarray | None) -> np.ndarray:
    """The values that one more row stays below with these chances. Of n equal rows, the i-th is at i / (n + 1)."""
    order = np.argsort(values, kind="stable")
    shares, n = normalised(weights, len(values))[order] / len(values), effective_rows(weights, len(values))
    return np.asarray(np.interp(levels, (n * (shares.cumsum() - shares / 2) + 0.5) / (n + 1), values[order]))


def fair_sample(weights: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Indices of up to `size` rows, in random order, that stand for all rows without weights. Heavy rows repeat."""
    order, size = random.permutation(len(weights)), min(size, len(weights))
    if np.ptp(weights) == 0:
        return order[:size]
    ends = weights[order].cumsum()
    return random.permutation(order[np.searchsorted(ends, even_levels(size) * ends[-1])])
