"""Making the expected target proportional to an exposure, such as the time at risk.

A network sees the exposure as a column: the chance of zero and the spread depend on it in ways that differ from table
to table. That makes the mean only roughly proportional. So a row's rate is taken from the network's answer at one
typical exposure, and its own answer is adjusted to that rate.
"""

from dataclasses import replace

import numpy as np
import torch

from lprm.distributions.distribution import Distribution
from lprm.distributions.label_map import LabelMap
from lprm.distributions.quantile_function import QuantileFunction

_MOST_ADJUSTMENT, _BISECTIONS = 16.0, 15
_SHIFTS = (-5.0, 3.0)  # in z. Beyond them an adjustment only changes the size.


def with_means(answers: QuantileFunction, label_map: LabelMap, exposure: np.ndarray, means: np.ndarray) -> Distribution:
    """Adjust each row to its mean. One that is mostly zero changes its chance of zero, any other mainly its size."""
    zero_chance = Distribution.of_labels(answers, label_map, exposure).probability(0)
    divisor, plain_map = label_map.divisor(exposure), replace(label_map, base_exposure=0.0)

    def adjusted(amount: np.ndarray) -> Distribution:
        shift = zero_chance * amount.clip(*_SHIFTS)
        shifted = QuantileFunction(answers.y, answers.knots() - torch.from_numpy(shift)[:, None])
        return Distribution.of_labels(shifted, plain_map, divisor * np.exp(amount - shift))

    # Bisection, then linear interpolation inside the last bracket. An end that was never tried has no error yet.
    ends = np.outer([-_MOST_ADJUSTMENT, _MOST_ADJUSTMENT], np.ones(len(means)))  # (2, rows)
    errors, rows = np.full_like(ends, np.nan), np.arange(len(means))
    for _ in range(_BISECTIONS):
        middle = ends.mean(axis=0)
        error = adjusted(middle).mean() - means
        side = (error > 0).astype(int)
        ends[side, rows], errors[side, rows] = middle, error
    share = np.nan_to_num(errors[0] / (errors[0] - errors[1]), nan=0.5)
    return adjusted(ends[0] + share * (ends[1] - ends[0]))
