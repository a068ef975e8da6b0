"""The target of a synthetic table: a signal, its noise, and the way in which it is recorded."""

import numpy as np

from lprm.corpus.synthetic.columns import binned
from lprm.corpus.synthetic.functions import Random, log_uniform, random_function, standardise

NOISELESS_SHARE = 0.14  # of the tables, which come from a simulator or a formula


def random_target(random: Random, causes: np.ndarray) -> np.ndarray:
    if random.random() < 0.2:
        causes = causes[:, random.permutation(causes.shape[1])[: random.integers(1, 8)]]
    signal = random_function(random, causes)
    for _ in range(random.binomial(2, 0.4)):
        some = random.permutation(causes.shape[1])[: int(log_uniform(random, 1, causes.shape[1] + 1))]
        signal = standardise(signal + log_uniform(random, 0.15, 1.5) * random_function(random, causes[:, some]))
    level = log_uniform(random, 0.002, 0.08) if random.random() < NOISELESS_SHARE else log_uniform(random, 0.08, 2.5)
    return _recorded(random, standardise(signal + level * _noise(random, signal, causes)).clip(-12, 12), signal)


def _noise(random: Random, signal: np.ndarray, causes: np.ndarray) -> np.ndarray:
    n_rows, kind = len(signal), random.random()
    if kind < 0.5:
        noise = random.standard_normal(n_rows)
    elif kind < 0.73:
        noise = random.standard_t(log_uniform(random, 2, 10), n_rows)
    elif kind < 0.87:
        noise = random.choice((-1, 1, 1)) * standardise(random.gamma(log_uniform(random, 0.6, 8), size=n_rows))
    elif kind < 0.91:
        noise = random.uniform(-1.7, 1.7, n_rows)
    else:  # a second regime, into which some rows are likelier to fall
        falls = random.random() * random_function(random, causes) + random.standard_normal(n_rows) > 2 * random.random()
        noise = log_uniform(random, 0.1, 0.7) * random.standard_normal(n_rows) + random.normal(0, 2) * falls
    if random.random() < 0.5:
        driver = random.choice((-1, 1, 1)) * signal if random.random() < 0.4 else random_function(random, causes)
        noise *= np.exp(log_uniform(random, 0.1, 0.8) * driver.clip(-3, 3))
    return noise


def _recorded(random: Random, y: np.ndarray, signal: np.ndarray) -> np.ndarray:
    kind = random.random()
    if kind < 0.48:
        return y if kind < 0.42 else np.round(y * log_uniform(random, 1, 8))
    if kind < 0.72:  # an amount
        return np.exp(log_uniform(random, 0.15, 1.4) * y.clip(max=5))
    if kind < 0.79:  # a count
        return random.poisson(np.exp((log_uniform(random, 0.3, 1.3) * y).clip(max=5) + random.uniform(-2, 4))) + 0.0
    if kind < 0.85:  # censored at zero
        return np.maximum(y - random.uniform(-1.5, 1.3), 0) ** log_uniform(random, 0.8, 2)
    if kind < 0.88:  # a claim: mostly none, and otherwise of any size
        size = 0.5 * random.random() * signal.clip(-4, 4) + random.normal(0, log_uniform(random, 0.2, 1.3), len(y))
        return (y > random.uniform(-1, 1.6)) * np.exp(size)
    if kind < 0.94:  # a share
        return np.tanh(log_uniform(random, 0.4, 2) * y + random.normal(0, 0.5))
    return binned(random, y, int(log_uniform(random, 2.5, 14))) + 0.0  # a rating
