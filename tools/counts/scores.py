"""How every method's answers for a table of counts or amounts are scored."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import mean_tweedie_deviance

from lprm.distributions.levels import even_levels
from lprm.distributions.pinball import pinball
from tools.counts.tables import Task

LEVELS = even_levels(200)
LEAST_MEAN = 1e-3  # times the training mean. A deviance needs a positive mean.


class Answers(NamedTuple):
    """For the test rows, but for `training_total`."""

    quantiles: np.ndarray  # (rows, LEVELS)
    mean: np.ndarray
    zero: np.ndarray  # the probability of 0 or less
    top: np.ndarray  # the 99% quantile
    training_total: float  # the sum of the training rows' means


def crps(quantiles: np.ndarray, y: np.ndarray) -> float:
    return 2 * float(pinball(y[:, None] - quantiles, LEVELS).mean())


def score(answers: Answers, task: Task) -> dict[str, float]:
    y, mean = task.y_test, answers.mean.clip(min=LEAST_MEAN * task.y.mean())
    return {
        "crps": crps(answers.quantiles, y),
        "poisson_deviance": float(mean_tweedie_deviance(y, mean, power=1)),
        "tweedie_deviance": float(mean_tweedie_deviance(y, mean, power=1.5)),
        "training_total": float(answers.training_total / task.y.sum()),
        "test_total": float(answers.mean.sum() / y.sum()),
        "predicted_zeros": float(answers.zero.mean()),
        "training_zeros": float((task.y == 0).mean()),
        "test_zeros": float((y == 0).mean()),
        "above_99": float((y > answers.top).mean()),
        "least_quantile": float(answers.quantiles.min()),
    }
