"""Random functions, from which synthetic tables are built. Inputs are (rows, columns), roughly standardised."""

from collections.abc import Callable

import numpy as np

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def standardise(x: np.ndarray) -> np.ndarray:
    x = x - x.sum(axis=0) / len(x)
    return x / (np.sqrt((x * x).sum(axis=0) / len(x)) + 1e-9)


_CURVES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.tanh,
    np.abs,
    np.square,
    np.arcsinh,
    lambda x: np.maximum(x, 0),
    lambda x: np.logaddexp(0, 2 * x),
    lambda x: np.sin(1.5 * x),
    lambda x: np.exp(0.6 * x.clip(-5, 5)),
    lambda x: np.exp(-x * x),
    lambda x: (x > 0) + 0.0,
)


def random_curve(random: Random, x: np.ndarray) -> np.ndarray:
    """One function of a single number, applied to each element: a stock curve, or a broken line."""
    x = random.choice((-1, 1)) * log_uniform(random, 0.5, 2) * x + random.normal(0, 0.6)
    if random.random() < 0.8:
        return _CURVES[random.integers(len(_CURVES))](x)
    rises = random.standard_normal(random.integers(3, 13))
    heights = rises if random.random() < 0.5 else np.cumsum(rises**4)
    return np.interp(x, np.linspace(-3, 3, len(heights)), heights)


def random_function(random: Random, x: np.ndarray) -> np.ndarray:
    """A standardised value for each row. The inputs matter unequally, and often some do not matter at all."""
    relevance = np.exp(log_uniform(random, 0.2, 2) * random.standard_normal(x.shape[1]))
    if random.random() < 0.4:
        relevance *= (random.random(len(relevance)) < random.uniform(0.15, 0.9)) | (relevance == relevance.max())
    family = _FAMILIES[random.choice(len(_FAMILIES), p=_FAMILY_SHARES)]
    return standardise(family(random, x, relevance / np.linalg.norm(relevance))).clip(-10, 10)


def _projections(random: Random, x: np.ndarray, relevance: np.ndarray, count: int) -> np.ndarray:
    return x @ (relevance[:, None] * random.standard_normal((len(relevance), count)))


def _pick(random: Random, relevance: np.ndarray, shape: int | tuple[int, int]) -> np.ndarray:
    return random.choice(len(relevance), shape, p=relevance / relevance.sum())


def _linear(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return _projections(random, x, relevance, 1)[:, 0]


def _additive(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    effects = x.copy()
    for column in np.argsort(-relevance)[: random.integers(2, 8)]:
        effects[:, column] = random_curve(random, x[:, column])
    return _linear(random, standardise(effects), relevance)


def _neural_network(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    width = int(log_uniform(random, 1, 20))
    hidden = standardise(random_curve(random, _projections(random, x, relevance, width) + random.normal(0, 0.5, width)))
    if random.random() < 0.35:
        hidden = random_curve(random, hidden @ random.normal(0, width**-0.5, (width, width)))
    return hidden @ random.standard_normal(width)


def _trees(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """A sum of oblivious trees, whose thresholds are cells of the table."""
    shape = int(log_uniform(random, 1, 10)), int(random.integers(1, 5))  # trees, depth
    columns = _pick(random, relevance, shape)
    leaves = (x[:, columns] > x[random.integers(len(x), size=shape), columns]) @ 2 ** np.arange(shape[1])
    return random.standard_t(4, (shape[0], 2 ** shape[1]))[np.arange(shape[0]), leaves].sum(axis=1)


def _surface(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """Random Fourier features. The more their frequencies differ, the rougher the surface."""
    frequencies = log_uniform(random, 0.4, 3) * np.exp(random.normal(0, random.random(), 40))
    phases = _projections(random, x, relevance, 40) * frequencies + random.uniform(0, 2 * np.pi, 40)
    return np.sin(phases.astype(np.float32)) @ (random.standard_normal(40) / np.sqrt(1 + frequencies))


def _products(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    first, second = _pick(random, relevance, (2, int(log_uniform(random, 1, 8))))
    joint = standardise((x[:, first] * x[:, second]) @ random.standard_normal(len(first)))
    return joint + log_uniform(random, 0.3, 3) * standardise(_linear(random, x, relevance))


def _power_law(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    logs = np.log(x - x.min(axis=0) + np.exp(random.standard_normal(len(relevance))))
    return np.exp(log_uniform(random, 0.2, 1.2) * standardise(_linear(random, logs, relevance)).clip(-5, 4))


def _regimes(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """Each row follows the plane of the nearest of a few centres."""
    centres = x[random.integers(len(x), size=int(log_uniform(random, 2, 30)))] * relevance
    nearest = (2 * (x * relevance) @ centres.T - np.square(centres).sum(axis=1)).argmax(axis=1)
    planes = random.random() * _projections(random, x, relevance, len(centres)) + random.standard_normal(len(centres))
    return planes[np.arange(len(x)), nearest]


def _gated(random: Random, x: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """One column turns the effect of the others up and down."""
    gate = standardise(random_curve(random, x[:, _pick(random, relevance, 1)[0]]))
    return (gate + log_uniform(random, 0.3, 3)) * (standardise(_linear(random, x, relevance)) + random.exponential())


_FAMILIES = (_linear, _additive, _neural_network, _trees, _surface, _products, _power_law, _regimes, _gated)
_FAMILY_SHARES = (0.17, 0.18, 0.14, 0.12, 0.13, 0.07, 0.08, 0.04, 0.07)
