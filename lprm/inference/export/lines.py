"""Quantile functions in a graph, with the calibration and the widening of `lprm.distributions`."""

from typing import NamedTuple

import numpy as np

from lprm.distributions import calibration, corrections
from lprm.distributions.grid import KNOTS
from lprm.inference.export.graph import Array, hstack, interpolate

GRID = KNOTS[None]
_ZERO = np.zeros((1, 1))


class Line(NamedTuple):
    """As `QuantileFunction`."""

    y: Array  # (rows, n_knots)
    z: Array = GRID  # (rows, n_knots), or a constant of one row
    n_knots: int = len(KNOTS)

    @property
    def is_on_grid(self) -> bool:
        return self.z is GRID

    def at(self, z: Array) -> Array:
        return interpolate(z, self.z, self.y)

    def with_y(self, y: Array) -> "Line":
        return self._replace(y=y)


def calibrated(line: Line, numbers: np.ndarray, least_scale: float | None) -> Line:
    """As `calibration.apply`. `least_scale` comes with a head that was trained by likelihood."""
    size = len(calibration.IDENTITY)
    line = _symmetric(line, numbers[:size], least_scale)
    return _corrected(line, numbers[size:]) if len(numbers) > size else line


def widened(line: Line, spread: Array) -> Line:
    """As `absence.widen`. `spread` is (rows, 1), or one number."""
    median = line.at(_ZERO)
    from_median = line.y - median
    wider = median + np.sign(from_median) * np.hypot(from_median, spread * line.z)
    return line.with_y(np.where(spread > 0, wider, line.y))


def _symmetric(line: Line, numbers: np.ndarray, least_scale: float | None) -> Line:
    blur, *model_z = numbers
    _, *true_z = calibration.IDENTITY
    line, stretch = line.with_y(line.y + blur * line.z), model_z[-1] / true_z[-1]
    if least_scale is None:
        moved = np.interp(np.abs(GRID), [0, *true_z, KNOTS[-1]], [0, *model_z, stretch * KNOTS[-1]])
        return Line(line.at(np.sign(GRID) * moved))
    line = Line(line.at(GRID * stretch)) if line.is_on_grid else line._replace(z=line.z / stretch)
    added = _running_sum((least_scale * np.diff(line.z) - np.diff(line.y)).clip(min=0))
    return line.with_y(line.y + added - interpolate(_ZERO, line.z, added))


def _corrected(line: Line, numbers: np.ndarray) -> Line:
    *offsets, stretch, floor = numbers
    level_z = np.array([[corrections.LEVEL_Z[0] - 1, *corrections.LEVEL_Z, corrections.LEVEL_Z[-1] + 1]])
    model_z = level_z + np.pad(offsets, 1, mode="edge")
    if line.is_on_grid:
        line = Line(line.at(interpolate(GRID, level_z, model_z)))
    else:
        line = line._replace(z=interpolate(line.z, model_z, level_z))
    if not stretch:
        return line
    tail = (line.y - line.at(_ZERO + corrections.TAIL_Z).clip(min=floor)).clip(min=0)
    depth = (line.z[:, 1:] - corrections.TAIL_Z).clip(0, corrections._DEEPEST) if stretch < 0 else np.ones(1)
    gain = (np.exp(stretch * depth) - 1).clip(min=corrections._LEAST_STEP - 1)
    return line.with_y(line.y + _running_sum(gain * np.diff(tail)))


def _running_sum(steps: Array) -> Array:
    return hstack([_ZERO, steps.cumsum(axis=1)])
