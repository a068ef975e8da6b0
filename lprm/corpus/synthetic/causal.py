"""Synthetic tables from random causal networks."""

import numpy as np

from lprm.tables.schema import N_QUANTILES

_SHAPES = (
    lambda x: x,
    lambda x: x,
    np.tanh,
    lambda x: np.maximum(x, 0),
    lambda x: np.logaddexp(0, 2 * x),
    lambda x: np.exp(0.6 * x.clip(-4, 4)),
    np.abs,
    np.square,
    lambda x: np.sin(1.5 * x),
    lambda x: (x > 0) + 0.0,
)
_ORDERED_SHARE = 0.3  # of the numeric columns, which take only a few values


def causal_table(random: np.random.Generator, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cells (rows, columns), which columns are categories, and the targets.

    Each node is a noisy function of earlier ones. Some are hidden, and the target is most often the last.
    """
    n_nodes = n_columns + 1 + random.poisson(1)
    target = n_nodes - 1 if random.random() < 0.7 else random.integers(n_nodes // 2, n_nodes)
    rooted, categorical = random.beta(0.7, 1.0), random.beta(1, 3) * (random.random() < 0.5)
    bent, tied = random.random(), random.beta(1, 1 / _ORDERED_SHARE - 1)
    causes, seen = np.empty((n_nodes, n_rows)), np.empty((n_nodes, n_rows))  # as later nodes feel it, as it is recorded
    is_category = np.zeros(n_nodes, bool)
    for node in range(n_nodes):
        if node == target:
            parents = random.permutation(node)[: 1 + int(node * random.random() ** 0.6)]
            x = _effect(random, causes[parents], bent, noise=_log_uniform(random, 0.03, 2.0))
        elif node == 0 or random.random() < rooted:
            x = random.standard_normal(n_rows) if random.random() < 0.6 else random.uniform(-1.7, 1.7, n_rows)
        else:
            parents = random.permutation(node)[: random.geometric(0.5)]
            x = _effect(random, causes[parents], bent / 2, noise=_log_uniform(random, 0.1, 2.0))
        if node != target and random.random() < categorical:
            n_labels = int(_log_uniform(random, 2, 40))
            is_category[node], seen[node] = True, _binned(random, x, n_labels)
            x = _standard(random.standard_normal(n_labels)[seen[node].astype(int)] + random.random() * x.round())
        elif random.random() < (0.1 if node == target else tied):
            seen[node] = x = _standard(_binned(random, x, int(_log_uniform(random, 2 + (node == target), N_QUANTILES))))
        else:
            seen[node] = _recorded(random, x)
            x = _standard(seen[node]) if random.random() < 0.3 else x
        causes[node] = x
    columns = random.permutation(np.delete(np.arange(n_nodes), target))[:n_columns]
    cells = seen[columns].T
    if random.random() < 0.1:
        cells[random.random(cells.shape) < random.beta(0.3, 3, n_columns)] = np.nan
    return cells, is_category[columns], seen[target]


def _effect(random: np.random.Generator, parents: np.ndarray, bent: float, noise: float) -> np.ndarray:
    """A sum of the parents' own effects, perhaps their joint one, and noise."""
    n_parents, n_rows = map(int, parents.shape)
    strengths = random.standard_normal(n_parents) * np.exp(random.uniform(0, 1.3) * random.standard_normal(n_parents))
    own = [_shaped(random, parent) if random.random() < bent else parent for parent in parents]
    x = _standard(strengths @ own)
    if n_parents > 1 and random.random() < bent + 0.2:
        n_units, kind = random.integers(1, 7), random.random()
        mixing = random.standard_normal((2, n_units, n_parents)) * np.abs(strengths)
        if kind < 0.5:  # products of pairs
            chosen = np.abs(mixing).argmax(axis=2)
            units = parents[chosen[0]] * parents[chosen[1]]
        elif kind < 0.7:  # the leaves of small trees
            units = (parents[np.abs(mixing).argmax(axis=2)] > random.normal(0, 0.7, (2, n_units, 1))).prod(axis=0)
        else:  # a small network
            units = np.array([_shaped(random, _standard(unit)) for unit in mixing[0] @ parents])
        x = _standard(x + _log_uniform(random, 0.2, 3.0) * _standard(random.standard_normal(n_units) @ units))
    errors = random.standard_normal(n_rows) if random.random() < 0.6 else random.standard_t(3.5, n_rows) / 1.4
    if random.random() < 0.2:
        errors = _standard(_recorded(random, errors))
    if random.random() < 0.3:
        errors *= np.exp(random.normal(0, 0.4) * (x if random.random() < 0.5 else parents[0]).clip(-3, 3))
    return _standard(x + noise * errors)


def _recorded(random: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """As it is, skewed, saturating, or with a floor."""
    kind = random.random()
    if kind < 0.5:
        return x
    if kind < 0.85:
        return np.exp(random.uniform(0.1, 1.4) * x.clip(-6, 6)) * (1 if kind < 0.8 else -1)
    return np.tanh(x + random.normal(0, 0.5)) if kind < 0.92 else np.maximum(x, random.normal(-0.3, 0.6))


def _shaped(random: np.random.Generator, x: np.ndarray) -> np.ndarray:
    return _standard(_SHAPES[random.integers(len(_SHAPES))](random.choice((-1, 1)) * x + random.normal(0, 0.6)))


def _binned(random: np.random.Generator, x: np.ndarray, n_bins: int) -> np.ndarray:
    return np.searchsorted(np.sort(random.choice(x, n_bins - 1)), x).astype(float)


def _standard(x: np.ndarray) -> np.ndarray:
    x = x - x.sum() / len(x)
    return x / ((x @ x / len(x)) ** 0.5 + 1e-9)


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())
