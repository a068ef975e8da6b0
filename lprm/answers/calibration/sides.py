"""The last ten numbers of a calibration, which treat the two sides of an answer differently.

Zeros change nothing. The first eight move levels: the corrected quantile at
`LEVEL_Z[i]` is the model's at `LEVEL_Z[i] + offset[i]`. The ninth is the log of a factor that stretches the upper
tail. The tenth is a label below which nothing is stretched, so that zeros stay zeros. Only stored models
of format 2 have those two.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from lprm.distributions.arrays import interpolate, running_sum
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import effective_rows

LEVEL_Z = ndtri([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.995])
SIZE = len(LEVEL_Z) + 2
TAIL_Z = 1.0  # where the upper tail begins
_PRIOR_ROWS = 3  # beyond a level. With that many expected there, half of the level's measured offset is used.
_LEAST_STEP = 0.05  # no correction leaves less of a slope than this share
_ROUNDS = 6  # of sharing out tied rows
_SCANNED_Z = np.linspace(-7, 7, 141)
_DEEPEST = 3.0  # in z, into the tail


def apply(answers: QuantileFunction, numbers: np.ndarray) -> QuantileFunction:
    """`numbers` is (rows or 1, SIZE)."""
    level_z, model_z = _level_map(numbers)
    if answers.z is None:
        moved = QuantileFunction(answers.at(interpolate(KNOTS[None], level_z, model_z)))
    else:
        moved = QuantileFunction(answers.y, interpolate(answers.z, model_z, level_z))
    stretch, floor = numbers[:, -2:-1], numbers[:, -1:]
    if not stretch.any():
        return moved
    tail = (moved.y - np.maximum(moved.at(TAIL_Z), floor)).clip(min=0)
    # A tail that is too heavy is cut most where it is farthest out, because there no row has shown it.
    depth = np.where(stretch < 0, (moved.knots()[:, 1:] - TAIL_Z).clip(0, _DEEPEST), 1.0)
    return moved.with_y(moved.y + running_sum((np.exp(stretch * depth).clip(min=_LEAST_STEP) - 1) * np.diff(tail)))


def _level_map(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corrected levels (1, points) and the model's (rows or 1, points), in z. Beyond the ends, offsets are constant."""
    level_z = np.array([[LEVEL_Z[0] - 1, *LEVEL_Z, LEVEL_Z[-1] + 1]])
    return level_z, level_z + numbers[:, [0, *range(len(LEVEL_Z)), len(LEVEL_Z) - 1]]


def fit(
    answers: QuantileFunction,
    lower: np.ndarray,
    upper: np.ndarray,
    prior_rows: float,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The offsets that put the right share of the rows below each level: (SIZE,).

    Each row's label is only known to lie between `lower` and `upper`, which differ where its target has a point mass.
    Such a row is spread over all the levels that its mass covers. That is what breaking ties at random does on
    average, without the noise. How it is spread depends on the offsets, so the two are found in turns.

    The uncorrected model has the weight of `prior_rows` rows, and more in the tails, where few rows fall.
    """
    edges = answers.z_of(np.column_stack([lower, upper]))
    edges = edges.clip(_SCANNED_Z[1], _SCANNED_Z[-2])  # (rows, 2), in the model's z
    n_rows = effective_rows(weights, len(edges))
    shares = ndtr(_SCANNED_Z)  # of the rows that lie below each z of the model
    for _ in range(_ROUNDS if (lower < upper).any() else 1):
        first, last = np.interp(edges, _SCANNED_Z, shares).T[..., None]
        inside = ((shares - first) / np.maximum(last - first, 1e-300)).clip(0, 1)
        below = np.select([edges[:, 1:] <= _SCANNED_Z, edges[:, :1] >= _SCANNED_Z], [1, 0], inside)
        shares = (n_rows * np.average(below, axis=0, weights=weights) + ndtr(_SCANNED_Z)) / (n_rows + 1)
    offsets = np.interp(LEVEL_Z, ndtri(shares.clip(1e-12, 1 - 1e-12)), _SCANNED_Z) - LEVEL_Z
    offsets *= n_rows / (n_rows + prior_rows + _PRIOR_ROWS / ndtr(-np.abs(LEVEL_Z)))
    least = _LEAST_STEP * LEVEL_Z
    return np.array([*(np.maximum.accumulate(LEVEL_Z + offsets - least) + least - LEVEL_Z), 0.0, 0.0])
