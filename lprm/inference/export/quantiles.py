"""Quantile functions in a graph, with the calibration and the widening of `lprm.distributions`."""

from typing import NamedTuple

import numpy as np

from lprm.distributions import calibration, corrections
from lprm.distributions.grid import KNOTS
from lprm.inference.export.graph import Array, hstack, interpolate

GRID = KNOTS[None]
_ZERO = np.zeros((1, 1))


class Quantiles(NamedTuple):
    """As `QuantileFunction`."""

    y: Array  # (rows, n_knots)
    z: Array = GRID  # (rows, n_knots), or a constant of one row
    n_knots: int = len(KNOTS)

    @property
    def is_on_grid(self) -> bool:
        return self.z is GRID

    def at(self, z: Array) -> Array:
        return interpolate(z, self.z, self.y)

    def with_y(self, y: Array) -> "Quantiles":
        return self._replace(y=y)


def calibrated(answers: Quantiles, numbers: np.ndarray, least_scale: float | None) -> Quantiles:
    """As `calibration.apply`. `least_scale` comes with a head that was trained by likelihood."""
    size = len(calibration.IDENTITY)
    answers = _symmetric(answers, numbers[:size], least_scale)
    return _corrected(answers, numbers[size:]) if len(numbers) > size else answers


def widened(answers: Quantiles, spread: Array) -> Quantiles:
    """As `absence.widen`. `spread` is (rows, 1), or one number."""
    median = answers.at(_ZERO)
    from_median = answers.y - median
    wider = median + np.sign(from_median) * np.hypot(from_median, spread * answers.z)
    return answers.with_y(np.where(spread > 0, wider, answers.y))


def _symmetric(answers: Quantiles, numbers: np.ndarray, least_scale: float | None) -> Quantiles:
    blur, *model_z = numbers
    _, *true_z = calibration.IDENTITY
    answers, stretch = answers.with_y(answers.y + blur * answers.z), model_z[-1] / true_z[-1]
    if least_scale is None:
        moved = np.interp(np.abs(GRID), [0, *true_z, KNOTS[-1]], [0, *model_z, stretch * KNOTS[-1]])
        return Quantiles(answers.at(np.sign(GRID) * moved))
    answers = Quantiles(answers.at(GRID * stretch)) if answers.is_on_grid else answers._replace(z=answers.z / stretch)
    added = _running_sum((least_scale * np.diff(answers.z) - np.diff(answers.y)).clip(min=0))
    return answers.with_y(answers.y + added - interpolate(_ZERO, answers.z, added))


def _corrected(answers: Quantiles, numbers: np.ndarray) -> Quantiles:
    *offsets, stretch, floor = numbers
    level_z = np.array([[corrections.LEVEL_Z[0] - 1, *corrections.LEVEL_Z, corrections.LEVEL_Z[-1] + 1]])
    model_z = level_z + np.pad(offsets, 1, mode="edge")
    if answers.is_on_grid:
        answers = Quantiles(answers.at(interpolate(GRID, level_z, model_z)))
    else:
        answers = answers._replace(z=interpolate(answers.z, model_z, level_z))
    if not stretch:
        return answers
    tail = (answers.y - answers.at(_ZERO + corrections.TAIL_Z).clip(min=floor)).clip(min=0)
    depth = (answers.z[:, 1:] - corrections.TAIL_Z).clip(0, corrections._DEEPEST) if stretch < 0 else np.ones(1)
    gain = (np.exp(stretch * depth) - 1).clip(min=corrections._LEAST_STEP - 1)
    return answers.with_y(answers.y + _running_sum(gain * np.diff(tail)))


def _running_sum(steps: Array) -> Array:
    return hstack([_ZERO, steps.cumsum(axis=1)])
