"""The far tails of a count.

A count's quantile function is a staircase. The grid of levels ends at |z| = 3, often on a flat step, and a tail that
went on with that slope would make the next integer all but impossible. So from there on it is at least as wide as a
Poisson's, whose square root has a standard deviation of about a half whatever its mean.
"""

from typing import Any

import numpy as np
import torch

from lprm.distributions.grid import KNOTS
from lprm.distributions.label_map import LabelMap
from lprm.distributions.quantile_function import QuantileFunction

_ROOT_REACH = 0.5 * (KNOTS[-1] - KNOTS[-2])


def widen(answers: QuantileFunction, label_map: LabelMap, exposure: np.ndarray | float) -> QuantileFunction:
    """Answers for other targets stay as they are, and so do those off the grid, whose heads have tails of their own."""
    if not label_map.integer or answers.z is not None:
        return answers
    parts = widened_knots(answers.y.numpy(), label_map, np.reshape(exposure, (-1, 1)))
    return QuantileFunction(torch.from_numpy(np.hstack(parts)))


def widened_knots(labels: Any, label_map: LabelMap, exposure: Any) -> list[Any]:
    """The first, the inner and the last columns of `labels`, which are arrays or the values of an exported graph."""

    def beyond(edge: Any, reach: float) -> Any:
        root = np.sqrt(label_map.restore(edge, exposure).clip(min=0)) + reach
        return label_map.standardise(root * np.abs(root), exposure)

    return [
        np.minimum(labels[:, :1], beyond(labels[:, 1:2], -_ROOT_REACH)),
        labels[:, 1:-1],
        np.maximum(labels[:, -1:], beyond(labels[:, -2:-1], _ROOT_REACH)),
    ]
