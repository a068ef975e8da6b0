"""LightGBM for counts and amounts, each objective with a predictive distribution fitted to out-of-fold rows.

Like lprm, a baseline is an ensemble over folds, and stops early on the rows that each member did not see. The size of
its trees, and the family and the dispersion of its distribution, are chosen on those rows too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats

from tools.counts.scores import LEVELS, Answers, crps
from tools.counts.tables import Task

N_FOLDS, LEAVES = 5, (2, 4, 15)
TUNING_ROWS = 800  # on which the candidates for a distribution are compared
Family = Callable[[np.ndarray], np.ndarray]  # from means (rows,) to quantiles (rows, LEVELS)


class Boosted(NamedTuple):
    out_of_fold: np.ndarray
    training: np.ndarray
    test: np.ndarray


def poisson(task: Task) -> Answers:
    return _around_means(task, _boost(task, task.y, objective="poisson"))


def tweedie(task: Task) -> Answers:
    return _around_means(task, _boost(task, task.y, objective="tweedie", tweedie_variance_power=1.5))


def least_squares(task: Task) -> np.ndarray:
    """Only the means of the test rows."""
    return _boost(task, task.y, objective="l2", max_bin=63).test


def hurdle(task: Task) -> Answers:
    """A classifier of zeros, a gamma model of the other rows, and the quantiles of its out-of-fold ratios."""
    positive = task.y > 0
    size = _boost(task, task.y, positive, objective="gamma")
    ones = Boosted(np.ones(len(task.y)), np.ones(len(task.y)), np.ones(len(task.y_test)))
    chance = ones if positive.all() else _boost(task, positive.astype(float), objective="binary")
    levels = (LEVELS - 1 + chance.test[:, None]) / chance.test[:, None]  # among the positive values
    ratios = np.quantile((task.y / size.out_of_fold)[positive], levels.clip(0, 1))
    quantiles = size.test[:, None] * ratios
    if _is_count(task):
        quantiles = quantiles.round().clip(min=1)
    return _answers(np.where(levels > 0, quantiles, 0), chance.test * size.test, chance.training @ size.training)


def _boost(task: Task, y: np.ndarray, rows: np.ndarray | None = None, **objective: Any) -> Boosted:
    """Trained on `rows`, by default all, and asked for all."""
    x = pd.get_dummies(pd.concat([task.x, task.x_test])).to_numpy(float)
    rows, fold = np.ones(len(y), bool) if rows is None else rows, np.arange(len(y)) % N_FOLDS
    splits = [(np.flatnonzero(fold[rows] != k), np.flatnonzero(fold[rows] == k)) for k in range(N_FOLDS)]
    settings = {"learning_rate": 0.05, "bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.8}
    settings |= {"num_threads": 1, "seed": 0, "verbose": -1, **objective}
    candidates = []
    for leaves in LEAVES:
        history = lightgbm.cv(
            settings | {"num_leaves": leaves},
            lightgbm.Dataset(x[: len(y)][rows], y[rows]),
            1_000,
            folds=splits,
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
            return_cvbooster=True,
        )
        losses: Any = next(values for key, values in history.items() if key.endswith("-mean"))
        candidates.append((min(losses), history["cvbooster"]))
    members: Any = min(candidates, key=lambda candidate: candidate[0])[1]
    predictions = np.array(members.predict(x, num_iteration=members.best_iteration, num_threads=1))  # (folds, rows)
    return Boosted(predictions[fold, np.arange(len(y))], *np.split(predictions.mean(axis=0), [len(y)]))


def _around_means(task: Task, means: Boosted) -> Answers:
    def loss(family: Family) -> float:
        return crps(family(means.out_of_fold[:TUNING_ROWS]), task.y[:TUNING_ROWS])

    family = min(_families(task, means.out_of_fold), key=loss)
    return _answers(family(means.test), means.test, means.training.sum())


def _families(task: Task, means: np.ndarray) -> Iterator[Family]:
    """Their variance is a power of the mean, with the residuals' dispersion or a share of it."""
    for power in (1.2, 1.5, 1.8):
        dispersion = np.sum((task.y - means) ** 2) / np.sum(means**power)
        for share in (0.5, 0.7, 1.0):
            yield partial(_negative_binomial if _is_count(task) else _tweedie, share * dispersion, power)
    yield partial(_like_neighbours, task, means)


def _negative_binomial(dispersion: float, power: float, means: np.ndarray) -> np.ndarray:
    success = (means / (dispersion * means**power)).clip(max=0.99)[:, None]
    counts = np.arange(min(500, int(50 * means.max()) + 10))
    cdfs = stats.nbinom.pmf(counts, means[:, None] * success / (1 - success), success).cumsum(axis=1)
    return np.array([np.searchsorted(cdf, LEVELS) for cdf in cdfs], float)


def _tweedie(dispersion: float, power: float, means: np.ndarray) -> np.ndarray:
    """Tweedie's own chance of zero, and a gamma with the mean and the variance of its positive part."""
    chance = -np.expm1(-(means ** (2 - power)) / (dispersion * (2 - power)))[:, None]
    size = means[:, None] / chance
    variance = (dispersion * means**power + means**2)[:, None] / chance - size**2
    return stats.gamma.ppf(((LEVELS - 1 + chance) / chance).clip(min=0), size**2 / variance, scale=variance / size)


def _like_neighbours(task: Task, out_of_fold: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The targets of the quarter of the training rows whose predicted mean is nearest, rescaled to each row's."""
    order, size = np.argsort(out_of_fold), len(out_of_fold) // 4
    first = (np.searchsorted(out_of_fold[order], means) - size // 2).clip(0, len(order) - size)
    near = order[first[:, None] + np.arange(size)]  # (rows, size)
    quantiles = np.quantile(task.y[near] / out_of_fold[near], LEVELS, axis=1).T * means[:, None]
    return np.where(quantiles > 0, quantiles.round().clip(min=1), 0) if _is_count(task) else quantiles


def _is_count(task: Task) -> bool:
    return bool((task.y % 1 == 0).all() and task.y.mean() < 50)


def _answers(quantiles: np.ndarray, mean: np.ndarray, training_total: float) -> Answers:
    top = np.array([np.interp(0.99, LEVELS, row) for row in quantiles])
    return Answers(quantiles, mean, (quantiles <= 0).mean(axis=1), top, training_total)


BASELINES = {"LightGBM, Poisson": poisson, "LightGBM, Tweedie": tweedie, "LightGBM, hurdle": hurdle}
